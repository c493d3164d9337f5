"""What the fused recipe knows about each candidate. A profile holds one weight for each name here."""

from functools import lru_cache

import numpy as np

from clipvqa.data.answers import count_of
from clipvqa.data.vqa_metric import NUMBER_WORDS
from clipvqa.prompting.english import AUXILIARIES, PREPOSITIONS, content_stems, join_words
from clipvqa.prompting.question import Question
from clipvqa.scoring.arrays import Array, best_match, like, whole_match
from clipvqa.scoring.base import Case, Look

Evidence = dict[str, Array]  # each [candidates]


def logits(evidence: Evidence, weights: dict[str, float]) -> Array:
    return sum(weights[name] * values for name, values in evidence.items())


def shortlist_evidence(case: Case, captions: Array) -> Evidence:
    """`captions` holds "a photo of {answer}" for each candidate. Those vectors serve every question."""
    free = not case.query.fixed_answers  # "red or blue" names its answers, and the user's choices start level
    asked = content_stems(case.query.question.text)
    repeats = [free and bool(stems) and stems <= asked for stems in map(content_stems, case.candidates.answers)]
    return {
        "prior": _log_prior(case),
        "repeats": like(case.image, repeats),
        "caption": whole_match(captions, case.image),
        "caption_region": best_match(captions, case.image),
    }


def open_evidence(case: Case, look: Look) -> Evidence:
    first = shortlist_evidence(case, look.captions)
    return {name: first[name][look.shortlist] for name in ("prior", "repeats", "caption")} | _matches(case, look)


def yes_no_evidence(case: Case, look: Look) -> Evidence:
    """With unequal weights on the statement and its negation, `yes` sets a threshold on the statement's own score."""
    positive = case.query.question.positive
    yes = like(case.image, [positive(case.candidates.answers[n]).lower() == "yes" for n in look.shortlist])
    whole, region = _matches(case, look).values()
    return {
        "yes": yes,
        "prior": _log_prior(case)[look.shortlist],
        "statement": whole * yes,
        "statement_region": region * yes,
        "negation": whole * (1 - yes),
        "negation_region": region * (1 - yes),
    }


def count_evidence(case: Case, look: Look) -> Evidence:
    """The caption is "a photo of" the things counted. "No dogs" still reads as dogs, so zero rests on their absence."""
    counts = np.array([count_of(case.candidates.answers[n]) for n in look.shortlist], dtype=float)
    zero = like(case.image, counts == 0)
    return {
        "zero": zero,
        "one": like(case.image, counts == 1),
        "log_count": like(case.image, np.log(counts.clip(min=1))),
        "prior": _log_prior(case)[look.shortlist],
        **_matches(case, look),
        "presence": best_match(look.captions, case.image) * zero,
    }


EVIDENCE = {"open": open_evidence, "yes/no": yes_no_evidence, "count": count_evidence}


def fit_evidence(case: Case, look: Look, log_shares: Array) -> Evidence:
    """Shares only compare candidates. If even the winning statement matches badly, its subject may be absent."""
    winner = int(np.argmax(log_shares[look.shortlist]))
    return {"bias": like(case.image, 1), "match": best_match(look.statements, case.image)[winner]}


def count_word(answer: str) -> str:
    """Captions say "no dogs" and "two dogs"."""
    count = count_of(answer)
    return answer if count is None or count >= len(NUMBER_WORDS) else NUMBER_WORDS[count] if count else "no"


@lru_cache(maxsize=1 << 10)
def counted(question: Question) -> str:
    """The noun phrase after "how many"."""
    words = list(question.core[question.core.index("many") + 1 :] if "many" in question.core else [])
    ends = (n for n, word in enumerate(words) if word in AUXILIARIES | PREPOSITIONS - {"of"})
    return join_words(words[: next(ends, None)]) or "things"


def _matches(case: Case, look: Look) -> Evidence:
    return {
        "statement": whole_match(look.statements, case.image),
        "statement_region": best_match(look.statements, case.image),
    }


def _log_prior(case: Case) -> Array:
    return like(case.image, case.candidates.logits)
