"""Long jobs under kills, other processes and full disks."""

import multiprocessing
import os
import random
import signal
import sys
import time

import numpy as np
import pytest
from conftest import python, read_rows, write_rows
from PIL import Image
from tiny_models import tiny_model

from clipvqa.base.writing import replacing
from clipvqa.cli import main
from clipvqa.store.cache import Cache
from clipvqa.store.index import list_indexes
from clipvqa.store.outputs import Outputs
from clipvqa.store.segments import read_segment
from clipvqa.tables.output import FORMATS

PHOTOS = 700
PROCESSES = multiprocessing.get_context("forkserver")  # so that torch is imported once
PROCESSES.set_forkserver_preload(
    ["clipvqa.encoders.transformers_encoder", "transformers.models.siglip.modeling_siglip"]
)


def command(arguments):
    sys.argv = ["clipvqa", *map(str, arguments)]
    main()


def start(arguments):
    process = PROCESSES.Process(target=command, args=[arguments])
    process.start()
    return process


def status(process):
    process.join()
    return process.exitcode


def embedded(folder):
    return sum(index.photos for index in list_indexes(Cache(folder / "cache").indexes))


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The arguments of a scan into a folder, and the rows that it gives when left alone."""
    top, rng = tmp_path_factory.mktemp("job"), np.random.default_rng(0)
    (top / "photos").mkdir()
    for n in range(PHOTOS):
        Image.fromarray(rng.integers(0, 256, (4, 4, 3), np.uint8)).save(top / "photos" / f"{n}.png")
    questions = write_rows(top / "q.jsonl", [{"question": "What?", "choices": "cat,dog", "template": "A [mask]."}])
    common = ["scan", top / "photos", "--questions", questions, "--model", tiny_model("siglip", top / "model")]

    def arguments(folder, name="out.jsonl"):
        return [*common, "--cache-dir", folder / "cache", "-o", folder / name]

    assert status(start(arguments(top))) == 0
    return arguments, read_rows(top / "out.jsonl")


def test_twenty_kills_lose_nothing_and_never_touch_the_output(job, tmp_path):
    (arguments, expected), rng = job, random.Random(0)
    with replacing(Outputs([], overwrite=False).file(output := tmp_path / "out.jsonl")) as file:
        file.write('{"old": true}\n')
    for kill in range(20):
        before, process = embedded(tmp_path), start(arguments(tmp_path))
        while kill % 4 == 3 and process.is_alive() and embedded(tmp_path) == before:
            time.sleep(0.005)  # however slow the machine is, some kills fall amid the work
        time.sleep(rng.uniform(0, 0.05 if kill % 4 == 3 else 0.5))
        if process.is_alive():
            os.kill(process.pid, signal.SIGINT if kill % 8 == 7 else signal.SIGKILL)
        process.join()
        assert embedded(tmp_path) >= before + (kill % 4 == 3 and before < PHOTOS)
        assert read_rows(output) in ([{"old": True}], expected)
    assert status(start(arguments(tmp_path))) == 0
    assert (read_rows(output), embedded(tmp_path)) == (expected, PHOTOS)
    assert sorted(path.name for path in tmp_path.iterdir()) == [".out.jsonl.clipvqa", "cache", "out.jsonl"]


def test_four_scans_share_one_cache(job, tmp_path):
    arguments, expected = job
    processes = [start(arguments(tmp_path, f"{n}.jsonl")) for n in range(4)]
    assert list(map(status, processes)) == [0] * 4
    for n in range(4):
        rows = read_rows(tmp_path / f"{n}.jsonl")
        assert [row["image"] for row in rows] == [row["image"] for row in expected]
        assert [row["confidence"] for row in rows] == pytest.approx([row["confidence"] for row in expected], abs=0.01)
    assert embedded(tmp_path) == PHOTOS
    assert status(start(arguments(tmp_path))) == 0
    assert sum(len(read_segment(path)) for path in tmp_path.glob("cache/*/*/*.arrow")) == PHOTOS


@pytest.mark.parametrize("suffix", FORMATS)
def test_an_output_that_does_not_fit_is_a_clear_error(tmp_path, suffix):
    output = tmp_path / f"out{suffix}"
    output.write_text("old")
    write = f"""
import resource
from clipvqa import ClipVQAError
from clipvqa.tables.output import writing_rows
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
try:
    with writing_rows({str(output)!r}, ["n"]) as write:
        for n in range(20000):
            write({{"n": n}})
except ClipVQAError as error:
    print(error)
"""
    run = python("-B", "-c", write)
    assert run.stdout.startswith(f"Can't write {output}")
    assert (run.stderr, output.read_text(), list(tmp_path.iterdir())) == ("", "old", [output])
