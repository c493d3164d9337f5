"""What the fused recipe knows about each candidate. A profile holds one weight for each name here."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from clipvqa.cache import Doubles, Floats
from clipvqa.data.vqa_metric import NUMBER_WORDS
from clipvqa.prompting.answer_filter import Candidates
from clipvqa.prompting.english import AUXILIARIES, DETERMINERS, PREPOSITIONS, join_words, stem, words_of
from clipvqa.prompting.query import Query
from clipvqa.prompting.question import Question
from clipvqa.scoring.base import LOGIT_SCALE, cosines

Evidence = dict[str, Doubles]  # each [candidates]


@dataclass(frozen=True)
class Case:
    query: Query
    candidates: Candidates
    image: Floats  # [views, width]: the whole first, then any regions


def logits(evidence: Evidence, weights: dict[str, float]) -> Doubles:
    """The one scoring function: a weighted sum."""
    return np.asarray(sum(weights[name] * values for name, values in evidence.items()))


def shortlist_evidence(case: Case, captions: Floats) -> Evidence:
    """`captions` holds "a photo of {answer}" for each candidate. Those vectors serve every question."""
    free = not case.query.fixed_answers  # "red or blue" names its answers, and the user's choices start level
    asked = _stems(case.query.question.text)
    repeats = [free and bool(_stems(answer)) and _stems(answer) <= asked for answer in case.candidates.answers]
    return {
        "prior": _log_prior(case),
        "repeats": np.array(repeats, dtype=float),
        "caption": _whole(captions, case.image),
        "caption_region": _best_view(captions, case.image),
    }


def open_evidence(case: Case, statements: Floats, first: Evidence, shortlist: list[int]) -> Evidence:
    return {name: first[name][shortlist] for name in ("prior", "repeats", "caption")} | {
        "statement": _whole(statements, case.image),
        "statement_region": _best_view(statements, case.image),
    }


def yes_no_evidence(case: Case, statements: Floats) -> Evidence:
    """With unequal weights on the statement and its negation, `yes` sets a threshold on the statement's own score."""
    yes = np.array([answer.lower() == "yes" for answer in case.candidates.answers], dtype=float)
    whole, region = _whole(statements, case.image), _best_view(statements, case.image)
    return {
        "yes": yes,
        "prior": _log_prior(case),
        "statement": whole * yes,
        "statement_region": region * yes,
        "negation": whole * (1 - yes),
        "negation_region": region * (1 - yes),
    }


def count_evidence(case: Case, statements: Floats, caption: Floats) -> Evidence:
    """`caption` is "a photo of" the things counted. "No dogs" still reads as dogs, so zero rests on their absence."""
    counts = np.array([count_of(answer) for answer in case.candidates.answers], dtype=float)
    return {
        "zero": 1.0 * (counts == 0),
        "one": 1.0 * (counts == 1),
        "log_count": np.log(counts.clip(min=1)),
        "prior": _log_prior(case),
        "statement": _whole(statements, case.image),
        "statement_region": _best_view(statements, case.image),
        "presence": _best_view(caption, case.image) * (counts == 0),
    }


@lru_cache(maxsize=1 << 16)
def count_of(answer: str) -> int | None:
    """The whole number that an answer is, in digits or as a word."""
    text = "0" if answer.lower() == "none" else answer.lower()
    if text in NUMBER_WORDS:
        return NUMBER_WORDS.index(text)
    return int(text) if text.isdecimal() and len(text) < 10 else None


def count_word(answer: str) -> str:
    """Captions say "no dogs" and "two dogs"."""
    count = count_of(answer)
    return answer if count is None or count >= len(NUMBER_WORDS) else NUMBER_WORDS[count] if count else "no"


def counted(question: Question) -> str:
    """The noun phrase after "how many"."""
    words = list(question.core[question.core.index("many") + 1 :] if "many" in question.core else [])
    ends = (n for n, word in enumerate(words) if word in AUXILIARIES | PREPOSITIONS - {"of"})
    return join_words(words[: next(ends, None)]) or "things"


def _whole(texts: Floats, image: Floats) -> Doubles:
    return LOGIT_SCALE * cosines(texts, image[0])


def _best_view(texts: Floats, image: Floats) -> Doubles:
    """Each text against the view that suits it best, so that a small thing can be seen in a busy photo."""
    return np.asarray(LOGIT_SCALE * cosines(texts, image.T).max(axis=1))


def _log_prior(case: Case) -> Doubles:
    return np.array(case.candidates.log_priors or [0.0] * len(case.candidates.answers))


@lru_cache(maxsize=1 << 16)
def _stems(text: str) -> frozenset[str]:
    return frozenset(
        stem(word) for word in words_of(text.lower()) if word not in DETERMINERS | PREPOSITIONS | AUXILIARIES
    )
