"""T5's decoder, run on the nodes of a trie instead of on sequences.

Each prompt is encoded once, and each node decoded once: it attends to the keys and values that its ancestors
left in a shared store. Nodes of several prompts, at any depths, share each matrix product.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.nn.utils.rnn import pad_sequence

from clipvqa.errors import ClipVQAError
from clipvqa.prompting.trie import Node, Prefix, Search


class TreeDecoder:
    def __init__(self, model: Any, prompts: Sequence[Sequence[int]]) -> None:
        self._model, self._device = model, model.device
        self._heads = model.config.num_heads
        ids = pad_sequence([torch.tensor(prompt) for prompt in prompts], batch_first=True).to(self._device)
        lengths = [len(prompt) for prompt in prompts]
        mask = torch.arange(ids.shape[1], device=self._device) < torch.tensor(lengths, device=self._device)[:, None]
        encoded = model.encoder(input_ids=ids, attention_mask=mask.long()).last_hidden_state[mask]  # [tokens, width]
        self._memory = []  # for each layer, keys and values: [tokens, heads, size] for each prompt
        for block in model.decoder.block:
            cross = block.layer[1].EncDecAttention
            self._memory.append([self._split_heads(project(encoded)).split(lengths) for project in (cross.k, cross.v)])
        self._store = encoded.new_empty(len(self._memory), 2, 0, self._heads, model.config.d_kv)
        self.used = 0

    def step(self, tokens: Sequence[int], ancestors: Sequence[Sequence[int]], counts: Sequence[int]) -> Tensor:
        """Next-token log-probabilities, [nodes, vocabulary]. `counts` says how many nodes each prompt has, in order.

        The nodes take the slots from `used` on.
        """
        decoder = self._model.decoder
        slots = self._reserve(len(tokens))
        # Each row lists a node's own slot last, so that a column means the same distance back in every row.
        depth = max(map(len, ancestors)) + 1
        rows = [[-1] * (depth - len(path) - 1) + [*path, slots.start + n] for n, path in enumerate(ancestors)]
        seen = torch.tensor(rows, device=self._device)  # [nodes, depth]
        bias = decoder.block[0].layer[0].SelfAttention.compute_bias(depth, depth)[0, :, -1].T  # [depth, heads]
        bias = bias.float().masked_fill((seen < 0)[:, :, None], float("-inf"))  # [nodes, depth, heads]
        seen = seen.clamp(min=0)

        hidden = decoder.embed_tokens(torch.tensor(tokens, device=self._device))  # [nodes, width]
        for block, store, memory in zip(decoder.block, self._store, self._memory, strict=True):
            own, cross, feed_forward = block.layer
            hidden = hidden + self._attend_to_ancestors(
                own.SelfAttention, own.layer_norm(hidden), store, slots, seen, bias
            )
            hidden = hidden + self._attend_to_prompt(cross.EncDecAttention, cross.layer_norm(hidden), memory, counts)
            hidden = feed_forward(hidden)
        hidden = decoder.final_layer_norm(hidden)
        if self._model.config.scale_decoder_outputs:
            hidden = hidden * self._model.config.d_model**-0.5
        return torch.log_softmax(self._model.lm_head(hidden).float(), dim=-1)

    def _attend_to_ancestors(
        self, attention: Any, hidden: Tensor, store: Tensor, slots: slice, seen: Tensor, bias: Tensor
    ) -> Any:
        keys, values = store
        keys[slots] = self._split_heads(attention.k(hidden))
        values[slots] = self._split_heads(attention.v(hidden))
        query = self._split_heads(attention.q(hidden))[:, None]  # [nodes, 1, heads, size]
        weights = ((query.float() * keys[seen]).sum(-1) + bias).softmax(1)  # T5 doesn't scale its dot products
        return attention.o((weights[..., None] * values[seen]).sum(1).flatten(1).to(hidden.dtype))

    def _attend_to_prompt(self, attention: Any, hidden: Tensor, memory: list[Any], counts: Sequence[int]) -> Any:
        queries = self._split_heads(attention.q(hidden)).split(list(counts))
        mixed = []
        for parts in zip(queries, *memory, strict=True):
            if len(parts[0]):
                query, keys, values = (part.transpose(0, 1)[None] for part in parts)  # [1, heads, tokens, size]
                mixed.append(scaled_dot_product_attention(query, keys, values, scale=1.0)[0].transpose(0, 1))
        return attention.o(torch.cat(mixed).flatten(1))

    def _split_heads(self, states: Tensor) -> Any:
        return states.unflatten(-1, (self._heads, -1))

    def _reserve(self, count: int) -> slice:
        slots = slice(self.used, self.used + count)
        if slots.stop > self._store.shape[2]:
            layers, pair, _, heads, size = self._store.shape
            grown = self._store.new_empty(layers, pair, 2 * slots.stop, heads, size)
            grown[:, :, : self.used] = self._store[:, :, : self.used]
            self._store = grown
        self.used = slots.stop
        return slots


def rank(
    model: Any, prompts: Sequence[Sequence[int]], tries: Sequence[Node], lead: Sequence[int], keep: int, margin: float
) -> list[list[tuple[int, float]]]:
    """For each prompt, the `keep` likeliest sequences of its trie that lie within `margin` nats of the best.

    The decoder reads `lead` first; those tokens are not scored.
    """
    decoder = TreeDecoder(model, prompts)
    paths: list[tuple[int, ...]] = [()] * len(tries)
    for token in lead[:-1]:
        first = decoder.used
        decoder.step([token] * len(tries), paths, [1] * len(tries))
        paths = [(*path, first + n) for n, path in enumerate(paths)]
    searches = [
        Search(Prefix(trie, lead[-1], 0.0, path), keep, margin) for trie, path in zip(tries, paths, strict=True)
    ]
    width = min(keep, 256)
    while any(taken := [search.take(width) for search in searches]):
        jobs = [(search, prefix) for search, prefixes in zip(searches, taken, strict=True) for prefix in prefixes]
        first = decoder.used
        log_probs = decoder.step([p.token for _, p in jobs], [p.ancestors for _, p in jobs], list(map(len, taken)))
        if log_probs[:, 0].isnan().any():
            raise ClipVQAError("T5 gave a probability that is not a number. Check its weights, or use fp32.")
        table = log_probs.cpu().numpy()
        for n, (search, prefix) in enumerate(jobs):
            search.extend(prefix, first + n, table[n, list(prefix.node.children)].tolist())
    return [search.best() for search in searches]
