"""Template quality on 200 held-out questions: python benchmarks/template_quality.py

Rules and demonstrations are written from the questions of vqa/text_only whose photo number is even. These 200
have an odd one. results/template_labels.json holds a model-labelled verdict on each template, under a digest of
the question and the template. Templates without one are printed, to be judged: good means a grammatical
statement, with the slot where the answer belongs, that keeps the question's meaning. A fallback is never good.
"""

import json
import random

from public_data import RESULTS, VQA

from clipvqa import Pipeline, Statement
from clipvqa.data.digests import digest
from clipvqa.data.tables import read_table


def key(statement: Statement) -> str:
    return digest([statement.question, statement.template, statement.negated])[:10]


def main() -> None:
    rows = [row for row in read_table(VQA / "text_only.jsonl.gz", ["question"]) if row["id"] // 1000 % 2]
    questions = [row["question"] for row in random.Random(0).sample(rows, 200)]
    found = {m: list(Pipeline(template_method=m).templates(questions)) for m in ("auto", "t5", "parse")}
    pairs = zip(found["parse"], found["t5"], strict=True)
    found["parser first"] = [t5 if parsed.source == "fallback" else parsed for parsed, t5 in pairs]
    path = RESULTS / "template_labels.json"
    labels = json.loads(path.read_text()) if path.exists() else {}
    generated = {key(s): s for statements in found.values() for s in statements if s.source != "fallback"}
    if unjudged := [s for name, s in generated.items() if name not in labels]:
        for s in unjudged:
            print(key(s), s.question, s.template, s.negated or "", sep="\t")
        return
    for method, statements in found.items():
        good = sum(s.source != "fallback" and labels[key(s)] for s in statements)
        fallbacks = sum(s.source == "fallback" for s in statements)
        from_t5 = sum(s.source == "t5" for s in statements)
        print(f"{method}: {100 * good / len(statements):.1f}% good; {fallbacks} fallbacks, {from_t5} from T5")


if __name__ == "__main__":
    main()
