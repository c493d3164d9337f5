"""A tuning run from end to end: labels in; a verdict, a learning curve and perhaps an adapter out."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from clipvqa.arguments import of_keywords
from clipvqa.base.progress import log
from clipvqa.base.terminal import amount, printable
from clipvqa.base.text import PathLike, user_path
from clipvqa.base.writing import check_writable, digest_at
from clipvqa.errors import ClipVQAError
from clipvqa.evaluation import plots
from clipvqa.evaluation.marks import as_meant
from clipvqa.learning.adapters.adapter import Adapter
from clipvqa.learning.adapters.files import FILE_NAME, Base, check_destination, write_adapter
from clipvqa.learning.labels.decision import decide
from clipvqa.learning.labels.examples import Example, Faults, examples_of, k_shot, with_scenes
from clipvqa.learning.labels.label_files import of_present_photos, read_label_files
from clipvqa.learning.labels.question_verdicts import ENOUGH_LABELS, QuestionVerdict
from clipvqa.learning.labels.rescoring import with_picks_as_asked
from clipvqa.learning.labels.unlabelled import Unlabelled
from clipvqa.learning.labels.verdict import Learned, Verdict
from clipvqa.learning.training.settings import MAX_HEAD_LABELS, Settings
from clipvqa.pipeline import Pipeline, given_or_default
from clipvqa.tables.cells import is_blank
from clipvqa.tables.items import GivenItem, Item, Label, as_item, as_items, label_of, read_items, records_of
from clipvqa.tables.parquet import parquet_parts
from clipvqa.tables.result_files import ResultFile

Labelled = Iterable[tuple[GivenItem, str | Sequence[str] | Label] | GivenItem]
Pairs = list[tuple[Item, Label]]


@dataclass(frozen=True)
class Tuning:
    adapter: str | None  # None if it was withheld
    picture: str  # of the learning curve
    verdict: Verdict
    curve: list[tuple[int, float]]  # held-out accuracy by epochs, or for a head by labels
    support: list[int | str]  # the ids, or row numbers, that it learned from
    query: list[int | str]  # those that it was judged on
    failed: dict[int, str]  # the rows that were left out, by their number
    questions: list[QuestionVerdict] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    picked: bool = False  # whether the labels are of picked rows, so that no figure is the folder's
    demonstrations: dict[str, int] = field(default_factory=dict)  # the shots that T5 is shown, by kind of question
    method: str = ""  # that ran


def tune(
    labels: PathLike | Sequence[PathLike] | Labelled,
    output: PathLike,
    *,
    pipeline: Pipeline | None = None,
    images: PathLike | None = None,
    target: PathLike | Iterable[Item] | None = None,
    target_images: PathLike | None = None,
    force: bool = False,
    results: PathLike | ResultFile | None = None,
    question: str | None = None,
    blank: str | None = None,
    **options: Any,
) -> Tuning:
    """Learn from labelled tables or folders, or from pairs of an item and its answer.

    The keywords are the command line's options.
    """
    settings, pipeline = of_keywords(Settings, "tune", options), given_or_default(pipeline)
    check_destination(output)
    folder, faults = user_path(output).absolute(), Faults()
    for curve in (folder.with_name(f"{folder.name}{part}.curve.png") for part in ("", ".withheld")):
        check_writable(curve)
        if digest_at(curve) and not plots.is_curve(curve):
            raise ClipVQAError(f"{curve} is no learning curve of clipvqa's. Rename it, or name the adapter otherwise.")
    labelled = of_present_photos(_read(labels, images, question, blank))
    count, takes_one = sum(bool(label.answers) for _, label in labelled), settings.method == "head"
    settings = settings.with_method(target is not None, count).toward(target is not None)
    _check_parents(pipeline, settings, folder)
    state, toward = folder.with_name(f".{folder.name}.resume"), _read_target(target, target_images)
    if results and settings.method != "head":
        raise ClipVQAError("--results serves --method head alone. Add that, or leave it out.")
    examples, said = _examples(labelled, pipeline, settings, faults), list[str]()
    if len(examples) == 1 and not takes_one:  # a head that is asked for by name stores the one correction
        raise ClipVQAError(f"One label is too few to learn from. Label {ENOUGH_LABELS} photos or more.")
    if settings.method == "head":
        from clipvqa.learning.training.corrections import learn_corrections

        file = _results_of(results, labelled, images)
        pipeline = pipeline.with_tags_of(file)
        said += _cautions_of_the_base(file, examples, pipeline, folder)
        unlabelled = Unlabelled(file, examples, pipeline)
        learned = learn_corrections(examples, pipeline, settings, faults, unlabelled)
        if settings.scope_name == "all" and learned.adapter.scope.families is not None:
            said.append("A shared head harmed some kinds of question, so it answers only the kinds that gain.")
    else:
        from clipvqa.learning.training.few_shot import learn_towers

        unlabelled = Unlabelled(None, examples, pipeline)
        learned = learn_towers(examples, pipeline, settings, faults, state, toward)

    decision = decide(learned, unlabelled, force)
    for caution in (said := said + decision.cautions):
        log.warning("%s", printable(caution))
    unit = "labels" if settings.method == "head" else "epochs"
    picture = folder.with_name(f"{folder.name}{'' if decision.adapter else '.withheld'}.curve.png")
    plots.draw_curve(picture, learned.curve, unit, f"{settings.method}, {len(learned.after)} held-out rows")
    support, query = ([example.id for example in part] for part in (learned.support, learned.after))
    found = decision.verdict, learned.curve, support, query, dict(sorted(faults.rows.items())), decision.questions
    shown = dict(Counter(shot.kind.value for shot in learned.adapter.shots))
    result = Tuning(
        None, str(picture), *found, said, any(example.label.picked for example in examples), shown, settings.method
    )
    if decision.adapter is None:
        return result  # the state stays, so that a forced run need not train again
    record: dict[str, Any] = {
        "settings": _as_run(settings),
        "verdict": asdict(decision.verdict),
        "curve": learned.curve,
    }
    record |= {"questions": list(map(asdict, decision.questions)), "support": support, "query": query}
    record |= {"cautions": said, "demonstrations": shown}
    write_adapter(output, _finished(decision.adapter, learned, pipeline), Base.of(pipeline.recipe), record)
    for outdated in (state, folder.with_name(f"{folder.name}.withheld.curve.png")):
        outdated.unlink(missing_ok=True)
    return replace(result, adapter=os.fspath(output))


def _as_run(settings: Settings) -> dict[str, Any]:
    towers = {} if settings.method == "head" else {"last_blocks": settings.blocks, "learning_rate": settings.peak_rate}
    return asdict(settings) | towers


def _check_parents(pipeline: Pipeline, settings: Settings, output: Path) -> None:
    given = [user_path(adapted.adapter.name).resolve() for adapted in pipeline.adapters.each]
    if given and settings.method != "head":
        raise ClipVQAError("Only --method head learns on top of an adapter. Leave it out, and tune on all the labels.")
    if {output.resolve(), output.resolve() / FILE_NAME}.intersection(given):
        raise ClipVQAError("An adapter can't replace the one beneath it. Leave that out, and tune on all the labels.")


def _examples(labelled: Pairs, pipeline: Pipeline, settings: Settings, faults: Faults) -> list[Example]:
    reader = pipeline if settings.method == "head" else pipeline.of_whole_photos()
    examples = examples_of(with_picks_as_asked(labelled, pipeline), reader.adapters, faults)
    if settings.shots:
        examples = k_shot(examples, settings.shots, settings.seed)
    if settings.method == "head" and len(examples) > MAX_HEAD_LABELS:
        raise ClipVQAError(
            f"A head takes {MAX_HEAD_LABELS:,} labels, and there are {len(examples):,}. Take fewer with a low --shots."
        )
    return with_scenes(examples, pipeline.recipe.embedder, faults)


def _results_of(given: PathLike | ResultFile | None, labelled: Pairs, images: PathLike | None) -> ResultFile | None:
    """Unless they are given, those that the last labels were picked from."""
    if given:
        return given if isinstance(given, ResultFile) else ResultFile(given, images)
    if named := [label.results for _, label in labelled if label.results]:
        try:
            return ResultFile(named[-1], images)
        except ClipVQAError as error:
            log.warning("The unlabelled rows are not used, unless you give --results. %s", printable(str(error)))
    return None


def _cautions_of_the_base(
    results: ResultFile | None, examples: list[Example], pipeline: Pipeline, output: Path
) -> Iterator[str]:
    if results and (flags := pipeline.lacks(results, besides=output.name)):
        yield f"{results.path.name} was made with {flags}, and this run was not, so `before` is not its answers."
    adapters = zip(examples, pipeline.adapters.responsible([example.item for example in examples]), strict=True)
    if known := sum(example.picture.digest in adapted.adapter.photos for example, adapted in adapters if adapted):
        yield f"The adapter beneath learned from the photos of {amount(known, 'label')}, which flatters the verdict."


def _finished(adapter: Adapter, learned: Learned, pipeline: Pipeline) -> Adapter:
    if adapter.head or adapter.weights:  # a probe's probabilities need no scaling
        from clipvqa.learning.training.calibration import calibrate

        held = {e: scores for e, scores in learned.in_scope.items() if e.question.text not in adapter.probes}
        adapter = replace(adapter, calibration=calibrate(held))
    parents: dict[str, str] = {}
    for adapted in filter(None, pipeline.adapters.responsible([example.item for example in learned.support])):
        parents |= adapted.adapter.parents | {adapted.adapter.digest: user_path(adapted.adapter.name).name}
    photos = frozenset(example.picture.digest for example in learned.support)
    kin = {
        key: own
        for text, probe in adapter.probes.items()
        for key, own in probe.for_kin(text).items()
        if key not in adapter.scope.excepted
    }
    scope = replace(adapter.scope, questions=adapter.scope.questions | kin.keys())
    adapter = replace(adapter, scope=scope, probes=kin | adapter.probes)
    looker = None if adapter.weights else pipeline.recipe.looker
    return replace(
        adapter,
        photos=photos,
        profile=pipeline.recipe.profile,
        parents=parents,
        looker=looker,
        tags=pipeline.recipe.tags,
    )


def _read_target(target: PathLike | Iterable[Item] | None, images: PathLike | None) -> list[Item]:
    if target is None:
        if images:
            raise ClipVQAError("--target-images has no effect without --target. Add one, or leave it out.")
        return []
    if isinstance(target, str | os.PathLike):
        if user_path(target).is_dir() and not parquet_parts(user_path(target)):
            raise ClipVQAError(f"The target {target} is a folder. Give a table with the columns image and question.")
        return read_items(target, images)
    if not (items := [replace(item, folder=Path(images)) if images else item for item in as_items(target)]):
        raise ClipVQAError("The target has no rows. Give images with their questions.")
    return items


def _read(labels: Any, images: PathLike | None, question: str | None, blank: str | None) -> Pairs:
    labels = records_of(labels)
    entries: list[Any] = list(labels) if isinstance(labels, Iterable) and not isinstance(labels, str) else [labels]
    if all(isinstance(entry, str | os.PathLike) for entry in entries):
        return read_label_files(entries, images, question, blank)
    pairs = list(map(_pair, entries))
    items = [replace(item, folder=Path(images)) if images else item for item, _ in pairs]
    return list(zip(items, as_meant(items, [label for _, label in pairs], blank), strict=True))


def _pair(given: Any) -> tuple[Item, Label]:
    if isinstance(given, Mapping) and given.keys() & {"answer", "answers"}:
        return as_item(given), _label(given.get("answers", given.get("answer")))
    if isinstance(given, tuple | list) and len(given) in (2, 3):
        return as_item(given[0] if len(given) == 2 else given[:2]), _label(given[-1])
    raise ClipVQAError(
        f"{given!r:.60} is no label. Give (item, answer), (image, question, answer), or a dict of those."
    )


def _label(given: object) -> Label:
    column = "answers" if isinstance(given, list | tuple) else "answer"
    return given if isinstance(given, Label) else label_of({} if is_blank(given) else {column: given})
