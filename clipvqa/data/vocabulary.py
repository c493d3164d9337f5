"""Lists of possible answers."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

from clipvqa.data.text import PathLike, bundled, read_text
from clipvqa.data.vqa_metric import normalize_answer

DEFAULT_SIZE = 3000


@cache
def default_vocabulary() -> tuple[str, ...]:
    return tuple(read_text(bundled("answer_vocab") / "vqa_v2.txt").splitlines())


def build_vocabulary(labels: Iterable[Sequence[str]], size: int = DEFAULT_SIZE) -> list[str]:
    """The answers that would earn most over the labelled questions, best first, each in its commonest spelling."""
    earned: Counter[str] = Counter()
    spellings: dict[str, Counter[str]] = {}
    for answers in labels:
        cleaned = [" ".join(answer.lower().split()) for answer in answers]
        keys = [normalize_answer(answer) for answer in cleaned]
        for key, answer in zip(keys, cleaned, strict=True):
            spellings.setdefault(key, Counter())[answer] += 1
        # Whole numbers keep the order exact. An answer that one person in ten gave earns a third.
        earned.update({key: min(votes, 3) if len(keys) > 3 else 3 for key, votes in Counter(keys).items() if key})
    ranked = sorted(earned, key=lambda key: (-earned[key], key))[:size]
    return [spellings[key].most_common(1)[0][0] for key in ranked]
