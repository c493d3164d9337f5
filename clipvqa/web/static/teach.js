// The tab Teach: a verdict for each question, the answers that changed, and the choice of what answers.
import { $, action, bringIntoView, button, count, fill, hint, make, on, table } from "./common.js";
import { showRows } from "./review.js";
import { call, refresh, start, state } from "./state.js";

const MEASURES = {
  "F1": "finding the yeses, and nothing else",
  "balanced accuracy": "being right, each answer counting the same",
  "accuracy": "being right",
};
const NOTE = "A score runs from 0 to 100. Each label was judged by a model that had not learned from it. The labelled rows "
  + "are the hard ones, so the folder's own figures are others: “Check the answers” under Folder gives those.";
let [shown, latest] = ["", null]; // what the screen is about; and the verdict of the Teach that this window saw end

on("folder", () => (latest = null));
on("state", () => {
  $("outcome").hidden = $("verdict").hidden = Boolean(state.job?.running && state.job.name === "teaching");
  load();
});
on("tab", load);
on("ended", ({ name, result }) => {
  latest = name === "teaching" ? result : name === "change of answers" ? null : latest;
  load(true).then(() => name === "teaching" && bringIntoView("outcome"));
});

async function load(anyway) {
  const now = JSON.stringify([state.at, state.version, state.round, state.answering, state.recent, latest]);
  if ($("teach").hidden || (shown === now && anyway !== true)) return;
  shown = now;
  const reply = state.at ? await call("rounds").catch(() => null) : null;
  if (shown !== now) return;
  drawVerdict(reply?.in_use);
  drawChoices(reply ?? { rounds: [], others: [], carried: [] });
}

function drawVerdict(inUse) {
  const verdict = latest ?? inUse ?? { questions: [], cautions: [] };
  const figure = (value) => value?.toFixed(0) ?? "-";
  const judged = verdict.questions.map((q) =>
    [q.question, q.verdict, figure(q.before), figure(q.after), figure(q.majority), q.labels, MEASURES[q.measure]]);
  const changed = (inUse?.changed ?? []).map((own) => [
    own.text,
    own.changes.slice(0, 4).map(([[from, to], rows]) => `${rows.toLocaleString("en")} from ${from} to ${to}`).join(", "),
    button("Look at them", () => showRows(own, "changed")),
  ]);
  const stays = inUse ? `teaching ${state.round} still answers` : "the answers are those of the scan";
  $("outcome").textContent = latest && (!latest.round || latest.round !== state.round)
    ? `It did worse${latest.round ? " for a question" : ""}, so ${stays}. Label more rows, and teach again.`
    : inUse ? "Review, Find, Export and Ask now use what was taught." : "Nothing is taught: the answers are those of the scan.";
  fill("verdict",
    judged.length && table(["question", "verdict", "score before", "score after", "score of always the commonest label", "labels", "what is scored"], judged),
    judged.length && hint(NOTE),
    ...verdict.cautions.map((caution) => make("p", { className: "caution" }, caution)),
    changed.length && table(["question", "unlabelled answers that changed", ""], changed),
    inUse && !changed.length && make("p", {}, "No unlabelled answer changed."),
    inUse && hint(`The answers are in ${inUse.answers}, and the adapter in ${inUse.adapter}.`),
    inUse?.curve && make("details", {}, make("summary", {}, "Learning curve"),
      make("img", { src: inUse.curve, alt: "Accuracy by the number of labels" })));
}

function drawChoices({ rounds, others, carried }) {
  const round = (number, text) => button(text, () => start("use_round", { number }), { ariaPressed: number === (state.round ?? 0) });
  const carry = (source, text, ariaPressed) => button(text, async () => {
    await call("carry", { source });
    latest = null;
    await refresh();
  }, { ariaPressed });
  const own = carried.join(" and then ");
  $("rounds-part").hidden = !rounds.length;
  $("carry-part").hidden = !others.length && !own;
  fill("rounds", round(0, "The scan's own"), ...rounds.map((one) => round(one.number, `Teaching ${one.number}: ${count(one.labels, "label")}`)));
  fill("carry", carry(null, "None", !own), own && make("button", { ariaPressed: true }, own),
    ...others.filter((other) => other.name !== own).map((other) => carry(other.at, other.name, false)));
}

$("teach-now").onclick = action(() => start("teach"));
