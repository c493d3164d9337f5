// This window's folder and tab, which its address names, and what the server says of that folder.
// Events: "folder" when another is opened, "state" on any change, "tab", and "ended" with a job.
import { $, count, fill, make, say, tell } from "./common.js";

export const state = { at: "", questions: [], pending: Promise.resolve() };
const ended = new Set();
let [tab, turn, timer] = ["", 0, 0];

export async function call(name, body = {}, quietly = false) {
  const isFile = body instanceof File;
  const headers = { "X-Clipvqa": isFile ? encodeURIComponent(body.name) : "1" };
  const sent = isFile ? body : JSON.stringify({ at: state.at, ...body });
  const response = await fetch(`api/${name}`, { method: "POST", headers, body: sent })
    .catch(() => Promise.reject(new Error("clipvqa doesn't answer. Start it again, and open the address that it prints.")));
  if (response.status === 403) throw new Error(await response.text());
  if (!response.ok) throw new Error("Something went wrong. The terminal has the details.");
  const reply = await response.json();
  if (reply.fault) throw Object.assign(new Error(reply.fault), { field: reply.field });
  if (!quietly) reply.notices.forEach((notice) => say(notice));
  return reply;
}

// `name` is a request that replies with the state. Of two that overlap, the later counts.
export async function refresh(name = "state", body = {}) {
  const mine = (turn += 1);
  const reply = await call(name, body);
  const isOther = reply.at !== state.at;
  if (mine !== turn && !(isOther && (name !== "state" || "at" in body))) return;
  turn += 1;
  Object.assign(state, { results: null, job: null, round: null, warnings: [], failed: 0, is_unfinished: false }, reply);
  $("opened").textContent = state.at;
  $("answering").textContent = state.answering;
  fill("warnings", ...state.warnings.map((text) => make("p", { className: "caution" }, text)));
  writeAddress();
  if (isOther) tell("folder");
  tell("state");
  showJob(state.job);
  if (state.job?.name && !state.job.running && !ended.has(state.job.id)) {
    ended.add(state.job.id);
    if (state.job.name !== "teaching") state.job.notices.forEach((notice) => say(notice)); // its verdict has them
    if (state.job.error) say(state.job.error, "fault");
    else tell("ended", state.job);
  }
}

// Long work runs on the server, and any window of its folder shows it.
export async function start(name, body) {
  await state.pending;
  const reply = await call(name, body);
  await refresh("state", reply.at ? { at: reply.at } : {});
  watch(100);
  return reply;
}

export function watch(pause) {
  clearTimeout(timer);
  timer = setTimeout(async () => {
    const at = state.at;
    const reply = at && (await call("pulse", {}, true).catch(() => null));
    if (reply && at === state.at) await (reply.stamp === state.stamp ? showJob(reply.job) : refresh().catch(() => {}));
    watch(state.job?.running ? Math.min(400, 2 * pause) : 1500);
  }, pause);
}

function showJob(job) {
  $("job").hidden = !job?.running;
  if (!job?.running) return;
  const photos = `: ${job.done.toLocaleString("en")} of ${count(job.total, "photo")}`;
  const done = !job.done ? "" : job.done < job.total ? photos : ": every photo is seen, and the answers follow";
  $("job-text").textContent = `The ${job.name} is ${job.stopping ? "stopping" : "running"}${done}.`;
  job.done ? ($("job-progress").value = job.done / job.total) : $("job-progress").removeAttribute("value");
  $("stop").hidden = !job.total;
}

export function showTab(name) {
  for (const own of document.querySelectorAll("[role=tab]")) {
    own.ariaSelected = own.dataset.tab === name;
    $(own.dataset.tab).hidden = own.dataset.tab !== name;
  }
  tab = name;
  writeAddress();
  tell("tab", name);
}

const writeAddress = () => tab && history.replaceState(null, "", `#${new URLSearchParams({ tab, at: state.at })}`);

// A question or a tag, as the server knows it.
export const keyOf = ({ text, is_tag }) => JSON.stringify({ text, is_tag });
export const scanned = () => state.questions.filter((question) => question.finding);
