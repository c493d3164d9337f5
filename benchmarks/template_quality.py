"""Template quality on 200 held-out questions: python benchmarks/template_quality.py routes | free ...

routes  the product's ways to a template.
free    T5 writes one from eight demonstrations alone, as in the TAP-C paper, for the first 100 of the questions.

Rules and demonstrations are written from the questions of vqa/text_only whose photo number is even. These 200
have an odd one. results/template_labels.json holds a model-labelled verdict on each template, under a digest of
the question and the template. Templates without one are printed, to be judged: good means a grammatical
statement, with the slot where the answer belongs, that keeps the question's meaning. A fallback is never good.
"""

import json
import random
import sys
from collections import Counter

import torch
from public_data import RESULTS, VQA, save_result, sized

from clipvqa import Pipeline, Statement
from clipvqa.base.batches import batched
from clipvqa.base.digests import digest
from clipvqa.prompting.prompts import read_prompt_folder
from clipvqa.prompting.question import SLOT, Kind, read_question
from clipvqa.prompting.template import as_typed
from clipvqa.tables.reading import read_table

ROWS = [row for row in read_table(VQA / "text_only.jsonl.gz", ["question"]) if row["id"] // 1000 % 2]
QUESTIONS = [row["question"] for row in random.Random(0).sample(ROWS, sized(200, 4))]


def key(statement: Statement) -> str:
    return digest([statement.question, statement.template, statement.negated])[:10]


def routes() -> dict[str, list[Statement]]:
    """Under `tapc`, which leaves no question to the rules of presence."""
    t5 = Pipeline().recipe.answer_filter.t5.name
    found = {m: list(Pipeline("tapc", t5=t5, template_method=m).templates(QUESTIONS)) for m in ("auto", "t5", "parse")}
    pairs = zip(found["parse"], found["t5"], strict=True)
    return found | {"parser first": [t5 if parsed.source == "fallback" else parsed for parsed, t5 in pairs]}


def free() -> dict[str, list[Statement]]:
    examples = [demonstration.example() for demonstration in read_prompt_folder(None)[0]]

    def prompt(typed: str, instructed: bool) -> str:
        asked = read_question(typed)
        same = [pair for pair in examples if (SLOT in pair[1]) == (asked.kind is not Kind.YES_NO)]
        same.sort(key=lambda pair: sum(pair[0].split()[:n] == list(asked.core[:n]) for n in (1, 2, 3)))
        if instructed:
            shown = "".join(f"Question: {q}? Statement: {t}. " for q, t in same[-8:])
            return f"Rewrite each question as a statement. {shown}Question: {asked.text} Statement:"
        return "".join(f"{q}? {t}. " for q, t in same[-8:]) + f"{asked.text} <extra_id_0>."

    def written(t5, questions: list[str]):
        prompts = t5.tokenizer(
            [prompt(q, t5.follows_instructions) for q in questions], padding=True, return_tensors="pt"
        )
        with torch.inference_mode():
            texts = t5.tokenizer.batch_decode(t5.model.generate(**prompts, max_new_tokens=24, do_sample=False))
        for question, text in zip(questions, texts, strict=True):
            text = text.split("<extra_id_0>")[-1].split("<extra_id_1>")[0].split("</s>")[0].replace("<pad>", "")
            text = text.split(".")[0].strip().lower() + "."
            has_its_slot = text.count(SLOT) == (read_question(question).kind is not Kind.YES_NO)
            source = "t5" if has_its_slot and len(text.split()) > 2 and "?" not in text else "fallback"
            yield Statement(question, template=as_typed(text, question), source=source, decided_by=source)

    models = [Pipeline(recipe).recipe.answer_filter.t5 for recipe in ("fused", "tapc")]
    return {
        f"free, {t5.name}": [s for part in batched(QUESTIONS[:100], 10) for s in written(t5, part)] for t5 in models
    }


def judge(found: dict[str, list[Statement]]) -> None:
    path = RESULTS / "template_labels.json"
    labels = json.loads(path.read_text()) if path.exists() else {}
    generated = {key(s): s for statements in found.values() for s in statements if s.source != "fallback"}
    for name, s in generated.items():
        if name not in labels:
            print(name, s.question, s.template, s.negated or "", sep="\t")
    for method, statements in found.items():
        verdicts = [s.source != "fallback" and labels.get(key(s)) for s in statements]
        counts = {"good": verdicts.count(True), "unjudged": verdicts.count(None), "of": len(statements)}
        print(method, counts := counts | Counter(s.decided_by for s in statements))
        save_result("template_quality.json", method, counts)


if __name__ == "__main__":
    for part in sys.argv[1:] or sys.exit(__doc__):
        judge({"routes": routes, "free": free}[part]())
