"""An adapter on disk: a folder with adapter.json, and the safetensors files that it names."""

import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from clipvqa.base.arrays import Floats
from clipvqa.base.digests import digest
from clipvqa.base.progress import log
from clipvqa.base.text import PathLike, read_text, user_path
from clipvqa.base.writing import check_writable, replacing, replacing_bytes
from clipvqa.encoders.checkpoints import file_digest
from clipvqa.encoders.detector import Detector
from clipvqa.encoders.embedder import Weights
from clipvqa.errors import ClipVQAError, first_line
from clipvqa.learning.adapters.adapter import Adapter
from clipvqa.learning.adapters.head import Head, Labels
from clipvqa.learning.adapters.kernel import KernelWeights, QuestionFeatures
from clipvqa.learning.adapters.probe import Probe
from clipvqa.learning.adapters.scope import Scope
from clipvqa.prompting.nouns import default_nouns
from clipvqa.prompting.shots import Shot
from clipvqa.scoring.confidence import Calibration
from clipvqa.scoring.first_profile import UNFITTED_1, first_scalars
from clipvqa.scoring.profile import Balance, Profile, content_of, profile_of
from clipvqa.scoring.recipe import Recipe
from clipvqa.scoring.sight import Looker

VERSION = 4  # which adds the detector and tags. 3 added probes and a checksum; 1 has only a digest of its profile.
FILE_NAME = "adapter.json"
_PROBE_TENSORS = ("center", "weights", "photos", "targets")
_OWN_FILE = re.compile(r"(image|text|head|probes)-[0-9a-f]{16}\.safetensors|\..*\.partial")


@dataclass(frozen=True)
class Base:
    """What an adapter was tuned on."""

    model: str
    revision: str
    weights: str  # a digest, by which a local copy of the model is known
    recipe: str
    options: dict[str, object]  # what else shaped the scores that it corrects

    @classmethod
    def of(cls, recipe: Recipe) -> "Base":
        embedder = recipe.embedder
        return cls(embedder.name, embedder.model.revision, embedder.weights_digest, recipe.name, _options(recipe))


def check_destination(path: PathLike) -> None:
    """Only an adapter is ever replaced."""
    folder = user_path(path)
    check_writable(folder / FILE_NAME if folder.is_dir() else folder)
    with suppress(ClipVQAError, ValueError, TypeError):
        if {"version", "base", "files"} <= set(json.loads(read_text(folder / FILE_NAME))):
            return
    if folder.is_dir() and any(_OWN_FILE.fullmatch(file.name) for file in folder.glob("*.safetensors")):
        return  # a damaged one
    if folder.exists() and not (folder.is_dir() and all(_OWN_FILE.fullmatch(file.name) for file in folder.iterdir())):
        raise ClipVQAError(f"{path} exists and is not an adapter. Give a new name: an adapter is a folder of its own.")


def write_adapter(path: PathLike, adapter: Adapter, base: Base, record: dict[str, Any]) -> None:
    """The tensors take new names and adapter.json comes last, so a kill leaves the old adapter or the new."""
    check_destination(path)
    folder, head = user_path(path), adapter.head
    parts = {tower: adapter.weights.load(tower) for tower in adapter.weights.digests} if adapter.weights else {}
    if head:
        labels = {"images": head.labels.images, "targets": head.labels.targets}
        parts["head"] = {"weights": head.weights, "votes": head.votes, **labels}
    if adapter.probes:
        probes = enumerate(adapter.probes.values())
        parts["probes"] = {f"{n}.{name}": getattr(probe, name) for n, probe in probes for name in _PROBE_TENSORS}
    files = {}
    for part, tensors in parts.items():
        data = safetensors.numpy.save({name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()})
        files[part] = f"{part}-{digest(data)[:16]}.safetensors"
        with replacing_bytes(folder / files[part]) as file:
            file.write(data)
    families = adapter.scope.families
    content = {
        "version": VERSION,
        "base": asdict(base),
        "files": files,
        **record,
        "calibration": adapter.calibration and asdict(adapter.calibration),
        "profile": content_of(adapter.profile) if adapter.profile else None,
        "balance": asdict(adapter.balance),
        "style": adapter.style,
        "scope": {
            "questions": sorted(adapter.scope.questions),
            "families": None if families is None else sorted(families),
            "excepted": sorted(adapter.scope.excepted),
        },
        "photos": sorted(adapter.photos),
        "answers": adapter.answers,
        "shots": list(map(asdict, adapter.shots)),
        "head": head and _describe(head),
        "probes": [
            {"question": q, "answers": p.answers, "slope": p.slope, "lenience": p.lenience, "on_crops": p.on_crops}
            for q, p in adapter.probes.items()
        ],
        "beneath": adapter.parents,
        "tags": adapter.tags,
        "detector": adapter.looker
        and {
            "name": adapter.looker.detector.name,
            "revision": adapter.looker.detector.revision,
            "scalars": adapter.looker.scalars,
        },
    }
    content["checksum"] = digest(json.loads(json.dumps(content)))
    with replacing(folder / FILE_NAME) as text:
        json.dump(content, text, indent=1, allow_nan=False)
    _tidy(folder, files.values())


