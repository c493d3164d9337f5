// The tab Teach: a verdict for each question, the answers that changed, and the way back.
import { $, action, call, count, follow, make, refresh, showTab, state, table } from "./common.js";
import { filter } from "./review.js";

let shown = null; // the version of the answers that the verdict on the screen is about

async function load() {
  if ($("teach").hidden || shown === state.version || !state.results) return;
  const version = (shown = state.version);
  const verdict = await call("verdict", { version }).catch(() => null);
  if (verdict && version === state.version && !$("verdict").children.length) draw(verdict);
}

document.addEventListener("tab", load);
document.addEventListener("state", () => {
  $("verdict").replaceChildren();
  $("undo").hidden = true;
  load();
});

function draw(verdict) {
  const figure = (value) => value?.toFixed(1) ?? "-";
  const judged = verdict.questions.map((q) =>
    [q.question, q.labels, q.measure, figure(q.before), figure(q.after), figure(q.majority), q.verdict]);
  const look = (column) => make("button", {
    onclick: () => {
      filter(column, "changed");
      showTab("review");
    },
  }, "Look at them");
  const changed = verdict.changed.map(({ column, question, changes }) => [
    question,
    count(changes.reduce((sum, [, rows]) => sum + rows, 0), "answer"),
    changes.slice(0, 4).map(([[from, to], rows]) => `${rows} from ${from} to ${to}`).join(", "),
    look(column),
  ]);
  const outcome = verdict.taught
    ? `Review, Find, Export and Ask now use what was taught. The answers are in ${verdict.answers}, and the adapter in ${verdict.adapter}.`
    : judged.length ? "It did worse on the held-out labels, so the answers are those of the scan. Label more rows, and teach again."
    : "Nothing is taught: the answers are those of the scan.";
  $("undo").hidden = !verdict.can_undo;
  $("verdict").replaceChildren(make("div", {},
    make("p", {}, outcome),
    ...verdict.cautions.map((caution) => make("p", { className: "caution" }, caution)),
    judged.length > 0 && table(["question", "labels", "measure", "before", "after", "majority", "verdict"], judged),
    judged.length > 0 && make("p", { className: "hint" }, verdict.note),
    changed.length > 0 && table(["question", "unlabelled answers changed", "", ""], changed),
    verdict.taught && !changed.length && make("p", {}, "No unlabelled answer changed."),
    verdict.curve && make("details", {}, make("summary", {}, "Learning curve"),
      make("img", { src: verdict.curve, alt: "Held-out accuracy by the number of labels" }))));
}

$("teach-now").onclick = action(async () => {
  await state.pending;
  await call("teach", { version: state.version });
  $("verdict").replaceChildren();
  draw(await follow());
});
$("undo").onclick = action(async () => {
  await state.pending;
  await call("undo", { version: state.version });
  await refresh();
});
