"""Time new open questions with the models loaded: python benchmarks/speed.py [--questions N]

Three programs answer the same questions of vqa/val: a plain transformers script of TAP-C, our tapc, and fused.
Each starts from the image file. The plain script is handed our template, so only our times include making one.
Run nothing else meanwhile.
"""

import argparse
import json
import tempfile
from functools import partial

import torch
from PIL import Image
from public_data import RESULTS, VQA, sized, timed
from transformers import AutoModel, AutoProcessor, AutoTokenizer, T5ForConditionalGeneration

from clipvqa import Item, Pipeline
from clipvqa.encoders.device import dtype_of
from clipvqa.encoders.embedder import TEXT_VECTORS
from clipvqa.encoders.registry import SIGLIP
from clipvqa.prompting.prompts import captioned, spelled
from clipvqa.prompting.question import Kind, read_question
from clipvqa.scoring.tapc import TapC
from clipvqa.tables.items import read_items


class PlainTapC:
    """Every answer teacher-forced, in batches of 64, then the 200 best as prompts."""

    def __init__(self, vocabulary: list[str], dtype: torch.dtype) -> None:
        self.vocabulary = sorted(vocabulary, key=len)  # so that a batch has little padding
        self.t5 = T5ForConditionalGeneration.from_pretrained(TapC.default_t5, dtype=dtype)
        self.tokenizer = AutoTokenizer.from_pretrained(TapC.default_t5)
        self.clip = AutoModel.from_pretrained(SIGLIP, dtype=dtype)
        self.processor = AutoProcessor.from_pretrained(SIGLIP)

    @torch.inference_mode()
    def answer(self, image: str, template: str) -> str:
        totals = []
        for start in range(0, len(self.vocabulary), 64):
            targets = [f"<extra_id_0> {answer} <extra_id_1>" for answer in self.vocabulary[start : start + 64]]
            labels = self.tokenizer(targets, add_special_tokens=False, padding=True, return_tensors="pt")
            inputs = self.tokenizer([template.replace("[mask]", "<extra_id_0>")] * len(targets), return_tensors="pt")
            log_probs = self.t5(**inputs, labels=labels.input_ids).logits.float().log_softmax(-1)
            totals.append((log_probs.gather(-1, labels.input_ids[..., None])[..., 0] * labels.attention_mask).sum(1))
        kept = [self.vocabulary[n] for n in torch.cat(totals).topk(TapC.default_keep).indices]
        prompts = [template.replace("[mask]", spelled(answer)) for answer in kept]
        inputs = self.processor(text=prompts, images=Image.open(image), padding="max_length", return_tensors="pt")
        return kept[self.clip(**inputs.to(self.clip.dtype)).logits_per_image.argmax()]


def save(rows: list[dict]) -> None:
    (RESULTS / "speed.json").write_text(json.dumps(rows, indent=2) + "\n")


def loaded(recipe: str, folder: str, warm_up: Item) -> Pipeline:
    """A pipeline with its models and its trie in memory, and an empty cache."""
    pipeline = Pipeline(recipe, cache_dir=folder)
    pipeline.recipe.templater._parser.parse([("is", "it", "ready")])
    pipeline.answer(warm_up.source, "Is the old dog asleep on the bed or not?")
    pipeline.recipe.answer_filter._trie  # noqa: B018
    pipeline.recipe.embedder.cache.clear()
    return pipeline


def add_caption_vectors(pipeline: Pipeline) -> None:
    """Copy "a photo of {answer}" for the whole vocabulary from the usual cache, as long use would leave them."""
    recipe, usual = pipeline.recipe, Pipeline().recipe.embedder
    captions = [captioned(recipe.wordings.answer, a) for a in recipe.answer_filter.vocabulary[: sized(None, 9)]]
    copy = lambda texts: usual.embed_texts(texts)  # noqa: E731
    recipe.embedder.cache.through(TEXT_VECTORS, usual._settings["text"], captions, copy, batch_size=len(captions))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=5)
    parser.add_argument("--plain-questions", type=int, default=5, help="how many of them the plain script answers")
    options = parser.parse_args()
    by_image = {i.image: i for i in read_items(VQA / "val.jsonl") if read_question(i.question).kind is Kind.OPEN}
    warm_up, *items = list(by_image.values())[: options.questions + 1]
    rows = [{"question": item.question} for item in items]
    for name in ("fused, captions cached", "fused, empty cache", "tapc"):
        with tempfile.TemporaryDirectory() as folder:
            pipeline = loaded(name.split(",")[0], folder, warm_up)
            for item, row in zip(items, rows, strict=True):
                pipeline.recipe.embedder.cache.clear()
                if name == "fused, captions cached":
                    add_caption_vectors(pipeline)
                result, seconds = timed(partial(pipeline.answer, item.source, item.question))
                row.update({name: {"answer": result.answer, "seconds": seconds, "template": result.template}})
    save(rows)
    plain = PlainTapC(
        pipeline.recipe.answer_filter.vocabulary[: sized(None, 9)],
        dtype_of(pipeline.recipe.embedder.hardware.precision),
    )
    for item, row in zip(items[: options.plain_questions], rows, strict=False):
        answer, seconds = timed(partial(plain.answer, item.source, row["tapc"]["template"]))
        row["plain"] = {"answer": answer, "seconds": seconds}
        save(rows)
    for slow, fast in (("plain", "tapc"), ("tapc", "fused, captions cached"), ("tapc", "fused, empty cache")):
        if not (both := [row for row in rows if slow in row]):
            continue
        times = [sum(row[name]["seconds"] for row in both) / len(both) for name in (slow, fast)]
        print(
            f"{slow}: {times[0]:.1f} s; {fast}: {times[1]:.1f} s; {times[0] / times[1]:.1f}x on {len(both)} questions"
        )
    print("same answers:", [row["plain"]["answer"] == row["tapc"]["answer"] for row in rows if "plain" in row])


if __name__ == "__main__":
    main()
