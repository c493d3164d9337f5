// The tab Find: the photos that match some words, or are like some examples.
import { $, action, button, count, fill, make, on } from "./common.js";
import { exportOnly } from "./export.js";
import { tile, upload } from "./photo.js";
import { start } from "./state.js";

const FIRST = 40;
let examples = [];

on("folder", () => setExamples([]));
on("ended", ({ name, result }) => name === "search" && show(result));

function setExamples(photos) {
  examples = photos;
  const chip = (photo) => button(`Like ${photo.name} ✕`, () => find(examples.filter((own) => own !== photo)));
  fill("examples", ...examples.map(chip));
  fill("found-note");
  fill("found");
}

const withExample = (photo) => find([...examples.filter((own) => own.photo !== photo.photo), photo]);

function show({ found, is_ranking, has_more }) {
  const note = !found.length ? "No photo matches."
    : is_ranking ? "The most alike come first. Likeness has no yes or no, so the later ones may not match at all."
    : `${has_more ? "The first " : ""}${count(found.length, "photo")} that ${found.length === 1 ? "matches" : "match"}.`;
  fill("found-note", make("span", { className: "grow" }, note),
    has_more && button("Find more", () => find(examples, 5 * found.length)),
    found.length && button("Export these", () => exportOnly(found)));
  fill("found", make("div", { className: "tiles" }, ...found.map((photo) =>
    tile(photo, make("strong", {}, photo.words), photo.name, button("More like this", () => withExample(photo))))));
}

async function find(photos, number = FIRST) {
  const removedAll = examples.length && !photos.length && !$("query").value.trim();
  setExamples(photos);
  if (!removedAll) await start("find", { query: $("query").value, like: photos.map((own) => own.photo), count: number });
}

export const takeExample = async (file) => withExample(await upload(file));

$("find-form").onsubmit = action(() => find(examples));
$("example").onchange = action(() => {
  const [file] = $("example").files;
  $("example").value = "";
  return file && takeExample(file);
});
$("add-example").onclick = () => $("example").click();
