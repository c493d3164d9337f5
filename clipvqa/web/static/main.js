import { $, action, clearMessages, say } from "./common.js";
import "./drafts.js";
import { notAFile } from "./photo.js";
import { call, refresh, showTab, state, watch } from "./state.js";
import { takePhoto } from "./ask.js";
import "./duplicates.js";
import "./export.js";
import { takeExample } from "./find.js";
import "./folder.js";
import "./review.js";
import "./teach.js";

const tabs = [...document.querySelectorAll("[role=tab]")];
for (const tab of tabs) {
  tab.onclick = () => {
    clearMessages();
    showTab(tab.dataset.tab);
  };
}
$("stop").onclick = action(() => call("pulse", { stop: true }));

document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", action((event) => {
  const [[file], entry] = [event.dataTransfer.files, event.dataTransfer.items[0]?.webkitGetAsEntry()];
  if (entry?.isDirectory) throw new Error(notAFile(entry.name));
  if (!file) return;
  if (!$("find").hidden) return takeExample(file);
  showTab("ask");
  return takePhoto(file);
}));

async function followAddress() {
  const named = new URLSearchParams(location.hash.slice(1));
  await state.pending;
  await refresh("state", { at: named.get("at") }).catch((error) => {
    say(error.message, "fault");
    return refresh("state", { at: "" });
  });
  const tab = tabs.find((own) => own.dataset.tab === named.get("tab"))?.dataset.tab;
  showTab(tab ?? (state.results && !state.is_unfinished ? "review" : "folder"));
  watch(100);
}

window.onhashchange = action(followAddress);
action(followAddress)();
