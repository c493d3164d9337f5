"""A tuning run from end to end: labels in; a verdict, a learning curve and perhaps an adapter out."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from clipvqa.adapters.files import Base, check_destination, write_adapter
from clipvqa.data.items import Item, Label, label_of, read_items, read_labelled
from clipvqa.data.progress import log
from clipvqa.data.tables import is_blank
from clipvqa.data.text import PathLike, user_path
from clipvqa.errors import ClipVQAError
from clipvqa.evaluation import plots
from clipvqa.labeling.examples import Faults, examples_of, k_shot, with_copies_joined
from clipvqa.labeling.verdict import Verdict, cautions, judge
from clipvqa.pipeline import Pipeline
from clipvqa.training.settings import Settings

MAX_HEAD_LABELS = 5000  # its kernel has a value for each pair

Labelled = Iterable[tuple[Item, str | Sequence[str] | Label]]


@dataclass(frozen=True)
class Tuning:
    adapter: str | None  # None if it was withheld
    picture: str  # of the learning curve
    verdict: Verdict
    curve: list[tuple[int, float]]  # held-out accuracy by epochs, or for a head by labels
    support: list[int | str]  # the ids, or row numbers, that it learned from
    query: list[int | str]  # those that it was judged on
    failed: dict[int, str]  # the rows that were left out, by their number


def tune(
    labels: PathLike | Labelled,
    output: PathLike,
    *,
    pipeline: Pipeline | None = None,
    images: PathLike | None = None,
    target: PathLike | Iterable[Item] | None = None,
    target_images: PathLike | None = None,
    force: bool = False,
    **options: Any,
) -> Tuning:
    """Learn from a labelled table, or from pairs of an item and its answer. `options` are the command line's."""
    settings, pipeline = Settings(**options).toward(target is not None), pipeline or Pipeline()
    if pipeline.adapted:
        raise ClipVQAError("An adapter can't be tuned further. Leave it out, and tune on the old and new labels.")
    check_destination(output)
    folder = user_path(output).absolute()
    state = folder.with_name(f".{folder.name}.resume")
    faults = Faults()
    unlabelled = _read_target(target, target_images)
    examples = examples_of(_read(labels, images), pipeline.recipe, faults)
    if settings.shots:
        examples = k_shot(examples, settings.shots, settings.seed)
    if settings.method == "head" and len(examples) > MAX_HEAD_LABELS:
        raise ClipVQAError(
            f"A head takes {MAX_HEAD_LABELS:,} labels, and there are {len(examples):,}. Take fewer with a low --shots."
        )
    examples = with_copies_joined(examples, pipeline.recipe.embedder, faults)
    if settings.method == "head":
        from clipvqa.training.fit_head import learn_head

        learned = learn_head(examples, pipeline, settings, faults)
    else:
        from clipvqa.training.few_shot import learn_towers

        learned = learn_towers(examples, pipeline, settings, faults, state, unlabelled)

    verdict = judge(learned.before, learned.after)
    for caution in cautions(learned):
        log.warning("%s", caution)
    unit = "labels" if settings.method == "head" else "epochs"
    withheld = verdict.does_worse and not force
    picture = folder.with_name(f"{folder.name}{'.withheld' * withheld}.curve.png")
    plots.draw_curve(picture, learned.curve, unit, f"{settings.method}, {len(learned.after)} held-out rows")
    support, query = ([example.id for example in part] for part in (learned.support, learned.after))
    result = Tuning(None, str(picture), verdict, learned.curve, support, query, dict(sorted(faults.rows.items())))
    if withheld:
        return result  # the state stays, so that a forced run need not train again
    from clipvqa.training.calibration import calibrate

    photos = frozenset(example.picture.digest for example in learned.support)
    adapter = replace(
        learned.adapter, calibration=calibrate(learned.in_scope), photos=photos, profile=pipeline.recipe.profile
    )
    record: dict[str, Any] = {"settings": asdict(settings), "verdict": asdict(verdict), "curve": learned.curve}
    record |= {"support": support, "query": query}
    write_adapter(output, adapter, Base.of(pipeline.recipe), record)
    state.unlink(missing_ok=True)
    return replace(result, adapter=os.fspath(output))


def _read_target(target: PathLike | Iterable[Item] | None, images: PathLike | None) -> list[Item]:
    if target is None:
        if images:
            raise ClipVQAError("--target-images has no effect without --target. Add one, or leave it out.")
        return []
    if isinstance(target, str | os.PathLike):
        if user_path(target).is_dir():
            raise ClipVQAError(f"The target {target} is a folder. Give a table with the columns image and question.")
        return read_items(target, images)
    if not (items := [replace(item, folder=Path(images)) if images else item for item in target]):
        raise ClipVQAError("The target has no rows. Give images with their questions.")
    return items


def _read(labels: PathLike | Labelled, images: PathLike | None) -> Iterable[tuple[Item, Label]]:
    if isinstance(labels, str | os.PathLike):
        return read_labelled(labels, images)
    return [
        (
            replace(item, folder=Path(images)) if images else item,
            given
            if isinstance(given, Label)
            else label_of(
                {} if is_blank(given) else {"answers" if isinstance(given, list | tuple) else "answer": given}
            ),
        )
        for item, given in labels
    ]
