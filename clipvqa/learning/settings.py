"""The options of a tuning run, checked."""

import math
from dataclasses import dataclass, fields

from clipvqa.errors import ClipVQAError
from clipvqa.scoring.scope import SCOPES

LEARNING_RATES = {"binor": 5e-4, "bitfit": 5e-4, "full": 1e-5}
METHODS = (*LEARNING_RATES, "head")
TOWERS = {"both": ("image", "text"), "image": ("image",), "text": ("text",)}
_FOR_EVERY_METHOD = ("method", "shots", "seed", "scope")


@dataclass(frozen=True)
class Settings:
    method: str = "binor"
    shots: int | None = None  # for each way; None takes every row
    seed: int = 0
    scope: str | None = None  # "all" with shots, as in the paper, and otherwise "related"
    towers: str = "both"
    last_blocks: int | None = None
    epochs: int | None = None
    ways: int | None = None  # that an epoch samples
    learning_rate: float | None = None
    demonstrations: str = "auto"

    def __post_init__(self) -> None:
        words = {"method": METHODS, "scope": SCOPES, "towers": tuple(TOWERS), "demonstrations": ("auto", "yes", "no")}
        for field in fields(self):
            value, option = getattr(self, field.name), "--" + field.name.replace("_", "-")
            if isinstance(value, str):
                object.__setattr__(self, field.name, value := value.lower())
            if value == field.default:
                continue
            if field.name in words and value not in words[field.name]:
                raise ClipVQAError(f"Unknown {option} {value!r}. Use one of: {', '.join(words[field.name])}.")
            if field.name not in words and not (isinstance(value, int | float) and 0 < value < math.inf):
                raise ClipVQAError(f"{option} can't be {value!r}. Give a positive number.")
            if self.method == "head" and field.name not in _FOR_EVERY_METHOD:
                raise ClipVQAError(f"{option} has no effect on --method head, which trains no model. Leave it out.")

    @property
    def scope_name(self) -> str:
        return self.scope or ("all" if self.shots else "related")
