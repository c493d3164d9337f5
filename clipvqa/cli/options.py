"""Options that several commands share, so that each has one name and one meaning."""

import functools
import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable
from copy import copy
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Argument, Option
from typer.core import TyperCommand

from clipvqa.base.progress import log
from clipvqa.base.text import PathLike
from clipvqa.learning.training.settings import Settings as TuningSettings
from clipvqa.pipeline import Pipeline
from clipvqa.store.outputs import Outputs

Command = Callable[..., None]
Settings = dict[str, Any]

Items = Annotated[Path, Argument(help="A table with the columns image and question, or an official VQA question file.")]
Folder = Annotated[Path, Argument(help="A folder of photos. Its subfolders count too.")]
Output = Annotated[
    Path, Option("--output", "-o", help="The file to write: .jsonl, .json, .csv, .tsv, .xlsx or .parquet.")
]
Images = Annotated[Path | None, Option(help="The folder that image paths start from. [default: the table's]")]
VqaResults = Annotated[Path | None, Option(help="Also write the results file of the official VQA tools here.")]
TopK = Annotated[int, Option(min=1, help="How many candidates to report.")]
Explain = Annotated[bool, Option("--explain", help="Add the template's source and each candidate's evidence.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an output that isn't clipvqa's own, unedited.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Blank = Annotated[str | None, Option(help="What an empty label of a yes/no question means: no, or skip.")]
Asked = Annotated[
    str | None, Option("--question", "-q", help="What a folder's subfolders answer, or a table without questions.")
]
CacheDir = Annotated[Path | None, Option(help="Where stages keep their results. [default: CLIPVQA_CACHE_DIR]")]
_METHOD_HELP = "The template route: auto, t5, parse, or generate, as in the TAP-C paper."
Method = Annotated[str, Option("--method", "--template-method", help=_METHOD_HELP)]
Seed = Annotated[int, Option(min=0, help="For the sample, the split and the order of training.")]
Towers = Annotated[str, Option(help="What trains: both, image or text.")]
LastBlocks = Annotated[int | None, Option(min=1, help="Train only each tower's last N blocks. [default: 2]")]
LearningRate = Annotated[float | None, Option(help="The optimizer's greatest rate. [default: the method's]")]

ENCODER_OPTIONS = ("model", "device", "precision", "cache_dir")
_EVERYDAY = ("tags", "adapter", "min_confidence")
_PANELS = {"settings": "Models and recipes", "adapting": "Adapting without labels"}
_PIPELINE_OPTIONS = {
    "recipe": Annotated[str, Option(help="fused, tapc or qip.")],
    "model": Annotated[
        str | None,
        Option(
            help="A CLIP or SigLIP model or folder, or open_clip:ARCH/TAG. [default: the adapter's or the recipe's]"
        ),
    ],
    "detector": Annotated[
        str | None,
        Option(help="An OWL-ViT or OWLv2 model or folder, or none for whole photos alone. [default: OWL-ViT B/32]"),
    ],
    "boxes": Annotated[Path | None, Option(help="Your own boxes, in COCO's or MegaDetector's JSON.")],
    "tags": Annotated[
        str | None,
        Option(
            help="Tags such as shark,penguin, or a file of them. A scan asks for each, and they compete for a thing."
        ),
    ],
    "t5": Annotated[str | None, Option(help="A T5 model or folder. [default: the recipe's]")],
    "vocab": Annotated[Path | None, Option(help="The possible answers to open questions, one a line.")],
    "keep": Annotated[int | None, Option(min=1, help="How many answers the filter keeps. [default: the recipe's]")],
    "template_method": Annotated[str, Option(help=_METHOD_HELP)],
    "templates": Annotated[Path | None, Option(help="A file from `clipvqa templates`, perhaps edited.")],
    "prompts": Annotated[Path | None, Option(help="A folder with your own copies of the files in templates/.")],
    "profile": Annotated[Path | None, Option(help="The fused recipe's scalars, as `clipvqa profile fit` writes them.")],
    "adapter": Annotated[list[Path] | None, Option(help="A folder that `clipvqa tune` wrote. Repeat it for several.")],
    "min_confidence": Annotated[float, Option(help='Answer "cannot tell" below this confidence, from 0 to 1.')],
    "device": Annotated[str, Option(help="auto, cpu, mps, cuda or cuda:N.")],
    "precision": Annotated[str, Option(help="auto, fp32, bf16, fp16, or int8 for quicker images on x86.")],
    "cache_dir": CacheDir,
}
_TUNING_OPTIONS = {
    "method": Annotated[
        str, Option(help="head, binor, bitfit or full. auto: head, or binor with --shots or a tower's options.")
    ],
    "shots": Annotated[int | None, Option(min=1, help="Examples for each way. [default: every row]")],
    "seed": Seed,
    "scope": Annotated[
        str | None,
        Option(help="The questions it may change: labelled, related or all. [default: related; all with --shots]"),
    ],
    "towers": Towers,
    "last_blocks": LastBlocks,
    "all_blocks": Annotated[bool, Option("--all-blocks", help="binor: train every block, not only the last two.")],
    "epochs": Annotated[int | None, Option(min=1, help="[default: 2 to 8, more for fewer labels]")],
    "ways": Annotated[int | None, Option(min=1, help="How many ways an epoch samples. [default: all]")],
    "learning_rate": LearningRate,
    "demonstrations": Annotated[str, Option(help="Show T5 the labels as examples: auto, yes or no.")],
    "alignment": Annotated[str | None, Option(help="With --target: udam, dann, mmd or none. [default: udam]")],
    "alignment_weight": Annotated[float | None, Option(help="Its strength. [default: the alignment's]")],
    "source_style": Annotated[str | None, Option(help="What the labelled images are. [default: a photo]")],
    "target_style": Annotated[str | None, Option(help='What the target\'s are, such as "a drawing".')],
}
_ADAPT_OPTIONS = {
    "adapt": Annotated[
        str,
        Option(
            help="Adapt to the rows without labels: folder, tds, read, tent, eta, tpt, cotta or lame.",
            show_default=False,
        ),
    ],
    "save_adapter": Annotated[Path | None, Option(help="With --adapt: write the adapted weights to this folder.")],
    "episodic": Annotated[bool, Option("--episodic", help="Start each batch from the first weights.")],
    "predict_first": Annotated[bool, Option("--predict-first", help="Answer a batch before learning from it.")],
    "towers": Annotated[str | None, Option(help="What trains: both, image or text. [default: image; text for tpt]")],
    "last_blocks": LastBlocks,
    "batch_size": Annotated[int | None, Option(min=1, help="Rows for each step. [default: the method's]")],
    "learning_rate": LearningRate,
    "alpha": Annotated[float | None, Option(help="A row is confident below this share of the greatest entropy.")],
    "quantile": Annotated[float | None, Option(help="tds: the share of a batch that is confident. [default: 0.5]")],
}


class InPanels(TyperCommand):
    """Plain help, with a heading for each panel."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        panels = defaultdict[str, list[object]](list)
        for parameter in self.get_params(ctx):
            title = getattr(parameter, "rich_help_panel", None) or f"{parameter.param_type_name.title()}s"
            panels[title] += filter(None, [parameter.get_help_record(ctx)])
        for title in sorted(panels, key=["Arguments", "Options", *_PANELS.values()].index):
            with formatter.section(title):
                formatter.write_dl(panels[title])


def pipeline_options(*names: str, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Add Pipeline's named arguments, or all of them, as options. The changed ones arrive as `settings`."""
    chosen = {name: _PIPELINE_OPTIONS[name] for name in names or _PIPELINE_OPTIONS if name not in without}
    return functools.partial(_with_options, "settings", chosen, _defaults(Pipeline))


def adapt_options(command: Command) -> Command:
    """Add the options of test-time adaptation. The changed ones arrive as `adapting`."""
    return _with_options("adapting", _ADAPT_OPTIONS, {"adapt": "", "episodic": False, "predict_first": False}, command)


def tuning_options(command: Command) -> Command:
    """Add the settings of a tuning run. The changed ones arrive as `options`."""
    return _with_options("options", _TUNING_OPTIONS, _defaults(TuningSettings), command)


def _defaults(kind: type) -> Settings:
    return {name: parameter.default for name, parameter in inspect.signature(kind).parameters.items()}


def _in_panel(group: str, name: str, annotation: Any) -> Any:
    """--help lists the everyday options first, and the others under a heading."""
    kind, option = get_args(annotation)
    if name not in _EVERYDAY and group in _PANELS:
        (option := copy(option)).rich_help_panel = _PANELS[group]
    return Annotated[kind, option]


def _with_options(group: str, options: dict[str, Any], known: Settings, command: Command) -> Command:
    defaults = {name: known.get(name) for name in options}

    @functools.wraps(command)
    def run(**given: Any) -> None:
        changed = {name: value for name in defaults if (value := given.pop(name)) != defaults[name]}
        command(**{group: changed}, **given)

    own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != group]
    added = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=_in_panel(group, name, options[name])
        )
        for name, default in defaults.items()
    ]
    run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *added]}
    return run


def outputs_of(
    settings: Settings, inputs: Iterable[PathLike | None], overwrite: bool, adapting: Settings | None = None
) -> Outputs:
    """The files that the settings name are inputs too."""
    outputs = Outputs([*inputs, *_files_in(settings)], overwrite, settings.get("cache_dir"))
    outputs.folder((adapting or {}).get("save_adapter"))
    return outputs


def _files_in(settings: Settings) -> list[Path]:
    values = (value for given in settings.values() for value in (given if isinstance(given, list) else [given]))
    return [value for value in values if isinstance(value, Path)]


def given_choices(values: list[str] | None, settings: Settings) -> str | list[str] | None:
    """One --choices is a list in a text. Several are one choice each."""
    if values and (unused := settings.keys() & {"vocab", "keep"}):
        log.warning("--choices takes the place of --%s.", " and --".join(sorted(unused)))
    return None if not values else values[0] if len(values) == 1 else values
