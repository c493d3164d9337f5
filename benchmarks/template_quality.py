"""Template quality on 200 held-out questions: python benchmarks/template_quality.py routes | free ...

routes  the product's ways to a template.
free    the TAP-C paper's way, with T5-large, for the first 100 of the questions.

Rules and demonstrations are written from the questions of vqa/text_only whose photo number is even. These 200
have an odd one. results/template_labels.json holds a model-labelled verdict on each template, under a digest of
the question and the template. Templates without one are printed, to be judged: good means a grammatical
statement, with the slot where the answer belongs, that keeps the question's meaning. A fallback is never good.
"""

import json
import random
import sys
from collections import Counter

from public_data import RESULTS, VQA, save_result, sized

from clipvqa import Pipeline, Statement
from clipvqa.base.digests import digest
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
    return {"generate": list(Pipeline("tapc", template_method="generate").templates(QUESTIONS[:100]))}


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
