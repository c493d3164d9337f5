"""The attention that pools an image's tokens into its vector, in the same terms for every architecture.

SigLIP and CLIP's ResNets end in such an attention. In CLIP's ViT it is the last block's, as the class token uses it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.nn.functional import linear

from clipvqa.errors import ClipVQAError

Map = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Pooling:
    tap: nn.Module  # whose output the attention reads
    split: Callable[[Tensor], tuple[Tensor, Tensor]]  # that output to the query [batch, 1, width] and the patches
    query: Map
    key: Map
    value: Map
    heads: int
    finish: Map  # from mixed values to the space that images share with texts

    @contextmanager
    def watching(self) -> Iterator[list[Tensor]]:
        """The tap's output, for each pass of the tower."""
        seen: list[Tensor] = []
        with self.tap.register_forward_hook(lambda _module, _inputs, output: seen.append(output)):
            yield seen

    def attention(self, query: Tensor, patches: Tensor) -> Tensor:
        """[batch, heads, patches]"""
        queries, keys = self._by_head(self.query(query)), self._by_head(self.key(patches))
        return (queries @ keys.mT / keys.shape[-1] ** 0.5)[:, :, 0].softmax(-1)

    def read(self, query: Tensor, patches: Tensor) -> Tensor:
        """What a query finds in the patches, [batch, width]."""
        mixed = self.attention(query, patches)[:, :, None] @ self._by_head(self.value(patches))
        return self.finish(mixed.flatten(1))

    def project(self, patches: Tensor) -> Tensor:
        """Each patch as if the query had read it alone, [batch, patches, width]."""
        return self.finish(self.value(patches))

    def _by_head(self, states: Tensor) -> Tensor:
        return states.unflatten(-1, (self.heads, -1)).transpose(1, 2)


def pooling_of(model: Any) -> Pooling:
    for name, build in _BY_SUBMODULE.items():
        try:
            model.get_submodule(name)
        except AttributeError:
            continue
        return build(model)
    raise ClipVQAError("This model's image tower doesn't pool by attention. Use a CLIP ViT, a CLIP ResNet or SigLIP.")


def _transformers_siglip(model: Any) -> Pooling:
    tower, head = model.vision_model, model.vision_model.head
    finish = partial(_with_mlp, head.attention.out_proj, head.layernorm, head.mlp)
    query, key, value = _parts(head.attention.in_proj_weight, head.attention.in_proj_bias, 3)
    return Pooling(tower.post_layernorm, lambda x: (head.probe, x), query, key, value, head.attention.num_heads, finish)


def _open_clip_siglip(model: Any) -> Pooling:
    tower, pool = model.visual.trunk, model.visual.trunk.attn_pool

    def finish(mixed: Tensor) -> Any:
        return model.visual.head(tower.head(tower.fc_norm(_with_mlp(pool.proj, pool.norm, pool.mlp, mixed))))

    key, value = _parts(pool.kv.weight, pool.kv.bias, 2)
    skipped = tower.num_prefix_tokens  # PE-Core has a class token too
    return Pooling(tower.norm, lambda x: (pool.latent, x[:, skipped:]), pool.q, key, value, pool.num_heads, finish)


def _transformers_vit(model: Any) -> Pooling:
    block = model.vision_model.encoder.layers[-1]
    own = block.self_attn
    finish = nn.Sequential(own.out_proj, model.vision_model.post_layernorm, model.visual_projection)
    return Pooling(block.layer_norm1, _class_token, own.q_proj, own.k_proj, own.v_proj, own.num_heads, finish)


def _open_clip_vit(model: Any) -> Pooling:
    tower, block = model.visual, model.visual.transformer.resblocks[-1]

    def finish(mixed: Tensor) -> Any:
        return tower.ln_post(block.attn.out_proj(mixed)) @ tower.proj

    return Pooling(block.ln_1, _class_token, *_projections(block.attn), block.attn.num_heads, finish)


def _open_clip_coca(model: Any) -> Pooling:
    tower, pool = model.visual, model.visual.attn_pool
    if tower.attn_pool_contrastive is not None:
        raise ClipVQAError("This model pools twice, so a patch can't be compared with a text. Use another model.")

    def finish(mixed: Tensor) -> Any:
        return tower.ln_post(pool.attn.out_proj(mixed)) @ tower.proj

    def split(tokens: Tensor) -> tuple[Tensor, Tensor]:
        return pool.ln_q(pool.query[None, :1]), tokens[:, 1:]

    return Pooling(pool.ln_k, split, *_projections(pool.attn), pool.attn.num_heads, finish)


def _projections(attention: Any) -> tuple[Map, Map, Map]:
    """Of the query, key and value. An attention keeps one matrix for all three unless their widths differ."""
    if attention.in_proj_weight is not None:
        query, key, value = _parts(attention.in_proj_weight, attention.in_proj_bias, 3)
    else:
        matrices = attention.q_proj_weight, attention.k_proj_weight, attention.v_proj_weight
        pairs = zip(matrices, attention.in_proj_bias.chunk(3), strict=True)
        query, key, value = (partial(linear, weight=weight, bias=bias) for weight, bias in pairs)
    return query, key, value


def _open_clip_resnet(model: Any) -> Pooling:
    pool = model.visual.attnpool

    def split(grid: Tensor) -> tuple[Tensor, Tensor]:
        patches, places = grid.flatten(2).mT, pool.positional_embedding
        return patches.mean(1, keepdim=True) + places[0], patches + places[1:]

    return Pooling(model.visual.layer4, split, pool.q_proj, pool.k_proj, pool.v_proj, pool.num_heads, pool.c_proj)


_BY_SUBMODULE = {
    "vision_model.head": _transformers_siglip,
    "vision_model.encoder": _transformers_vit,
    "visual.trunk.attn_pool.kv": _open_clip_siglip,
    "visual.attn_pool.ln_k": _open_clip_coca,
    "visual.transformer": _open_clip_vit,
    "visual.attnpool": _open_clip_resnet,
}


def _class_token(tokens: Tensor) -> tuple[Tensor, Tensor]:
    return tokens[:, :1], tokens[:, 1:]


def _parts(weight: Tensor, bias: Tensor, count: int) -> list[Map]:
    """The linear maps that one matrix holds. They are sliced at each call, since the weights may be in training."""

    def part(n: int, states: Tensor) -> Tensor:
        return linear(states, weight.chunk(count)[n], bias.chunk(count)[n])

    return [partial(part, n) for n in range(count)]


def _with_mlp(project: Map, norm: Map, mlp: Map, mixed: Tensor) -> Tensor:
    pooled = project(mixed)
    return pooled + mlp(norm(pooled))
