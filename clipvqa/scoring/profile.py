"""The fused recipe's scalars: fitted ones for a known model, and for any other, ones that need no fitting."""

import json
import math
from dataclasses import dataclass
from typing import Any

from clipvqa.data.text import PathLike, read_text
from clipvqa.encoders.registry import model_data_path
from clipvqa.errors import ClipVQAError

Profile = dict[str, dict[str, float]]  # a weight for each piece of evidence, by the form of question

VERSION = 1

# Bayes' rule, with the mean of the model's own logits as the likelihood. There is no threshold, since the level of
# cosines differs between models. In a model without regions, the best region is the whole image.
_HALVES = {"statement": 0.5, "statement_region": 0.5}
UNFITTED: Profile = {
    "shortlist": {"prior": 1, "repeats": -3, "caption": 0.5, "caption_region": 0.5},
    "open": {"prior": 1, "repeats": -3, "caption": 0, **_HALVES},
    "yes/no": {"yes": 0, "prior": 0, **_HALVES, "negation": 0.5, "negation_region": 0.5},
    "count": {"zero": -2, "one": -1, "log_count": -2, "prior": 0, **_HALVES, "presence": 0},
    "fit": {"bias": 40, "match": 0},  # always 1
    "sharpness": {"yes/no": 1},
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
            if form not in ("fit", "sharpness")
        }


def find_profile(model: str, path: PathLike | None = None) -> Profile:
    if path is None and not model_data_path(model).is_file():
        return UNFITTED
    path = path or model_data_path(model)
    try:
        content = json.loads(read_text(path))
        if content["version"] != VERSION:
            raise ValueError(f"its version is {content['version']}")
        profile = {form: {name: float(content[form][name]) for name in names} for form, names in UNFITTED.items()}
        if not all(math.isfinite(weight) for weights in profile.values() for weight in weights.values()):
            raise ValueError("a weight is not finite")
        if profile["sharpness"]["yes/no"] <= 0:
            raise ValueError("its sharpness is not above 0")
    except (ValueError, KeyError, TypeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ClipVQAError(
            f"{path} is not a version {VERSION} profile: {cause}. Start from one in {model_data_path(model).parent}."
        ) from error
    return profile
