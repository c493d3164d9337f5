// The tab Export: a spreadsheet, a report, copies, keywords or boxes, of the photos that match.
import { $, action, bringIntoView, button, count, fill, make, on, say, share } from "./common.js";
import { recall, remember } from "./drafts.js";
import { refresh, scanned, showTab, start, state } from "./state.js";

const forms = [...document.querySelectorAll("#export form")];
let chosen = { where: [], photos: null, paths: {} }; // for this folder: conditions, photos from Find, and typed paths
let drawn = "";

on("folder", () => {
  chosen = recall(`export ${state.at}`, { where: [], photos: null, paths: {} });
  $("exported").textContent = "";
  $("audit").value = chosen.audit ?? "";
  for (const { dataset, elements } of forms.filter((form) => form.dataset.ending)) {
    elements[0].value = chosen.paths[dataset.kind] ?? (state.at ? state.stem + dataset.ending : "");
    elements[0].oninput = () => change({ paths: { ...chosen.paths, [dataset.kind]: elements[0].value } });
  }
});
on("state", draw);
on("tab", (name) => name === "export" && state.pending.then(() => refresh()).catch(() => {})); // with the latest labels' answers
on("ended", ({ name, result }) => name === "export" && report(result));

function change(parts) {
  remember(`export ${state.at}`, Object.assign(chosen, parts));
  draw();
}

export function exportOnly(photos) {
  change({ photos: photos.map((own) => own.photo) });
  showTab("export");
}

function draw() {
  const answers = new Map(scanned().map((own) => [own.text, own.answers]));
  const now = JSON.stringify([chosen.where, chosen.photos, [...answers]]);
  if (now === drawn) return;
  drawn = now;
  const select = (names, value, take) => make("select", { onchange: (event) => take(event.target.value) },
    ...[...new Set([...names, value])].map((name) => new Option(name, name, false, name === value)));
  const line = ([question, answer], n) => {
    const put = (...conditions) => change({ where: chosen.where.toSpliced(n, 1, ...conditions) });
    return make("div", { className: "bar" },
      make("label", { className: "grow" }, "Where the question ", select(answers.keys(), question, (own) => put([own, firstOf(answers.get(own))]))),
      make("label", {}, "has the answer ", select(answers.get(question) ?? [], answer, (own) => put([question, own]))),
      button("Remove", () => put()));
  };
  fill("conditions", chosen.photos && make("div", { className: "bar" },
    make("span", { className: "grow" }, `Only the ${count(chosen.photos.length, "photo")} from Find.`),
    button("Remove", () => change({ photos: null }))), ...chosen.where.map(line));
}

const firstOf = (answers) => (answers.includes("yes") ? "yes" : answers[0]);

function report(done) {
  const others = done.others ? ` That folder also holds ${count(done.others, "other photo")}, which these conditions don't choose.` : "";
  $("exported").textContent = {
    copy: () => `Copied ${count(done.copied, "photo")} to ${done.path}.${done.present ? ` It had ${done.present} already.` : ""}${others}`,
    keywords: () => `Wrote or changed ${count(done.sidecars, "sidecar")}.`,
    boxes: () => `Saved ${done.path}: ${count(done.photos, "photo")}, with ${count(done.boxes, "boxed thing")}.`,
  }[done.kind]?.() ?? `Saved ${done.path}: ${count(done.photos, "photo")}, with ${count(done.labels, "label")} of yours.`;
  const failed = Object.entries(done.failed);
  if (failed.length) say(`${count(failed.length, "photo")} failed. The first is ${failed[0].join(": ")}.`, "fault");
  bringIntoView("exported");
}

$("audit").oninput = () => change({ audit: $("audit").value });
$("add-condition").onclick = action(() => {
  const [first] = scanned();
  if (!first) throw new Error("There are no answers yet. Scan a folder under Folder.");
  change({ where: [...chosen.where, [first.text, firstOf(first.answers)]] });
});

for (const form of forms) {
  form.onsubmit = action(async () => {
    $("exported").textContent = "";
    const options = { least: share($("least"), 0), audit: $("audit").value, title: $("title").value };
    const ticked = { distinct: $("distinct").checked, with_keywords: $("with-keywords").checked };
    const wanted = { kind: form.dataset.kind, path: form.elements[0].value, chosen: { ...chosen, ...options, ...ticked } };
    const { exists } = await start("export", { ...wanted, overwrite: false });
    if (exists && confirm(`${exists} exists. Replace it?`)) await start("export", { ...wanted, overwrite: true });
  });
}
