"""A head corrects a recipe's scores from labelled cases, and leaves the models and their cached vectors as they are.

logit(answer) = the recipe's + weights · features(answer) + Σ kinship(case, labelled) · votes[labelled, answer]
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clipvqa.cache import Doubles, Floats
from clipvqa.data.answers import answer_key
from clipvqa.scoring.arrays import LOGIT_SCALE, Array, best_match, cosines, log_softmax, whole_match
from clipvqa.scoring.base import Case, Recipe, Scores
from clipvqa.scoring.kinship import Kernel, Kinship, Topic

FORMS = ("open", "count", "yes/no")  # each has its own weights
FEATURES = ("recipe", "prior", "shortlisted", "added", "caption", "caption_region", "yes", "level")
SAME_PHOTO = 0.999  # a cosine that only copies of one photo reach
_FLOOR = -12.0
_RECALL = 30.0  # a logit that nothing outweighs


@dataclass(frozen=True)
class Labels:
    """The labelled cases. For a negative question, yes and no have changed places."""

    topics: list[Topic]
    images: Floats  # [labelled, width]
    answers: list[str]
    targets: Floats  # [labelled, answers], each from 0 to 1
    level: float  # the mean match of yes/no statements


@dataclass(frozen=True)
class Row:
    """A case as a head sees it. Its candidates are the recipe's, then those that the labels add."""

    topic: Topic
    form: int
    added: list[str]
    base: Doubles  # [candidates]
    features: Doubles  # [candidates, features]
    columns: Array  # [candidates]: each one's place among the labelled answers, or -1
    kinship: Doubles  # [labelled]


class Captions:
    """The vectors of "a photo of {answer}", kept at hand."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self._vectors: dict[str, Floats] = {}

    def __call__(self, answers: Sequence[str]) -> Floats:
        if missing := [answer for answer in answers if answer not in self._vectors]:
            (vectors,) = self.recipe.embedder.embed_texts([list(map(self.recipe.caption, missing))])
            self._vectors.update(zip(missing, vectors, strict=True))
        return np.array([self._vectors[answer] for answer in answers])


@dataclass(frozen=True)
class Head:
    labels: Labels
    kernel: Kernel
    weights: Floats  # [forms, features]
    votes: Floats  # [labelled, answers]

    def rescore(self, scores: Scores, captions: Captions) -> Scores:
        row, case = self.row(scores, captions), scores.case
        votes = row.kinship @ self.votes + _RECALL * self.labels.targets[self.recalled(case)].sum(0)
        logits = head_logits(row.base, row.features, self.weights[row.form], np.append(votes, 0)[row.columns])
        added = cosines(captions(row.added), case.image[0]) if row.added else []
        return replace(
            scores,
            case=replace(case, candidates=case.candidates.with_answers(row.added)),
            log_shares=log_softmax(logits),
            prompts=[*scores.prompts, *map(captions.recipe.caption, row.added)],
            cosines=np.append(scores.cosines, added),
            shortlist=range(len(logits)),
        )

    def recalled(self, case: Case) -> Array:
        """[labelled]: whether each is this very photo and question."""
        return self._kinship.same(Topic.of(case)) & self._same_photo(case.image[0])

    def row(self, scores: Scores, captions: Captions, leave_out_photo: bool = False) -> Row:
        """With `leave_out_photo`, the photo's own labels add no candidate, as if it were a new one."""
        case, topic = scores.case, Topic.of(scores.case)
        sources = self._kinship.related(topic) if case.form == "open" else self._kinship.same(topic)
        if leave_out_photo:
            sources = sources & ~self._same_photo(case.image[0])
        keys = [column_key(answer, topic) for answer in case.candidates.answers]
        closed = case.query.fixed_answers
        offered = np.flatnonzero(self._given[sources].any(0) & (not closed))
        known = set(keys)
        added = [answer for n in offered if answer_key(answer := self.labels.answers[n]) not in known]
        columns = np.array([self._columns.get(key, -1) for key in [*keys, *map(answer_key, added)]])
        base = scores.log_shares.clip(min=_FLOOR)
        base = np.append(base, [base.min()] * len(added))
        form = FORMS.index(case.form)
        kinship = self._kinship.questions(topic) * self._kinship.images(case.image[0])
        return Row(topic, form, added, base, self._features(scores, added, base, captions), columns, kinship)

    def _features(self, scores: Scores, added: list[str], base: Doubles, captions: Captions) -> Doubles:
        """Each is scaled so that a weight of 1 is a large one."""
        case = scores.case
        kept = case.candidates.with_answers(added)
        places = np.arange(len(kept.answers))
        found = {
            "recipe": base / 4,
            "prior": np.array(kept.logits) / 8,
            "shortlisted": np.isin(places, scores.shortlist) / 4,
            "added": 1.0 * (places >= len(case.candidates.answers)),
        }
        if case.form == "open":
            vectors = captions(kept.answers)
            found["caption"] = whole_match(vectors, case.image) / 8
            found["caption_region"] = best_match(vectors, case.image) / 8
        elif case.form == "yes/no":
            found["yes"] = np.array([case.query.question.positive(a).lower() == "yes" for a in kept.answers]) / 2
            found["level"] = found["yes"] * (level_of(scores) - self.labels.level)
        return np.stack([found.get(name, 0.0 * places) for name in FEATURES], axis=1)

    def _same_photo(self, image: Floats) -> Array:
        return self.labels.images @ image > SAME_PHOTO

    @cached_property
    def _kinship(self) -> Kinship:
        return Kinship(self.labels.topics, self.labels.images, self.kernel)

    @cached_property
    def _given(self) -> Array:
        """[labelled, answers]: each case's best answers."""
        return self.labels.targets == self.labels.targets.max(1, keepdims=True)

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {answer_key(answer): n for n, answer in enumerate(self.labels.answers)}


def head_logits(base: Array, features: Array, weights: Array, votes: Array) -> Array:
    """For one case or, with a leading dimension on each, for many. Training passes tensors through it."""
    return base + (features * weights[..., None, :]).sum(-1) + votes


def column_key(answer: str, topic: Topic) -> str:
    key = answer_key(answer)
    return {"yes": "no", "no": "yes"}.get(key, key) if topic.negative else key


def level_of(scores: Scores) -> float:
    """How well a statement and its negation match at all, which says whether their subject is in the image."""
    return LOGIT_SCALE * float(scores.cosines.mean())
