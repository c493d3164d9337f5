// The tab Export: a spreadsheet, a report, or copies of the photos that match.
import { $, action, call, count, follow, make, share, state } from "./common.js";

const forms = [...document.querySelectorAll("#export form")];
let opened = ""; // the results and questions that the fields were filled for

document.addEventListener("state", () => {
  $("exported").textContent = "";
  const now = JSON.stringify([state.results, state.questions.map((question) => question.line)]);
  if (now === opened) return;
  opened = now;
  $("conditions").replaceChildren();
  for (const form of forms) form.elements[0].value = state.results ? state.stem + form.dataset.ending : "";
});

$("add-condition").onclick = action(async () => {
  const { results, questions } = await call("state"); // with the answers that labels have added
  if (!results) throw new Error("There are no answers yet. Scan a folder under Folder.");
  const question = make("select", {}, ...questions.map((q) => new Option(q.line, q.column)));
  const answer = make("select");
  question.onchange = () => answer.replaceChildren(...questions[question.selectedIndex].answers.map((a) => new Option(a)));
  question.onchange();
  const line = make("div", { className: "bar" },
    make("label", { className: "grow" }, "Where the question ", question),
    make("label", {}, "has the answer ", answer),
    make("button", { onclick: () => line.remove() }, "Remove"));
  $("conditions").append(line);
});

for (const form of forms) {
  form.onsubmit = action(async () => {
    $("exported").textContent = "";
    await state.pending;
    const where = [...$("conditions").children].map((line) => [...line.querySelectorAll("select")].map((s) => s.value));
    const { kind } = form.dataset;
    const wanted = { version: state.version, kind, where, path: form.elements[0].value, audit: $("audit").value };
    const start = (replace) => call("export", { ...wanted, least: share($("least"), 0), replace });
    const { exists } = await start(false);
    if (exists && !confirm(`${exists} exists. Replace it?`)) return;
    if (exists) await start(true);
    const done = await follow();
    const failed = Object.entries(done.failed);
    $("exported").textContent = kind !== "copy"
      ? `Saved ${done.path}: ${count(done.photos, "photo")}, with ${count(done.labels, "label")} of yours.`
      : `Copied ${count(done.copied, "photo")} to ${done.path}.${done.present ? ` It had ${done.present} already.` : ""}`;
    if (failed.length) throw new Error(`${count(failed.length, "photo")} not copied. The first is ${failed[0].join(": ")}.`);
  });
}
