"""A warning about a question that isn't English."""

import re
from functools import cache, lru_cache
from itertools import count
from typing import Any

from clipvqa.base.progress import log
from clipvqa.prompting.english import AUXILIARIES, WH_WORDS

_ENGLISH = (AUXILIARIES | WH_WORDS | {"the", "this", "these", "there", "it", "any", "many"}) - {"do", "was", "am"}
_UNLIKELY = 0.005
_NOTICES = count()


def is_foreign(question: str) -> bool:
    """A few words are too few for the library, so a question with two telling English ones is not put to it."""
    words = re.findall(r"[^\W\d_]+", text := question.lower())
    if len(_ENGLISH.intersection(words)) >= 2 or (text.isascii() and len(words) < 2):
        return False
    return bool(dict(_identifier().rank(text))["en"] < _UNLIKELY)


@lru_cache(maxsize=1 << 12)
def say_if_foreign(question: str) -> None:
    if is_foreign(question) and next(_NOTICES) < 20:
        log.warning(
            "%r doesn't look like English. Questions must be in English, or the answers are noise.", question[:60]
        )


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
