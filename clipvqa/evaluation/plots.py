"""Pictures of a learning curve and of reliability."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from PIL import Image

from clipvqa.base.text import PathLike
from clipvqa.base.writing import replacing_bytes
from clipvqa.errors import ClipVQAError
from clipvqa.evaluation.reliability import Reliability

FORMATS = (".png", ".svg", ".pdf")


def check_name(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise ClipVQAError(f"Can't tell a picture format from the name {path}. End it in: {', '.join(FORMATS)}.")


def draw_curve(path: Path, curve: Sequence[tuple[int, float]], unit: str, title: str) -> None:
    """`curve` starts with the base model."""
    with _drawing(path, 1) as (axes,):
        if curve:
            axes.axhline(curve[0][1], color="grey", linestyle="--", label="base")
            axes.plot(*zip(*curve, strict=True), marker="o", label="tuned")
            axes.legend()
        axes.set(xlabel=unit, ylabel="held-out accuracy, %", title=title)
        axes.xaxis.get_major_locator().set_params(integer=True)


def is_curve(path: Path) -> bool:
    """Whether `draw_curve` made it, and no other program has saved it since."""
    with suppress(OSError), Image.open(path) as image:
        return image.size == (600, 456) and str(image.info.get("Software")).startswith("Matplotlib")
    return False


def draw_reliability(path: PathLike, found: Reliability) -> None:
    with _drawing(path, 2) as (left, right):
        sure, right_share = [part.confidence for part in found.bins], [part.accuracy for part in found.bins]
        left.plot([0, 1], [0, 1], color="grey", linestyle="--")
        left.plot(sure, right_share, marker="o")
        for part in found.bins:
            left.annotate(
                part.questions, (part.confidence, part.accuracy), (4, -10), textcoords="offset points", size=7
            )
        left.set(xlabel="confidence", ylabel="accuracy", title=f"calibration error {found.error:.3f}")
        curves = [("all", found.coverage), *found.coverage_by_type.items()]
        lines = [right.plot([p.coverage for p in curve], [p.accuracy for p in curve])[0] for _, curve in curves]
        right.set(xlabel="most confident rows, %", ylabel="accuracy, %", title="accuracy against coverage")
        for text in right.legend(lines, [name for name, _ in curves]).get_texts():
            text.set_parse_math(False)  # an answer type is the user's text


@contextmanager
def _drawing(path: PathLike, panels: int) -> Iterator[Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5 * panels, 3.8), dpi=120, layout="constrained")
    yield figure.subplots(1, panels, squeeze=False)[0]
    with replacing_bytes(path) as file:
        figure.savefig(file, format=Path(path).suffix.lower()[1:])
