// The tab Review: the rows under the present filters, and the place among them.
import { $, action, button, count, fill, make, on, percent, say, share } from "./common.js";
import { recall, remember } from "./drafts.js";
import { give, history, judgeBox, takeBack } from "./labels.js";
import { drawBoxes, enlarge, figure, sourceOf } from "./photo.js";
import { call, keyOf, scanned, showTab, state } from "./state.js";
import { checkAnswers, showTrust } from "./trust.js";

const PAGE = 10;
const AHEAD = 4; // rows before the end at which more are fetched
const DOUBLE_CLICK = 250; // ms
let list = null;
let [answers, listed, clicked] = ["", "", -Infinity]; // what the list and the filter were made from

const current = () => list?.rows[list.at];
const question = () => JSON.parse($("only-question").value || "null");
const isLed = () => ["sample", "catch"].includes($("show").value);

on("folder", () => {
  [list, listed] = [null, ""];
  $("only-question").replaceChildren();
});
on("state", () => {
  const keys = scanned().map(keyOf);
  if (listed !== JSON.stringify(keys)) {
    const chosen = $("only-question").value || recall(`question ${state.at}`, "");
    const options = scanned().map((own, n) => new Option(own.text, keys[n], false, keys[n] === chosen));
    fill("only-question", new Option("all", ""), ...options);
    if (chosen !== $("only-question").value) list = null;
  }
  const now = JSON.stringify([state.version, state.round]);
  if (now !== answers && list && !$("review").hidden && current()) { // the row on the screen must not change under a key
    list = { ...list, rows: list.rows.slice(0, list.at + 1), ended: false, loading: false };
    move(list.at);
  } else if (now !== answers) list = null;
  [answers, listed] = [now, JSON.stringify(keys)];
  if (!list && !$("review").hidden) restart();
});
on("tab", (name) => name === "review" && !list?.rows.length && restart());
on("saved", ({ row, reply }) => {
  if (!list) return;
  if (reply && list.labels) list.labels = { ...reply.labels, own: list.rows.includes(row) ? reply.labels.own : list.labels.own };
  for (const twin of list.rows.filter((own) => own !== row && String(own.id) === String(row.id))) {
    Object.assign(twin, { label: row.label, boxes: row.boxes, saved: row.saved });
  }
  showTrust(isLed() && question());
  draw();
});

export function showRows(asked, show) {
  [$("only-question").value, $("show").value] = [keyOf(asked), show];
  $("only-answer").value = $("at-most").value = "";
  list = null;
  showTab("review");
}

function restart() {
  remember(`question ${state.at}`, $("only-question").value);
  if (isLed() && !question()) $("show").value = "next";
  $("only-answer").disabled = $("at-most").disabled = isLed();
  list = { rows: [], at: 0, ended: !state.results, loading: false };
  showTrust(isLed() && question());
  move(0);
}

async function fetchMore(own) {
  own.loading = true;
  try {
    const filters = { asked: question(), show: $("show").value, answer: $("only-answer").value, at_most: share($("at-most"), 1) };
    await state.pending;
    const have = own.rows.filter((row) => row.id[0] === state.version).map((row) => row.id.slice(1));
    const { rows, answers: counts, total, ...more } = await call("rows", { ...filters, have });
    if (own !== list) return;
    if (!own.rows.length) {
      const offered = new Map([...(filters.answer ? [[filters.answer, 0]] : []), ...counts]);
      const option = ([name, number]) => new Option(`${name} (${number.toLocaleString("en")})`, name, false, name === filters.answer);
      fill("only-answer", new Option("all", ""), ...[...offered].map(option));
      Object.assign(own, { total, labels: more.labels });
    }
    own.rows.push(...rows.map((row) => ({ ...row, isSampled: filters.show === "sample" })));
    Object.assign(own, { ended: rows.length < PAGE, more });
  } catch (error) {
    own.ended = true;
    say(error.message, "fault");
  } finally {
    own.loading = false;
    if (list) draw();
  }
}

// One place past the last row shows none, so that a further key labels nothing.
function move(to) {
  list.at = Math.max(0, Math.min(to, list.rows.length));
  if (!list.ended && !list.loading && list.rows.length - list.at <= AHEAD) fetchMore(list);
  $("other").value = "";
  draw();
}

function draw() {
  const row = current();
  const own = question() ? ` This question has ${list.labels?.own}.` : "";
  const place = row ? `Row ${list.at + 1} of ${Math.max(list.total, list.rows.length).toLocaleString("en")}` : count(list.total ?? 0, "row");
  $("status").textContent = list.labels ? `${place}. Labels: ${list.labels.all}.${own} ${(row && list.more.lead) || ""}` : "";
  $("row").hidden = !row;
  $("take-back").disabled = !history.length;
  const first = Math.floor(Math.min(list.at, list.rows.length - 1) / PAGE) * PAGE;
  const tiles = list.rows.slice(first, first + PAGE).map((one, n) => drawTile(one, first + n));
  if (tiles.length !== $("gallery").children.length || tiles.some((one, n) => one !== $("gallery").children[n])) fill("gallery", ...tiles);
  fill("no-row", ...(row ? [] : ending()));
  if (row) drawRow(row);
}

