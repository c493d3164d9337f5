"""A warning about a question that isn't English."""

import re
from functools import cache, lru_cache
from itertools import count
from typing import Any

from clipvqa.base.progress import log
from clipvqa.prompting.english import AUXILIARIES, WH_WORDS
from clipvqa.store.cache import Cache, json_stage

_SOMEONE = {first + last for first in ("any", "some", "every") for last in ("one", "body", "thing")}
_ENGLISH = AUXILIARIES | WH_WORDS | _SOMEONE | {"the", "this", "these", "there", "it", "any", "many"}
_ENGLISH -= {"do", "was", "am"}
_CHANCE_OF_ENGLISH = json_stage("languages", 1)  # the library takes most of a second to load
_UNLIKELY = 0.005
_NOTICES = count()


def is_foreign(question: str, stored: Cache | None = None) -> bool:
    """A few words are too few for the library, so a question with two telling English ones is not put to it."""
    words = re.findall(r"[^\W\d_]+", text := question.lower())
    if len(_ENGLISH.intersection(words)) >= 2 or (text.isascii() and len(words) < 2):
        return False

    def chance() -> float:
        return float(dict(_identifier().rank(text))["en"])

    return bool((stored.remember(_CHANCE_OF_ENGLISH, text, chance) if stored else chance()) < _UNLIKELY)


@lru_cache(maxsize=1 << 12)
def say_if_foreign(question: str, stored: Cache | None = None) -> None:
    if is_foreign(question, stored) and next(_NOTICES) < 20:
        log.warning(
            "%r doesn't look like English. Questions must be in English, or the answers are noise.", question[:60]
        )


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
