"""`--method head`: a probe for each question, and a shared head for the families that measurably gain from one."""

import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from clipvqa.learning.adapters.adapter import Adapter
from clipvqa.learning.adapters.probe import Probe
from clipvqa.learning.adapters.scope import Scope, family
from clipvqa.learning.labels.examples import Example, Faults, ScoredExample, one_a_scene, share_of, without
from clipvqa.learning.labels.scope import scope_of
from clipvqa.learning.labels.unlabelled import Unlabelled
from clipvqa.learning.labels.verdict import Learned, accuracy, points
from clipvqa.learning.training.fit_crops import bags_of, fit_on_crops
from clipvqa.learning.training.fit_probe import Folder, fit_probe, lenience_of, observe, observed
from clipvqa.learning.training.settings import Settings
from clipvqa.pipeline import Pipeline
from clipvqa.prompting.query import Query
from clipvqa.scoring.compiled import CompiledQuestion, Scores
from clipvqa.scoring.engine import score_rows
from clipvqa.tables.answers import answer_key

_SHARES = (0.25, 0.5, 1.0)  # of the labels: the learning curve's points
_FOLDS = 8  # for a probe, whose fit takes milliseconds
_SELF_RELIANT = 20  # labels, from which a question alone is no reason to try sharing
_FEWEST_SHARED = 10  # labels of the other questions

HeldOut = dict[Example, Scores]


def learn_corrections(
    examples: Sequence[Example], pipeline: Pipeline, settings: Settings, faults: Faults, unlabelled: Unlabelled
) -> Learned:
    base = base_rows(examples, pipeline, faults)
    by_text, rounds = defaultdict(list), {share: HeldOut() for share in _SHARES}
    for example in base:
        by_text[example.question.text].append(example)
    probes, before = {}, {example: row.scores for example, row in base.items()}
    for text, own in by_text.items():
        samples = unlabelled.samples.get(text, ())
        seen = [row for sample in samples for row in observe(sample)]
        learner = QuestionLearner({example: base[example] for example in own}, Folder.of(seen))
        probes[text] = learner.fit(own)
        for share in _SHARES:
            rounds[share] |= learner.cross_validate(settings.seed, share)
    scope, head, shared = scope_of(list(base), settings.scope_name), None, set[str]()
    if tried := base if scope.families is None else _worth_sharing(base):
        from clipvqa.learning.training.fit_head import cross_validate, fit_head

        held = cross_validate(tried, scope, settings.seed, 1.0)
        shared = _gaining_families(rounds[1.0], held)
        if scope.families is None and _harms_a_family(before, held):
            scope = replace(scope, families=frozenset(shared))
        if rows := {e: row for e, row in tried.items() if scope.families is None or family(e.question) in shared}:
            head = fit_head(rows)
        for share in _SHARES if shared else ():
            found = held if share == 1 else cross_validate(rows, scope, settings.seed, share)
            rounds[share] |= {e: scores for e, scores in found.items() if family(e.question) in shared}
    probes = {text: probe for text, probe in probes.items() if family(by_text[text][0].question) not in shared}
    scope = Scope(scope.questions, None if scope.families is None else scope.families & shared)
    if len({example.scene for example in base}) < 2:
        return Learned(Adapter(scope, head=head, probes=probes), list(base), {}, {}, [])
    curve = [(0, accuracy(before)), *((round(share * len(base)), accuracy(held)) for share, held in rounds.items())]
    return Learned(Adapter(scope, head=head, probes=probes), list(base), before, rounds[1.0], curve)


def base_rows(examples: Sequence[Example], pipeline: Pipeline, faults: Faults) -> dict[Example, ScoredExample]:
    compiled: dict[Query, CompiledQuestion] = {}

    def score(part: list[Example]) -> list[ScoredExample]:
        questions = [compiled.setdefault(q.query, q) for q in pipeline.compile([example.item for example in part])]
        for example, question in zip(part, questions, strict=True):
            if not any(example.worth(question.answers)):  # here, so that a label too long fails its own row
                question.embed_captions([question.caption(example.best_answer)])
        images = [q.embedder.photos.of([example.picture]).vectors for example, q in zip(part, questions, strict=True)]
        pictures = [example.picture for example in part]
        return list(
            map(ScoredExample, score_rows(questions, [image[0] for image in images], pictures), images, pictures)
        )

    base = faults.sift(examples, score)
    faults.require(base)
    return base


