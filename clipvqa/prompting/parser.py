"""Dependency trees from Stanza."""

import contextlib
import io
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import platformdirs

from clipvqa.base.digests import digest
from clipvqa.base.progress import log
from clipvqa.base.writing import replacing
from clipvqa.encoders.checkpoints import file_digest
from clipvqa.encoders.passes import within_memory
from clipvqa.errors import ClipVQAError, first_line
from clipvqa.prompting.question import SLOT
from clipvqa.store.cache import Cache, json_stage

_PROCESSORS = "tokenize,mwt,pos,lemma,depparse"
_PACKAGE = "default_fast"  # the same treebanks as `default`, without its character language models
_TIMEOUT = 10  # seconds
_TREES = json_stage("parses", 1)
_DOWNLOADS = json_stage("parser downloads", 1)


@dataclass(frozen=True)
class Word:
    text: str
    upos: str
    xpos: str
    head: int  # an index into the sentence; -1 for the root
    relation: str


class ParserUnavailable(ClipVQAError):
    pass


class Parser:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        own = os.environ.get("STANZA_RESOURCES_DIR")
        self.folder = Path(own).expanduser() if own else platformdirs.user_cache_path("clipvqa-stanza")
        self._is_ours = not own
        self._pipeline: Any = None

    @cached_property
    def revision(self) -> str | None:
        """A digest of the installed models. None if they aren't installed."""
        models = sorted(self.folder.glob("en/*/*.pt"))
        try:
            index = json.loads((self.folder / "resources.json").read_bytes())["en"]
        except (OSError, ValueError, KeyError):
            return None
        if not {"tokenize", "pos", "lemma", "depparse"} <= {model.parent.name for model in models}:
            return None
        return digest([version("stanza"), index, [file_digest(model, self._cache) for model in models]])

    def install(self, retry: bool = True) -> None:
        """Download the models if they are missing. With `retry`, also if they don't load."""
        if self.revision is None:
            self._fetch(retry)
        if retry:
            self._loaded(retry)

    def _fetch(self, retry: bool) -> None:
        """Without `retry`, a failure is believed for the rest of the day."""
        attempt = digest([str(self.folder), date.today().isoformat(), self.revision])
        if os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE"):
            raise self._unavailable("downloaded in offline mode")
        failure = None if retry else self._cache.peek(_DOWNLOADS, None, [attempt]).get(attempt)
        failure, before = failure or self._download(), vars(self).pop("revision")
        if failure := failure or (self.revision in (None, before) and "the server has no better one"):
            self._cache.remember(_DOWNLOADS, attempt, lambda: failure)
            raise self._unavailable(f"downloaded ({failure})")

    def _download(self) -> str | None:
        """Stanza checks each model against its index, and fetches those that are missing, cut or outdated."""
        import stanza
        from huggingface_hub import get_session
        from stanza.resources.common import DEFAULT_RESOURCES_URL, DEFAULT_RESOURCES_VERSION, STANFORDNLP_RESOURCES_URL

        log.warning("Downloading Stanza's English parser (once).")
        address = os.environ.get("STANZA_RESOURCES_URL", DEFAULT_RESOURCES_URL)
        address = STANFORDNLP_RESOURCES_URL if address.lower() in ("stanford", "stanfordnlp") else address
        try:
            # Stanza's own request for the index would wait for ever. The hub's client also fetches the models,
            # so the same certificates and proxies serve for both.
            reply = get_session().get(f"{address}/resources_{DEFAULT_RESOURCES_VERSION}.json", timeout=_TIMEOUT)
            index = reply.raise_for_status().json()
            with replacing(self.folder / "resources.json") as file:
                json.dump(index, file)
            with contextlib.redirect_stdout(io.StringIO()):
                stanza.download("en", str(self.folder), _PACKAGE, _PROCESSORS, "ERROR", download_json=False)
        except Exception as error:
            return first_line(error)
        return None

    def parse(self, sentences: Sequence[Sequence[str]]) -> list[list[Word]]:
        self.install(retry=False)
        trees = self._cache.through(_TREES, self.revision, sentences, self._parse, batch_size=64)
        return [[Word(*word) for word in tree] for tree in trees]

    def _parse(self, sentences: list[Sequence[str]]) -> list[list[list[Any]]]:
        texts = [_treebank_tokens(words) for words in sentences]
        with within_memory("Stanza's parser"):
            document = self._loaded()([[*map(_as_trained, range(len(text)), text), "?"] for text in texts])
        return [
            [
                [token, word.upos, word.xpos, word.head - 1 if word.head <= len(text) else -1, word.deprel]
                for token, word in zip(text, tree.words[:-1], strict=True)
            ]
            for text, tree in zip(texts, document.sentences, strict=True)
        ]

    def _loaded(self, retry: bool = False) -> Any:
        """A folder of our own is repaired. The user's is only on request, since its models may not be Stanza's."""
        if self._pipeline is None:
            try:
                self._pipeline = self._load()
            except ParserUnavailable:
                if not (retry or self._is_ours):
                    raise
                self._fetch(retry)
                self._pipeline = self._load()
        return self._pipeline

    def _load(self) -> Any:
        import stanza

        slow_only = not any(self.folder.glob("en/depparse/*nocharlm*"))
        try:
            return stanza.Pipeline(
                "en",
                dir=str(self.folder),
                package="default" if slow_only else _PACKAGE,
                processors="tokenize,pos,lemma,depparse",
                tokenize_pretokenized=True,
                download_method=None,  # or Stanza fetches its index at every start
                use_gpu=False,
                logging_level="ERROR",
            )
        except Exception as error:
            raise self._unavailable(f"loaded ({first_line(error)})") from error

    def _unavailable(self, how: str) -> ParserUnavailable:
        return ParserUnavailable(
            f"Stanza's English parser can't be {how}. Run `clipvqa download` with a network, "
            "or set STANZA_RESOURCES_DIR to a folder that has it."
        )


def _treebank_tokens(words: Sequence[str]) -> list[str]:
    tokens = []
    for word in words:
        ending = next((end for end in ("'s", "'") if word.endswith(end) and word != end), "")
        tokens += [word.removesuffix(ending), ending] if ending else [word]
    return tokens


def _as_trained(position: int, token: str) -> str:
    if token == SLOT:
        return "ready"  # reads as a predicate or as a modifier, as "A or B" does
    return token.capitalize() if position == 0 or token == "i" else token
