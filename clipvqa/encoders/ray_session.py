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

_PASSED_ON = ("CLIPVQA_", "HF_")  # to a cluster's workers, which inherit their own machines' variables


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
                own = {name: value for name, value in os.environ.items() if name.startswith(_PASSED_ON)}
                ray.init(address, runtime_env={"env_vars": own}, **quiet)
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
