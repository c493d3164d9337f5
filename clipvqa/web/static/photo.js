// A photo with its boxes, at any size, and a file that is chosen or dropped.
import { $, button, fill, make, percent } from "./common.js";
import { call } from "./state.js";

const MAX_BYTES = 200e6;
export const sourceOf = (photo, size = "") => `photo/${photo.photo}${size && `?${size}`}`;
export const labelOf = (photo, { box }) => photo.boxes?.find((own) => String(own.box) === String(box));
export const meets = (photo, object) => (labelOf(photo, object) ?? object).meets;

// `onBox` hears of a click on a box, and makes the boxes buttons.
export function figure(photo, size = "", onBox = null) {
  const element = make("div", { className: "figure" }, make("img", { src: sourceOf(photo, size), alt: photo.name }));
  drawBoxes(element, photo, onBox);
  return element;
}

export function drawBoxes(element, photo, onBox = null) {
  const focused = [...element.querySelectorAll("rect")].indexOf(document.activeElement);
  element.querySelector("svg")?.remove();
  if (!photo.objects?.length) return;
  const area = ({ box: [x0, y0, x1, y1] }) => (x1 - x0) * (y1 - y0);
  const boxes = photo.objects.toSorted((one, other) => area(other) - area(one)).map((object) => {
    const [[x, y, right, bottom], label] = [object.box, labelOf(photo, object)];
    const verdict = !label ? "" : label.meets === object.meets ? "right" : "wrong";
    const said = `${object.name} (${percent(object.probability)}), ${meets(photo, object) ? "as asked" : "not as asked"}`;
    const look = { x, y, width: right - x, height: bottom - y, class: `${meets(photo, object) ? "meets" : ""} ${verdict}` };
    const box = shape("rect", onBox ? { ...look, role: "button", tabindex: 0 } : look,
      shape("title", {}, said + (verdict && `. You said that the model is ${verdict}`)));
    if (onBox) {
      box.onclick = () => onBox(object);
      box.onkeydown = (event) => event.key === "Enter" && onBox(object);
    }
    const side = Math.max(...photo.size) / 22;
    return [box, shape("text", { x: x + side / 5, y: y + side, "font-size": side }, { right: "✓", wrong: "✗" }[verdict] ?? "")];
  });
  element.append(shape("svg", { viewBox: `0 0 ${photo.size.join(" ")}` }, ...boxes.flat()));
  element.querySelectorAll("rect")[focused]?.focus();
}

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export function enlarge(photo, onBox = null) {
  const redrawn = onBox && ((object) => {
    onBox(object);
    drawBoxes(shown, photo, redrawn);
  });
  const shown = figure(photo, "whole", redrawn);
  fill("enlarged", make("div", { className: "bar" }, make("span", { className: "grow" }, photo.name),
    button("Close", () => $("enlarged").close())), shown);
  $("enlarged").showModal();
}

export function tile(photo, ...below) {
  const opener = button(figure(photo), () => enlarge(photo), { className: "plain", title: "Enlarge" });
  opener.querySelector("img").loading = "lazy";
  return make("div", { className: "tile" }, opener, ...below);
}

export async function upload(file) {
  if (file.size > MAX_BYTES) throw new Error(`${file.name} is over 200 MB. Choose a smaller photo.`);
  await file.slice(0, 1).arrayBuffer().catch(() => Promise.reject(new Error(notAFile(file.name))));
  return call("upload", file);
}

export const notAFile = (name) => `${name} is a folder. A browser doesn't tell where it is, so type its path under Folder, or browse to it.`;
