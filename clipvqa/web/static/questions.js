// The folder's questions and tags: how each is read, what it found, and how far that can be trusted.
import { $, action, button, count, hint, make, on } from "./common.js";
import { showRows } from "./review.js";
import { keyOf, refresh, state } from "./state.js";
import { checkAnswers, trustOf } from "./trust.js";

let cards = new Map(); // by question. One that hasn't changed stays, with whatever is being typed in it.

on("folder", () => cards.clear());
on("state", draw);
on("tab", draw);

function draw() {
  if ($("folder").hidden) return;
  const known = cards;
  cards = new Map(state.questions.map((question) => {
    const [key, content] = [keyOf(question), JSON.stringify([question, state.version, state.round])];
    const card = known.get(key);
    return [key, card?.dataset.content === content || card?.querySelector("input") ? card : cardOf(question, content)];
  }));
  const wanted = [...cards.values()];
  if (wanted.length !== $("asked").children.length || wanted.some((card, n) => card !== $("asked").children[n])) {
    $("asked").replaceChildren(...wanted);
  }
}

function cardOf(question, content) {
  const { text, is_tag, finding, sample } = question;
  const change = (old, typed) => refresh("change_questions", { old, [is_tag ? "tags" : "questions"]: typed });
  const reword = () => {
    const input = make("input", { value: text, className: "grow", ariaLabel: "New wording" });
    const close = () => {
      cards.delete(keyOf(question));
      draw();
    };
    const onsubmit = action(async () => {
      if (input.value.trim()) await change(question, input.value);
      close();
    });
    card.replaceChildren(make("form", { className: "bar", onsubmit }, input, make("button", { className: "main" }, "Save"), button("Cancel", close)));
    input.focus();
  };
  const buttons = question.is_removed ? [button("Keep", () => change(null, text))] : [
    finding && button("Review", () => showRows(question, "next")),
    finding && button("Check the answers", () => checkAnswers(question)),
    button("Reword", reword),
    button("Remove", () => change(question, "")),
  ];
  const trust = make("div", { className: "trust" }, finding && !sample[1] && hint("Nobody has checked how often these answers are right."));
  if (sample?.[1]) trustOf(question).then((lines) => trust.replaceChildren(...lines.map(hint)));
  const card = make("li", {},
    make("div", { className: "bar" }, make("strong", { className: "grow" }, is_tag ? `Tag: ${text}` : text), ...buttons),
    question.reading && hint(`Read as: ${question.reading}.`),
    make("p", {}, question.is_removed ? "Removed. Its answers go with the next scan, and its labels stay."
      : finding ? `${finding} ${count(question.labels, "label")}.` : "Not scanned yet."),
    trust);
  card.dataset.content = content;
  return card;
}

export async function addTyped() {
  const typed = { questions: $("questions").value, tags: $("tags").value };
  if (!typed.questions.trim() && !typed.tags.trim()) return;
  await refresh("change_questions", { old: null, ...typed });
  for (const [id, text] of Object.entries(typed)) if ($(id).value === text) $(id).value = "";
}
