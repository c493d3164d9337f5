"""The image tower beside its peers, and what int8 costs: python benchmarks/tower.py [speed] [f1] [mix] [--photos N]

speed  photos a second, from the files, in every precision that is native here; medians of three rounds, in turns.
       Ours gives 17 views, and a peer only the whole photo's. `cosine` is the least against stock transformers in fp32.
f1     int8 against fp32 on the photos of objects/train that show the most things. A paired bootstrap over photos.
mix    the same for VQA's mix, on the questions of vqa/train about those photos.

The peers are no requirement, and a missing one is left out: pip install onnx onnxruntime openvino nncf
ONEDNN_MAX_CPU_ISA=AVX512_CORE_VNNI hides bf16 from torch and OpenVINO. Run nothing else meanwhile.
"""

import argparse
import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import numpy as np
import torch
from PIL import Image
from public_data import TRIAL, VQA, labelled, save_result, timed
from transformers import AutoImageProcessor, AutoModel

from clipvqa import Pipeline
from clipvqa.base.batches import batched
from clipvqa.encoders.device import dtype_of, has_bf16, has_onednn
from clipvqa.encoders.feeding import CPU_PASS
from clipvqa.evaluation.intervals import Resampler
from clipvqa.evaluation.metrics import MIX, answer_type, score
from clipvqa.evaluation.questions import average_precision
from clipvqa.photos.images import open_picture

# Both peers would report to their makers. Without this module, OpenVINO and NNCF take a stub in its place.
sys.modules["openvino_telemetry"] = None
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

CPU, THREADS = torch.device("cpu"), torch.get_num_threads()
FLOATS = ["fp32", "bf16"] if has_bf16(CPU) else ["fp32"]


class Stock(torch.nn.Module):
    def __init__(self, path: Path, precision: str) -> None:
        super().__init__()
        self.dtype = dtype_of(precision)
        self.tower = AutoModel.from_pretrained(path, dtype=self.dtype).vision_model

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.tower(pixel_values=pixels.to(self.dtype)).pooler_output.float()

    @torch.inference_mode()
    def run(self, pixels: np.ndarray) -> np.ndarray:
        return self(torch.from_numpy(pixels)).numpy()


def onnx_runtime(exported: Path) -> dict:
    """Its processor build has no bf16 products. Weights of 7 bits are its advice for a processor without VNNI."""
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    rounded, narrow = exported.with_name("int8.onnx"), not torch.cpu.get_capabilities().get("avx512_vnni")
    quantize_dynamic(exported, rounded, ["MatMul"], per_channel=True, reduce_range=narrow)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS

    def runner(path: Path):
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        return lambda pixels: session.run(None, {"pixels": pixels})[0]

    return {"ONNX Runtime, fp32": runner(exported), "ONNX Runtime, int8": runner(rounded)}


def open_vino(exported: Path, examples: list[np.ndarray]) -> dict:
    """int8 is NNCF's recipe for transformers, calibrated on other photos than those that are timed."""
    import openvino

    core = openvino.Core()

    def runner(model, precision: str):
        hints = {"INFERENCE_PRECISION_HINT": precision.replace("fp", "f"), "INFERENCE_NUM_THREADS": THREADS}
        compiled = core.compile_model(model, "CPU", hints)
        return lambda pixels: compiled(pixels)[0]

    found = {f"OpenVINO, {precision}": runner(core.read_model(exported), precision) for precision in FLOATS}
    if find_spec("nncf"):
        import nncf

        rounded = nncf.quantize(
            core.read_model(exported), nncf.Dataset(examples), model_type=nncf.ModelType.TRANSFORMER
        )
        found["OpenVINO, int8"] = runner(rounded, FLOATS[-1])
    return found


def clocked(run) -> tuple:
    """What `run` returns, its seconds, and the processor's, which other jobs on the machine disturb less."""
    start = time.process_time()
    return *timed(run), time.process_time() - start


