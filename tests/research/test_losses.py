"""Each loss against values worked out by hand, or with `math` alone."""

from math import e, exp, log

import numpy as np
import pytest
import torch

from clipvqa.research import alignment
from clipvqa.research.entailment.head import centered, fuse
from clipvqa.research.tta import read, tds
from clipvqa.research.tta.collapse import has_collapsed
from clipvqa.research.tta.objective import Batch, objective_of, relative_entropies
from clipvqa.research.tta.options import Options


def logs(*rows):
    return [torch.tensor(row, dtype=torch.float64).log() for row in rows]


def entropy(*shares):
    return -sum(share * log(share) for share in shares if share)


def batch(*rows, other=()):
    return Batch([list("abcd"[: len(row)]) for row in rows], logs(*rows), logs(*other))


def test_tds_averages_each_term_over_the_rows_that_it_selects():
    own = [0.98, 0.01, 0.01], [0.01, 0.97, 0.02], [0.99, 0.005, 0.005], [0.5, 0.3, 0.2]
    other = [0.2, 0.7, 0.1], [0.6, 0.2, 0.2], [0.6, 0.3, 0.1], [0.5, 0.3, 0.2]
    loss = objective_of(Options("tds", alpha=0.2)).loss(batch(*own, other=other))
    assert loss.counts == {"selected": 3, "biased": 1}
    assert loss.value.item() == pytest.approx((entropy(*own[0]) + entropy(*own[1])) / 2 + 0.99 + 0.6)


def test_tds_takes_no_step_without_a_confident_row():
    assert objective_of(Options("tds", alpha=0.2)).loss(batch([0.9, 0.1], other=[[0.5, 0.5]])).value is None


def test_the_confident_mask_allows_for_the_number_of_candidates():
    relative = relative_entropies(logs([0.5, 0.5], [0.5, 0.5, 0, 0], [0.975, 0.025], [0.96, 0.04]))
    assert relative[:2].tolist() == pytest.approx([1, 0.5])
    assert tds.is_confident(relative, 0.2, None).tolist() == [False, False, True, False]
    assert tds.is_confident(relative, None, 0.75).tolist() == [False, True, True, True]
    assert tds.is_confident(relative[:1], None, None).tolist() == [True]  # a batch of one


@pytest.mark.parametrize(
    ("own", "other", "biased"),
    [
        ([0.9, 0.1], [0.6, 0.4], False),  # they agree, but the row's own image added to it
        ([0.9, 0.1], [0.95, 0.05], True),
        ([0.9, 0.05, 0.05], [0.4, 0.3, 0.3], True),
        ([0.9, 0.05, 0.05], [0.3, 0.4, 0.3], False),
    ],
)
def test_the_biased_mask(own, other, biased):
    assert tds.is_biased(*logs(own, other)) is biased


def test_tent_is_the_mean_entropy():
    loss = objective_of(Options("tent")).loss(batch([0.5, 0.5], [0.7, 0.3, 0]))
    assert loss.value.item() == pytest.approx((log(2) + entropy(0.7, 0.3)) / 2)


def test_eta_weighs_confident_rows_and_skips_those_like_the_earlier_ones():
    eta, sure, opposite = objective_of(Options("eta")), [0.95, 0.05], [0.05, 0.95]
    first = eta.loss(batch(sure, [0.6, 0.4]))
    assert first.value.item() == pytest.approx(exp(0.4 * log(2) - entropy(*sure)) * entropy(*sure))
    assert eta.loss(batch(sure, sure, opposite)).counts == {"selected": 1}


def test_read_sums_its_losses_over_the_union_of_the_candidates():
    rows = Batch([["yes", "no"], ["No", "red"]], logs([0.8, 0.2], [0.4, 0.6]))
    weights = [exp(0.8), exp(0.6), exp(0.6)]
    expected = (0.8 * log(1 / 0.8) + 0.6 * log(1 / 0.6)) / 2 - entropy(*(w / sum(weights) for w in weights))
    assert objective_of(Options("read")).loss(rows).value.item() == pytest.approx(expected)


def test_read_sharpens_above_gamma_and_flattens_below():
    confidences = torch.tensor([0.2, 1 / e, 0.8], requires_grad=True)
    read.reliability_loss(confidences).backward()
    assert (3 * confidences.grad).tolist() == pytest.approx([-log(0.2) - 1, 0, -log(0.8) - 1], abs=1e-6)


def test_one_answer_is_a_collapse_only_if_the_unadapted_model_varied():
    assert has_collapsed([("yes", "yes"), ("no", "yes")] * 6)
    assert not has_collapsed([("yes", "yes")] * 12)
    assert not has_collapsed([("no", "yes")] * 5)


def test_udam_weighs_tokens_by_their_cosine_to_the_context():
    weights = alignment.token_weights(torch.tensor([[[2.0, 0], [3, 4], [-1, 0]]]), torch.tensor([[1.0, 0]]))
    assert weights[0].tolist() == pytest.approx([1 / 1.6, 0.6 / 1.6, 0])
    losses = alignment.domain_loss(torch.tensor([[0.0, log(3), 9]]), alignment.TARGET)
    expected = (log(2) / 1.6 + 0.6 * log(4 / 3) / 1.6) / 32
    assert alignment.sqfa(losses, weights).item() == pytest.approx(expected)
    assert alignment.udam(1.0, 2.0, 3.0) == pytest.approx(0.9 + 0.1 * 5)


def test_a_reversed_gradient_changes_no_value():
    features = torch.tensor([2.0], requires_grad=True)
    (value := alignment.reversed_gradient(features, 0.003).square()).backward()
    assert (value.item(), features.grad.item()) == pytest.approx((4, -0.003 * 4))


def test_the_witness_sums_to_mmd():
    source, target = torch.tensor([[1.0, 0]]), torch.tensor([[0.0, 1]])
    across = sum(exp(-2 / width) for width in (0.25, 0.5, 1, 2, 4)) / 5
    total = alignment.witness(source, source, target) + alignment.witness(target, target, source)
    assert total.item() == pytest.approx(2 - 2 * across)


def test_fusion_and_centering():
    assert fuse(np.array([1, 2]), np.array([3, 5])).tolist() == [1, 2, 3, 5, 4, 7, -2, -3, 3, 10]
    assert centered(np.array([3.0, -1]), np.array([1.0, 1])) == pytest.approx([1, -1])
