"""A large table is evaluated by the block, with the figures that it would have whole."""

import random

import pytest
from conftest import write_rows

from clipvqa.base.columns import Numbers

ANSWERS = {"Is there a dog?": ["yes", "no"], "How many cats?": ["0", "1", "2"], "What is it?": ["cup", "mug", "jug"]}


def shrink(monkeypatch, block):
    for module in ("base.columns", "evaluation.metrics", "evaluation.reliability", "learning.labels.label_files"):
        monkeypatch.setattr(f"clipvqa.{module}.BLOCK", block)


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_the_size_of_a_block_changes_no_figure(cli, tmp_path, monkeypatch, is_shuffled):
    rng, labels, results = random.Random(0), [], []
    for n in range(150):
        for question, answers in ANSWERS.items():
            row, sure = {"image": f"{n}.jpg", "question": question}, rng.choice([1, 0.5, rng.random(), None])
            labels.append(row | {"answer": rng.choice([*answers, None])})
            results.append(row | {"answer": rng.choice(answers), "confidence": sure})
    if is_shuffled:
        results = rng.sample(results, 400)
        labels += [labels[0] | {"answer": answer} for answer in ("yes", "no")]
    tables = write_rows(tmp_path / "l.jsonl", labels), "--predictions", write_rows(tmp_path / "r.jsonl", results)
    whole = cli("eval", *tables, "--json")
    shrink(monkeypatch, 16)
    in_blocks = cli("eval", *tables, "--json")
    assert (in_blocks.json, in_blocks.err) == (whole.json, whole.err)
    assert (whole.json["unanswered"] > 0, "contradict" in whole.err) == (is_shuffled, is_shuffled)


@pytest.mark.parametrize("count", [0, 3, 4, 5, 12, 13])
def test_numbers_read_back_from_their_file(monkeypatch, count):
    shrink(monkeypatch, 4)
    numbers, wanted = Numbers("I", range(count)), list(range(count + 1))
    numbers.append(count)
    assert list(numbers) == [numbers[n] for n in range(len(numbers))] == wanted
    assert [block.tolist() for block in numbers.blocks()] == [wanted[n : n + 4] for n in range(0, count + 1, 4)]
