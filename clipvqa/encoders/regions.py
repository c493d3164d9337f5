"""Vectors for parts of an image, from the same pass that embeds the whole.

SigLIP's last step is an attention that pools all patches. Shown only a group of similar patches, it gives a
vector for that region which compares with text as the whole image's does.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

GRID = 4  # the groups start as a 4 x 4 grid
_ROUNDS = 8


def group_patches(patches: Tensor) -> Tensor:
    """Spherical k-means. [batch, patches, width] to a [batch, groups, patches] mask."""
    points = normalize(patches.float() - patches.float().mean(1, keepdim=True), dim=-1)
    side = math.isqrt(points.shape[1])
    cell = torch.arange(side, device=points.device) * GRID // side
    members = one_hot((cell[:, None] * GRID + cell).flatten(), GRID**2).T.bool()
    for _ in range(_ROUNDS):
        similarity = normalize(members.float() @ points, dim=-1) @ points.mT  # [batch, groups, patches]
        members = one_hot(similarity.argmax(1), GRID**2).mT.bool()
        members = members.scatter(2, similarity.argmax(2, keepdim=True), True)  # no group is left empty
    return members


def pool_regions(head: Any, patches: Tensor) -> Tensor:
    """A SigLIP pooling head, run on each group. [batch, patches, width] to [batch, groups, width]."""
    hidden = ~group_patches(patches).repeat_interleave(head.attention.num_heads, 0)
    probes = head.probe.expand(len(patches), GRID**2, -1)
    pooled = head.attention(probes, patches, patches, attn_mask=hidden, need_weights=False)[0]
    return torch.as_tensor(pooled + head.mlp(head.layernorm(pooled)))
