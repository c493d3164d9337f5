"""Fitting the fused recipe's scalars to labelled rows: each part is a logistic regression on its own evidence."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy, binary_cross_entropy_with_logits
from torch.nn.utils.rnn import pad_sequence

from clipvqa.base.arrays import Array, Floats
from clipvqa.base.progress import progress_bar
from clipvqa.learning.labels.examples import Example, Faults
from clipvqa.learning.training.optimise import minimise, soft_cross_entropy
from clipvqa.prompting.answer_filter import Candidates
from clipvqa.scoring.compiled import CompiledQuestion
from clipvqa.scoring.engine import score_rows
from clipvqa.scoring.evidence import ChoiceQuestion, CountQuestion, OpenQuestion, WeightedQuestion, YesNoQuestion
from clipvqa.scoring.matching import Evidence
from clipvqa.scoring.presence import PresenceQuestion, QualityQuestion
from clipvqa.scoring.profile import Profile
from clipvqa.scoring.recipe import Recipe

FEWEST = 50  # rows for a part; with fewer it stays as it was
_PULL = 0.5  # toward the weights that it starts from, which settles what the rows leave open
_WRONG_PHOTO = 0.1  # the weight of a question on a photo that it wasn't meant for; 1 if it names a subject
_RIVALS, _LIKELIEST = 3, 16  # an open row also teaches choices: its label, and some of T5's likeliest answers

Weights = dict[str, float]
Case = tuple[Evidence, Array]  # the evidence and the targets of one row's candidates, each [1, candidates]


@dataclass(frozen=True)
class Observation:
    example: Example
    question: CompiledQuestion
    images: Floats  # [1, views, width]

    @property
    def targets(self) -> Array:
        return np.array([self.example.worth(self.question.answers)])


def fit_profile(examples: Sequence[Example], recipe: Recipe, faults: Faults) -> tuple[Profile, dict[str, int]]:
    """The profile, and how many rows each part had. A later part is fitted under the earlier ones."""
    profile = {part: dict(weights) for part, weights in recipe.profile.items()}  # which the questions see change
    recipe = replace(recipe, profile=profile)
    photos: dict[str, Floats] = {}
    questions: dict[str, CompiledQuestion] = {}
    counts: dict[str, int] = {}

    def prepare(part: list[Example]) -> list[Observation]:
        pictures = [e.picture for e in part if e.picture.digest not in photos]
        photos.update(zip([p.digest for p in pictures], recipe.embedder.photos.of(pictures).vectors, strict=True))
        asked = [repr(replace(e.item, image="", id=None)) for e in part]
        new = {key: e.item for key, e in zip(asked, part, strict=True) if key not in questions}
        questions.update(zip(new, recipe.compile_many(list(new.values())), strict=True))
        rows = [
            Observation(e, questions[key], photos[e.picture.digest][None]) for e, key in zip(part, asked, strict=True)
        ]
        texts = [row for row in rows if row.example.item in new.values() and not isinstance(row.question, OpenQuestion)]
        score_rows([row.question for row in texts], [row.images[0] for row in texts])  # a long one fails its own row
        return rows

    rows = list(faults.sift(examples, prepare).values())
    faults.require(rows)
    with progress_bar("parts", len(_PARTS)) as bar:
        for part, (kinds, fit) in _PARTS.items():
            own = [row for row in rows if type(row.question) in kinds]
            if part == "presence":
                own = [row for row in own if len(row.question.things) == 1]
            if part in ("choice", "category"):
                own = [row for row in own if isinstance(row.question, ChoiceQuestion) and row.question.part == part]
            if counts.setdefault(part, len(own)) >= FEWEST:
                for name, weights in fit(own, profile, part).items():
                    profile[name].update({key: round(weight, 4) for key, weight in weights.items()})
            bar.update()
    return profile, counts


def _fit_presence(rows: list[Observation], profile: Profile, part: str) -> Profile:
    """From the questions that seek one thing. A general word's best match depends on the weights, so twice."""
    by_question = defaultdict(list)
    for row in rows:
        by_question[row.question].append(row)
    for _ in range(2):
        features, targets = [], []
        for question, own in by_question.items():
            (found,) = question.detect(np.concatenate([row.images for row in own])).values()
            features.append(np.stack([np.broadcast_to(found.evidence[name], len(own)) for name in profile[part]], 1))
            worth = np.array(
                [row.example.worth([question.query.question.positive(a) for a in ("yes", "no")]) for row in own]
            )
            targets.append(worth[:, 0] / worth.sum(1).clip(min=1e-9))
        x, y = torch.tensor(np.concatenate(features)).double(), torch.tensor(np.concatenate(targets))
        profile[part].update(_regress(profile[part], partial(_logistic_loss, x, y)))
    return {part: profile[part]}


def _fit_candidates(
    cases_of: Callable[[list[Observation]], Iterator[Case]],
) -> Callable[[list[Observation], Profile, str], Profile]:
    """Multinomial, with what each answer would score as its soft target."""

    def fit(rows: list[Observation], profile: Profile, part: str) -> Profile:
        cases = list(cases_of(rows))
        matrices = [
            np.stack([np.broadcast_to(e.get(name, 0), t.shape)[0] for name in profile[part]], 1) for e, t in cases
        ]
        x = pad_sequence([torch.tensor(matrix, dtype=torch.float64) for matrix in matrices], True)
        y = pad_sequence([torch.tensor(targets[0]) for _, targets in cases], True, -1)

        def loss(weights: Tensor) -> Tensor:
            return soft_cross_entropy((x @ weights).masked_fill(y < 0, -1e4).log_softmax(1), y.clamp(min=0))

        return {part: _regress(profile[part], loss)}

    return fit