function ending() {
  const line = (text) => make("p", {}, text);
  if (!state.results) return [line("There are no answers yet. Scan a folder under Folder.")];
  if (!list.ended) return [line("Fetching rows…")];
  if (!list.more?.ending) return [line(list.rows.length ? "That was the last row." : "No row passes the filters.")];
  const skipped = list.rows.findIndex((row) => !row.label);
  if (skipped >= 0) return [line("Some of these rows still have no label."), button("Go to the first", () => move(skipped))];
  const [asked, { larger, is_due }] = [question(), list.more];
  const canCatch = $("show").value === "sample" && scanned().find((one) => keyOf(one) === keyOf(asked))?.is_yes_no;
  return [line(list.more.ending), make("div", { className: "chips" },
    canCatch && button("Review until 95% are caught", () => showRows(asked, "catch"), { className: "main" }),
    is_due && button("Label the sample", () => checkAnswers(asked)),
    larger && button(`Enlarge the sample to ${count(larger, "row")}`, () => checkAnswers(asked, larger)))];
}

function drawTile(row, place) {
  row.tile ??= make("button", { className: "tile" }, figure(row), make("span"), make("strong"));
  row.tile.onclick = () => move(place);
  row.tile.children[1].textContent = `${row.answer} (${percent(row.confidence)})`;
  row.tile.children[2].textContent = row.label ? `✓ ${row.label}` : "";
  row.tile.ariaCurrent = place === list.at;
  return row.tile;
}

function judging(row) {
  return row.tally && ((object) => {
    judgeBox(row, object);
    draw();
  });
}

function drawRow(row) {
  const key = JSON.stringify([row.id, row.label, row.boxes]);
  if ($("row").shown === row && $("row").dataset.key === key) return;
  if ($("row").shown === row) drawBoxes($("row-photo").firstChild, row, judging(row));
  else fill("row-photo", figure(row, "large", judging(row))); // a new image, so that the last photo never stands by this row
  [$("row").shown, $("row").dataset.key] = [row, key];
  if (list.rows[list.at + 1]) new Image().src = sourceOf(list.rows[list.at + 1], "large");
  const told = ({ answer, confidence }) => `${answer} (${percent(confidence)})`;
  const earlier = row.first.answer === row.answer ? "" : `, before Teach ${told(row.first)}`;
  $("row-question").textContent = row.question;
  $("row-answer").textContent = `Model: ${told(row)}${earlier}.`;
  $("row-label").textContent = row.label ? `Your label: ${row.label}.` : "";
  $("row-name").textContent = row.name;
  $("box-hint").hidden = !(row.tally && row.objects.length);
  $("unlabel").disabled = !row.label;
  const choice = (name, n) => make("button", { ariaPressed: name === row.label, onclick: ({ timeStamp, detail }) => {
    if (detail < 2 || timeStamp - clicked > DOUBLE_CLICK) label(name); // a double click would label the next row too
    clicked = timeStamp;
  } }, `[${n + 1}] ${name}`);
  fill("candidates", ...row.candidates.slice(0, 9).map(choice));
  fill("others", ...row.candidates.map((name) => new Option(name)));
}

function label(answer) {
  const saving = give(current(), answer);
  move(list.at + (answer === null ? 0 : 1));
  return saving;
}

// A row of another view joins this one, so that nothing changes unseen.
function undo() {
  const row = takeBack();
  if (!row) return;
  const same = list.rows.findIndex((own) => String(own.id) === String(row.id));
  list.rows.splice(same < 0 ? list.at : same, same < 0 ? 0 : 1, row);
  move(list.rows.indexOf(row));
}

$("other-form").onsubmit = action(async () => {
  const [own, row, typed] = [list, current(), $("other").value];
  if (!typed.trim()) return;
  $("other").blur(); // which frees the keys
  if ((await label(typed)) || own !== list) return;
  move(list.rows.indexOf(row));
  $("other").value = typed;
  $("other").focus();
});
$("enlarge").onclick = () => enlarge(current(), judging(current()));
$("unlabel").onclick = () => label(null);
$("take-back").onclick = undo;
$("previous").onclick = () => move((Math.ceil((list.at + 1) / PAGE) - 2) * PAGE);
$("next").onclick = () => move((Math.floor(list.at / PAGE) + 1) * PAGE);
for (const id of ["only-question", "show", "only-answer", "at-most"]) {
  $(id).onchange = action(() => {
    if (id === "only-question") $("only-answer").value = "";
    if (id === "show" && isLed() && !question()) $("only-question").selectedIndex = Math.min(1, scanned().length);
    $(id).blur();
    return $("show").value === "sample" && question() ? checkAnswers(question()) : restart();
  });
}

document.addEventListener("keydown", (event) => {
  const modified = event.ctrlKey || event.metaKey || event.altKey;
  if (event.key === "Escape") $("other").blur();
  if ($("review").hidden || !list || modified || event.target.closest("input, select")) return;
  const [row, key] = [current(), event.key.toLowerCase()];
  const once = {
    z: undo,
    t: () => row && $("other").focus(),
    e: () => row && enlarge(row, judging(row)),
    delete: () => row?.label && label(null),
    ...Object.fromEntries((row?.candidates ?? []).slice(0, 9).map((name, n) => [n + 1, () => label(name)])),
  };
  const steps = { arrowleft: () => move(list.at - 1), arrowright: () => move(list.at + 1) };
  const act = steps[key] ?? (event.repeat ? null : once[key]);
  if (act) {
    event.preventDefault();
    $("enlarged").close();
    act();
  }
});
