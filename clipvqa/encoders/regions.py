"""Vectors for parts of an image, from the same pass that embeds the whole.

SigLIP's last step is an attention that pools all patches. Shown only a group of similar patches, it gives a
vector for that region which compares with text as the whole image's does.

On training photos, 36 regions gain about 2 points of average precision over 16, for over twice the index and the
scoring. A region around the question's subject is weaker than the best of these, and needs every patch stored.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear, normalize, one_hot, pad, scaled_dot_product_attention

from clipvqa.encoders.base import GRID

_ROUNDS, _ROUNDING = 8, 2e-6


def group_patches(patches: Tensor) -> Tensor:
    """Spherical k-means. [batch, patches, width] to a [batch, groups, patches] mask."""
    points = normalize(patches.float() - patches.float().mean(1, keepdim=True), dim=-1)
    side = math.isqrt(points.shape[1])
    cell = torch.arange(side, device=points.device) * GRID // side
    members = one_hot((cell[:, None] * GRID + cell).flatten(), GRID**2).T.bool()
    for _ in range(_ROUNDS):
        similarity = normalize(members.float() @ points, dim=-1) @ points.mT  # [batch, groups, patches]
        members = one_hot(similarity.argmax(1), GRID**2).mT.bool()
        # Each group keeps its nearest patch. The two of a pair are equally near, and rounding must not choose.
        is_nearest = similarity > similarity.amax(2, keepdim=True) - _ROUNDING
        members = members.scatter(2, is_nearest.int().argmax(2, keepdim=True), True)
    return members


def boxes_of(members: Tensor) -> Tensor:
    """The box around each group's patches: [batch, groups, patches] to [batch, groups, 4], from 0 to 1."""
    side = math.isqrt(members.shape[-1])
    at = torch.arange(side**2, device=members.device)
    corners = torch.stack([at % side, at // side], -1)
    first, last = (corners.where(members[..., None], other) for other in (side, 0))
    return torch.cat([first.amin(2), last.amax(2) + 1], -1) / side


def pool_views(head: Any, patches: Tensor) -> tuple[Tensor, Tensor]:
    """A SigLIP pooling head, run on all patches and on each group. [batch, patches, width] to vectors and boxes.

    The head's own attention copies its frozen weights once for every patch, which costs as much as the tower.
    """
    attention, width = head.attention, patches.shape[-1]
    seen = pad(group_patches(patches.detach()), (0, 0, 1, 0), value=True)  # [batch, views, patches]
    weights, biases = attention.in_proj_weight.split(width), attention.in_proj_bias.split(width)
    query, keys, values = (
        linear(states, weight, bias).unflatten(-1, (attention.num_heads, -1)).transpose(1, 2)
        for states, weight, bias in zip((head.probe, patches, patches), weights, biases, strict=True)
    )
    queries = query.expand(len(patches), -1, seen.shape[1], -1)  # [batch, heads, views, size]
    mixed = scaled_dot_product_attention(queries, keys, values, attn_mask=seen[:, None])
    pooled = attention.out_proj(mixed.transpose(1, 2).flatten(2))
    return pooled + head.mlp(head.layernorm(pooled)), boxes_of(seen)
