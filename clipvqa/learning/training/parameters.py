"""Which parameters train, by the names of both back ends."""

import re
from collections.abc import Sequence

from torch import nn

from clipvqa.base.progress import log
from clipvqa.errors import ClipVQAError

_BLOCK = re.compile(r"\.(?:layers|resblocks|blocks|stages|layer\d?)\.\d+(?=\.|$)")
_AFTER_THE_BLOCKS = re.compile(
    r"post_layernorm|final_layer_norm|ln_post|ln_final|trunk\.norm\.|fc_norm|head\.|attn_?pool|projection|\.proj(\.|$)"
)
_QUERY_KEY_VALUE = re.compile(r"\.(in_proj_|([qkv]_proj|q|kv|qkv)\.)(weight|bias)$")


def tower_of(name: str) -> str | None:
    """None for the model's own logit scale and bias, which no recipe reads."""
    return "image" if name.startswith(("visual", "vision_model")) else None if name.startswith("logit_") else "text"


def blocks_of(model: nn.Module, tower: str) -> dict[str, nn.Module]:
    """A tower's transformer or ResNet blocks, first to last."""
    return {
        name: module
        for name, module in model.named_modules()
        if tower_of(name) == tower and (found := _BLOCK.search(name)) and found.end() == len(name)
    }


def select(
    model: nn.Module, method: str, towers: Sequence[str], last_blocks: int | None = None
) -> dict[str, nn.Parameter]:
    """BitFit takes the biases, BiNor those and the gains of normalisation layers, and "full" everything.
    "pooling" takes the query, key and value projections of the attention that pools a tower's tokens.

    With `last_blocks`, only those in a tower's last blocks and in what follows them. The model stays in
    evaluation mode, so BatchNorm's gain and shift may train but its running statistics never move.
    """
    if method == "pooling":
        return {name: p for tower in towers for name, p in _pooling_projections(model, tower).items()}
    gains = {f"{name}.weight" for name, module in model.named_modules() if "Norm" in type(module).__name__}
    chosen = {
        name: parameter
        for name, parameter in model.named_parameters()
        if tower_of(name) in towers
        and (method == "full" or name.endswith("bias") or (method == "binor" and name in gains))
    }
    if last_blocks is None:
        return chosen
    late: list[str] = []
    for tower in towers:
        if not (blocks := blocks_of(model, tower)):
            log.warning("The blocks of this model's %s tower can't be told apart, so all of them train.", tower)
        late += [f"{name}." for name in list(blocks)[-last_blocks:]] or [n for n in chosen if tower_of(n) == tower]
    return {name: p for name, p in chosen.items() if name.startswith(tuple(late)) or _follows_the_blocks(name)}


def _pooling_projections(model: nn.Module, tower: str) -> dict[str, nn.Parameter]:
    """A tower without an attention after its blocks reads one token, which its last block pools."""
    late = {name: p for name, p in select(model, "full", [tower], 1).items() if _QUERY_KEY_VALUE.search(name)}
    if not late:
        raise ClipVQAError(f"This model's {tower} tower doesn't pool by attention. Use another --adapt or --towers.")
    return {name: p for name, p in late.items() if _follows_the_blocks(name)} or late


def _follows_the_blocks(name: str) -> bool:
    return not _BLOCK.search(name) and "patch_embed" not in name and bool(_AFTER_THE_BLOCKS.search(name))
