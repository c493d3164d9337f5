"""Options that several commands share, so that each has one name and one meaning."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from clipvqa.pipeline import Pipeline
from clipvqa.progress import log

Command = Callable[..., None]
Settings = dict[str, Any]

Items = Annotated[Path, Argument(help="A table with the columns image and question, or an official VQA question file.")]
Output = Annotated[
    Path, Option("--output", "-o", help="The file to write: .jsonl, .json, .csv, .tsv, .xlsx or .parquet.")
]
Images = Annotated[Path | None, Option(help="The folder that image paths start from. [default: the table's]")]
VqaResults = Annotated[Path | None, Option(help="Also write the results file of the official VQA tools here.")]
TopK = Annotated[int, Option(min=1, help="How many candidates to report.")]
Explain = Annotated[bool, Option("--explain", help="Add the template's source and each candidate's evidence.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
CacheDir = Annotated[Path | None, Option(help="Where stages keep their results. [default: CLIPVQA_CACHE_DIR]")]
_METHOD_HELP = "The template route: auto, t5 or parse."
Method = Annotated[str, Option("--method", "--template-method", help=_METHOD_HELP)]

_PIPELINE_OPTIONS = {
    "recipe": Annotated[str, Option(help="fused, tapc or qip.")],
    "model": Annotated[str, Option(help="A CLIP or SigLIP model or folder, ViT-B-16, RN50x16 or open_clip:ARCH/TAG.")],
    "t5": Annotated[str | None, Option(help="A T5 model or folder. [default: the recipe's]")],
    "vocab": Annotated[Path | None, Option(help="The possible answers to open questions, one a line.")],
    "keep": Annotated[int | None, Option(min=1, help="How many answers the filter keeps. [default: the recipe's]")],
    "template_method": Annotated[str, Option(help=_METHOD_HELP)],
    "templates": Annotated[Path | None, Option(help="A file from `clipvqa templates`, perhaps edited.")],
    "prompts": Annotated[Path | None, Option(help="A folder with your own demonstrations.txt or wordings.toml.")],
    "profile": Annotated[Path | None, Option(help="A JSON file with the fused recipe's scalars.")],
    "adapter": Annotated[Path | None, Option(help="A folder that `clipvqa tune` wrote.")],
    "min_confidence": Annotated[float, Option(help='Answer "cannot tell" below this confidence, from 0 to 1.')],
    "device": Annotated[str, Option(help="auto, cpu, mps, cuda or cuda:N.")],
    "precision": Annotated[str, Option(help="auto, fp32, bf16 or fp16.")],
    "cache_dir": CacheDir,
}


def pipeline_options(*names: str, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Add Pipeline's named arguments, or all of them, as options. The changed ones arrive as `settings`."""
    names = tuple(name for name in names or _PIPELINE_OPTIONS if name not in without)
    defaults = {name: inspect.signature(Pipeline).parameters[name].default for name in names}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            settings = {name: value for name in defaults if (value := given.pop(name)) != defaults[name]}
            command(settings=settings, **given)

        own = [
            parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "settings"
        ]
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=_PIPELINE_OPTIONS[name])
            for name, default in defaults.items()
        ]
        run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *added]}
        return run

    return decorate


def files_in(settings: Settings) -> list[Path]:
    return [value for value in settings.values() if isinstance(value, Path)]


def given_choices(values: list[str] | None, settings: Settings) -> str | list[str] | None:
    """One --choices is a list in a text. Several are one choice each."""
    if values and (unused := settings.keys() & {"vocab", "keep"}):
        log.warning("--choices takes the place of --%s.", " and --".join(sorted(unused)))
    return None if not values else values[0] if len(values) == 1 else values
