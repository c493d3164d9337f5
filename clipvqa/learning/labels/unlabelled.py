"""A sample of each labelled question's other rows. They anchor a probe, and show what an adapter would change."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from clipvqa.base.batches import results_or_errors
from clipvqa.learning.labels.examples import Example
from clipvqa.learning.labels.question_verdicts import Change
from clipvqa.learning.labels.rescoring import column_blocks, compiled_columns
from clipvqa.pipeline import Pipeline
from clipvqa.scoring.compiled import CompiledQuestion
from clipvqa.scoring.engine import score
from clipvqa.tables.answers import answer_key
from clipvqa.tables.result_files import Column, ResultFile

SAMPLE = 2000  # rows of a question
_CONFIDENT = 0.8


@dataclass(frozen=True)
class Sample:
    question: CompiledQuestion  # the base's
    column: Column
    places: list[int]
    rows: int  # that it was drawn from


@dataclass(frozen=True)
class Effect:
    rows: int
    changes: list[Change]
    sampled: bool
    overturned: float  # the share of the base's confident answers that change


def sample_of(column: Column, done: set[int], question: CompiledQuestion) -> Sample:
    """Columns of one length get the same rows, so that their photos are read once."""
    drawn = np.random.default_rng(0).permutation(len(column))[:SAMPLE].tolist()
    places = sorted(n for n in drawn if column.answer(n) and n not in done)
    return Sample(question, column, places, sum(map(bool, column.answers)) - len(done))


class Unlabelled:
    def __init__(self, results: ResultFile | None, examples: Sequence[Example], pipeline: Pipeline) -> None:
        self.samples: dict[str, list[Sample]] = defaultdict(list)  # by the question's text
        if results:
            texts, done = {e.question.text for e in examples}, results.labelled((e.item, e.label) for e in examples)
            queries = results_or_errors([column.asked for column in results.columns], pipeline.adapters.queries)
            pairs = zip(results.columns, queries, strict=True)
            wanted = [column for column, r in pairs if not isinstance(r, str) and r.question.text in texts]
            for column, question in compiled_columns(wanted, pipeline).items():
                self.samples[question.query.question.text].append(sample_of(column, set(done[column]), question))

    def effect(self, texts: set[str], adapted: Callable[[CompiledQuestion], CompiledQuestion]) -> Effect | None:
        """On these questions' rows, if the results have any."""
        samples = [sample for text in texts for sample in self.samples.get(text, ())]
        changes: dict[tuple[str, str], float] = defaultdict(float)
        confident = Counter[bool]()
        for sample in samples:
            base, new = sample.question, adapted(sample.question)
            for _, before, views in column_blocks(sample.column, sample.places, base):
                after = score([new], {new.embedder.photos: views})[0]
                for was, now, confidence in zip(before.answers, after.answers, before.confidence, strict=True):
                    pair = was, now
                    differs = answer_key(pair[0]) != answer_key(pair[1])
                    changes[pair] += differs * sample.rows / len(sample.places)
                    confident[differs] += confidence >= _CONFIDENT
        listed = [Change(*pair, round(rows)) for pair, rows in sorted(changes.items(), key=lambda c: -c[1]) if rows]
        sampled, overturned = any(len(s.column) > SAMPLE for s in samples), confident[True] / max(10, confident.total())
        return Effect(sum(sample.rows for sample in samples), listed, sampled, overturned) if samples else None
