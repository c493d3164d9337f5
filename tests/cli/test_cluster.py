"""`scan --ray`, on a local Ray instance."""

import json
import os
import shutil
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pyarrow
import pytest
from conftest import QUESTION, python, read_rows, write_rows
from PIL import Image
from tiny_models import tiny_detector, tiny_model

from clipvqa import ClipVQAError
from clipvqa.encoders.detector import Detector
from clipvqa.encoders.embedder import Embedder
from clipvqa.encoders.transformers_encoder import TransformersEncoder
from clipvqa.jobs import cluster
from clipvqa.jobs.ray_session import connected
from clipvqa.photos.folders import Listing
from clipvqa.scoring.profile import UNFITTED, content_of
from clipvqa.store.cache import Cache

# Runs in each of Ray's Python processes. It notes each load of a model, and stops any call to another machine.
WATCH = """
import os, sys

def note(text):
    with open(os.environ["WATCH_NOTES"], "a") as file:
        print(text, file=file)

def watch(event, given):
    host = given[0] if event == "socket.getaddrinfo" else None
    if event in ("socket.connect", "socket.sendto") and isinstance(given[1], tuple):
        host = given[1][0]
    if host not in (None, "", "127.0.0.1", "::1", "localhost"):
        note(f"call to {host}")
        raise OSError("not on loopback")
    if event == "open" and str(given[0]).endswith("preprocessor_config.json") and "r" in str(given[1]):
        note(f"load {os.getpid()}")

sys.addaudithook(watch)
"""


@pytest.fixture(autouse=True)
def fair_share(monkeypatch):
    monkeypatch.setenv("RAY_worker_niceness", "0")  # or the other tests would starve Ray's workers


