"""BiNor, BitFit and full tuning (Song et al. 2022): train on a support set, and judge on a query set."""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from functools import partial
from importlib.metadata import version
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from clipvqa.base.digests import digest
from clipvqa.base.progress import log, progress_bar
from clipvqa.base.terminal import amount
from clipvqa.encoders.embedder import Weights
from clipvqa.encoders.passes import within_memory
from clipvqa.learning.adapters.adapter import AdaptedRecipe, Adapter
from clipvqa.learning.labels.examples import Example, Faults, folds, without
from clipvqa.learning.labels.scope import as_judged, scope_of
from clipvqa.learning.labels.verdict import Learned, accuracy
from clipvqa.learning.training.demonstrations import choose_shots
from clipvqa.learning.training.resume import Progress
from clipvqa.learning.training.settings import Settings
from clipvqa.learning.training.trainable import TrainingExample
from clipvqa.learning.training.trainer import Trainer
from clipvqa.pipeline import Pipeline
from clipvqa.prompting.prompts import captioned, filled, instructed, styled
from clipvqa.prompting.query import Query
from clipvqa.scoring.compiled import Scores
from clipvqa.scoring.engine import score_rows
from clipvqa.scoring.recipe import Recipe

if TYPE_CHECKING:
    from clipvqa.research.domains import Target
from clipvqa.tables.items import Item
from clipvqa.tables.vocabulary import distinct

BATCH = 8
_STEPS = 80  # by default, as many epochs as give about this many
_EPOCHS = (2, 8)  # but within these
_RIVALS = 11  # prompts that a right answer is trained against


def learn_towers(
    examples: Sequence[Example],
    pipeline: Pipeline,
    settings: Settings,
    faults: Faults,
    state_path: Path,
    unlabelled: Sequence[Item],
) -> Learned:
    """The tuned towers answer from whole photos, and are judged against the pipeline as it is."""
    recipe = pipeline.of_whole_photos().recipe
    recipe.embedder.hardware.check_trainable()
    target = None
    if unlabelled:
        from clipvqa.research.domains import Target

        target = Target.of(unlabelled, recipe, settings)
    asked = faults.sift(examples, partial(_queries, recipe, settings.target_style))
    query = next(iter(folds(list(asked), settings.seed)), [])
    before = faults.sift(query, lambda part: [row.scores for row in pipeline.score([e.item for e in part])])
    support = {example: asked[example] for example in without(asked, query)}
    adapter = Adapter(
        scope_of([*support, *before], settings.scope_name),
        shots=choose_shots(support, recipe, settings.demonstrations, settings.seed),
        answers=_answers_by_question(support),
        style=settings.source_style,
    )
    prepared = faults.sift(list(support), partial(_training_examples, AdaptedRecipe(recipe, adapter)))
    teaching = {example: row for example, row in prepared.items() if any(row.targets)}
    if idle := [e.row for e in prepared if e not in teaching]:
        log.warning(
            "Passed over %s whose label is no possible answer, such as row %d.", amount(len(idle), "row"), idle[0]
        )
    faults.require(teaching)

    recipe.embedder.unload()  # the trainer has a copy of its own
    trainer = Trainer(recipe, settings, target)
    scope = as_judged(adapter.scope, support)

    def score(part: list[Example]) -> list[Scores]:
        live = AdaptedRecipe(replace(recipe, embedder=trainer.live()), adapter)
        images = live.recipe.embedder.photos.of([example.picture for example in part]).vectors
        return score_rows(live.compile_many([example.item for example in part]), list(images))

    def validate() -> dict[Example, Scores]:
        covered = [example for example in before if scope.covers(example.question)]
        tuned = faults.sift(covered, score)
        return {e: tuned.get(e, old) for e, old in before.items() if e in tuned or not scope.covers(e.question)}

    progress = Progress(state_path, _name_of_run(recipe, settings, teaching, before, target), trainer)
    with within_memory(recipe.embedder.name):
        after = _train(trainer, teaching, settings, progress, validate)
    faults.rows |= {e.row: trainer.lost[e.picture.digest] for e in teaching if e.picture.digest in trainer.lost}
    curve = [(0, accuracy(before)), *enumerate(progress.curve, 1)] if after else []
    weights = Weights(dict.fromkeys(trainer.towers, "unsaved"), trainer.weights)
    answers = _answers_by_question([*support, *after])
    judged = replace(adapter, weights=weights, answers=answers, style=settings.target_style)
    return Learned(judged, list(teaching), before, after, curve)


