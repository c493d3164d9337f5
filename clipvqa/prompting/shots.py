"""Labelled examples as demonstrations for the answer filter."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from clipvqa.prompting.english import content_stems
from clipvqa.prompting.question import Kind, Question, read_question

SHOWN = 4


@dataclass(frozen=True)
class Shot:
    question: str
    template: str
    answer: str

    @cached_property
    def kind(self) -> Kind:
        return read_question(self.question).kind


def nearest_shots(shots: Sequence[Shot], question: Question) -> list[Shot]:
    """Shots that open as the question does, each with another answer, the most alike last.

    A shot of the very same question is never shown, so a labelled example doesn't see its own label.
    """
    words, stems = question.text.split(), content_stems(question.text)

    def likeness(shot: Shot) -> tuple[int, int]:
        opening = sum(shot.question.split()[:n] == words[:n] for n in (2, 3))
        return opening, len(stems & content_stems(shot.question))

    by_answer: dict[str, Shot] = {}
    for shot in sorted(shots, key=likeness, reverse=True):
        if shot.question != question.text and likeness(shot)[0]:
            by_answer.setdefault(shot.answer, shot)
    return list(by_answer.values())[:SHOWN][::-1]
