"""clipvqa beside other programs, in one run: python benchmarks/peers.py [PROGRAM ...] [--data scenes] [--photos N]

Each answers the twelve commonest yes/no questions of objects, scenes or site, on a seeded sample of val, in the
processor's best precision. Times start from the files, with the models loaded and the questions prepared. SmolVLM and
DETR were trained on COCO, and DETR knows only its nouns. Run nothing else meanwhile.
"""

import argparse
import random
import re
import tempfile

import numpy as np
import torch
from folder_job import means, wide
from PIL import Image
from public_data import save_result, timed
from transformers import (
    AutoImageProcessor,
    AutoModel,
    AutoModelForImageTextToText,
    AutoModelForObjectDetection,
    AutoProcessor,
)

from clipvqa import Pipeline
from clipvqa.base.batches import batched
from clipvqa.encoders.checkpoints import find_checkpoint
from clipvqa.encoders.device import dtype_of
from clipvqa.evaluation.questions import Outcome, by_question
from clipvqa.photos.images import open_picture

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
DETR, _IN_COCO = "facebook/detr-resnet-50", {"television": "tv", "computer mouse": "mouse"}
embedder = Pipeline().recipe.embedder
DTYPE = dtype_of(embedder.hardware.precision)


def clipvqa(questions: list[str], folder: str):
    pipeline = Pipeline(cache_dir=folder)
    pipeline.answer(wide("site", "train")[0][0], "How many people are there?")  # which loads the detector
    return lambda photos: [
        [a.confidence if a.answer == "yes" else 1 - a.confidence for a in found]
        for found in pipeline.scan(photos, questions)
    ]


def plain_siglip(questions: list[str], _: str):
    """The whole image against "a photo of a dog", with the one threshold that gives the best F1 on objects/train."""
    model = AutoModel.from_pretrained(embedder.model.path, dtype=DTYPE)
    processor = AutoProcessor.from_pretrained(embedder.model.path)
    prompts = [f"a photo of {question.removeprefix('Is there ').rstrip('?')}" for question in questions]
    tokens = processor(text=prompts, padding="max_length", max_length=64, return_tensors="pt")
    texts = torch.nn.functional.normalize(model.get_text_features(**tokens).pooler_output.float()).numpy()
    photos, labels = wide("objects", "train")
    cosines = embedder.photos.of(list(map(open_picture, photos))).vectors[:, 0] @ texts.T
    true = np.array([labels[question] for question in questions]).T == "yes"
    threshold = max(
        np.linspace(0, 0.15, 76),
        key=lambda t: np.mean((true & (cosines > t)).sum(0) / (true.sum(0) + (cosines > t).sum(0))),
    )

    def answer(part: list) -> np.ndarray:
        pixels = processor(images=[Image.open(path).convert("RGB") for path in part], return_tensors="pt").to(DTYPE)
        images = torch.nn.functional.normalize(model.get_image_features(**pixels).pooler_output.float()).numpy()
        return 0.5 + (images @ texts.T - threshold) / 2

    return lambda photos: np.concatenate([answer(part) for part in batched(photos, 4)])


def detr(questions: list[str], _: str):
    """A thing's likeliest box."""
    path = find_checkpoint(DETR, embedder.cache).path
    model, processor = (
        AutoModelForObjectDetection.from_pretrained(path),
        AutoImageProcessor.from_pretrained(path, backend="pil"),
    )
    names = [re.sub(r"(Is|Are) there (an? )?|\?", "", question) for question in questions]
    classes = [model.config.label2id[_IN_COCO.get(name, name)] for name in names]

    def answer(path) -> np.ndarray:
        logits = model(**processor(images=Image.open(path).convert("RGB"), return_tensors="pt")).logits[0]
        return logits.softmax(1)[:, classes].amax(0).numpy()

    return lambda photos: list(map(answer, photos))


def smolvlm(questions: list[str], _: str):
    """The image, as one tile, is encoded once. The questions go on from its keys and values, in one batch."""
    path = find_checkpoint(SMOLVLM, embedder.cache).path
    model = AutoModelForImageTextToText.from_pretrained(path, dtype=DTYPE)
    processor = AutoProcessor.from_pretrained(path, do_image_splitting=False)
    content = [{"type": "image"}, {"type": "text", "text": "QUESTION"}]
    chat = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    before, after = chat.split("QUESTION")
    rests = [f"{question} Answer yes or no.{after}" for question in questions]
    asked = processor.tokenizer(
        rests, add_special_tokens=False, padding=True, padding_side="right", return_tensors="pt"
    )
    yes, no = ([processor.tokenizer.encode(f" {form}")[0] for form in (word, word.lower())] for word in ("Yes", "No"))

    def answer(path) -> np.ndarray:
        prefix = processor(text=before, images=[Image.open(path).convert("RGB")], return_tensors="pt").to(DTYPE)
        shared = model.model(**prefix, use_cache=True).past_key_values
        shared.batch_repeat_interleave(len(questions))
        states = model.model.text_model(input_ids=asked.input_ids, past_key_values=shared).last_hidden_state
        logits = model.lm_head(states[range(len(questions)), asked.attention_mask.sum(1) - 1]).float()
        return (logits[:, yes].logsumexp(1) - logits[:, no].logsumexp(1)).sigmoid().numpy()

    return lambda photos: list(map(answer, photos))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=200)
    parser.add_argument("programs", nargs="*", default=["clipvqa", "smolvlm", "detr"], help="or plain_siglip")
    parser.add_argument("--data", choices=["objects", "scenes", "site"], default="scenes")
    options = parser.parse_args()
    count = options.photos
    torch.set_grad_enabled(False)
    photos, labels = wide(options.data, "val")
    questions = sorted(
        (own for own in labels if not own.startswith("How")), key=lambda question: -labels[question].count("yes")
    )[:12]
    *sample, warm_up = random.Random(0).sample(range(len(photos)), min(count + 1, len(photos)))
    for program in (own for own in (clipvqa, plain_siglip, smolvlm, detr) if own.__name__ in options.programs):
        if program is detr and options.data == "site":
            continue
        with tempfile.TemporaryDirectory() as folder:
            answer = program(questions, folder)
            answer([photos[warm_up]])
            chances, seconds = timed(lambda answer=answer: answer([photos[n] for n in sample]))
        outcomes = [
            Outcome(
                question,
                labels[question][n],
                said := "yes" if p >= 0.5 else "no",
                ("yes", float(p)),
                said == labels[question][n],
            )
            for n, row in zip(sample, chances, strict=True)
            for question, p in zip(questions, row, strict=True)
        ]
        found = means(by_question(outcomes)) | {"seconds a photo": round(seconds / len(sample), 3)}
        print(program.__name__, found, flush=True)
        save_result("peers.json", f"{program.__name__}, {count} photos of {options.data}", found)
