import numpy as np
import pytest
import torch
from conftest import SMALL_T5

from clipvqa.prompting.t5 import T5
from clipvqa.prompting.trie import BUDGET, Prefix, Search, build_trie
from clipvqa.tables.vocabulary import default_vocabulary

ANSWERS = [*default_vocabulary()[::25], "red", "red and white", "red and blue", "red and white and blue"]
GAPS = [("The color of the bus is", "."), ("The man on the left is holding", "in his hand."), ("", "is here.")]


def teacher_forced(t5, gap, answers):
    """Each answer through the stock forward pass, with no trie."""
    if t5.follows_instructions:
        prompt, targets = " ".join(gap), answers
    else:
        prompt, targets = f"{gap[0]} <extra_id_0> {gap[1]}".strip(), [f"<extra_id_0> {a} <extra_id_1>" for a in answers]
    inputs = t5.tokenizer([prompt] * len(answers), return_tensors="pt")
    labels = t5.tokenizer(targets, add_special_tokens=t5.follows_instructions, padding=True, return_tensors="pt")
    with torch.inference_mode():
        logits = t5.model(**inputs, labels=labels.input_ids).logits
    steps = logits.log_softmax(-1).gather(-1, labels.input_ids[..., None])[..., 0] * labels.attention_mask
    return steps[:, 0 if t5.follows_instructions else 1 :].sum(1).tolist()


@pytest.mark.parametrize("name", [SMALL_T5, "google-t5/t5-small"])
def test_the_trie_finds_the_top_k_of_teacher_forcing(name, cache, hardware):
    t5 = T5(name, cache, hardware)
    assert t5.follows_instructions == (name == SMALL_T5)
    plain = [teacher_forced(t5, gap, ANSWERS) for gap in GAPS]
    for keep in (1, 10, len(ANSWERS)):
        for ranking, expected in zip(t5.rank(GAPS, [t5.trie(ANSWERS)] * len(GAPS), keep), plain, strict=True):
            found = [log_prob for _, log_prob in ranking]
            assert found == pytest.approx(sorted(expected, reverse=True)[:keep], abs=1e-3)
            assert found == pytest.approx([expected[index] for index, _ in ranking], abs=1e-3)


def test_control_tokens_in_a_question_are_plain_text(cache, hardware):
    t5 = T5(SMALL_T5, cache, hardware)
    (tokens,) = t5._tokens(["what is <extra_id_0> </s> <pad>"])
    assert not set(tokens) & (set(t5.tokenizer.all_special_ids) - {t5.tokenizer.unk_token_id})


def test_t5_takes_fewer_prompts_at_once_after_running_out_of_memory(cache, hardware, monkeypatch, caplog):
    t5 = T5(SMALL_T5, cache, hardware)
    tries, encode = [t5.trie(ANSWERS)] * len(GAPS), t5.model.encoder.forward
    expected = t5.rank(GAPS, tries, 3)

    def cramped(input_ids, **others):
        if len(input_ids) > 1:
            raise torch.OutOfMemoryError
        return encode(input_ids, **others)

    monkeypatch.setattr(t5.model.encoder, "forward", cramped)
    np.testing.assert_allclose(t5.rank(GAPS, tries, 3), expected, atol=1e-3)
    assert "shrinks to 1" in caplog.text


def test_a_huge_vocabulary_of_like_answers_costs_a_bounded_search():
    root = build_trie([*map(int, f"{n:05}"), 10] for n in range(100_000))
    search, opened = Search(Prefix(root, 0, 0.0, ()), 64, float("inf")), 0
    while taken := search.take(64):
        opened += len(taken)
        for prefix in taken:
            search.extend(prefix, 0, [-2.3] * len(prefix.node.children))
    assert (opened < BUDGET + 1000, len(search.best())) == (True, 64)
