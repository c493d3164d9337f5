"""Long work in the background, one job at a time, and the notices that work gives."""

import logging
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from clipvqa.base.progress import log
from clipvqa.errors import ClipVQAError, first_line


class Stopped(Exception):
    pass


@contextmanager
def collecting(notices: list[str], pools: bool = False) -> Iterator[None]:
    """This thread's notices reach the page as well as the terminal. A job also has those of its `pools`' threads."""
    thread = threading.get_ident()

    def keep(record: logging.LogRecord) -> bool:
        is_own = record.thread == thread or (pools and str(record.threadName).startswith("ThreadPoolExecutor"))
        if is_own and record.getMessage() not in notices:
            notices.append(record.getMessage())
        return True

    log.addFilter(keep)
    try:
        yield
    finally:
        log.removeFilter(keep)


@dataclass
class Job:
    name: str
    id: str = field(default_factory=secrets.token_hex)
    running: bool = True
    stopping: bool = False
    done: int = 0  # photos
    total: int = 0
    notices: list[str] = field(default_factory=list)
    error: str | None = None
    result: Any = None

    def tick(self, photos: int = 0) -> None:
        self.done = min(self.total, self.done + photos)
        if self.stopping:
            raise Stopped


class Jobs:
    def __init__(self) -> None:
        self.last, self._lock = Job("", running=False), threading.Lock()

    def start(self, name: str, work: Callable[[Job], Any]) -> None:
        with self._lock:
            self.require_none()
            self.last = Job(name)
            self._thread = threading.Thread(target=_run, args=(self.last, work), daemon=True)
            self._thread.start()

    def stop(self) -> None:
        """As the server ends, so that a job can tidy its files away."""
        self.last.stopping = True
        if self.last.running:
            self._thread.join(30)

    def require_none(self) -> None:
        if self.last.running:
            raise ClipVQAError(f"Wait until the {self.last.name} has ended.")


def _run(job: Job, work: Callable[[Job], Any]) -> None:
    try:
        with collecting(job.notices, pools=True):
            job.result = work(job)
    except Stopped:
        job.error = f"The {job.name} was stopped. Start it again to go on: the photos so far are kept."
    except ClipVQAError as error:
        job.error = str(error)
    except OSError as error:
        job.error = f"The {job.name} failed: {first_line(error)}."
    except Exception as error:
        log.exception("The %s failed.", job.name)
        job.error = f"The {job.name} failed: {first_line(error)}. The terminal has the details."
    finally:
        job.running = False
