"""TPT (Shu et al., NeurIPS 2022): for one photo, minimise the entropy of the mean over its most confident views."""

import math

import torch
from torch import Tensor

from clipvqa.errors import ClipVQAError
from clipvqa.research.tta.objective import Batch, Loss, Objective, entropy, relative_entropies

RHO = 0.1  # the share of the views that count


def marginal_entropy(views: Tensor) -> Tensor:
    """From each view's log-probabilities, [views, candidates]."""
    surest = views[relative_entropies(list(views)).argsort()[: math.ceil(RHO * len(views))]]
    return entropy(surest.clamp(min=-1e4).logsumexp(0) - math.log(len(surest)))


class Tpt(Objective):
    needs_views = True
    batch_size = 1
    learning_rate = 5e-3
    max_norm = math.inf

    def optimizer(self, groups: list[dict[str, object]]) -> torch.optim.Optimizer:
        return torch.optim.Adam(groups)

    def loss(self, batch: Batch) -> Loss:
        if len(batch.views[0]) == 1:
            raise ClipVQAError("--adapt tpt takes a photo's regions as its views, and this model has none. Use SigLIP.")
        return Loss(torch.stack(list(map(marginal_entropy, batch.views))).mean(), {"selected": len(batch.views)})
