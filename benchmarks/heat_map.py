"""Whether the heat map means something: python benchmarks/heat_map.py [--split train|val] [--questions N]

For open questions, a fifth of the patches are painted grey: the hottest, a random set, or the hottest's own shape
moved to a random place. The figure is the fall of the answer's image score, in hundredths of a cosine.
"""

import argparse
from dataclasses import asdict

import numpy as np
import torch
from public_data import VQA, save_result

from clipvqa import Pipeline
from clipvqa.encoders.heatmap import support
from clipvqa.evaluation.intervals import Resampler
from clipvqa.photos.images import open_picture
from clipvqa.prompting.question import Kind, read_question
from clipvqa.tables.items import read_items

HIDDEN = 0.2

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--split", default="val")
parser.add_argument("--questions", type=int, default=60)
options = parser.parse_args()
by_image = {
    i.image: i for i in read_items(VQA / f"{options.split}.jsonl") if read_question(i.question).kind is Kind.OPEN
}
items, pipeline, rng = list(by_image.values())[: options.questions], Pipeline(), np.random.default_rng(0)
embedder, falls = pipeline.recipe.embedder, []
for item, answer in zip(items, pipeline.answer_many(items), strict=True):
    statement = embedder.embed_texts([answer.candidates[0].prompt])[0]
    pixels = embedder.encoder.preprocess(open_picture(item.source).decode())
    heat = support(embedder.encoder, pixels, statement)
    hottest = heat > np.quantile(heat, 1 - HIDDEN)
    masks = [hottest, rng.permutation(hottest.ravel()), np.roll(hottest, rng.integers(len(heat), size=2), (0, 1))]
    patch = np.ones((pixels.shape[-1] // len(heat),) * 2)
    hidden = torch.stack([pixels * torch.tensor(np.kron(mask.reshape(heat.shape), patch) == 0) for mask in masks])
    with torch.inference_mode():
        vectors = torch.nn.functional.normalize(embedder.encoder.encode_views(hidden)[0][:, 0].float(), dim=-1)
    falls.append(answer.candidates[0].image_score - vectors.cpu().numpy() @ statement)

hot, scattered, moved = np.array(falls).T
named = {
    "hottest": hot,
    "random": scattered,
    "moved": moved,
    "hottest - random": hot - scattered,
    "hottest - moved": hot - moved,
}
figures = {name: asdict(Resampler(list(by_image)[: len(items)]).mean(values)) for name, values in named.items()}
save_result("heat_map.json", options.split, figures)
for name, figure in figures.items():
    print(name, "{accuracy:.2f} ({low:.2f} to {high:.2f})".format(**figure))
