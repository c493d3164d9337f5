// Elements and messages. Users' text only ever enters the page as text nodes.

export const $ = (id) => document.getElementById(id);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const on = (name, listener) => document.addEventListener(name, (event) => listener(event.detail));
export const tell = (name, detail) => document.dispatchEvent(new CustomEvent(name, { detail }));

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

export const button = (text, work, properties = {}) => make("button", { type: "button", onclick: action(work), ...properties }, text);
export const fill = (id, ...children) => $(id).replaceChildren(...children.filter(Boolean));
export const hint = (text) => make("p", { className: "hint" }, text);

export function table(header, rows) {
  const line = (tag) => (cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
  return make("div", { className: "wide" }, make("table", {}, line("th")(header), ...rows.map(line("td"))));
}

export function say(text, className = "caution") {
  const known = [...$("messages").children].some((line) => line.textContent === text);
  if (!known) $("messages").append(make("p", { className }, text));
}

export const clearMessages = () => $("messages").replaceChildren();
export const bringIntoView = (id) => $(id).scrollIntoView({ block: "nearest" });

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

// A percentage that was typed, as a share. An empty box gives `empty`.
export function share(input, empty) {
  if (input.value === "" && !input.validity.badInput) return empty;
  if (!(input.valueAsNumber >= 0 && input.valueAsNumber <= 100)) throw new Error("A confidence lies between 0 and 100%. Correct it.");
  return input.valueAsNumber / 100;
}
