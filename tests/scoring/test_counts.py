"""Counts among choices and within ranges."""

import numpy as np
import pytest

from clipvqa.scoring.counts import COUNTS, among, count_chances, within


def chosen(number, present, choices):
    log_probs, fit = among(count_chances(np.array([number]), np.array([present]), 0.7), choices)
    return choices[log_probs.argmax()], float(fit[0] * np.exp(log_probs.max()))


@pytest.mark.parametrize("present", [0.01, 0.49, 0.5, 0.6, 0.99])
@pytest.mark.parametrize("number", [1, 2, 7, 100])
def test_a_count_is_0_just_when_presence_says_no_and_ranges_agree_with_it(number, present):
    count = number * (present >= 0.5)
    assert chosen(number, present, COUNTS)[0] == str(count)
    assert chosen(number, present, ["none", "1", "2-6", "more than six"])[0] == {0: "none", 1: "1", 2: "2-6"}.get(
        count, "more than six"
    )
    assert (within(count_chances(np.array([number]), np.array([present]), 0.7), 2, 7)[0] > 0.5) == (2 <= count <= 7)


def test_choices_that_miss_the_count_are_not_confident():
    assert chosen(1, 0.02, ["1", "2", "3"])[1] < 0.05
    answer, confidence = chosen(2, 0.99, ["0", "10"])
    assert (answer, confidence < 0.05) == ("10", True)
