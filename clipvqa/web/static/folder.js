// The tab Folder: choose photos, type questions, scan.
import { $, action, call, count, follow, make, refresh, showTab, state } from "./common.js";

let filled = ""; // the questions as they came from the results, which nobody has edited

document.addEventListener("state", () => {
  $("path").value = state.folder ?? "";
  $("scan-path").textContent = state.scan_path ? `The answers go to ${state.scan_path}.` : "";
  $("scanned").replaceChildren();
  if (state.results && $("questions").value === filled) {
    $("questions").value = filled = state.questions.map((question) => question.line).join("\n");
  }
});

async function open() {
  await state.pending;
  await refresh(await call("open_path", { path: $("path").value }));
  $("folders").replaceChildren();
  report(state.results ? "It has answers from an earlier scan." : "The folder is open. Type your questions, and scan.");
}

function report(text) {
  const failed = state.results && state.failed ? ` ${count(state.failed, "row")} failed: a photo can't be read.` : "";
  const review = make("button", { onclick: () => showTab("review") }, "Review the answers");
  $("scanned").replaceChildren(`${text}${failed} `, state.results ? review : "");
}

async function browse(path) {
  const listed = await call("browse", { path });
  const button = (name, to) => make("button", { onclick: action(() => browse(to)) }, name);
  $("path").value = listed.path;
  $("folders").replaceChildren(button("↑ Up", listed.parent), ...listed.folders.map((f) => button(f.name, f.path)));
}

$("open-form").onsubmit = action(open);
$("browse").onclick = action(() => browse($("path").value));
$("scan-form").onsubmit = action(async () => {
  const questions = $("questions").value;
  if ($("path").value !== state.folder) {
    const typed = filled;
    filled = null; // the folder's earlier questions must not replace these
    await open().finally(() => (filled = typed));
  }
  $("scanned").replaceChildren();
  await state.pending;
  const { exists } = await call("scan", { questions, replace: false });
  if (exists && !confirm(`${exists} may have been edited since its scan. Replace it?`)) return;
  if (exists) await call("scan", { questions, replace: true });
  filled = questions;
  report(`Scanned ${count((await follow()).photos, "photo")}.`);
});
