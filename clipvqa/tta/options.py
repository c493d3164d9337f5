"""The objectives by name, and the options of an adapting stream, checked."""

from dataclasses import dataclass

from clipvqa.errors import ClipVQAError
from clipvqa.training.settings import TOWERS, check_fields

# By name, since their modules import torch.
OBJECTIVES = {
    "tds": "clipvqa.tta.tds:Tds",
    "read": "clipvqa.tta.read:Read",
    "tent": "clipvqa.tta.tent:Tent",
    "eta": "clipvqa.tta.eta:Eta",
}
_ONLY_FOR = {"alpha": ("tds", "eta"), "quantile": ("tds",), "last_blocks": ("tds", "tent", "eta")}


@dataclass(frozen=True)
class Options:
    adapt: str = ""
    episodic: bool = False  # each batch starts from the first weights
    predict_first: bool = False
    towers: str = "image"
    last_blocks: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    alpha: float | None = None
    quantile: float | None = None

    def __post_init__(self) -> None:
        for name in check_fields(self, {"adapt": tuple(OBJECTIVES), "towers": tuple(TOWERS)}):
            if self.adapt not in _ONLY_FOR.get(name, OBJECTIVES):
                using = f"on --adapt {self.adapt}" if self.adapt else "without --adapt"
                raise ClipVQAError(f"--{name.replace('_', '-')} has no effect {using}. Leave it out.")
        if not self.adapt:
            raise ClipVQAError(f"Say how to adapt: {', '.join(OBJECTIVES)}.")
        if self.alpha and self.quantile:
            raise ClipVQAError("--alpha and --quantile both say which rows are confident. Give one.")
        if max(self.alpha or 0, self.quantile or 0) > 1:
            raise ClipVQAError("--alpha and --quantile lie between 0 and 1. Try --alpha 0.2 or --quantile 0.5.")
        if self.episodic and self.predict_first:
            raise ClipVQAError("With --episodic and --predict-first, no answer would see an update. Give one.")
