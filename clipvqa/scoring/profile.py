"""The fused recipe's scalars: fitted ones for a known model, and for any other, ones that need no fitting."""

import json
import math
from dataclasses import dataclass
from typing import Any

from clipvqa.base.text import PathLike, read_text
from clipvqa.encoders.registry import SIGLIP
from clipvqa.errors import ClipVQAError
from clipvqa.scoring.first_profile import upgraded

Profile = dict[str, dict[str, float]]  # a weight for each piece of evidence, by the form of question

VERSION = 2

# Bayes' rule, with the mean of the model's own logits as the likelihood. There is no threshold, since the level of
# cosines differs between models. In a model without regions, the best region is the whole image.
_HALVES = {"statement": 0.5, "statement_region": 0.5}
UNFITTED: Profile = {
    # A contrast needs no level. The bias is near both SigLIPs' own.
    "presence": {"bias": -4, "person": 0, "region": 0, "contrast": 0.3, "whole": 0, "whole_contrast": 0},
    "quality": {"caption": 1},
    "shortlist": {"prior": 1, "repeats": -3, "caption": 0.5, "caption_region": 0.5, "caption_contrast": 0},
    "open": {"prior": 1, "repeats": -3, "caption": 0, **_HALVES, "caption_contrast": 0, "statement_contrast": 0},
    "choice": {"caption": 0, "caption_region": 0, **_HALVES},
    "category": {"caption": 0, "caption_region": 0, "caption_mean": 0, **_HALVES},
    "yes/no": {"yes": 0, "prior": 0, **_HALVES, "negation": 0.5, "negation_region": 0.5, "statement_contrast": 0},
    "count": {"zero": -2, "one": -1, "log_count": -2, "prior": 0, **_HALVES}
    | {"presence": 0, "zero_detected": 0, "size_regions": 0},
    "subject": {"enough": 0},  # the probability from which a subject counts as there; 0 looks for none
    "fit": {"bias": 40, "match": 0, "contrast": 0},  # always 1
    "sharpness": {"yes/no": 1},
    "wording": {"literal": 0},  # see `is_literal`
}
_FROM_THE_QUESTION = ("prior", "repeats", "one", "log_count")  # the others are the image's evidence, or center it


@dataclass(frozen=True)
class Balance:
    """Factors on the image's evidence and on the language prior: numbers, or tensors while they train."""

    image: Any = 1.0
    prior: Any = 1.0

    def apply(self, profile: Profile) -> Profile:
        if isinstance(self.image, float) and self == Balance():
            return profile
        return profile | {
            form: {
                name: weight * (self.prior if name in _FROM_THE_QUESTION else self.image)
                for name, weight in weights.items()
            }
            for form, weights in profile.items()
            if form not in ("fit", "sharpness", "subject", "wording")
        }


def is_literal(profile: Profile) -> bool:
    """Whether it takes questions word for word, as the published recipes do, and so seeks no thing that they name."""
    return bool(profile["wording"]["literal"])


def bundled_profile(known: dict[str, Any]) -> Profile:
    """From a known model's data file."""
    return profile_of(known) if known else UNFITTED


def read_profile(path: PathLike) -> tuple[Profile, str | None]:
    """With the model that it was fitted for. A file of version 1 that names none was for SigLIP."""
    try:
        content = json.loads(read_text(path))
        return profile_of(content), content.get("model") or (SIGLIP if content["version"] == 1 else None)
    except (ValueError, KeyError, TypeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ClipVQAError(f"{path} is not a profile: {cause}. Make one with `clipvqa profile fit`.") from error


def profile_of(content: dict[str, Any]) -> Profile:
    if content["version"] not in (1, VERSION):
        raise ValueError(f"its version is {content['version']}")
    given = upgraded(content, UNFITTED) if content["version"] == 1 else content | {"wording": UNFITTED["wording"]}
    profile = {part: {name: float(given[part][name]) for name in names} for part, names in UNFITTED.items()}
    if not all(math.isfinite(weight) for weights in profile.values() for weight in weights.values()):
        raise ValueError("a weight is not finite")
    if profile["sharpness"]["yes/no"] <= 0:
        raise ValueError("its sharpness is not above 0")
    if not 0 <= profile["subject"]["enough"] <= 1:
        raise ValueError("its subject's `enough` is no probability")
    return profile


def content_of(profile: Profile) -> dict[str, Any]:
    """As a file holds it. Its version stands for the wording."""
    return {"version": 1 if is_literal(profile) else VERSION, **{p: w for p, w in profile.items() if p != "wording"}}
