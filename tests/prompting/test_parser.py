"""Fetching the parser, from a mock of Stanza's server on loopback."""

import hashlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import get_session

from clipvqa.prompting.parser import Parser, ParserUnavailable
from clipvqa.store.cache import Cache

WORDS = [("is", "it", "red")]


class Resources(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        is_index = self.path.startswith("/resources_")
        body = json.dumps(self.server.index).encode() if is_index else (self.server.folder / self.path[1:]).read_bytes()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def parser(tmp_path, monkeypatch):
    """Makes one as a new command would, in the default folder."""
    monkeypatch.delenv("STANZA_RESOURCES_DIR")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path / "stanza")
    return lambda: Parser(Cache(tmp_path))


@pytest.fixture
def server(shared, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Resources) as server:
        server.folder, server.asked, address = (
            shared / "stanza-test-model",
            [],
            f"http://127.0.0.1:{server.server_port}",
        )
        server.index = json.loads((server.folder / "resources.json").read_text()) | {
            "url": address + "/{lang}/{filename}"
        }
        for model in server.folder.glob("en/*/*.pt"):
            server.index["en"][model.parent.name][model.stem]["md5"] = hashlib.md5(model.read_bytes()).hexdigest()
        monkeypatch.setenv("STANZA_RESOURCES_URL", address)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_cut_model_is_fetched_again(parser, server, tmp_path):
    parser().install()
    model = next((tmp_path / "stanza").glob("en/depparse/*.pt"))
    model.write_bytes(model.read_bytes()[:1000])
    server.asked.clear()
    assert [word.text for word in parser().parse(WORDS)[0]] == list(WORDS[0])
    assert server.asked[1:] == [f"/en/depparse/{model.name}"]


def test_the_index_comes_through_the_hubs_client_and_so_with_its_certificates(parser, server, monkeypatch):
    sent = []
    monkeypatch.setitem(get_session().event_hooks, "request", [lambda request: sent.append(request.url.path)])
    parser().install(retry=False)
    assert sent == server.asked[:1] != []


def test_offline_mode_asks_nobody(parser, server, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(ParserUnavailable, match="offline"):
        parser().parse(WORDS)
    assert not server.asked


def test_a_silent_server_is_given_up_and_not_asked_again_that_day(parser, monkeypatch, caplog):
    monkeypatch.setattr("clipvqa.prompting.parser._TIMEOUT", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("STANZA_RESOURCES_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        for _ in range(2):
            with pytest.raises(ParserUnavailable, match="timed out"):
                parser().parse(WORDS)
    assert caplog.text.count("Downloading") == 1