def test_ray_gives_the_same_rows_and_stays_on_loopback(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("photos", "watch"):
        (tmp_path / name).mkdir()
    rng = np.random.default_rng(0)
    for n in range(520):
        Image.fromarray(rng.integers(0, 256, (4, 4, 3), np.uint8)).save(f"photos/{n}.png")
    (tmp_path / "photos" / "100.png").write_text("no image")
    (tmp_path / "watch" / "sitecustomize.py").write_text(WATCH)
    write_rows(tmp_path / "q.jsonl", [{"question": "What?", "choices": "cat,dog", "template": "A [mask]."}])
    tiny_model("siglip", tmp_path / "model")
    scan = ["scan", "photos", "--questions", "q.jsonl", "--model", "model", "--precision", "fp32"]
    paths = os.pathsep.join([str(tmp_path / "watch"), *filter(None, [os.environ.get("PYTHONPATH")])])
    watched = os.environ | {"PYTHONPATH": paths, "WATCH_NOTES": str(tmp_path / "notes"), "RAY_ADDRESS": ""}

    run = python("-m", "clipvqa", *scan, "--ray", "-o", "ray.jsonl", "--cache-dir", "cache", env=watched)
    assert (run.returncode, run.stderr.count("has no profile")) == (3, 1), run.stderr
    assert "core_worker" not in run.stderr
    assert cli(*scan, "-o", "plain.jsonl").status == 3
    found, expected = read_rows(tmp_path / "ray.jsonl"), read_rows(tmp_path / "plain.jsonl")
    assert [(row["image"], row["error"]) for row in found] == [(row["image"], row["error"]) for row in expected]
    assert [row["confidence"] for row in found] == pytest.approx([row["confidence"] for row in expected], abs=0.01)
    notes = (tmp_path / "notes").read_text().splitlines()
    assert all(note.startswith("load") for note in notes), notes
    actors = [note for note in notes if note != notes[0]]  # the first is the command's own process
    assert 0 < len(actors) <= 2 * len(set(actors))  # each reads the file once for its digest, and once to load it
    assert [index["photos"] for index in cli("cache", "info", "--json", "--cache-dir", "cache").json["indexes"]] == [
        519
    ]
    monkeypatch.setattr(TransformersEncoder, "encode_views", lambda *_: pytest.fail("Ray left the index empty"))
    assert cli(*scan, "-o", "again.jsonl", "--cache-dir", "cache").status == 3
    monkeypatch.setattr("clipvqa.jobs.cluster.connected", lambda: pytest.fail("Ray started with nothing to do"))
    assert cli(*scan, "--ray", "-o", "again.jsonl", "--cache-dir", "cache").status == 3


def test_the_second_look_runs_on_ray(cli, models, swatches, tmp_path, monkeypatch):
    scan = ["scan", swatches[0][0].parent, "-q", "How many circles have no hat?", "--model", models["siglip"], "--wide"]
    scan += ["--detector", tiny_detector("OwlViT", tmp_path / "owl"), "--profile", tmp_path / "sure.json"]
    (tmp_path / "sure.json").write_text(
        json.dumps(content_of(UNFITTED | {"presence": UNFITTED["presence"] | {"bias": 99}}))
    )
    assert cli(*scan, "-o", tmp_path / "plain.jsonl").status == 0
    assert cli("index", scan[1], "--model", models["siglip"], "--cache-dir", tmp_path).status == 0
    monkeypatch.setenv("RAY_ADDRESS", "")
    monkeypatch.setattr(Detector, "encode", lambda *_: pytest.fail("this machine detects"))
    monkeypatch.setattr(TransformersEncoder, "encode_views", lambda *_: pytest.fail("this machine embeds a crop"))
    run = cli(*scan, "--ray", "-o", tmp_path / "ray.jsonl", "--cache-dir", tmp_path)
    assert run.status == 0, run.err
    found, expected = (read_rows(tmp_path / name) for name in ("ray.jsonl", "plain.jsonl"))
    assert [row[scan[3]] for row in found] == [row[scan[3]] for row in expected]
    assert all(row[f"{scan[3]} objects"] for row in found)


def test_without_the_extra_the_message_names_it(cli, photos, tmp_path, monkeypatch):
    monkeypatch.setattr("clipvqa.jobs.cluster.find_spec", lambda name: None)
    run = cli("scan", photos, "-q", "Is it red?", "--ray", "-o", tmp_path / "out.csv")
    assert (run.status, "pip install '.[ray]'" in run.err, list(tmp_path.iterdir())) == (2, True, [])


def test_a_cluster_that_wants_a_token_or_one_named_gpu_is_a_clear_error(cli, models, photos, tmp_path, monkeypatch):
    import ray

    def refuse(*_, **__):
        raise ray.exceptions.AuthenticationError("no token")

    monkeypatch.setattr(ray, "init", refuse)
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")
    questions = write_rows(tmp_path / "q.jsonl", [QUESTION])
    scan = ["scan", photos, "--questions", questions, "--model", models["clip"], "--ray", "-o", tmp_path / "out.csv"]
    scan += ["--cache-dir", tmp_path]  # which lacks these photos
    assert "RAY_AUTH_TOKEN" in cli(*scan).err
    assert "auto, cpu or cuda" in cli(*scan, "--device", "cuda:1").err


def test_no_secret_goes_to_a_cluster_unless_the_user_names_it(monkeypatch):
    import ray

    def sent(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        with connected():
            return given.pop()["env_vars"]

    given = []
    monkeypatch.setattr(ray, "init", lambda _, runtime_env, **__: given.append(runtime_env))
    secrets = dict.fromkeys(["HF_TOKEN", "HF_OTHER_KEY", "CLIPVQA_KEY"], "secret")
    usual = sent(RAY_ADDRESS="127.0.0.1:1", HF_HOME="/models", HF_ENDPOINT="http://me:secret@127.0.0.1:1", **secrets)
    assert (usual["HF_HOME"], "secret" in str(usual)) == ("/models", False)
    named = sent(CLIPVQA_RAY_ENV="HF_TOKEN", HF_ENDPOINT="http://127.0.0.1:1")
    assert named == usual | {"HF_TOKEN": "secret", "HF_ENDPOINT": "http://127.0.0.1:1"}
    with pytest.raises(ClipVQAError, match="not set") as refusal:
        sent(CLIPVQA_RAY_ENV="HF_TOKEN=secret")
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("changed", ["model.safetensors", "preprocessor_config.json"])
def test_a_worker_whose_model_has_other_files_adds_nothing(models, swatches, hardware, tmp_path, monkeypatch, changed):
    import ray

    class OnAnotherMachine:
        def __init__(self, _ray, _actor, tower, _device, blocks, _size):
            self.tower, self.block = tower, next(iter(blocks))

        def iter_batches(self, **_):
            content = (model / changed).read_bytes()
            (model / changed).write_bytes(content.replace(b"0.5", b"0.4") if "json" in changed else content[:-1] + b"1")
            yield cluster._Actor(self.tower)(pyarrow.table(self.block))

    model = shutil.copytree(models["siglip"], tmp_path / "model")
    monkeypatch.setattr(cluster, "connected", lambda: nullcontext(ray))
    monkeypatch.setattr(cluster, "_dataset", lambda *given: (OnAnotherMachine(*given), len(swatches)))
    with pytest.raises(ClipVQAError, match="has other files than on this machine"):
        cluster.fill_index(Embedder(str(model), Cache(tmp_path), hardware), Listing.of(swatches[0][0].parent), "cpu")
    assert not list(tmp_path.rglob("*.arrow"))


CLUSTER = """
import os, subprocess, sys

from clipvqa.jobs.ray_session import connected

os.environ["RAY_ADDRESS"] = ""
with connected() as ray:  # a head on loopback, started before the variable below is set
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    address = ray.get_runtime_context().gcs_address
    second = RayParams(gcs_address=address, num_cpus=1, object_store_memory=10**8, node_ip_address="127.0.0.1")
    node = Node(second, head=False, shutdown_at_exit=True)
    own = os.environ | {"RAY_ADDRESS": address, "CLIPVQA_MARK": "passed on", "HOME": sys.argv[1]}
    own["CLIPVQA_RAY_ENV"] = "CLIPVQA_MARK,CLIPVQA_FATAL"
    outcomes = open("outcomes", "w")
    for fatal in ("", "1"):
        cache, more = f"--cache-dir=cache{fatal}", {"CLIPVQA_FATAL": fatal}
        run = subprocess.run([sys.executable, "-m", "clipvqa", *sys.argv[2:], cache], env=own | more, timeout=240)
        print(len(ray.nodes()), run.returncode, file=outcomes, flush=True)
    node.kill_all_processes(check_alive=False)
"""
IN_WORKERS = """
def in_workers(event, given):
    if event == "open" and str(given[0]).endswith(".png") and "RAY_JOB_ID" in os.environ:
        note(os.environ.get("CLIPVQA_MARK"))
        if os.environ.get("CLIPVQA_FATAL"):
            os._exit(1)

sys.addaudithook(in_workers)
"""


@pytest.mark.slow
def test_a_cluster_gets_our_variables_and_gives_up_on_a_batch_that_kills_its_worker(models, swatches, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(WATCH + IN_WORKERS)
    write_rows(tmp_path / "q.jsonl", [QUESTION])
    own = {"PYTHONPATH": str(tmp_path), "WATCH_NOTES": str(tmp_path / "notes")}
    scan = [
        "scan",
        swatches[0][0].parent,
        "--questions",
        "q.jsonl",
        "--model",
        models["vit"],
        "--ray",
        "-o",
        "out.jsonl",
    ]
    run = python("-c", CLUSTER, Path.home(), *scan, env=os.environ | own, cwd=tmp_path)
    assert (tmp_path / "outcomes").read_text().split() == ["2", "0", "2", "2"], run.stderr
    assert (len(read_rows(tmp_path / "out.jsonl")), "Ray failed" in run.stderr) == (36, True)
    assert set((tmp_path / "notes").read_text().splitlines()) == {"passed on"}
