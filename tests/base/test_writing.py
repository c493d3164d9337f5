import os
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from conftest import python

from clipvqa import ClipVQAError
from clipvqa.base.writing import check_writable, replacing
from clipvqa.store.outputs import Outputs
from clipvqa.tables.output import writing_rows


@pytest.fixture
def old(tmp_path):
    (tmp_path / "out.csv").write_text("old")
    return tmp_path / "out.csv"


def write(path):
    with replacing(path) as file:
        file.write("new")


def test_a_replaced_file_keeps_its_permissions_and_its_link(old, tmp_path):
    old.chmod(0o640)
    (tmp_path / "link.csv").symlink_to(old)
    write(tmp_path / "link.csv")
    assert (old.read_text(), old.stat().st_mode & 0o777, (tmp_path / "link.csv").is_symlink()) == ("new", 0o640, True)


@pytest.mark.parametrize("attempt", [write, check_writable])
def test_a_read_only_file_is_refused(old, attempt):
    old.chmod(0o444)
    with pytest.raises(ClipVQAError, match="read-only"):
        attempt(old)
    assert old.read_text() == "old"


def test_a_place_is_checked_without_leaving_anything(old, tmp_path):
    check_writable(tmp_path / "new" / "deeper" / "adapter")
    assert list(tmp_path.iterdir()) == [old]
    with pytest.raises(ClipVQAError, match=r"Not a directory\. Give another path"):
        check_writable(old / "adapter")


def test_a_folder_that_an_acl_denies_is_tried_once(tmp_path, monkeypatch):
    """On Windows, os.access says yes to it, and tempfile takes the refusal for a name that is in use."""
    tries = []

    def denied(*_, **__):
        tries.append(1)
        assert len(tries) < 10
        raise PermissionError(13, "Access is denied")

    with monkeypatch.context() as patch, pytest.raises(ClipVQAError, match="Access is denied"):
        patch.setattr(tempfile, "_os", SimpleNamespace(**vars(os) | {"name": "nt", "open": denied}))
        patch.setattr(Path, "open", denied)
        check_writable(tmp_path / "out.csv")
    assert len(tries) == 1


def test_an_input_is_safe_under_another_name(old, tmp_path):
    os.link(old, tmp_path / "OUT.CSV")  # as a disk that ignores case shows it
    with pytest.raises(ClipVQAError, match="would replace"):
        Outputs([old], overwrite=True).file(tmp_path / "OUT.CSV")


def test_a_file_that_was_opened_meanwhile_loses_nothing(old, tmp_path, monkeypatch, caplog):
    def locked(*_):
        raise PermissionError(13, "in use")

    (tmp_path / "~$out.csv").touch()
    check_writable(old)
    assert "open in a spreadsheet" in caplog.text
    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(ClipVQAError, match="the new file is"):
        write(old)
    assert sorted(path.read_text() for path in tmp_path.glob("out*")) == ["new", "old"]


def test_a_failed_workbook_leaves_no_temporary_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(ClipVQAError, match="characters"), writing_rows(tmp_path / "out.xlsx", ["a"]) as write_row:
        write_row({"a": "x" * 40_000})
    assert not list(tmp_path.iterdir())


def test_the_next_workbook_deletes_what_a_killed_one_left(tmp_path, monkeypatch):
    (temporary := tmp_path / "tmp").mkdir()
    killed = "import os, sys; from clipvqa.tables.output import writing_rows as w\n"
    killed += "with w(sys.argv[1], ['a']) as write: write({'a': 'x'}); os._exit(9)"
    python("-c", killed, tmp_path / "out.xlsx", env=os.environ | {"TMPDIR": str(temporary)})
    assert list(temporary.iterdir())
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    with writing_rows(tmp_path / "out.xlsx", ["a"]) as write_row:
        write_row({"a": "x"})
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["out.xlsx", "tmp"]
