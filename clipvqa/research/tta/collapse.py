"""Noticing that a model has come to give nearly one answer for everything."""

from collections import Counter, deque
from collections.abc import Sequence

from clipvqa.scoring.compiled import Scores

WINDOW, FEWEST = 32, 12  # rows
NEARLY_ALL, RISE = 0.9, 0.25
_GROUPS = 1000  # that are remembered


class CollapseWatch:
    """Looks at the latest rows of each question, and of each form: yes/no, count and open.

    A stream may rightly have one answer, so that answer's share must also have risen from the unadapted model's.
    """

    def __init__(self) -> None:
        self._latest: dict[object, deque[tuple[str, str]]] = {}

    def sees_collapse(self, before: Sequence[Scores], after: Sequence[Scores]) -> bool:
        touched = {}
        for old, new in zip(before, after, strict=True):
            for key in (old.question.form, old.question.query):
                touched[key] = self._latest[key] = self._latest.pop(key, deque(maxlen=WINDOW))
                touched[key].append((old.answer, new.answer))
        self._latest = dict(list(self._latest.items())[-_GROUPS:])
        return any(map(has_collapsed, touched.values()))


def has_collapsed(pairs: Sequence[tuple[str, str]]) -> bool:
    """Each pair is a row's answer without and with adaptation."""
    answer, count = Counter(new for _, new in pairs).most_common(1)[0]
    rise = count - sum(old == answer for old, _ in pairs)
    return len(pairs) >= FEWEST and count >= NEARLY_ALL * len(pairs) and rise >= RISE * len(pairs)
