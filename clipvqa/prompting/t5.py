"""The language model. It ranks given continuations of a prompt, or for TAP-C's own templates writes one."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from clipvqa.encoders.checkpoints import Checkpoint, find_checkpoint, load_whole, loading
from clipvqa.encoders.device import Hardware, dtype_of
from clipvqa.encoders.passes import Passes
from clipvqa.errors import ClipVQAError
from clipvqa.prompting.trie import Node, build_trie
from clipvqa.store.cache import Cache

# A prompt's text before and after the gap. An instruction-tuned model just continues the first part.
Gap = tuple[str, str]

_PROMPT_TOKENS_PER_PASS = 1024
_MOST_WRITTEN = 32  # tokens
_ANSWERS_PER_PASS = 400  # with the nodes that they need, this bounds the store of keys and values


class T5:
    def __init__(self, name: str, cache: Cache, hardware: Hardware) -> None:
        self.name, self._cache, self._hardware = name, cache, hardware
        self._passes = Passes(name)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        checkpoint = find_checkpoint(self.name, self._cache)
        if (kind := checkpoint.config().get("model_type")) != "t5":
            raise ClipVQAError(f"{self.name} is a {kind} model. Give a T5, such as google/flan-t5-base.")
        return checkpoint

    @cached_property
    def follows_instructions(self) -> bool:
        """Flan-T5 answers what it is asked; the original T5 fills a sentinel. Only Flan has both of these settings."""
        config = self.checkpoint.config()
        gated = config.get("feed_forward_proj") == "gated-gelu"
        return "flan" in Path(self.name).name.lower() or (gated and bool(config.get("task_specific_params")))

    @property
    def settings(self) -> list[object]:
        """What a cached result of this model depends on."""
        return [self.checkpoint.revision, self.follows_instructions, self._hardware.t5_stored_precision]

    @cached_property
    def model(self) -> Any:
        with loading(self.name):
            from transformers import T5ForConditionalGeneration

            from clipvqa.encoders.packing import pack_linears

            dtype = dtype_of(self._hardware.t5_precision)
            model = load_whole(T5ForConditionalGeneration, self.checkpoint, dtype).to(self._hardware.device)
            pack_linears(model)
            return model

    @cached_property
    def tokenizer(self) -> Any:
        with loading(self.name):
            from transformers import AutoTokenizer

            return AutoTokenizer.from_pretrained(self.checkpoint.path)

    def trie(self, continuations: Sequence[str]) -> Node:
        end = self.tokenizer.eos_token_id if self.follows_instructions else self._sentinel(1)
        return build_trie([*tokens, end] for tokens in self._tokens(continuations))

    def rank(
        self, gaps: Sequence[Gap], tries: Sequence[Node], keep: int, margin: float = math.inf
    ) -> list[list[tuple[int, float]]]:
        """For each gap, its trie's likeliest continuations as (index, log-probability)."""
        from clipvqa.prompting.tree_decoder import rank

        model, (prompts, lead) = self.model, self._prompts(gaps)
        return self._passes.run(
            lambda part: rank(model, [prompts[n] for n in part], [tries[n] for n in part], lead, keep, margin),
            range(len(prompts)),
            max(1, min(_PROMPT_TOKENS_PER_PASS // max(map(len, prompts)), _ANSWERS_PER_PASS // keep)),
        )

    def write(self, gaps: Sequence[Gap]) -> list[tuple[str, float]]:
        """Greedily, with the mean log-probability of each text's tokens."""
        import torch

        (prompts, lead), device = self._prompts(gaps), self.model.device
        ends = [self.tokenizer.eos_token_id, self._sentinel(1)]
        how = {"max_new_tokens": _MOST_WRITTEN, "do_sample": False, "num_beams": 1, "eos_token_id": ends}

        def written(part: list[list[int]]) -> list[tuple[str, float]]:
            given = self.tokenizer.pad({"input_ids": part}, return_tensors="pt").to(device)
            given["decoder_input_ids"] = torch.tensor([lead] * len(part), device=device)
            found = self.model.generate(**given, **how, output_logits=True, return_dict_in_generate=True)
            tokens = found.sequences[:, len(lead) :]
            chances = torch.stack(found.logits, 1).float().log_softmax(-1).gather(2, tokens[..., None])[..., 0]
            is_text = torch.isin(tokens, torch.tensor(ends, device=device)).cumsum(1) == 0
            means = (chances.where(is_text, 0).sum(1) / is_text.sum(1).clamp(min=1)).tolist()
            return list(zip(self.tokenizer.batch_decode(tokens, skip_special_tokens=True), means, strict=True))

        return self._passes.run(written, prompts, 8)

    def _prompts(self, gaps: Sequence[Gap]) -> tuple[list[list[int]], list[int]]:
        """Each one's tokens, and those that the decoder starts with."""
        sentinel, end = [] if self.follows_instructions else [self._sentinel(0)], self.tokenizer.eos_token_id
        prompts = [[*before, *sentinel, *after, end] for before, after in map(self._tokens, gaps)]
        return prompts, [self.model.config.decoder_start_token_id, *sentinel]

    def _sentinel(self, number: int) -> int:
        return int(self.tokenizer.convert_tokens_to_ids(f"<extra_id_{number}>"))

    def _tokens(self, texts: Sequence[str]) -> list[list[int]]:
        # Every control token starts with "<", and the tokenizer finds them in plain text unless that is set apart.
        plain = [text.replace("<", "< ").strip() for text in texts]
        return list(self.tokenizer(plain, add_special_tokens=False, verbose=False).input_ids)
