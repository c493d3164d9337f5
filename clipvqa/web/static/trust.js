// A question's random sample, and what its labels say of all the answers.
import { $, fill, make } from "./common.js";
import { showRows } from "./review.js";
import { call, refresh, state } from "./state.js";

let waiting = null; // the questions that the next request asks for together
let [isAsking, wanted] = [false, null];

export async function trustOf(question) {
  if (!waiting) {
    const asked = [];
    waiting = { asked, reply: state.pending.then(() => {
      waiting = null;
      return call("figures", { asked }, true);
    }) };
  }
  const [{ asked, reply }, place] = [waiting, waiting.asked.length];
  asked.push({ text: question.text, is_tag: question.is_tag });
  return reply.then(({ trust }) => trust[place], (error) => [error.message]);
}

// Beside the rows. While labels come quickly, one request at a time is enough.
export async function showTrust(question) {
  wanted = question;
  if (!question) fill("trust");
  $("trust").hidden = !question;
  if (isAsking || !question) return;
  isAsking = true;
  const lines = await trustOf(question);
  isAsking = false;
  if (wanted?.text === question.text) fill("trust", ...lines.map((line) => make("p", {}, line)));
  if (wanted !== question) showTrust(wanted);
}

export async function checkAnswers(question, count = null) {
  await state.pending;
  await call("draw", { asked: question, count });
  await refresh();
  showRows(question, "sample");
}
