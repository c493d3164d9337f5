// The tab Ask. An answer is shown only beside the very photo, question, choices and template that gave it.
import { $, action, call, make, percent, showTab, table } from "./common.js";

const MAX_BYTES = 200e6;
const FIELDS = ["photo", "question", "choices", "template"];
let photo = "";
let uploading = Promise.resolve();
let turn = 0; // goes up with every change, so that a late reply is known and dropped
let choicesFor = null; // the question that the choices were last used with

function clear(keepTemplate = false) {
  turn += 1;
  $("answer").replaceChildren();
  $("heat").replaceChildren();
  FIELDS.forEach((field) => ($(field).ariaInvalid = null));
  if (!keepTemplate) showTemplate("");
}

function showTemplate(text) {
  $("template").value = text;
  $("template-field").hidden = $("template-hint").hidden = !text;
}

async function take(file) {
  if (!file) return;
  if (file.size > MAX_BYTES) throw new Error(`${file.name} is over 200 MB. Choose a smaller photo.`);
  const work = uploading.then(() => call("upload", file)).then((reply) => {
    clear();
    photo = reply.photo;
    Object.assign($("preview"), { src: reply.preview, hidden: false });
  });
  uploading = work.catch(() => {});
  await work.catch((error) => Promise.reject(new Error(error.message + (photo ? " The earlier photo stays." : ""))));
}

async function ask() {
  await uploading;
  clear(true);
  const mine = turn;
  const asked = { photo, question: $("question").value, choices: $("choices").value, template: $("template").value };
  $("answer").append(make("p", { className: "hint" }, "Answering…"));
  try {
    const reply = await call("ask", { ...asked, old_choices: choicesFor !== null && choicesFor !== asked.question });
    if (mine !== turn) return;
    const dropped = asked.choices !== reply.typed_choices;
    [$("choices").value, choicesFor] = [reply.typed_choices, asked.question];
    showTemplate(reply.template);
    draw(reply, dropped);
    const heat = reply.unsure ? {} : await call("heat", { ...asked, choices: reply.typed_choices });
    if (mine === turn && heat.picture) drawHeat(heat);
  } catch (error) {
    if (mine !== turn) return;
    clear(error.field === "template");
    if (!error.field) throw error;
    $(error.field).ariaInvalid = true;
    throw new Error(`${error.field[0].toUpperCase()}${error.field.slice(1)}: ${error.message}`);
  }
}

function draw(reply, dropped) {
  const [best] = reply.candidates;
  const rows = reply.candidates.map((c) =>
    [c.answer, percent(c.confidence), c.prior === null ? "-" : percent(c.prior), c.image_score.toFixed(3)]);
  const notes = [
    reply.unsure
      ? `No answer reaches the least confidence, ${percent(reply.least)}. The best guess has ${percent(best.confidence)}.`
      : `Confidence ${percent(best.confidence)}.`,
    reply.choices && "Only your choices were allowed.",
    dropped && "The earlier question's choices were removed.",
    reply.taught && "It uses what was taught.",
    ...reply.sought.map((match) => `Chance that it shows “${match.thing}”: ${percent(match.probability)}.`),
  ];
  $("answer").replaceChildren(
    make("h2", {}, reply.answer),
    make("p", {}, notes.filter(Boolean).join(" ")),
    table(["answer", "confidence", "prior", "image score"], rows),
    make("p", { className: "hint" }, "The prior is how likely the answer is from the words alone, before the photo is seen. "
      + "The image score is how well its statement matches the whole photo: only the differences matter."));
}

function drawHeat({ picture, title }) {
  $("heat").replaceChildren(
    make("h3", {}, title),
    make("img", { src: picture, alt: "Heat map" }),
    make("p", { className: "hint" }, "Brighter parts match better than the rest. Something is always lit, even if nothing fits."));
}

$("ask-form").onsubmit = action(ask);
$("question").oninput = () => clear();
$("template").oninput = () => clear(true);
$("choices").oninput = () => {
  choicesFor = null;
  clear();
};
$("photo").onchange = action(() => {
  const [file] = $("photo").files;
  $("photo").value = "";
  return take(file);
});
document.addEventListener("state", () => clear()); // what was taught may have changed
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", action((event) => {
  const [file] = event.dataTransfer.files;
  if (file) showTab("ask");
  return take(file);
}));
