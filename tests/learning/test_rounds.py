"""What a review keeps beside its results: rounds of teaching, the sample, the plan, and labels of boxes."""

import json
import shutil

import pytest
from conftest import base, write_rows

from clipvqa import ClipVQAError, Item, tune
from clipvqa.jobs.plan import Asked, Plan
from clipvqa.learning.labels.review import Review
from clipvqa.learning.labels.rounds import adopt_rounds, rounds_of
from clipvqa.learning.training.teaching import use_round
from clipvqa.tables.box_labels import BoxLabel, box_labels_cell, box_labels_of

ASKED = "Which? | red, blue"


@pytest.fixture
def review(swatches, tmp_path):
    said = {"question": "Which?", "choices": ["red", "blue"]}
    rows = [
        {"image": str(path), "answer": color, "confidence": 0.6 + n / 100} | said
        for n, (path, color) in enumerate(swatches)
    ]
    return Review(write_rows(tmp_path / "out.jsonl", rows))


def test_the_two_teachings_of_a_page_without_rounds_become_rounds(review, models, swatches, tmp_path):
    pipeline, contents = base(models["clip"]), []
    for place, count in ((tmp_path / ".out.before-teach", 8), (tmp_path, 12)):
        labels = [(Item(path, ASKED), color) for path, color in swatches[:count]]
        tune(labels, place / "out.adapter", pipeline=pipeline, force=True)
        contents.append((place / "out.adapter" / "adapter.json").read_bytes())
    shutil.copy(review.files.results, review.files.taught)
    for _ in range(2):
        adopt_rounds(review)
    first, _ = rounds = rounds_of(review.files)
    assert [(own.adapter / "adapter.json").read_bytes() for own in rounds] == contents
    assert (review.files.round_in_use, (tmp_path / ".out.before-teach").exists()) == (2, False)
    use_round(review, first, pipeline)
    assert (review.files.round_in_use, review.is_taught) == (1, True)


def test_a_sample_keeps_every_label_and_takes_an_earlier_one_only_in_its_turn(review):
    (column,) = review.results.columns
    review.draw_sample(column, 12)
    turns = [own.places[0].row for own in review.sample.of(column)]
    review.label(column, turns[1], "red")
    review.label(column, turns[5], "blue")
    review.label(column, turns[0], "blue", is_sampled=True)
    assert [own.answer for own in review.sample.of(column)][:6] == ["blue", "red", None, None, None, None]
    for n in turns[2:]:
        review.label(column, n, "red", is_sampled=True)
    labels = review.labels[column]
    review.draw_sample(column, 4)
    again = Review(review.files.results)
    assert (len(labels), list(again.labels.values())) == (12, [labels])


def test_the_formats_have_versions(tmp_path):
    plan, boxes = Plan((Asked("Is it red?"), Asked("dog", True)), carried=("a",)), (BoxLabel((1, 2, 3, 4), True),)
    plan.write(path := tmp_path / "plan.json")
    assert (Plan.read(path), box_labels_of(box_labels_cell(boxes))) == (plan, boxes)
    for content, cause in ((json.dumps({"version": 2}), "Upgrade"), ("[", "damaged|Can't read")):
        path.write_text(content)
        for read, given in ((Plan.read, path), (box_labels_of, content)):
            with pytest.raises(ClipVQAError, match=cause):
                read(given)
