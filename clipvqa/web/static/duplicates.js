// Under Find: the groups of photos that show one shot.
import { $, action, button, count, fill, hint, make, on } from "./common.js";
import { tile } from "./photo.js";
import { start } from "./state.js";

const PAGE = 10;
const KINDS = { copy: "copies of one file", pair: "versions of one shot", burst: "frames of a burst" };

on("ended", ({ name, result }) => name === "search for duplicates" && show(result, 0));

function show(result, first) {
  const { groups, total, repeats } = result;
  const note = total ? `${count(total, "group")}, with ${count(repeats, "photo")} beyond the best of each. Nothing is deleted.` : "No photo has a duplicate.";
  fill("found-note", make("span", { className: "grow" }, note),
    first && button("Previous", () => show(result, first - PAGE)),
    first + PAGE < groups.length && button("Next", () => show(result, first + PAGE)));
  fill("found", ...groups.slice(first, first + PAGE).flatMap(({ kind, size, photos }, n) => [
    make("h3", {}, `${first + n + 1}. ${size} ${KINDS[kind]}`),
    make("div", { className: "tiles" }, ...photos.map((photo, place) => tile(photo, !place && make("strong", {}, "the best"), photo.name))),
  ]), total > groups.length && hint(`These are of the first ${count(groups.length, "group")}. \`clipvqa duplicates\` lists all.`));
}

$("duplicates").onclick = action(() => start("duplicates"));
