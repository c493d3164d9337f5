// A label shows at once, and is saved in its order behind the scenes. Any can be taken back.
import { on, say, tell } from "./common.js";
import { labelOf, meets } from "./photo.js";
import { call, state } from "./state.js";

export const history = [];
let unsaved = 0;

on("folder", () => history.splice(0));
window.addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

function save(row, label, boxes) {
  const [at, turn] = [state.at, (row.turn = {})];
  row.saved ??= { label: row.label, boxes: row.boxes };
  Object.assign(row, { label, boxes });
  unsaved += 1;
  const sent = { at, row: row.id, answer: label, boxes, is_sampled: row.isSampled };
  const saving = state.pending.then(() => call("label", sent)).then((reply) => {
    row.saved = { label: reply.label, boxes };
    return reply;
  }, (error) => say(`The label of ${row.name} was not saved. ${error.message}`, "fault"));
  state.pending = saving.then((reply) => {
    unsaved -= 1;
    if (row.turn === turn) Object.assign(row, row.saved);
    tell("saved", { row, reply });
  });
  return saving;
}

export async function give(row, label, boxes = label === null ? [] : row.boxes) {
  const step = { row, label: row.label, boxes: row.boxes };
  history.push(step);
  const reply = await save(row, label, boxes);
  if (!reply && history.includes(step)) history.splice(history.indexOf(step), 1);
  return Boolean(reply);
}

// Clicks say in turn that the model is wrong about a box, that it is right, and nothing.
// The photo's label follows the boxes, unless it was given apart from them and they don't refute it.
export function judgeBox(row, object) {
  const earlier = labelOf(row, object);
  const now = !earlier ? [!object.meets] : earlier.meets === object.meets ? [] : [object.meets];
  const boxes = [...row.boxes.filter((own) => own !== earlier), ...now.map((own) => ({ box: object.box, meets: own }))];
  const tally = (labels) => {
    const met = row.objects.filter((own) => meets({ boxes: labels }, own)).length;
    return row.tally === "count" ? String(met) : (met > 0) === (row.tally === "any") ? "yes" : "no";
  };
  if (!row.boxes.length) row.withoutBoxes = row.label;
  const follows = [null, tally(row.boxes)].includes(row.label) || (row.tally !== "count" && now[0]);
  return give(row, !follows ? row.label : boxes.length ? tally(boxes) : row.withoutBoxes ?? null, boxes);
}

export function takeBack() {
  const step = history.pop();
  if (step) save(step.row, step.label, step.boxes);
  return step?.row;
}
