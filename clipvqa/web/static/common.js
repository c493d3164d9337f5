// What the tabs share. Users' text only ever enters the page as text nodes.

export const $ = (id) => document.getElementById(id);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

export function table(header, rows) {
  const line = (tag) => (cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
  return make("table", {}, line("th")(header), ...rows.map(line("td")));
}

export function say(text, className = "caution") {
  const known = [...$("messages").children].some((line) => line.textContent === text);
  if (!known) $("messages").append(make("p", { className }, text));
}

export const clearMessages = () => $("messages").replaceChildren();

// A listener for what the user does. A fault shows as a message.
export function action(work) {
  return async (event) => {
    event?.preventDefault();
    clearMessages();
    try {
      await work(event);
    } catch (error) {
      say(error.message, "fault");
    }
  };
}

export async function call(name, body = {}) {
  const isFile = body instanceof File;
  const headers = { "X-Clipvqa": isFile ? encodeURIComponent(body.name) : "1" };
  const response = await fetch(`api/${name}`, { method: "POST", headers, body: isFile ? body : JSON.stringify(body) })
    .catch(() => Promise.reject(new Error("clipvqa doesn't answer. Start it again, and open the address that it prints.")));
  if (response.status === 403) throw new Error(await response.text());
  if (!response.ok) throw new Error("Something went wrong. The terminal has the details.");
  const reply = await response.json();
  if (reply.fault) throw Object.assign(new Error(reply.fault), { field: reply.field });
  reply.notices.forEach((notice) => say(notice));
  return reply;
}

// What is open. The event "state" tells the tabs that it has changed, and "tab" that one of them is shown.
export const state = { questions: [], pending: Promise.resolve() };

export async function refresh(reply) {
  const version = state.version;
  Object.assign(state, reply ?? (await call("state")));
  $("opened").textContent = state.results ?? state.folder ?? "";
  $("warning").textContent = state.warning;
  $("warning").hidden = !state.warning;
  if (state.version !== version) document.dispatchEvent(new Event("state"));
}

export function showTab(name) {
  for (const tab of document.querySelectorAll("[role=tab]")) {
    tab.ariaSelected = tab.dataset.tab === name;
    $(tab.dataset.tab).hidden = tab.dataset.tab !== name;
  }
  history.replaceState(null, "", `#${name}-tab`);
  document.dispatchEvent(new CustomEvent("tab", { detail: name }));
}

// Long work runs on the server. This shows its progress, and gives its result.
export async function follow() {
  try {
    for (let pause = 50; ; pause = Math.min(400, 2 * pause)) {
      const { job } = await call("job");
      if (job.name !== "teaching") job.notices.forEach((notice) => say(notice)); // its verdict has them
      if (job.error) throw new Error(job.error);
      if (!job.running) return job.result;
      const photos = `: ${job.done.toLocaleString("en")} of ${count(job.total, "photo")}`;
      const done = !job.done ? "" : job.done < job.total ? photos : ": every photo is seen, and the answers follow";
      $("job-text").textContent = `The ${job.name} is ${job.stopping ? "stopping" : "running"}${done}.`;
      job.done ? ($("job-progress").value = job.done / job.total) : $("job-progress").removeAttribute("value");
      $("stop").hidden = !job.total;
      $("job").hidden = false;
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
  } finally {
    $("job").hidden = true;
    await refresh();
  }
}

// A percentage that was typed, as a share. An empty box gives `empty`.
export function share(input, empty) {
  return input.value === "" ? empty : Math.min(1, Math.max(0, input.valueAsNumber / 100));
}