def copy_adapter(source: Path, folder: Path) -> None:
    """As safely as it is written."""
    check_destination(folder)
    names = [Path(name).name for name in record_of(source)["files"].values()]
    for name in [*names, FILE_NAME]:
        with replacing_bytes(folder / name) as file:
            file.write((source / name).read_bytes())
    _tidy(folder, names)


def _tidy(folder: Path, names: Collection[str]) -> None:
    for old in folder.iterdir():
        if _OWN_FILE.fullmatch(old.name) and old.name not in names:
            with suppress(OSError):
                old.unlink()


def model_of_adapter(path: PathLike) -> str:
    with _reading(path) as (_, content):
        return str(content["base"]["model"])


def record_of(path: PathLike) -> dict[str, Any]:
    """Its adapter.json, which holds its verdict."""
    with _reading(path) as (_, content):
        return content


def read_adapter(path: PathLike, recipe: Recipe, profile: Profile | None = None) -> Adapter:
    """Refuses an adapter of another model or recipe. The towers' tensors are read only when a vector is not cached.

    It scores with the profile that it was tuned with, unless the user gives one.
    """
    with _reading(path) as (folder, content):
        base = Base(**content["base"])
        _check_base(path, base, recipe)
        is_own = True
        if recipe.uses_profile:
            profile, is_own = _profile(content, recipe, profile)
        now = _options(replace(recipe, profile=profile or {}))
        others = [f"--{name}" for name, value in now.items() if base.options.get(name, value) != value]
        if others := others + ["--profile"] * (not is_own):
            log.warning("The adapter was tuned with another %s, so its verdict may not hold.", " and ".join(others))
        files = {part: folder.absolute() / Path(name).name for part, name in content["files"].items()}
        digests = {part: file_digest(file, recipe.embedder.cache) for part, file in files.items()}
        if changed := [file.name for part, file in files.items() if digests[part][:16] not in file.name]:
            raise ValueError(f"{changed[0]} is not as it was written")
        towers = {part: value for part, value in digests.items() if part in ("image", "text")}
        questions, families = (content["scope"][name] for name in ("questions", "families"))
        excepted = frozenset(content["scope"].get("excepted", ()))
        return Adapter(
            Scope(frozenset(questions), None if families is None else frozenset(families), excepted),
            Weights(towers, partial(_tensors, files)) if towers else None,
            _head(content["head"], _tensors(files, "head")) if content["head"] else None,
            tuple(Shot(**shot) for shot in content["shots"]),
            dict(content["answers"]),
            content["calibration"] and Calibration(**_numbers(content["calibration"])),
            Balance(**_numbers(content.get("balance", {}))),
            content.get("style"),
            frozenset(content.get("photos", ())),
            profile,
            _probes(content["probes"], _tensors(files, "probes")) if content.get("probes") else {},
            dict(content.get("beneath", {})),
            os.fspath(path),
            digest(content),
            "--precision" in others,
            _looker(path, content.get("detector"), recipe),
            tuple(content.get("tags", ())),
        )


@contextmanager
def _reading(path: PathLike) -> Iterator[tuple[Path, dict[str, Any]]]:
    folder = user_path(path)
    folder = folder.parent if folder.name == FILE_NAME and folder.is_file() else folder
    if not (folder / FILE_NAME).is_file():
        raise ClipVQAError(f"{path} is not an adapter. Give the folder that `clipvqa tune` wrote.")
    try:
        content = json.loads(read_text(folder / FILE_NAME))
        if content["version"] not in range(1, VERSION + 1):
            raise ClipVQAError(f"{path} is in version {content['version']} of the adapter format. Upgrade clipvqa.")
        if content["version"] > 2 and content.pop("checksum") != digest(content):
            raise ValueError(f"{FILE_NAME} is not as it was written")
        yield folder, content
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise ClipVQAError(f"The adapter {path} is damaged: {cause}. Copy the whole folder, or tune again.") from error


