"""The options of a tuning run, checked."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, get_args

import numpy as np

from clipvqa.errors import ClipVQAError
from clipvqa.learning.adapters.scope import SCOPES

LEARNING_RATES = {"binor": 5e-4, "bitfit": 5e-4, "full": 1e-5}
LAST_BLOCKS, LAST_BLOCKS_RATE = 2, 5e-3  # BiNor's default. So few parameters take larger steps.
METHODS = ("auto", "head", *LEARNING_RATES)
MAX_HEAD_LABELS = 5000  # its kernel has a value for each pair
TOWERS = {"both": ("image", "text"), "image": ("image",), "text": ("text",)}
_FOR_EVERY_METHOD = ("method", "shots", "seed", "scope")
_FOR_A_TARGET = ("alignment", "alignment_weight", "source_style", "target_style")


@dataclass(frozen=True)
class Settings:
    method: str = "auto"
    shots: int | None = None  # for each way; None takes every row
    seed: int = 0
    scope: str | None = None  # "all" with shots, as in the paper, and otherwise "related"
    towers: str = "both"
    last_blocks: int | None = None
    epochs: int | None = None
    ways: int | None = None  # that an epoch samples
    learning_rate: float | None = None
    demonstrations: str = "auto"
    alignment: str | None = None  # with a target; "udam" unless given
    alignment_weight: float | None = None
    source_style: str | None = None
    target_style: str | None = None
    all_blocks: bool = False

    def __post_init__(self) -> None:
        words = {"method": METHODS, "scope": SCOPES, "towers": tuple(TOWERS), "demonstrations": ("auto", "yes", "no")}
        for name in check_fields(self, words | {"alignment": ("udam", "dann", "mmd", "none")}):
            if self.method == "head" and name not in _FOR_EVERY_METHOD:
                raise ClipVQAError(f"{_flag(name)} has no effect on --method head, which trains no tower. Omit it.")
        if self.all_blocks and self.last_blocks:
            raise ClipVQAError("--all-blocks and --last-blocks both say which blocks train. Give one.")

    def with_method(self, has_target: bool, labels: int) -> "Settings":
        """A head is much quicker than BiNor, and did no worse on any set. So BiNor runs only where it has to."""
        if self.method != "auto":
            return self
        is_plain = replace(self, seed=0, scope=None) == Settings() and not has_target
        return replace(self, method="head" if is_plain and labels <= MAX_HEAD_LABELS else "binor")

    def toward(self, has_target: bool) -> "Settings":
        """With the defaults that a target brings."""
        if not has_target:
            if given := [name for name in _FOR_A_TARGET if getattr(self, name)]:
                raise ClipVQAError(f"{_flag(given[0])} has no effect without --target. Add one, or leave it out.")
            return self
        if self.method == "head" or (self.towers == "text" and self.alignment != "none"):
            raise ClipVQAError("--target trains the image tower. Leave out --method head and --towers text.")
        if self.alignment == "none" and self.alignment_weight:
            raise ClipVQAError("--alignment-weight has no effect on --alignment none. Leave it out.")
        usual = "a photo" if self.source_style or self.target_style else None
        styled = replace(self, source_style=self.source_style or usual, target_style=self.target_style or usual)
        return replace(styled, alignment=self.alignment or "udam", scope=self.scope or "all")

    @property
    def is_quick(self) -> bool:
        """BiNor's default, unless an option speaks of all the blocks or was chosen for them."""
        chosen = self.shots or self.all_blocks or self.last_blocks or self.learning_rate or self.alignment
        return self.method == "binor" and not chosen

    @property
    def blocks(self) -> int | None:
        """How many last blocks train; None is all."""
        return LAST_BLOCKS if self.is_quick else self.last_blocks

    @property
    def peak_rate(self) -> float:
        is_few = self.method == "binor" and self.blocks == LAST_BLOCKS and not self.alignment
        return self.learning_rate or (LAST_BLOCKS_RATE if is_few else LEARNING_RATES[self.method])

    @property
    def scope_name(self) -> str:
        return self.scope or ("all" if self.shots else "related")


def check_fields(options: Any, words: dict[str, tuple[str, ...]]) -> list[str]:
    """The fields of a frozen dataclass that differ from their defaults. A number must be positive, and a word known."""
    changed = []
    for field in fields(options):
        value, flag = getattr(options, field.name), _flag(field.name)
        kinds = field.type, *get_args(field.type)
        if isinstance(value, np.generic):
            object.__setattr__(options, field.name, value := value.item())
        if isinstance(value, str):
            object.__setattr__(options, field.name, value := value.lower().strip())
        if value == field.default:
            continue
        if field.name in words and value not in words[field.name]:
            raise ClipVQAError(f"Unknown {flag} {value!r}. Use one of: {', '.join(words[field.name])}.")
        if str not in kinds and not (isinstance(value, int if int in kinds else int | float) and 0 < value < math.inf):
            raise ClipVQAError(f"{flag} can't be {value!r}. Give a positive {'whole ' * (int in kinds)}number.")
        changed.append(field.name)
    return changed


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
