"""The objectives by name, and the options of an adapting stream, checked."""

from dataclasses import dataclass

from clipvqa.errors import ClipVQAError
from clipvqa.learning.training.settings import TOWERS, check_fields

# By name, since their modules import torch.
OBJECTIVES = {
    "tds": "clipvqa.research.tta.tds:Tds",
    "read": "clipvqa.research.tta.read:Read",
    "tent": "clipvqa.research.tta.tent:Tent",
    "eta": "clipvqa.research.tta.eta:Eta",
    "tpt": "clipvqa.research.tta.tpt:Tpt",
    "cotta": "clipvqa.research.tta.cotta:Cotta",
}
_ONLY_FOR = {"alpha": ("tds", "eta"), "quantile": ("tds",), "batch_size": ("lame",)}
_NOT_FOR = {"last_blocks": "read", "predict_first": "tpt", "episodic": "tpt"}


def methods() -> tuple[str, ...]:
    """The first and the last change no weight."""
    return "folder", *OBJECTIVES, "lame"


def _has_effect(option: str, method: str) -> bool:
    if option in ("alpha", "quantile") or method not in OBJECTIVES:
        return option == "adapt" or method in _ONLY_FOR.get(option, ())
    return _NOT_FOR.get(option) != method


@dataclass(frozen=True)
class Options:
    adapt: str = ""
    episodic: bool = False  # each batch starts from the first weights
    predict_first: bool = False
    towers: str | None = None
    last_blocks: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    alpha: float | None = None
    quantile: float | None = None

    def __post_init__(self) -> None:
        for name in check_fields(self, {"adapt": methods(), "towers": tuple(TOWERS)}):
            if not _has_effect(name, self.adapt):
                using = f"on --adapt {self.adapt}" if self.adapt else "without --adapt"
                raise ClipVQAError(f"--{name.replace('_', '-')} has no effect {using}. Leave it out.")
        if not self.adapt:
            raise ClipVQAError(f"Say how to adapt: {', '.join(methods())}.")
        if self.alpha and self.quantile:
            raise ClipVQAError("--alpha and --quantile both say which rows are confident. Give one.")
        if max(self.alpha or 0, self.quantile or 0) > 1:
            raise ClipVQAError("--alpha and --quantile lie between 0 and 1. Try --alpha 0.2 or --quantile 0.5.")
        if self.episodic and self.predict_first:
            raise ClipVQAError("With --episodic and --predict-first, no answer would see an update. Give one.")

    @property
    def trained_towers(self) -> tuple[str, ...]:
        return TOWERS[self.towers or ("text" if self.adapt == "tpt" else "image")]

    @property
    def keeps_weights(self) -> bool:
        """From batch to batch. TPT starts anew for each photo."""
        return self.adapt in OBJECTIVES and self.adapt != "tpt" and not self.episodic