def _check_base(path: PathLike, base: Base, recipe: Recipe) -> None:
    recipe.embedder.check_same_model(f"The adapter {path}", base.model, base.revision, base.weights)
    if base.recipe != recipe.name:
        raise ClipVQAError(
            f"The adapter {path} was tuned for {base.recipe}, not {recipe.name}. Add --recipe {base.recipe}."
        )


def _looker(path: PathLike, content: dict[str, Any] | None, recipe: Recipe) -> Looker | None:
    """An adapter answers with the detector that it learned with, whichever the other questions get."""
    if not content:
        return None
    embedder, own = recipe.embedder, recipe.looker
    if not own or own.detector.revision != content["revision"]:
        detector = Detector(content["name"], embedder.cache, embedder.hardware)
        own = replace(own, detector=detector) if own else Looker(detector, default_nouns())
    if own.detector.revision != content["revision"]:
        raise ClipVQAError(
            f"The adapter {path} was tuned with another {content['name']}. Give that as --detector, or tune again."
        )
    return replace(own, scalars={part: _numbers(content["scalars"][part]) for part in own.scalars})


def _profile(content: dict[str, Any], recipe: Recipe, given: Profile | None) -> tuple[Profile, bool]:
    """The profile to score with, and whether it is the one that the adapter was tuned with."""
    if content["version"] > 1:
        own = profile_of(content["profile"])
        return given or own, given in (None, own)
    tuned_with = content["base"]["options"].get("profile")
    was_unfitted = tuned_with == digest(UNFITTED_1)[:16]  # as a renamed copy of a known model was
    bundled = None if was_unfitted else recipe.embedder.known.get("version 1")
    profile = given or profile_of(bundled or {"version": 1, **UNFITTED_1})
    scalars = first_scalars(profile)
    return profile, scalars == UNFITTED_1 if was_unfitted else tuned_with in (None, digest(scalars)[:16])


def _options(recipe: Recipe) -> dict[str, object]:
    wordings = asdict(recipe.wordings)
    parts: dict[str, object] = {
        "vocab": recipe.answer_filter.vocabulary,
        "prompts": wordings if recipe.is_literal else [wordings, asdict(recipe.lexicon)],
    }
    digests = {name: digest(part)[:16] for name, part in parts.items()}
    precision = "int8" if recipe.embedder.hardware.int8 else "float"  # the floats give like vectors
    return {"t5": Path(recipe.answer_filter.t5.name).name, "keep": recipe.keep, "precision": precision, **digests}


def _numbers(content: dict[str, Any]) -> dict[str, float]:
    return {name: float(value) for name, value in content.items()}


def _tensors(files: dict[str, Path], part: str) -> dict[str, Floats]:
    if not files[part].is_file():
        raise ClipVQAError(f"The adapter {files[part].parent} was replaced or removed while in use. Open it again.")
    return safetensors.numpy.load_file(files[part])


def _describe(head: Head) -> dict[str, Any]:
    """Each distinct topic is written once."""
    places: dict[str, int] = {}
    rows = [places.setdefault(json.dumps(asdict(topic)), len(places)) for topic in head.labels.topics]
    labels = {"answers": head.labels.answers, "level": head.labels.level}
    return {
        "kernel": asdict(head.kernel_weights),
        **labels,
        "topics": list(map(json.loads, places)),
        "topic_of_row": rows,
    }


def _head(content: dict[str, Any], tensors: dict[str, Floats]) -> Head:
    topics = [QuestionFeatures(**content["topics"][n]) for n in content["topic_of_row"]]
    labels = Labels(topics, tensors["images"], content["answers"], tensors["targets"], content["level"])
    return Head(labels, KernelWeights(**content["kernel"]), tensors["weights"], tensors["votes"])


def _probes(content: list[dict[str, Any]], tensors: dict[str, Floats]) -> dict[str, Probe]:
    return {
        entry["question"]: Probe(
            tuple(entry["answers"]),
            slope=entry["slope"],
            lenience=float(entry.get("lenience", 0)),
            on_crops=bool(entry.get("on_crops")),
            **{name: tensors[f"{n}.{name}"] for name in _PROBE_TENSORS},
        )
        for n, entry in enumerate(content)
    }
