"""Fit the fused recipe's scalars on vqa/train: python benchmarks/fit_profile.py [--model NAME] [-o FILE]

Each form of question gets a multinomial logistic regression on its evidence, with each answer's VQA accuracy
as its soft target. Accuracies printed here are on the training questions.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from public_data import VQA
from torch.nn.utils.rnn import pad_sequence

from clipvqa import Pipeline
from clipvqa.data.items import Label, read_items, read_labels
from clipvqa.encoders.registry import DEFAULT_MODEL
from clipvqa.evaluation import score
from clipvqa.prompting.question import Kind, read_question
from clipvqa.scoring.evidence import Case, Evidence, shortlist_evidence
from clipvqa.scoring.fused import Fused
from clipvqa.scoring.profile import VERSION, profile_path


def fit(form: str, evidence: list[Evidence], answers: list[list[str]], labels: list[Label]) -> dict[str, float]:
    names = list(evidence[0])
    x = pad_sequence([torch.tensor(np.stack([e[name] for name in names], 1)) for e in evidence], batch_first=True)
    targets = [torch.tensor([score(a, label) for a in given]) for given, label in zip(answers, labels, strict=True)]
    y = pad_sequence(targets, batch_first=True, padding_value=-1)  # [questions, candidates]
    weights = torch.zeros(len(names), dtype=x.dtype, requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=1000, tolerance_change=1e-12, line_search_fn="strong_wolfe")

    def log_probs() -> torch.Tensor:
        return (x @ weights).masked_fill(y < 0, -1e4).log_softmax(1)

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        value = -(y.clamp(min=0) * log_probs()).sum(1).mean() + 1e-4 * weights.square().sum()
        value.backward()
        return value

    optimizer.step(loss)
    accuracy = y.gather(1, log_probs().argmax(1, keepdim=True)).mean()
    print(f"{form}: {len(y)} questions, accuracy {100 * accuracy:.1f}, loss {loss().item():.4f}", flush=True)
    return {name: round(weight, 4) for name, weight in zip(names, weights.tolist(), strict=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--open-questions", type=int, default=352, help="how many to use; they cost the most")
    parser.add_argument("-o", "--output", type=Path, help="default: the model's bundled profile")
    options = parser.parse_args()
    pipeline = Pipeline(model=options.model)
    recipe = pipeline._recipe
    assert isinstance(recipe, Fused)
    rows = list(zip(read_items(VQA / "train.jsonl"), read_labels(VQA / "train.jsonl"), strict=True))
    profile = {}
    for form, kind in {"open": Kind.OPEN, "yes/no": Kind.YES_NO, "count": Kind.COUNT}.items():
        chosen = [row for row in rows if read_question(row[0].question).kind is kind]
        items, labels = map(list, zip(*chosen[: options.open_questions if form == "open" else None], strict=True))
        cases = list(map(Case, *pipeline._prepare(items)))
        if form == "open":
            captions = recipe.embedder.embed_texts([recipe._captions(case, form) for case in cases])
            first = list(map(shortlist_evidence, cases, captions))
            profile["shortlist"] = fit("shortlist", first, [case.candidates.answers for case in cases], labels)
        looks = replace(recipe, profile=profile).looks(cases)
        answers = [
            [case.candidates.answers[n] for n in look.shortlist] for case, look in zip(cases, looks, strict=True)
        ]
        profile[form] = fit(form, [look.evidence for look in looks], answers, labels)
    content = {"version": VERSION, "model": options.model, **profile}
    (options.output or profile_path(options.model)).write_text(json.dumps(content, indent=2) + "\n")


if __name__ == "__main__":
    main()
