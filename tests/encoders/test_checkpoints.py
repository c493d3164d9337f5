"""Downloading from a mirror of the hub, which is a mock on loopback."""

import hashlib
import json
import os
import shutil
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from conftest import python
from huggingface_hub import constants, hf_hub_download

from clipvqa import ClipVQAError
from clipvqa.base.digests import digest
from clipvqa.encoders import checkpoints
from clipvqa.encoders.checkpoints import find_checkpoint
from clipvqa.encoders.embedder import Embedder
from clipvqa.encoders.registry import DEFAULT_MODEL, known_models
from clipvqa.scoring.registry import RECIPES

FILES = {
    "config.json": b'{"model_type": "siglip"}',
    "tokenizer.json": b"{}",
    "preprocessor_config.json": b"{ }",
    "spiece.model": b"pieces",
    "model.safetensors": b"weights",
    "pytorch_model.bin": b"the same weights again",
}
WANTED = {name: content for name, content in FILES.items() if name != "pytorch_model.bin"}
FIND = """
import sys
from clipvqa.store.cache import NoCache
from clipvqa.encoders.checkpoints import find_checkpoint
print(find_checkpoint(sys.argv[1], NoCache()).path)
"""


class Mirror(BaseHTTPRequestHandler):
    """It lists and serves the branch main, and knows no commit by its name."""

    def do_GET(self):
        path, server = self.path.partition("?")[0], self.server
        name, files = path.removeprefix(f"/team/model/resolve/{server.branch}/"), server.files
        if path == f"/api/models/team/model/tree/{server.branch}":
            listed = [{"type": "file", "path": name, "size": len(data), "oid": "0"} for name, data in files.items()]
            self.reply(200, json.dumps(listed).encode())
        elif name in files and name not in server.refused:
            server.asked.append(name)
            revision = "b" * 40 if name in server.renamed else "a" * 40
            self.reply(200, files[name], {"X-Repo-Commit": revision, "ETag": hashlib.sha256(files[name]).hexdigest()})
        else:
            self.reply(404 if name not in server.refused else 403, b"", server.refusal)

    do_HEAD = do_GET

    def reply(self, status, body, headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.asked, server.renamed, server.refused = [], (), ()
        server.files, server.branch, server.refusal = FILES, "main", {}
        address = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "NO_PROXY": "127.0.0.1"}
        own = os.environ | address | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1"}
        server.find = lambda name="team/model": python("-c", FIND, name, env=own)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def contents(run):
    assert run.returncode == 0, run.stderr
    return {file.name: file.read_bytes() for file in Path(run.stdout.strip()).iterdir()}


@pytest.mark.parametrize(
    "renamed", [(), ("model.safetensors",), ("config.json", "model.safetensors"), ("spiece.model",)]
)
def test_a_download_ends_with_one_whole_folder_that_is_found_again(mirror, renamed):
    mirror.renamed = renamed
    assert contents(first := mirror.find()) == WANTED
    assert mirror.asked[-1] == "model.safetensors"
    mirror.asked.clear()
    assert (mirror.find().stdout, mirror.asked) == (first.stdout, [])


def test_a_download_that_was_cut_short_is_completed(mirror):
    mirror.refused = ("model.safetensors",)
    assert "can't be downloaded" in mirror.find().stderr
    mirror.refused = ()
    assert contents(mirror.find()) == WANTED


@pytest.mark.parametrize("gone", [["preprocessor_config.json"], ["tokenizer.json", "spiece.model"]])
def test_a_model_without_its_small_files_is_completed_or_refused(mirror, cache, tmp_path, gone):
    folder = Path(mirror.find().stdout.strip())
    for name in gone:
        (folder / name).unlink()
    with pytest.raises(ClipVQAError, match=f"lacks its .* such as {gone[0]}"):
        find_checkpoint(str(shutil.copytree(folder, tmp_path / "copy")), cache)
    assert contents(mirror.find()) == WANTED


def test_a_gated_model_says_to_log_in(mirror):
    mirror.refused, mirror.refusal = tuple(FILES), {"X-Error-Code": "GatedRepo"}
    assert "is gated. Accept its terms" in mirror.find().stderr


