// The tab Folder: choose photos, and scan them.
import { $, action, bringIntoView, button, count, fill, hint, make, on, percent } from "./common.js";
import { tile } from "./photo.js";
import { addTyped } from "./questions.js";
import { call, refresh, showTab, start, state } from "./state.js";

on("folder", () => {
  $("path").value = state.at;
  fill("scanned");
  fill("folders");
});

on("state", () => {
  $("scan-path").textContent = state.at ? `The answers go to ${state.scan_path}.` : "";
  $("unfinished").hidden = !state.is_unfinished;
  $("recent").replaceChildren(...state.recent.map((path) => new Option(path)));
  $("failures").hidden = !state.failed;
  if (state.failed) {
    fill("failures", make("summary", {}, `${count(state.failed, "photo")} without an answer, such as ${state.failures[0][0]}`),
      ...state.failures.map(([name, cause]) => hint(`${name}: ${cause}`)));
  }
});

on("ended", ({ name, result }) => {
  if (name === "trial") {
    fill("scanned", make("h2", {}, `A trial on ${count(result.photos, "photo")}`), ...result.questions.flatMap((own) => [
      make("p", {}, make("strong", {}, own.question), ` ${own.finding}`),
      make("div", { className: "tiles" }, ...own.examples.map((one) => tile(one, `${one.answer} (${percent(one.confidence)})`))),
    ]));
  } else if (name === "scan" && result.forecast) {
    fill("scanned", make("p", {}, `Scanning ${count(result.photos, "photo")} takes roughly ${result.forecast}. You can stop it, and go on later.`),
      make("div", { className: "bar" }, button("Scan them all", () => scan({ overwrite: result.overwrite, is_sure: true }), { className: "main" }),
        button("Try 50 photos first", trial)));
  } else if (name === "scan") {
    fill("scanned", make("p", {}, `Scanned ${count(result.photos, "photo")}. `, state.results && button("Review the answers", () => showTab("review"))));
  } else return;
  bringIntoView("scanned");
});

async function open() {
  await state.pending;
  await refresh("open_path", { path: $("path").value });
  $("path").value = state.at;
  fill("folders");
}

async function browse(path) {
  const listed = await call("browse", { path });
  $("path").value = listed.path;
  fill("folders", button("↑ Up", () => browse(listed.parent)), ...listed.folders.map((own) => button(own.name, () => browse(own.path))));
}

// What is typed counts, though its button was not pressed.
async function takeTyped() {
  if (!state.at || $("path").value !== state.at) await open();
  await addTyped();
}

async function scan(how = {}) {
  await takeTyped();
  fill("scanned");
  const { exists } = await start("scan", how);
  if (exists && confirm(`${exists} may have been edited since its scan. Replace it?`)) await scan({ ...how, overwrite: true });
}

async function trial() {
  await takeTyped();
  fill("scanned");
  await start("trial");
}

$("open-form").onsubmit = action(open);
$("browse").onclick = action(() => browse($("path").value));
$("add-form").onsubmit = action(takeTyped);
$("scan").onclick = action(() => scan());
$("trial").onclick = action(trial);
