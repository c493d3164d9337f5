"""The detector's stored patches, against transformers' own answers."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from PIL import Image
from tiny_models import tiny_detector
from transformers import AutoImageProcessor, AutoModelForZeroShotObjectDetection, AutoTokenizer

from clipvqa import ClipVQAError, Pipeline
from clipvqa.encoders.detector import Detector, Patches
from clipvqa.encoders.device import Hardware
from clipvqa.photos.crops import tiles_of
from clipvqa.photos.images import open_picture


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("kind", ["OwlViT", "Owlv2"])
def test_stored_patches_give_transformers_logits_and_boxes(kind, precision, cache, photos, tmp_path):
    folder, image, texts = tiny_detector(kind, tmp_path), Image.open(photos / "cat.jpg"), ["a cat", "a dog"]
    inputs = AutoTokenizer.from_pretrained(folder)(texts, padding=True, return_tensors="pt")
    pixels = AutoImageProcessor.from_pretrained(folder, backend="pil")(image, return_tensors="pt")
    with torch.no_grad():
        expected = AutoModelForZeroShotObjectDetection.from_pretrained(folder)(**inputs, **pixels)
    detector = Detector(folder, cache, Hardware(cache, "cpu", precision))
    found = Patches.from_bytes(detector.encode([open_picture(image)])[0])
    center, size = np.split(expected.pred_boxes[0].numpy(), 2, axis=1)
    factors = [max(image.size) / side if kind == "Owlv2" else 1 for side in image.size * 2]
    boxes = (np.hstack([center - size / 2, center + size / 2]) * factors).clip(0, 1)
    logits = expected.logits[0].numpy()
    order = [abs(logits - own).sum(1).argmin() for own in found.logits(detector.words(texts))]
    assert found.logits(detector.words(texts)) == pytest.approx(logits[order], abs=0.03 * float(abs(logits).max()))
    if precision == "fp32":
        assert np.sort(found.boxes, axis=0) == pytest.approx(np.sort(boxes, axis=0), abs=1e-3)


def test_another_kind_of_model_is_refused(models, photos):
    pipeline = Pipeline(model=models["siglip"], detector=models["clip"])
    with pytest.raises(ClipVQAError, match="is a clip model"):
        pipeline.download()


@pytest.mark.parametrize("size", [(1000, 100), (100, 250), (20_000, 100)])
def test_tiles_cover_a_long_photo_and_overlap(size):
    spans = [tile[size[0] < size[1] :: 2] for tile in tiles_of(*size)]
    assert (spans[0][0], spans[-1][1]) == pytest.approx((0, 1))
    assert all(after[0] < before[1] for before, after in pairwise(spans))
    assert tiles_of(1920, 1080) == []