def test_a_revision_can_be_pinned(mirror):
    mirror.branch = "v1"
    assert contents(mirror.find("team/model@v1")) == WANTED


def test_open_clips_weights_are_taken_where_timms_lie_beside_them(mirror):
    own = {
        "config.json": b'{"architecture": "vit"}',
        "open_clip_config.json": b"{}",
        "open_clip_model.safetensors": b"both",
    }
    mirror.files = own | {"model.safetensors": b"one tower"}
    assert contents(mirror.find()) == own


def test_every_default_model_is_pinned_to_the_weights_that_its_profile_was_fitted_on():
    pins = checkpoints.pins()
    assert {name for kind in RECIPES.values() for name in (kind.default_model, kind.default_t5)} <= pins.keys()
    for known in known_models():
        assert digest([pins[known["model"]].files["model.safetensors"]]) == known["weights"]


def test_the_default_model_stays_when_another_program_moves_main(cache, hardware, tmp_path, monkeypatch):
    real = find_checkpoint(DEFAULT_MODEL, cache).path
    repository = tmp_path / real.parent.parent.name
    for folder in ("refs", f"snapshots/{'0' * 40}"):
        (repository / folder).mkdir(parents=True)
    (repository / "snapshots" / real.name).symlink_to(real)
    for file in real.iterdir():
        (repository / "snapshots" / ("0" * 40) / file.name).write_bytes(FILES.get(file.name, b"{}"))
    (repository / "refs" / "main").write_text("0" * 40)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    embedder = Embedder(DEFAULT_MODEL, cache, hardware)
    assert embedder.model.path.resolve() == real.resolve()
    assert embedder.photos.catalog.folder.name == "23443b85cf4ce2bb"  # as in release 441e5bb
    assert find_checkpoint(f"{DEFAULT_MODEL}@main", cache).revision == "0" * 40


@pytest.fixture
def pinned(mirror, cache, tmp_path, monkeypatch):
    """Pins the mirror's model to a commit, and finds its files."""
    download = partial(hf_hub_download, endpoint=f"http://127.0.0.1:{mirror.server_port}", token=False)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    def find(revision="a" * 40):
        files = {name: hashlib.sha256(content).hexdigest() for name, content in WANTED.items()}
        monkeypatch.setattr(checkpoints, "pins", lambda: {"team/model": checkpoints.Pin(revision, files)})
        found = find_checkpoint("team/model", cache)
        assert (found.revision, {file.name: file.read_bytes() for file in found.path.iterdir()}) == (revision, WANTED)
        return found.path

    return find


@pytest.mark.parametrize(
    ("served", "commit", "renamed"),
    [("a" * 40, "a" * 40, ()), ("main", "a" * 40, ()), ("main", "c" * 40, ()), ("main", "c" * 40, ("spiece.model",))],
    ids=["by commit", "from main", "from a later main", "from two revisions"],
)
def test_a_pinned_model_comes_from_whatever_has_its_content_and_only_once(mirror, pinned, served, commit, renamed):
    mirror.branch, mirror.renamed = served, renamed
    first = pinned(commit)
    mirror.asked.clear()
    assert (pinned(commit), mirror.asked) == (first, [])


@pytest.mark.parametrize("changed", ["config.json", "model.safetensors"])
def test_a_mirror_with_other_content_is_refused(mirror, pinned, changed):
    mirror.files = FILES | {changed: b"{  }"}
    with pytest.raises(ClipVQAError, match=f"serves another {changed}.* team/model@main"):
        pinned("c" * 40)


def test_a_pinned_file_that_is_damaged_or_gone_is_fetched_again(pinned):
    folder = pinned()
    (folder / "model.safetensors").write_bytes(b"wei")
    assert pinned() == folder
    (folder / "spiece.model").unlink()
    assert pinned() == folder


def test_a_snapshot_with_a_further_file_that_would_be_loaded_is_not_the_pinned_model(pinned):
    (pinned("c" * 40) / "added_tokens.json").write_text('{"cat": 7}')
    with pytest.raises(ClipVQAError, match="further files"):
        pinned("c" * 40)
