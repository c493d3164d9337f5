// The tab Review. A key labels the row on the screen at once, and the labels are saved in their order behind it.
import { $, action, call, clearMessages, count, make, percent, say, share, state } from "./common.js";

const PAGE = 10;
const AHEAD = 4; // rows before the end at which more are fetched
let list = null; // the rows so far under the present filters, and the place among them
let history = []; // the labels given, to take back
let unsaved = 0;

const current = () => list?.rows[list.at];
const column = () => ($("only-question").value === "" ? null : Number($("only-question").value));

document.addEventListener("state", () => {
  const chosen = $("only-question").selectedOptions[0]?.text;
  const options = state.questions.map((q) => new Option(q.line, q.column, false, q.line === chosen));
  $("only-question").replaceChildren(new Option("all", ""), ...options);
  $("only-answer").replaceChildren(new Option("all", ""));
  [list, history] = [null, []];
  if (!$("review").hidden) restart();
});
document.addEventListener("tab", (event) => event.detail === "review" && !list && restart());

export function filter(number, show) {
  $("only-question").value = number;
  $("show").value = show;
  $("only-answer").value = $("at-most").value = "";
  list = null;
}

function restart() {
  list = { rows: [], at: 0, ended: !state.results, loading: false };
  move(0);
}

async function fetchMore(own) {
  own.loading = true;
  try {
    await state.pending;
    const filters = { column: column(), show: $("show").value, answer: $("only-answer").value };
    const more = { at_most: share($("at-most"), 1), have: own.rows.map((row) => row.id) };
    const reply = await call("rows", { version: state.version, ...filters, ...more });
    if (own !== list) return;
    if (!own.rows.length) {
      const answers = new Map([...(filters.answer ? [[filters.answer, 0]] : []), ...reply.answers]);
      const option = ([name, rows]) => new Option(`${name} (${rows.toLocaleString("en")})`, name, false, name === filters.answer);
      $("only-answer").replaceChildren(new Option("all", ""), ...[...answers].map(option));
      Object.assign(own, { total: reply.total, labels: reply.labels, file: reply.labels_file });
    }
    own.rows.push(...reply.rows);
    own.ended = reply.rows.length < PAGE;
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
  const labels = column() === null ? "" : ` This question has ${list.labels?.[column()]}.`;
  const all = list.labels?.reduce((sum, own) => sum + own, 0);
  const place = row ? `Row ${list.at + 1} of ${list.total.toLocaleString("en")}` : count(list.total ?? 0, "row");
  $("status").textContent = list.labels ? `${place}. Labels in ${list.file}: ${all}.${labels}` : "";
  $("row").hidden = !row;
  $("no-row").hidden = Boolean(row);
  $("no-row").textContent = !state.results ? "There are no answers yet. Scan a folder under Folder."
    : !list.ended ? "Fetching rows…" : list.rows.length ? "That was the last row." : "No row passes the filters.";
  $("take-back").disabled = !history.length;
  const first = Math.floor(Math.min(list.at, list.rows.length - 1) / PAGE) * PAGE;
  const tiles = list.rows.slice(first, first + PAGE).map((own, n) => drawTile(own, first + n));
  if (tiles[0] !== $("gallery").firstChild || tiles.length !== $("gallery").children.length) $("gallery").replaceChildren(...tiles);
  if (row) drawRow(row);
}

function drawTile(row, place) {
  row.tile ??= make("button", { className: "tile", onclick: () => move(place) },
    make("img", { src: `photo/${row.photo}`, alt: row.name }), make("span"), make("strong"));
  row.tile.children[1].textContent = `${row.answer} (${percent(row.confidence)})`;
  row.tile.children[2].textContent = row.label ? `✓ ${row.label}` : "";
  row.tile.ariaCurrent = place === list.at;
  return row.tile;
}

function drawRow(row) {
  const source = `photo/${row.photo}?large`;
  if ($("row-photo").getAttribute("src") !== source) { // a new element, so that the last photo never stands by this row
    $("row-photo").replaceWith(make("img", { id: "row-photo", src: source, alt: "This photo can't be read." }));
    const next = list.rows[list.at + 1];
    if (next) new Image().src = `photo/${next.photo}?large`;
  }
  const told = ({ answer, confidence }) => `${answer} (${percent(confidence)})`;
  const earlier = row.first.answer === row.answer ? "" : `, before Teach ${told(row.first)}`;
  $("row-question").textContent = row.question;
  $("row-answer").textContent = `Model: ${told(row)}${earlier}.`;
  $("row-label").textContent = row.label ? `Your label: ${row.label}.` : "";
  $("row-name").textContent = row.name;
  $("unlabel").disabled = !row.label;
  const button = (name, n) => make("button", {
    ariaPressed: name === row.label,
    onclick: (event) => event.detail < 2 && give(name), // a double click would label the next row too
  }, `[${n + 1}] ${name}`);
  const key = JSON.stringify([row.id, row.label]);
  if ($("candidates").dataset.key !== key) {
    $("candidates").dataset.key = key;
    $("candidates").replaceChildren(...row.candidates.slice(0, 9).map(button));
    $("others").replaceChildren(...row.candidates.map((name) => new Option(name)));
  }
}

function save(row, answer) {
  const [version, before] = [state.version, row.label];
  const turn = (row.turn = {});
  row.label = answer;
  unsaved += 1;
  const saving = state.pending.then(() => call("label", { version, row: row.id, answer })).then((reply) => {
    if (row.turn === turn) row.label = reply.label;
    if (list?.labels) list.labels = reply.labels;
    return true;
  }, (error) => {
    if (row.turn === turn) row.label = before;
    history = history.filter((step) => step.row !== row);
    say(`The label of ${row.name} was not saved. ${error.message}`, "fault");
    return false;
  });
  state.pending = saving.then(() => {
    unsaved -= 1;
    if (list) draw();
  });
  return saving;
}

function give(answer) {
  const row = current();
  history.push({ row, before: row.label });
  const saving = save(row, answer);
  move(list.at + (answer === null ? 0 : 1));
  return saving;
}

function takeBack() {
  const step = history.pop();
  if (!step) return;
  save(step.row, step.before);
  const same = list.rows.findIndex((row) => String(row.id) === String(step.row.id));
  if (same >= 0) list.rows[same].label = step.before;
  move(same >= 0 ? same : list.at);
}

$("other-form").onsubmit = action(async () => {
  const [own, at, typed] = [list, list.at, $("other").value.trim()];
  if (!typed) return;
  $("other").blur(); // which frees the keys
  if (!(await give(typed)) && own === list && list.at === at + 1) move(at);
});
$("unlabel").onclick = () => give(null);
$("take-back").onclick = takeBack;
$("previous").onclick = () => move((Math.ceil((list.at + 1) / PAGE) - 2) * PAGE);
$("next").onclick = () => move((Math.floor(list.at / PAGE) + 1) * PAGE);
for (const id of ["only-question", "show", "only-answer", "at-most"]) {
  $(id).onchange = () => {
    if (id === "only-question") $("only-answer").value = "";
    $(id).blur();
    clearMessages();
    restart();
  };
}

document.addEventListener("keydown", (event) => {
  const modified = event.ctrlKey || event.metaKey || event.altKey;
  if (event.key === "Escape") $("other").blur();
  if ($("review").hidden || !list || modified || event.target.closest("input, select")) return;
  const [row, key] = [current(), event.key.toLowerCase()];
  const once = {
    z: takeBack,
    t: () => row && $("other").focus(),
    delete: () => row?.label && give(null),
    backspace: () => row?.label && give(null),
    ...Object.fromEntries((row?.candidates ?? []).slice(0, 9).map((name, n) => [n + 1, () => give(name)])),
  };
  const steps = { arrowleft: () => move(list.at - 1), arrowright: () => move(list.at + 1) };
  const act = steps[key] ?? (event.repeat ? null : once[key]);
  if (act) {
    event.preventDefault();
    act();
  }
});
window.addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
