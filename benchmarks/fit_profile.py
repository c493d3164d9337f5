"""Fit the fused recipe's scalars on vqa/train: python benchmarks/fit_profile.py [PART ...] [--model NAME] [-o FILE]

Each form of question gets a multinomial logistic regression on its evidence, with each answer's VQA accuracy
as its soft target. Accuracies printed here are on the training questions. Parts that are not named stay as they are.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from statistics import mode

import numpy as np
import torch
from public_data import VQA
from torch.nn.utils.rnn import pad_sequence

from clipvqa import Pipeline
from clipvqa.data.items import Label, read_labelled
from clipvqa.encoders.registry import DEFAULT_MODEL
from clipvqa.evaluation.metrics import score
from clipvqa.prompting.question import Kind, read_question
from clipvqa.scoring.compiled import Case
from clipvqa.scoring.evidence import EVIDENCE, Evidence, fit_evidence, shortlist_evidence
from clipvqa.scoring.profile import UNFITTED, VERSION, profile_path
from clipvqa.scoring.recipe import Recipe
from clipvqa.training.optimise import minimise

KINDS = {"yes/no": Kind.YES_NO, "count": Kind.COUNT, "sharpness": Kind.YES_NO}
FIT_QUESTIONS = 192
ABSENT_WEIGHT = 0.3  # a third of the questions are asked again of a wrong photo: together, a tenth of the weight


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


def fit_doubt(recipe: Recipe, cases: list[Case], labels: list[Label]) -> dict[str, float]:
    """Two weights, such that fit x the best share predicts what the answer earns. A wrong photo earns nothing."""
    absent = [replace(case, image=cases[(n + len(cases) // 2) % len(cases)].image) for n, case in enumerate(cases)]
    rows = []
    for case, label in [*zip(cases, labels, strict=True), *((case, None) for case in absent[::3])]:
        (look,) = recipe.looks([case])
        log_probs = recipe.log_probs(case, look)
        earned = score(case.candidates.answers[log_probs.argmax()], label) if label else 0
        match = fit_evidence(case, look, log_probs)["match"]
        rows.append((match, np.exp(log_probs.max()), earned, 1 if label else ABSENT_WEIGHT))
    matches, shares, earned, weights = torch.tensor(rows).T

    def loss(x: torch.Tensor) -> torch.Tensor:
        confidences = shares * torch.sigmoid(x[0] + x[1] * matches)
        return torch.nn.functional.binary_cross_entropy(confidences, earned, weights)

    (best,) = minimise(loss, [torch.zeros(2, dtype=torch.float64)], steps=1000)
    print(f"fit: {len(rows)} cases, loss {loss(torch.tensor([40, 0])):.4f} without, {loss(best):.4f} with")
    return {name: round(weight, 4) for name, weight in zip(UNFITTED["fit"], best.tolist(), strict=True)}


def fit_sharpness(recipe: Recipe, cases: list[Case], labels: list[Label]) -> dict[str, float]:
    """One factor on the log-odds, such that the confidence in yes or no predicts what that answer earns."""
    rows = []
    for scores, label in zip(recipe.score(cases), labels, strict=True):
        answer = scores.case.candidates.answers[scores.ranking[0]]
        rows.append((np.ptp(scores.log_probs), score(answer, label), answer == mode(label.answers)))
    log_odds, earned, most_frequent = torch.tensor(rows, dtype=torch.float64).T

    def loss(x: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.binary_cross_entropy_with_logits(x * log_odds, earned)

    (best,) = minimise(loss, [torch.ones(1, dtype=torch.float64)], steps=1000)
    print(f"sharpness: {len(rows)} questions, loss {loss(torch.ones(1)):.4f} without, {loss(best):.4f} with")
    confidence = torch.sigmoid(best * log_odds).mean()
    print(f"confidence {confidence:.2f}, score {earned.mean():.2f}, most frequent label {most_frequent.mean():.2f}")
    return {"yes/no": round(best.item(), 4)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: all of {list(UNFITTED)}")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--open-questions", type=int, default=352, help="how many to use; they cost the most")
    parser.add_argument("-o", "--output", type=Path, help="default: the model's bundled profile")
    options = parser.parse_args()
    stages = Pipeline(model=options.model)._stages
    rows = read_labelled(VQA / "train.jsonl")
    profile = dict(stages.recipe.profile)
    for part in options.parts or UNFITTED:
        recipe = replace(stages.recipe, profile=profile)
        chosen = [row for row in rows if read_question(row[0].question).kind is KINDS.get(part, Kind.OPEN)]
        size = None if part in KINDS else FIT_QUESTIONS if part == "fit" else options.open_questions
        items, labels = map(list, zip(*chosen[:size], strict=True))
        cases = stages.cases(items, recipe)
        if part == "fit":
            profile[part] = fit_doubt(recipe, cases, labels)
        elif part == "sharpness":
            profile[part] = fit_sharpness(recipe, cases, labels)
        elif part == "shortlist":
            first = list(map(shortlist_evidence, cases, recipe.embedder.embed_texts(list(map(recipe.captions, cases)))))
            profile[part] = fit(part, first, [case.candidates.answers for case in cases], labels)
        else:
            looks = recipe.looks(cases)
            answers = [[c.candidates.answers[n] for n in look.shortlist] for c, look in zip(cases, looks, strict=True)]
            profile[part] = fit(part, list(map(EVIDENCE[part], cases, looks)), answers, labels)
    content = {"version": VERSION, "model": options.model, **profile}
    (options.output or profile_path(options.model)).write_text(json.dumps(content, indent=2) + "\n")


if __name__ == "__main__":
    main()