def speed(count: int | None) -> dict:
    every = sorted((VQA / "images").glob("*train2014*.jpg"))
    photos, path = every[: count or 12], Pipeline().recipe.embedder.model.path
    processor = AutoImageProcessor.from_pretrained(path, backend="pil")  # the same pixels as ours

    def pixels(part: list[Path]) -> np.ndarray:
        return processor(images=[Image.open(p).convert("RGB") for p in part], return_tensors="np").pixel_values

    def through(tower, photos: list[Path]) -> np.ndarray:
        with ThreadPoolExecutor(1) as ahead:
            return np.concatenate(list(map(tower, ahead.map(pixels, batched(photos, CPU_PASS)))))

    def ours(source, photos: list[Path]) -> np.ndarray:
        return np.array([own.vectors[0] for own in source.encode(list(map(open_picture, photos)))], np.float32)

    peers = {f"transformers, {precision}": Stock(path, precision).run for precision in FLOATS}
    with tempfile.TemporaryDirectory() as folder:
        if find_spec("onnx"):
            example, exported = torch.from_numpy(pixels(every[:CPU_PASS])), Path(folder, "fp32.onnx")
            torch.onnx.export(Stock(path, "fp32"), (example,), exported, input_names=["pixels"], dynamo=False)
            peers |= onnx_runtime(exported) if find_spec("onnxruntime") else {}
            examples = list(map(pixels, batched(every[-4 * CPU_PASS :], CPU_PASS)))
            peers |= open_vino(exported, examples) if find_spec("openvino") else {}
    runs = {name: partial(through, tower) for name, tower in peers.items()}
    for precision in FLOATS + ["int8"] * has_onednn(CPU):
        source = Pipeline(device="cpu", precision=precision).recipe.embedder.photos
        runs[f"clipvqa, {precision}"] = partial(ours, source)
    photos = photos[: len(photos) // CPU_PASS * CPU_PASS]  # the exported graph has one size of batch
    for run in runs.values():
        run(photos[:CPU_PASS])
    rounds = [{name: clocked(partial(run, photos)) for name, run in runs.items()} for _ in range(3)]
    units = {name: found / np.linalg.norm(found, axis=1, keepdims=True) for name, (found, *_) in rounds[0].items()}
    return {"photos": len(photos), "threads": THREADS} | {
        name: {
            "photos a second": round(len(photos) / median(own[name][1] for own in rounds), 2),
            "processor ms a photo": round(1000 * median(own[name][2] for own in rounds) / len(photos)),
            "cosine": round(float((units[name] * units["transformers, fp32"]).sum(1).min()), 4),
        }
        for name in runs
    }


def richest(count: int | None) -> list[Path]:
    things = Counter(item.source for item, label in labelled("objects", "train") if label.answers[0] == "yes")
    return [photo for photo, _ in things.most_common(count)]


def both() -> list[Pipeline]:
    return [Pipeline(device="cpu", precision=name) for name in ("fp32", "int8" if has_onednn(CPU) else "fp32")]


def f1(count: int | None) -> dict:
    photos = richest(count)
    labels = {(item.source, item.question): label.answers[0] == "yes" for item, label in labelled("objects", "train")}
    asked = sorted({question for _, question in labels})
    asked = [q for q in asked if sum(labels[photo, q] for photo in photos) >= (1 if TRIAL else 5)]
    true = np.array([[labels[photo, question] for question in asked] for photo in photos])
    draws = np.random.default_rng(0).multinomial(len(photos), [1 / len(photos)] * len(photos), 1001)
    draws[0] = 1  # the sample itself
    found, f1s, sides = {"photos": len(photos), "questions": len(asked)}, [], []
    for name, pipeline in zip(("fp32", "int8"), both(), strict=True):
        rows = list(pipeline.scan(photos, asked))
        said = np.array([[own.answer == "yes" for own in row] for row in rows])
        chances = np.array([[next(c.confidence for c in a.candidates if c.answer == "yes") for a in r] for r in rows])
        f1s.append(100 * np.mean(2 * (draws @ (said & true)) / (draws @ said + draws @ true).clip(min=1), axis=1))
        ranking = 100 * np.mean(list(map(average_precision, chances.T, true.T)))
        found[name] = {"F1": round(f1s[-1][0], 2), "mAP": round(ranking, 2)}
        sides.append(said)
    gaps = f1s[1] - f1s[0]
    return found | {
        "F1 of int8 against fp32, and its interval": np.round([gaps[0], *np.percentile(gaps, [2.5, 97.5])], 2).tolist(),
        "answers that differ, percent": round(100 * np.mean(sides[0] != sides[1]), 2),
    }


def mix(count: int | None) -> dict:
    names = {photo.name for photo in richest(count)}
    rows = [row for row in labelled("vqa", "train") if TRIAL or not count or row[0].source.name in names]
    items, labels = zip(*rows, strict=True)
    exact, rounded = ([own.answer for own in pipeline.answer_many(items)] for pipeline in both())
    gaps = np.array([score(a, label) - score(b, label) for a, b, label in zip(rounded, exact, labels, strict=True)])
    gap = Resampler([str(item.image) for item in items]).figure(gaps, list(map(answer_type, labels)), MIX)
    return {"mix of int8 against fp32": asdict(gap), "answers that differ": int(np.sum(np.array(exact) != rounded))}


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, f1, mix)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--photos", type=int, help="default: 12 for speed, and otherwise all")
    options = parser.parse_args()
    for name in options.parts:
        print(name, found := parts[name](options.photos), flush=True)
        save_result("tower.json", f"{name}, {torch.backends.cpu.get_cpu_capability()}, {FLOATS[-1]}", found)
