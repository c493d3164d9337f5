import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from clipvqa.store.cache import FILE_NAME, Cache, json_stage

STAGE = json_stage("squares", 1)
WRITER = """
import sys
from clipvqa.store.cache import Cache
from clipvqa.store.cache import json_stage
cache = Cache(sys.argv[1])
for n in range(int(sys.argv[2])):
    assert cache.through(json_stage("squares", 1), None, [n], lambda batch: [x * x for x in batch]) == [n * n]
    print(n, flush=True)
"""


def squares(cache, numbers, stage=STAGE, settings=None):
    """Checks the values, and returns the inputs that had to be computed."""
    computed = []

    def compute(batch):
        computed.extend(batch)
        return [n * n for n in batch]

    assert cache.through(stage, settings, numbers, compute) == [n * n for n in numbers]
    return computed


def writer(folder, count):
    command = [sys.executable, "-c", WRITER, str(folder), str(count)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_keys_come_from_content_settings_and_version(tmp_path):
    assert squares(Cache(tmp_path), [1, 2, 1]) == [1, 2]
    assert squares(Cache(tmp_path), [2, 3]) == [3]
    assert squares(Cache(tmp_path), [2], settings="bf16") == [2]
    assert squares(Cache(tmp_path), [2], stage=json_stage("squares", 2)) == [2]


def test_a_damaged_file_costs_a_notice_and_heals(tmp_path, caplog):
    (tmp_path / FILE_NAME).write_bytes(b"not a database" * 100)
    assert squares(Cache(tmp_path), [1]) == [1]
    assert caplog.text.count("is damaged") == 1
    assert squares(Cache(tmp_path), [1]) == []


def test_a_damaged_value_is_never_served(tmp_path, caplog):
    squares(Cache(tmp_path), [3])
    with sqlite3.connect(tmp_path / FILE_NAME) as database:
        database.execute("UPDATE entries SET value = ?", [b"8"])
    assert squares(Cache(tmp_path), [3]) == [3]
    assert "damaged entries" in caplog.text


def test_a_folder_that_cannot_be_made_costs_one_notice(tmp_path, caplog):
    (tmp_path / "file").touch()
    cache = Cache(tmp_path / "file" / "cache")
    assert squares(cache, [1]) + squares(cache, [1, 2]) == [1, 2]
    assert caplog.text.count("can't be written") == 1


@pytest.mark.parametrize("pragma", ["max_page_count = 1", "query_only = ON"], ids=["full", "read-only"])
def test_an_unwritable_cache_still_serves_what_it_has(tmp_path, caplog, pragma):
    squares(Cache(tmp_path), [1])
    cache = Cache(tmp_path)
    with cache.database.transaction() as database:
        database.execute(f"PRAGMA {pragma}")
    assert squares(cache, list(range(1, 500))) == list(range(2, 500))
    assert caplog.text.count("can't be written") == 1


def test_the_oldest_entries_go_at_the_limit(tmp_path):
    squares(Cache(tmp_path, limit_gb=1e-4), list(range(3000)))
    assert (tmp_path / FILE_NAME).stat().st_size < 1.5e5
    assert squares(Cache(tmp_path), [0, 2999]) == [0]


def test_eight_processes_share_a_new_cache(tmp_path):
    processes = [writer(tmp_path / "new", 60) for _ in range(8)]
    assert [(process.communicate()[1], process.returncode) for process in processes] == [("", 0)] * 8
    assert Cache(tmp_path / "new").usage()["squares"][0] == 60


def test_a_kill_keeps_what_was_finished(tmp_path, caplog):
    with writer(tmp_path, 10**6) as process:
        for _ in range(50):
            process.stdout.readline()
        process.send_signal(signal.SIGKILL)
    assert squares(Cache(tmp_path), list(range(50))) == []
    assert not caplog.text


def test_a_held_lock_is_waited_for_once(tmp_path, monkeypatch, caplog):
    waits, connect = [], sqlite3.connect
    Cache(tmp_path).remember(STAGE, 0, lambda: 0)
    with closing(connect(tmp_path / FILE_NAME)) as other:
        other.execute("BEGIN EXCLUSIVE")
        monkeypatch.setattr(sqlite3, "connect", lambda path, wait, **how: waits.append(wait) or connect(path, 0, **how))
        cache = Cache(tmp_path)
        assert [cache.remember(STAGE, n, lambda: 7) for n in (1, 2)] == [7, 7]
    assert (waits[0] > 1, max(waits[1:]) < 0.1, caplog.text.count("is locked")) == (True, True, 1)
    cache.remember(STAGE, 3, lambda: 9)
    assert Cache(tmp_path).remember(STAGE, 3, lambda: 0) == 9


def test_a_stray_byte_in_the_schema_is_a_notice(tmp_path, caplog):
    Cache(tmp_path).remember(STAGE, 0, lambda: 0)
    path = tmp_path / FILE_NAME
    path.write_bytes(path.read_bytes().replace(b"CREATE TABLE", b"CREATE \xffABLE"))
    assert (Cache(tmp_path).remember(STAGE, 0, lambda: 5), "is damaged" in caplog.text) == (5, True)
