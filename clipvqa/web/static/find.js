// The tab Find: rank the folder by words, by example photos, or by both.
import { $, action, call, follow, make, state } from "./common.js";

let examples = [];
let folder;

document.addEventListener("state", () => {
  if (folder !== state.folder) examples = [];
  folder = state.folder;
  show([]);
});

function show(found) {
  const search = (photos) => action(() => find(photos));
  const tile = (photo) => make("div", { className: "tile" },
    make("img", { src: `photo/${photo.photo}`, alt: photo.name }),
    `${photo.name} (${photo.score.toFixed(2)})`,
    make("button", { onclick: search([...examples.filter((e) => e.photo !== photo.photo), photo]) }, "More like this"));
  const chip = (photo) => make("button", { onclick: search(examples.filter((e) => e !== photo)) }, `Like ${photo.name} ✕`);
  $("found").replaceChildren(...found.map(tile));
  $("examples").replaceChildren(...examples.map(chip));
  $("found-note").textContent = found.length ? "The closest photos, best first. The later ones may not match at all." : "";
}

async function find(photos) {
  const removedAll = examples.length && !photos.length && !$("query").value.trim();
  examples = photos;
  show([]);
  if (removedAll) return;
  await call("find", { query: $("query").value, like: examples.map((photo) => photo.photo) });
  show((await follow()).found);
}

$("find-form").onsubmit = action(() => find(examples));
