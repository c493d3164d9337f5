"""Finding a model's files and its revision, without loading it and, once it is on disk, without a network."""

import fnmatch
import hashlib
import json
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from clipvqa.base.digests import digest
from clipvqa.base.progress import log
from clipvqa.base.writing import replacing_bytes
from clipvqa.errors import ClipVQAError, first_line, is_out_of_memory, too_large
from clipvqa.store.cache import Cache, json_stage

_CONFIGS = ("config.json", "open_clip_config.json")
_SMALL_FILES = ["*.json", "*.model", "*.txt"]
_WEIGHTS = ["model*.safetensors", "open_clip_model.safetensors", "pytorch_model*.bin", "open_clip_pytorch_model.bin"]
_TOKENIZERS = ("tokenizer.json", "spiece.model", "tokenizer.model", "vocab.json")
_PREPROCESSORS = ("preprocessor_config.json", "processor_config.json")
_WITH_IMAGES = ("clip", "siglip", "owlvit", "owlv2")
_FILE_DIGEST = json_stage("model files", 1)
_LOADING = threading.RLock()


@dataclass(frozen=True)
class Checkpoint:
    name: str
    path: Path
    revision: str  # the hub's commit, or a digest of local files

    def config(self, file_name: str = "config.json") -> dict[str, Any]:
        try:
            return dict(json.loads((self.path / file_name).read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise ClipVQAError(
                f"Can't read {file_name} of the model {self.name}: {first_line(error)}. Give a complete model."
            ) from error


@dataclass(frozen=True)
class Pin:
    """The content that a default model's name stands for."""

    revision: str  # a commit of the hub that has it
    files: dict[str, str]  # the SHA-256 of each of `tower_files`, and last of `weight_files`


@lru_cache
def pins() -> dict[str, Pin]:
    return {name: Pin(**pin) for name, pin in json.loads(Path(__file__).with_name("pins.json").read_bytes()).items()}


def find_checkpoint(name: str, cache: Cache) -> Checkpoint:
    """A local folder, or a hub model, which is downloaded if it is not whole on disk yet. NAME@REVISION pins one."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        files = sorted({file for pattern in _SMALL_FILES + _WEIGHTS for file in folder.glob(pattern)})
        if lacking := _lacks(folder):
            raise ClipVQAError(f"The folder {name} lacks {lacking}. Copy or save the whole model into it.")
        return Checkpoint(name, folder, digest([(file.name, file_digest(file, cache)) for file in files]))
    if pin := pins().get(name):
        return Checkpoint(name, _pinned_on_disk(name, pin, cache) or _download_pinned(name, pin, cache), pin.revision)
    folder = on_disk(name) or _download(name)
    return Checkpoint(name, folder, folder.name)


def weight_files(path: Path) -> list[Path]:
    """The files that a model's weights load from."""
    return next((files for pattern in _weights_in(path) if (files := sorted(path.glob(pattern)))), [path])


def tower_files(path: Path, tower: str) -> list[Path]:
    """Besides `weight_files`, the files that a tower's vectors depend on."""
    tokenizer = ["token*", "vocab*", "merges.txt", "*.model", "special_tokens_map.json", "added_tokens.json"]
    patterns = [*_CONFIGS, "open_clip_*model*", *(["*processor_config.json"] if tower == "image" else tokenizer)]
    return sorted({file for pattern in patterns for file in path.glob(pattern) if file.is_file()})


def file_digest(path: Path, cache: Cache) -> str:
    """The digest of a large file, which is read again only after it has changed."""

    def read() -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    stat = path.stat()
    return str(
        cache.remember(_FILE_DIGEST, [str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns], read)
    )


@contextmanager
def loading(name: str) -> Iterator[None]:
    """One thread at a time, since transformers changes torch's global settings while it loads a model."""
    with _LOADING, _quietly(name), _with_any_path():
        yield


@contextmanager
def _with_any_path() -> Iterator[None]:
    """On Windows, sentencepiece may fail to open a path with an accent. transformers and open_clip give it nothing
    but paths, so Python reads the file for it.
    """
    from sentencepiece import SentencePieceProcessor

    pieces: Any = SentencePieceProcessor
    own = pieces.LoadFromFile
    pieces.LoadFromFile = lambda self, path: self.LoadFromSerializedProto(Path(path).read_bytes())
    try:
        yield
    finally:
        pieces.LoadFromFile = own


@contextmanager
def _quietly(name: str) -> Iterator[None]:
    """Keep transformers quiet, and turn the many ways of failing into one message."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except ClipVQAError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise too_large(name, error) from error
        raise ClipVQAError(
            f"Can't load the model {name}: {first_line(error)}. Check its name and its files, or download it again."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def load_whole(model_class: Any, checkpoint: Checkpoint, dtype: Any) -> Any:
    """A transformers model with every weight from the checkpoint. The library would leave missing ones random."""
    # Left to itself, transformers may swap layers for inference kernels that it fetches from the hub.
    model, report = model_class.from_pretrained(
        checkpoint.path, dtype=dtype, output_loading_info=True, use_kernels=False
    )
    if missing := sorted(report["missing_keys"]):
        raise ClipVQAError(f"The model {checkpoint.name} lacks weights, such as {missing[0]}. Give a complete model.")
    return model.eval().requires_grad_(False)


def _model_type(folder: Path) -> str | None:
    with suppress(OSError, ValueError, AttributeError):
        return str(json.loads((folder / "config.json").read_bytes()).get("model_type") or "") or None
    return None


def _weights_in(folder: Path) -> list[str]:
    """Beside open_clip's weights, model.safetensors may be timm's, of the image tower alone."""
    is_open_clips = (folder / _CONFIGS[1]).exists() and not _model_type(folder)
    return sorted(_WEIGHTS, key=lambda pattern: is_open_clips and not pattern.startswith("open_clip"))


def _lacks(folder: Path) -> str | None:
    """Without a tokenizer's file, transformers makes up one that reads every word as unknown."""
    files = [file for pattern in _WEIGHTS for file in folder.glob(pattern)]
    shards = {int(file.stem.rpartition("-of-")[2]) for file in files if "-of-" in file.stem}
    if len(files) < max(shards, default=1):
        return "a model's weights, such as model.safetensors"
    if (folder / _CONFIGS[1]).exists() and any(folder.glob("open_clip_*model*")):
        return None
    kind = _model_type(folder)
    if not kind and (folder / _CONFIGS[1]).exists():
        return "open_clip's weights, such as open_clip_model.safetensors"
    for names, kinds in ((_TOKENIZERS, (*_WITH_IMAGES, "t5")), (_PREPROCESSORS, _WITH_IMAGES)):
        if kind in kinds and not any((folder / name).exists() for name in names):
            return f"its {'tokenizer' if names is _TOKENIZERS else 'preprocessor'}, such as {names[0]}"
    return None


def on_disk(name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    repository, _, revision = name.partition("@")
    for config in _CONFIGS:
        try:
            path = try_to_load_from_cache(repository, config, revision=revision or None)
        except ValueError:
            return None
        if isinstance(path, str) and not _lacks(Path(path).parent):
            return Path(path).parent
    return None


def _pinned_on_disk(name: str, pin: Pin, cache: Cache) -> Path | None:
    """Any snapshot with the content will do. Other programs move the hub cache's refs, so those are not read."""
    from huggingface_hub.constants import HF_HUB_CACHE

    snapshots = Path(HF_HUB_CACHE, "--".join(["models", *name.split("/")]), "snapshots").glob("*")
    for folder in sorted(snapshots, key=lambda folder: (folder.name != pin.revision, folder)):
        files = [*tower_files(folder, "image"), *tower_files(folder, "text"), *weight_files(folder)]
        is_whole = {file.name for file in files if file.is_file()} == pin.files.keys()
        if is_whole and all(file_digest(file, cache) == pin.files[file.name] for file in files):
            return folder
    return None


def _download_pinned(name: str, pin: Pin, cache: Cache) -> Path:
    """A mirror of the hub may refuse a commit. Its main branch does as well, while that has the same files."""
    from huggingface_hub import hf_hub_download

    def fetch(file: str, revision: str) -> Path:
        path = Path(hf_hub_download(name, file, revision=revision))
        if path.parent.name == pin.revision and file_digest(path, cache) != pin.files[file]:  # damaged on disk
            path = Path(hf_hub_download(name, file, revision=revision, force_download=True))
        if file_digest(path, cache) != pin.files[file]:
            raise ValueError(f"the hub serves another {file}")
        return path

    log.warning("Downloading %s (once).", name)
    for revision in (pin.revision, "main"):
        try:
            _gathered([fetch(file, revision) for file in pin.files])
            if folder := _pinned_on_disk(name, pin, cache):
                return folder
            cause = "the hub's has further files"
        except Exception as error:
            cause = first_line(error).rstrip(".")
    raise ClipVQAError(
        f"The model {name} is not on disk as in revision {pin.revision}, and can't be downloaded: {cause}. "
        f"Check the network and any HF_ENDPOINT, or give a local folder, or {name}@main for whatever that holds."
    )


def _download(name: str) -> Path:
    """File by file, since `snapshot_download` lists them by commit, which a mirror of the hub may refuse."""
    from huggingface_hub import hf_hub_download, list_repo_files
    from huggingface_hub.errors import GatedRepoError

    repository, _, revision = name.partition("@")

    def fetch(names: list[str]) -> list[Path]:
        return [Path(hf_hub_download(repository, file, revision=revision or None)) for file in names]

    try:
        files = [file for file in list_repo_files(repository, revision=revision or None) if "/" not in file]
        if not any(fnmatch.filter(files, pattern) for pattern in _WEIGHTS):
            raise FileNotFoundError("it holds no PyTorch weights")
        log.warning("Downloading %s (once).", name)
        small = fetch([file for pattern in _SMALL_FILES for file in fnmatch.filter(files, pattern)])
        patterns = _weights_in(_gathered(small)) if small else _WEIGHTS
        # The weights come last, so that their presence means a finished download.
        folder = _gathered(small + fetch(next(filter(None, (fnmatch.filter(files, own) for own in patterns)))))
    except GatedRepoError as error:
        raise ClipVQAError(
            f"The model {name} is gated. Accept its terms on the hub, then run `hf auth login` or set HF_TOKEN."
        ) from error
    except Exception as error:
        raise ClipVQAError(
            f"The model {name} is not a folder, and can't be downloaded: {first_line(error).rstrip('.')}. "
            "Check the name and the network, log in with `hf auth login` if it is private, or give a local folder."
        ) from error
    if lacking := _lacks(folder):
        raise ClipVQAError(f"The model {name} lacks {lacking}. Give another, or a local folder that has it.")
    return folder


def _gathered(files: list[Path]) -> Path:
    """One folder with every file. A mirror may spread them over two revisions; the hub's cache names the last."""
    folder = files[-1].parent
    for file in sorted(files, key=lambda file: file.name in _CONFIGS):  # a config marks the folder as usable
        if not (place := folder / file.name).exists():
            with file.open("rb") as source, replacing_bytes(place) as copy:
                shutil.copyfileobj(source, copy)
    return folder