def _all_candidates(rows: list[Observation]) -> Iterator[Case]:
    """Those of the shortlist, where there is one."""
    for row in rows:
        question = row.question
        if isinstance(question, QualityQuestion):
            yield question.evidence(row.images), row.targets
        elif isinstance(question, WeightedQuestion):
            kept = question.shortlist(row.images)
            statement = question.statement_matches(row.images, kept, contrast=True)
            evidence = question.evidence(row.images, statement, question.detect(row.images))
            yield {n: np.broadcast_to(v, kept.shape)[kept][None] for n, v in evidence.items()}, row.targets[kept][None]


def _shortlists(rows: list[Observation]) -> Iterator[Case]:
    return ((r.question.shortlist_evidence(r.images), r.targets) for r in rows if isinstance(r.question, OpenQuestion))


def _choices(rows: list[Observation]) -> Iterator[Case]:
    rng = random.Random(0)
    for row in rows:
        question = row.question
        if isinstance(question, OpenQuestion):
            wrong = [a for a, worth in zip(question.answers[:_LIKELIEST], row.targets[0], strict=False) if not worth]
            if len(wrong) < _RIVALS or max(row.targets[0]) < 1:
                continue
            choices = (question.answers[row.targets.argmax()], *rng.sample(wrong, _RIVALS))
            question = question.as_class(
                ChoiceQuestion, query=replace(question.query, choices=choices), candidates=Candidates.all_of(choices)
            )
        yield from _all_candidates([replace(row, question=question)])


def _fit_doubt(rows: list[Observation], profile: Profile, _: str) -> Profile:
    """Such that an open answer's confidence predicts what it earns. With a wrong photo, it earns nothing."""
    wrong = [replace(row, images=rows[(n + len(rows) // 2) % len(rows)].images) for n, row in enumerate(rows)][::3]
    profile["subject"]["enough"], table = profile["subject"]["enough"] or 0.1, []
    for n, row in enumerate([*rows, *wrong]):
        question = replace(row.question)  # which now looks for its subject
        assert isinstance(question, OpenQuestion)
        scores, is_own = question.score(row.images), n < len(rows)
        statement = question.statement_matches(row.images, scores.shortlisted, contrast=True)
        evidence = question.fit_evidence(statement, np.where(scores.shortlisted, scores.log_probs, -np.inf))
        earned = is_own * row.targets[0, scores.best[0]]
        present = scores.found[0, :, 0].max() if question.things else 1
        weight = 1 if is_own else 3 * (1 if question.things else _WRONG_PHOTO)
        table.append(
            [
                np.exp(scores.log_probs.max()),
                present,
                earned,
                weight,
                *(np.ravel(evidence[k])[0] for k in profile["fit"]),
            ]
        )
    columns = torch.tensor(table, dtype=torch.float64)
    best, present, earned, weight = columns[:, :4].T

    def loss(weights: Tensor) -> Tensor:
        there = (present / weights[-1].sigmoid()).clamp(max=1)
        confidences = best * there * torch.sigmoid(columns[:, 4:] @ weights[:-1])
        return binary_cross_entropy(confidences.clamp(1e-6, 1 - 1e-6), earned, weight, reduction="sum")

    found = _regress(dict.fromkeys(profile["fit"], 0.0) | {"enough": -2.0}, loss)
    return {"subject": {"enough": float(torch.tensor(found.pop("enough")).sigmoid())}, "fit": found}


def _fit_sharpness(rows: list[Observation], profile: Profile, part: str) -> Profile:
    """One factor on the log-odds, such that the confidence in yes or no predicts what that answer earns."""
    scored = [(row.question.score(row.images)[0], row.targets[0]) for row in rows]
    odds, earned = torch.tensor([(np.ptp(scores.log_probs), targets[scores.best]) for scores, targets in scored]).T
    found = _regress({"log": 0.0}, lambda w: binary_cross_entropy_with_logits(w.exp() * odds, earned, reduction="sum"))
    return {part: {"yes/no": float(np.exp(found["log"]))}}


def _logistic_loss(features: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(features @ weights, targets, reduction="sum")


def _regress(start: Weights, loss: Callable[[Tensor], Tensor]) -> Weights:
    first = torch.tensor(list(start.values()), dtype=torch.float64)
    (best,) = minimise(lambda weights: loss(weights) + _PULL * (weights - first).square().sum() / 2, [first], 1000)
    return dict(zip(start, best.tolist(), strict=True))


_PARTS: dict[str, tuple[tuple[type, ...], Callable[[list[Observation], Profile, str], Profile]]] = {
    "presence": ((PresenceQuestion,), _fit_presence),
    "quality": ((QualityQuestion,), _fit_candidates(_all_candidates)),
    "yes/no": ((YesNoQuestion,), _fit_candidates(_all_candidates)),
    "sharpness": ((YesNoQuestion,), _fit_sharpness),
    "count": ((CountQuestion,), _fit_candidates(_all_candidates)),
    "shortlist": ((OpenQuestion,), _fit_candidates(_shortlists)),
    "open": ((OpenQuestion,), _fit_candidates(_all_candidates)),
    "choice": ((OpenQuestion, ChoiceQuestion), _fit_candidates(_choices)),
    "category": ((OpenQuestion, ChoiceQuestion), _fit_candidates(_choices)),
    "fit": ((OpenQuestion,), _fit_doubt),
}
