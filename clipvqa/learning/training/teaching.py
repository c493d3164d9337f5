"""Teach: a round that learns from a review's labels, and the choice of the round that answers."""

from collections import Counter
from dataclasses import replace

from clipvqa.errors import ClipVQAError
from clipvqa.learning.adapters.files import record_of
from clipvqa.learning.labels.question_verdicts import ENOUGH_LABELS
from clipvqa.learning.labels.review import Review
from clipvqa.learning.labels.rounds import Round, labels_now, new_round, round_in_use
from clipvqa.learning.labels.verdict import ENOUGH_ROWS
from clipvqa.learning.training.taught import write_taught
from clipvqa.learning.training.tuning import Tuning, tune
from clipvqa.pipeline import Pipeline
from clipvqa.tables.items import Item, Label, asked_key


def teach(review: Review, pipeline: Pipeline) -> tuple[Tuning, Round | None]:
    """Tune on top of the pipeline's adapters. The round is None if all of it does worse than they do.

    It answers from now on, unless it fails a question that the round in use has learned.
    """
    if flags := pipeline.lacks(review.results, besides=review.files.adapter.name):
        raise ClipVQAError(
            f"These answers were made with {flags}. Scan again, or start the page with that too, to teach on top."
        )
    review.files.require_room()
    with review.lock:
        review.refresh()
        (labelled, thin), labels, earlier = _enough(review), labels_now(review), round_in_use(review.files)
    with new_round(review.files, labels) as new, pipeline.lock:
        tuning = tune(labelled, new.adapter, pipeline=pipeline, method="head", results=review.results)
    said = [f"{question!r} learns nothing this time: it needs {ENOUGH_LABELS} labels." for question in thin]
    learned = {own["question"] for own in record_of(earlier.adapter)["questions"] if own["learned"]} if earlier else ()
    failing = [*(own.question for own in tuning.questions if not own.learned), *thin]
    if earlier and (lost := [question for question in failing if question in learned]):
        anyway = f" You can choose teaching {new.number} anyway." * bool(tuning.adapter)
        said.append(f"{lost[0]!r} would lose what it has learned, so teaching {earlier.number} still answers.{anyway}")
    elif tuning.adapter:
        use_round(review, new, pipeline)
    return replace(tuning, cautions=[*tuning.cautions, *said]), new if tuning.adapter else None


def use_round(review: Review, chosen: Round | None, pipeline: Pipeline) -> None:
    """None returns to the scan's answers. If they can't be written, the earlier ones stay."""
    review.files.require_room()
    if chosen:
        forgotten = chosen.forgotten(review)
        with pipeline.lock:
            write_taught(
                review, pipeline.with_tags_of(review.results).with_adapter(chosen.adapter, forgotten), forgotten
            )
        chosen.put_in_place()
        review.files.write_receipt(forgotten)
    else:
        review.files.remove_taught()
    review.read_taught()


def apply_again(review: Review, pipeline: Pipeline) -> None:
    """After a new scan, or after a label that was taught has been taken back."""
    own = round_in_use(review.files)
    if own and (review.is_outdated or own.forgotten(review) != review.files.forgotten):
        use_round(review, own, pipeline)


def _enough(review: Review) -> tuple[list[tuple[Item, Label]], list[str]]:
    """The labels to learn from, and the questions that have too few. Many such questions may learn together."""
    pairs, questions = [], {asked_key(column.asked)[0] for column in review.results.columns}
    for _, item, label, places in review.table.entries:
        if asked_key(item)[0] not in questions:
            continue
        asked = places[0].column.item(places[0].row) if places else item  # with today's choices and template
        if item.fingerprint:  # whose photo is found by its content
            asked = replace(asked, image=item.image, folder=item.folder, replaced_by=item.replaced_by)
        pairs.append((asked, replace(label, picked=True)))
    counts = Counter(asked_key(item) for item, label in pairs if label.answers)
    thin = {key for key, count in counts.items() if count < ENOUGH_LABELS}
    thin = thin if sum(counts[key] for key in thin) < ENOUGH_ROWS else set()
    if len(thin) == len(counts):
        apart = " Those of a random sample are kept for judging." * bool(review.sample.table.entries)
        raise ClipVQAError(
            f"There is too little to learn from yet. Label {ENOUGH_LABELS} rows of a question or more.{apart}"
        )
    names = dict.fromkeys(item.question for item, _ in pairs if asked_key(item) in thin)
    return [(item, replace(label, answers=()) if asked_key(item) in thin else label) for item, label in pairs], list(
        names
    )