class QuestionLearner:
    """The labels of one question."""

    def __init__(self, base: Mapping[Example, ScoredExample], folder: Folder | None) -> None:
        self._base, self._folder = base, folder
        self._observed = {e: observed(row.scores, row.image, _targets(e)) for e, row in base.items()}
        self._subjects = {
            e: float(q.subject_logits(row.seen_by(q))[0]) for e, row in base.items() for q in [row.scores.question]
        }
        self._bags = {e: bags_of(row, answer_key(e.best_answer) == "yes", e.label.boxes) for e, row in base.items()}

    def fit(self, examples: Sequence[Example]) -> Probe:
        probe = fit_probe([self._observed[example] for example in examples], self._folder)
        if any(self._bags.values()):
            probe = fit_on_crops(probe, [bag for example in examples for bag in self._bags[example]])
        seen = [(self._subjects[e], answer_key(e.best_answer)) for e in examples]
        return replace(probe, lenience=lenience_of(seen, probe.answers == ("yes", "no")))

    def cross_validate(self, seed: int, share: float) -> HeldOut:
        """Scenes are dealt out answer by answer, so that a rare answer is not held out all at once."""
        shuffled = random.Random(seed).sample(list(self._base), len(self._base))
        scenes = dict.fromkeys(e.scene for e in sorted(shuffled, key=lambda e: answer_key(e.best_answer)))
        count = _FOLDS if share == 1 else _FOLDS // 2
        place, held = {scene: n % count for n, scene in enumerate(scenes)}, {e: r.scores for e, r in self._base.items()}
        for number in range(min(count, len(scenes)) if len(scenes) > 1 else 0):
            fold = [example for example in self._base if place[example.scene] == number]
            probe = self.fit(share_of(without(self._base, fold), share, seed))
            probed = {question: probe.apply(question) for question in {held[e].question for e in fold}}
            found = score_rows(
                [probed[held[e].question] for e in fold],
                [self._base[e].image[0] for e in fold],
                [e.picture for e in fold],
            )
            held.update(zip(fold, found, strict=True))
        return held


def _targets(example: Example) -> dict[str, float]:
    worth = example.targets
    return {answer: worth[answer_key(answer)] for answer in example.label.answers}


def _worth_sharing(base: Mapping[Example, ScoredExample]) -> dict[Example, ScoredExample]:
    """The rows of the families in which several questions have few labels."""
    once = one_a_scene(base)
    counts, thin = Counter(example.question.text for example in once), defaultdict(list)
    for example in once:
        if counts[example.question.text] < _SELF_RELIANT:
            thin[family(example.question)].append(example.question.text)
    kin = {name for name, texts in thin.items() if len(texts) >= _FEWEST_SHARED and len(set(texts)) > 1}
    return {example: row for example, row in base.items() if family(example.question) in kin}


def _gains(other: HeldOut, shared: HeldOut) -> tuple[NDArray[np.str_], NDArray[np.float64]]:
    """Each row's family, and its gain. Yes and no weigh the same, so that learning to say no wins nothing."""
    kin = np.array([family(example.question) for example in shared])
    gains = np.array(points(shared)) - np.array(points({example: other[example] for example in shared}))
    yes, polar = np.array([answer_key(example.best_answer) == "yes" for example in shared]), kin == "yes/no"
    for side in (polar & yes, polar & ~yes):
        gains[side] *= polar.sum() / max(1, 2 * side.sum())
    return kin, gains


def _harms_a_family(base: HeldOut, shared: HeldOut) -> bool:
    """Against the base, which is what a question without labels has otherwise."""
    kin, gains = _gains(base, shared)
    return any(gains[kin == name].mean() < 0 for name in set(kin))


def _gaining_families(probed: HeldOut, shared: HeldOut) -> set[str]:
    """Those where sharing wins by two standard errors, or doesn't lose while it so wins on the whole."""
    kin, gains = _gains(probed, shared)
    scenes = np.array([example.scene for example in shared])

    def wins(rows: NDArray[np.bool_]) -> bool:
        """The standard error is over scenes, whose rows gain or lose together."""
        mean, scene = gains[rows].mean(), np.unique(scenes[rows], return_inverse=True)[1]
        sums = np.bincount(scene, gains[rows] - mean)
        return len(sums) > 1 and mean > 2 * sums.std(ddof=1) * len(sums) ** 0.5 / rows.sum()

    overall = len(shared) > 0 and wins(np.ones(len(shared), bool))
    return {str(n) for n in set(kin) if wins(kin == n) or (overall and gains[kin == n].mean() >= 0)}
