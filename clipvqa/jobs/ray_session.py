"""Joining a Ray cluster, or starting an instance that stays on this machine."""

import logging
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from clipvqa.errors import ClipVQAError, first_line

_PASSED_ON = (  # to a cluster's workers, which inherit their own machines' variables. None is a secret.
    "CLIPVQA_CACHE_LIMIT_GB HF_ENDPOINT HF_HOME HF_HUB_CACHE HF_HUB_OFFLINE HF_HUB_DOWNLOAD_TIMEOUT "
    "HF_HUB_ETAG_TIMEOUT HF_HUB_DISABLE_IMPLICIT_TOKEN HF_HUB_DISABLE_SYMLINKS HF_HUB_DISABLE_TELEMETRY "
    "HF_HUB_DISABLE_XET HF_XET_CACHE"
).split()


def ray_address() -> str:
    return os.environ.get("RAY_ADDRESS") or "local"


@contextmanager
def connected() -> Iterator[Any]:
    """The module `ray`, joined to the cluster at RAY_ADDRESS or else to an instance of its own."""
    address = ray_address()
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == "local":
        # Ray reads these as it is imported: listen on loopback alone, and serve nobody who lacks the token.
        os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_AUTH_MODE="token")
        os.environ.update(RAY_AUTH_TOKEN=secrets.token_hex(32))
    import ray

    quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
    try:
        if address == "local":
            with _known_cloud() as home:
                ray.init(address, include_dashboard=False, runtime_env={"env_vars": home}, **quiet)
                yield ray
        else:
            try:
                ray.init(address, runtime_env={"env_vars": _for_workers()}, **quiet)
            except ray.exceptions.AuthenticationError as error:
                raise ClipVQAError(
                    f"Ray at {address} needs its token. Put it in ~/.ray/auth_token or RAY_AUTH_TOKEN, or for a "
                    "cluster that has none, set RAY_AUTH_MODE=disabled."
                ) from error
            except (OSError, ValueError, RuntimeError) as error:
                raise ClipVQAError(f"Can't reach Ray at {address}: {first_line(error)}. Check RAY_ADDRESS.") from error
            yield ray
    finally:
        ray.shutdown()


def _for_workers() -> dict[str, str]:
    """The variables that leave this machine: the harmless ones, and those that the user names."""
    named = os.environ.get("CLIPVQA_RAY_ENV", "").replace(",", " ").split()
    if not all(name in os.environ for name in named):  # it isn't quoted, since it may be the secret itself
        raise ClipVQAError("CLIPVQA_RAY_ENV names a variable that is not set. Give names alone, such as HF_TOKEN.")
    usual = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    if "@" in usual.get("HF_ENDPOINT", ""):  # a mirror's address with a login in it
        del usual["HF_ENDPOINT"]
    return usual | {name: os.environ[name] for name in named}


@contextmanager
def _known_cloud() -> Iterator[dict[str, str]]:
    """Even with usage reports off, Ray asks three clouds' metadata addresses which one it runs in, unless its home
    folder has a cluster file. So Ray gets a home that has one. This yields the real home, for the actors.
    """
    name = "USERPROFILE" if os.name == "nt" else "HOME"
    real = {name: str(Path.home())}
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ[name] = home
        try:
            yield real
        finally:
            os.environ.update(real)
