"""Record a release: PYTHONPATH=ITS_CHECKOUT python tests/release/record.py SHARED

What is stored must never be recorded again by later code. A new release gets a new folder.
"""

import csv
import json
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import release_cases as cases
import torch
from clipvqa.learning.entailment import fit
from release_cases import QUESTIONS, SENTENCES, STORED, command, tiny
from transformers import CLIPTokenizer, SiglipConfig, SiglipImageProcessor, SiglipModel

import clipvqa
from clipvqa import Adaptive, Item, train_entailment, tune

LABELS = [
    ["yes", "no"],
    ["no", "no", "yes"],
    ["no", "yes"],
    ["2", "0", "12"],
    ["day", "night"],
    ["cat", "okapi", "dog"],
    ["red", "blue"],
    ["zoo", "street"],
]


def write_model(folder):
    """With one patch for each region, no rounding can move a patch to another."""
    torch.manual_seed(0)
    letters = [letter + end for letter in "abcdefghijklmnopqrstuvwxyz012345" for end in ("", "</w>")]
    vocabulary = {token: n for n, token in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])}
    CLIPTokenizer(vocab=vocabulary, merges=[]).save_pretrained(folder)
    SiglipImageProcessor(size={"height": 16, "width": 16}).save_pretrained(folder)
    tower = {"hidden_size": 8, "intermediate_size": 4, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = {"vocab_size": len(vocabulary), "bos_token_id": 64, "eos_token_id": 65}
    model = SiglipModel(
        SiglipConfig(text_config=tower | text, vision_config=tower | {"image_size": 16, "patch_size": 4})
    )
    model.half().save_pretrained(folder)


def write_table(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def main(shared, work):
    STORED.mkdir()
    write_model(STORED / "model")
    shutil.copy(next(Path(clipvqa.__file__).parent.glob("scoring/profiles/*.json")), STORED / "profile.json")
    photos = cases.pictures(work)
    rows = [
        (f"photos/{n}.png", question, answers[n % len(answers)])
        for n in range(8)
        for question, answers in zip(QUESTIONS, LABELS, strict=False)
        if (n + len(question)) % 3
    ]
    write_table(work / "labels.csv", [("image", "question", "answer"), *rows])
    pairs = [(a, b, "entailment" if a == b else "contradiction") for a in SENTENCES for b in SENTENCES]
    write_table(work / "pairs.csv", [("sentence1", "sentence2", "gold_label"), *pairs])

    items = [Item(work / image, question) for image, question, _ in rows]
    learn = partial(tune, work / "labels.csv", pipeline=tiny(), force=True)
    learn(work / "adapters/head", method="head")
    for method in ("binor", "bitfit", "full"):
        learn(work / "adapters" / method, method=method, epochs=1, learning_rate=0.01, demonstrations="yes")
    learn(work / "adapters/udam", epochs=1, learning_rate=0.01, target=items, target_style="art")
    for method in ("tds", "read"):
        list((stream := Adaptive(method, tiny())).answer_many(items[:10]))
        stream.save(work / "adapters" / method)
    shutil.copytree(work / "adapters", STORED / "adapters", ignore=shutil.ignore_patterns("*.png", ".*"))
    fit.Fitting = partial(fit.Fitting, hidden=32)  # to keep the file small
    train_entailment(work / "pairs.csv", STORED / "entailment.head", pipeline=tiny(), center=work / "photos")

    options = ["--t5", cases.SMALL_T5, "--template-method", "t5"]
    command("templates", work / "labels.csv", "-o", work / "templates.csv", *options)
    options += ["--model", STORED / "model", "--keep", "4", "--top-k", "2"]
    write_table(work / "few.csv", [("image", "question", "answer"), *rows[:8]])
    results = [f"results.{suffix}" for suffix in ("jsonl", "json", "csv", "tsv", "xlsx", "parquet")]
    for name in results:
        command("batch", work / "few.csv", "-o", work / name, *options)
    command("pick", work / "results.csv", "-n", "3", "-o", work / "picked.csv", "--model", STORED / "model")
    (STORED / "tables").mkdir()
    for name in (*results, "labels.csv", "pairs.csv", "templates.csv", "picked.csv"):
        shutil.copy(work / name, STORED / "tables")
    (work / "vqa.jsonl").write_text("\n".join(cases.sample_of_vqa(shared)))
    accuracy = command("eval", work / "vqa.jsonl", "--images", shared / "data/vqa", "--precision", "fp32", "--json")

    recorded = {
        "interface": cases.interface(),
        "fields": cases.output_fields(work, command),
        "answers": {name: cases.real_replies(name, shared) for name in cases.RECIPES}
        | {name or "tiny": cases.adapter_replies(name, photos) for name in (None, *cases.ADAPTERS)}
        | {"entailment": cases.entailments(photos), "default": cases.default_model_replies(shared)},
        "accuracy": {"vqa": json.loads(accuracy)["overall"]["accuracy"]},
    }
    for name, content in recorded.items():
        lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
        (STORED / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")
    for adapter in STORED.glob("adapters/*/adapter.json"):
        adapter.write_text(json.dumps(json.loads(adapter.read_text()), separators=(",", ":")))  # only spaces go


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder))
