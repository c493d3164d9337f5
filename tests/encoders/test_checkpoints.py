"""Downloading from a mirror of the hub, which is a mock on loopback."""

import hashlib
import json
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from conftest import python

from clipvqa import ClipVQAError
from clipvqa.encoders.checkpoints import find_checkpoint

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