def plan(support: Sequence[Example], settings: Settings) -> list[list[list[Example]]]:
    """Each epoch's batches. An epoch samples C ways, and a photo's questions stay together to share its pass."""
    rng, ways = random.Random(settings.seed), sorted({example.way for example in support})
    sampled = min(settings.ways or len(ways), len(ways))
    rounds = min(max(round(_STEPS * BATCH / len(support)), _EPOCHS[0]), _EPOCHS[1])
    epochs = []
    for _ in range(settings.epochs or math.ceil(rounds * len(ways) / sampled)):
        chosen = set(rng.sample(ways, sampled))
        turn = {example.picture.digest: rng.random() for example in support}
        order = sorted((e for e in support if e.way in chosen), key=lambda e: turn[e.picture.digest])
        epochs.append([order[start : start + BATCH] for start in range(0, len(order), BATCH)])
    return epochs


def ramp(step: int, steps: int) -> float:
    """The learning rate's factor: up over the first tenth of the steps, then down to nothing."""
    warm_up = max(1, steps // 10)
    return min((step + 1) / warm_up, (steps - step) / (steps - warm_up + 1))


def _answers_by_question(examples: Iterable[Example]) -> dict[str, list[str]]:
    answers = defaultdict(list)
    for example in examples:
        answers[example.question.text].append(example.best_answer)
    return {question: list(distinct(given)) for question, given in answers.items()}


def _train(
    trainer: Trainer,
    teaching: dict[Example, TrainingExample],
    settings: Settings,
    progress: Progress,
    validate: Callable[[], dict[Example, Scores]],
) -> dict[Example, Scores]:
    """The query set's scores after the last epoch. They choose no epoch, so they stay a fair test."""
    epochs = plan(list(teaching), settings)
    batches = [batch for epoch in epochs for batch in epoch]
    after = None
    with progress_bar("training", len(batches)) as bar:
        bar.update(progress.steps)
        for end in list(accumulate(map(len, epochs)))[len(progress.curve) :]:
            for batch in batches[progress.steps : end]:
                rate = settings.peak_rate * ramp(progress.steps, len(batches))
                trainer.step([teaching[example] for example in batch], rate, progress.steps)
                progress.steps += 1
                progress.save()
                bar.update()
            after = validate()
            progress.curve.append(accuracy(after) if after else None)
    progress.save(now=True)
    return validate() if after is None else after


def _queries(recipe: Recipe, style: str | None, examples: list[Example]) -> list[Query]:
    """A label joins its question's candidates, so one that is too long for a prompt would fail other rows too."""
    queries = recipe.templated([example.item for example in examples])
    for example, query in zip(examples, queries, strict=True):
        statement = styled(style, filled(query.template, example.best_answer))
        recipe.embedder.check_lengths([statement, captioned(recipe.wordings.answer, example.best_answer)])
    return queries


def _training_examples(adapted: AdaptedRecipe, examples: list[Example]) -> list[TrainingExample]:
    """The frozen model's shortlist, with the right answers added."""
    embedder, prepared = adapted.recipe.embedder, []
    images = embedder.photos.of([example.picture for example in examples]).vectors
    for example, question, image in zip(
        examples, adapted.compile_many([e.item for e in examples]), images, strict=True
    ):
        rivals = np.flatnonzero(question.shortlist(image[None]))
        if len(rivals) > _RIVALS + 1:
            rivals = question.score(image[None]).ranking[0, :_RIVALS]
        worth = example.worth(question.answers)
        shortlist = sorted({*rivals.tolist(), *(n for n, value in enumerate(worth) if value and value == max(worth))})
        targets = [value * (n in shortlist) for n, value in enumerate(worth)]
        prepared.append(TrainingExample(example.picture, question, shortlist, targets))
        embedder.check_lengths([*prepared[-1].prompts, instructed(question.style, example.question)])
    return prepared


def _name_of_run(
    recipe: Recipe,
    settings: Settings,
    teaching: dict[Example, TrainingExample],
    query: Iterable[Example],
    target: "Target | None",
) -> str:
    embedder = recipe.embedder
    taught = [(e.way, d.picture.digest, d.prompts, d.targets, d.question.answers) for e, d in teaching.items()]
    priors = [row.question.candidates.log_priors for row in teaching.values()]
    held_out = [(example.picture.digest, example.question.text, example.label.answers) for example in query]
    models = [embedder.model.revision, embedder.hardware.precision, recipe.answer_filter.t5.name]
    rows = [taught, held_out, target and [(picture.digest, question.text) for picture, question in target.rows]]
    scoring = [recipe.name, recipe.profile, asdict(recipe.wordings), priors]
    return digest([version("clipvqa"), asdict(settings), models, scoring, rows])
