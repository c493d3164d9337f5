import { $, action, call, clearMessages, follow, refresh, showTab, state } from "./common.js";
import "./ask.js";
import "./export.js";
import "./find.js";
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
$("stop").onclick = action(() => call("job", { stop: true }));

action(async () => {
  await refresh();
  const named = tabs.find((tab) => location.hash === `#${tab.dataset.tab}-tab`);
  showTab(named?.dataset.tab ?? (state.results ? "review" : "folder"));
  if (state.job.running) await follow();
})();
