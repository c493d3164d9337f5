// The tab Ask. An answer is shown only beside the very photo, question, choices and template that gave it.
import { $, action, bringIntoView, button, fill, hint, make, on, percent, table } from "./common.js";
import { drawBoxes, enlarge, figure, upload } from "./photo.js";
import { call, state } from "./state.js";

const FIELDS = ["photo", "question", "choices", "template"];
let photo = null;
let uploading = Promise.resolve();
let turn = 0; // goes up with every change, so that a late reply is known and dropped
let isOwnTemplate = false;
let answering = "";
const choicesOf = new Map(); // by the question that they were last used with
let asked = null; // the question that the choices in the field belong to, once they have been used

function clear() {
  turn += 1;
  fill("answer");
  fill("heat");
  FIELDS.forEach((field) => ($(field).ariaInvalid = null));
  if (!isOwnTemplate) showTemplate("");
  showBoxes([]);
}

function showTemplate(text) {
  $("template").value = text;
  $("template-field").hidden = $("template-hint").hidden = !text;
}

function showBoxes(objects) {
  if (photo) drawBoxes($("preview").querySelector(".figure"), Object.assign(photo, { objects }));
}

export async function takePhoto(file) {
  const work = uploading.then(() => upload(file)).then((reply) => {
    photo = reply;
    fill("preview", button(figure(photo, "large"), () => enlarge(photo), { className: "plain", title: "Enlarge" }));
    clear();
  });
  uploading = work.catch(() => {});
  await work.catch((error) => Promise.reject(new Error(error.message + (photo ? " The earlier photo stays." : ""))));
}

async function ask() {
  await uploading;
  const template = isOwnTemplate ? $("template").value : "";
  const sent = { photo: photo?.photo ?? "", question: $("question").value, choices: $("choices").value, template };
  isOwnTemplate = Boolean(template.trim());
  choicesOf.set((asked = sent.question), sent.choices);
  clear();
  const mine = turn;
  fill("answer", hint("Answering…"));
  try {
    const reply = await call("ask", sent);
    if (mine !== turn) return;
    if (!isOwnTemplate) showTemplate(reply.template);
    draw(reply);
    if (reply.unsure || reply.objects || reply.answer === "not there") return;
    const { picture, title } = await call("heat", sent);
    if (mine !== turn || !title) return;
    fill("heat", make("h3", {}, title), picture && make("img", { src: picture, alt: "Heat map" }),
      picture && hint("Brighter parts match better than the rest. Something is always lit, even if nothing fits."));
  } catch (error) {
    if (mine !== turn) return;
    clear();
    if (!error.field) throw error;
    $(error.field).ariaInvalid = true;
    throw new Error(`${error.field[0].toUpperCase()}${error.field.slice(1)}: ${error.message}`);
  }
}

function draw(reply) {
  const [best] = reply.candidates;
  const rows = reply.candidates.map((c) =>
    [c.answer, percent(c.confidence), c.prior === null ? "-" : percent(c.prior), c.image_score.toFixed(3)]);
  const notes = [
    reply.unsure
      ? `No answer reaches the least confidence, ${percent(reply.least)}. The best guess has ${percent(best.confidence)}.`
      : `Confidence ${percent(reply.confidence)}.`,
    reply.choices && "Only your choices were allowed.",
    reply.taught && "It uses what was taught.",
    reply.objects && "A yellow box is as asked, and a white one is not.",
    ...(reply.objects ? [] : reply.sought).map((match) => `Chance that it shows “${match.thing}”: ${percent(match.probability)}.`),
  ];
  fill("answer",
    make("div", { id: "headline" }, make("h2", {}, reply.headline), make("p", {}, notes.filter(Boolean).join(" "))),
    hint(`Read as: ${reply.reading}.`),
    make("details", { open: !reply.objects && reply.answer !== "not there" }, make("summary", {}, "The candidates"),
      table(["answer", "confidence", "prior", "image score"], rows),
      hint("The prior is how likely the answer is from the words alone, before the photo is seen. "
        + "The image score is how well its statement matches the whole photo: only the differences matter.")));
  showBoxes(reply.objects ?? []);
  bringIntoView("headline");
}

$("ask-form").onsubmit = action(ask);
$("question").oninput = () => {
  if (asked !== null) $("choices").value = choicesOf.get($("question").value) ?? "";
  isOwnTemplate = false;
  clear();
};
$("template").oninput = () => {
  isOwnTemplate = true;
  clear();
};
$("choices").oninput = () => {
  asked = null;
  clear();
};
$("photo").onchange = action(() => {
  const [file] = $("photo").files;
  $("photo").value = "";
  return file && takePhoto(file);
});
on("state", () => {
  if (answering !== state.answering) clear();
  answering = state.answering;
});
if ($("question").value) choicesOf.set((asked = $("question").value), $("choices").value);
