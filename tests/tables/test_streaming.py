import gzip
import json
import os
import tracemalloc

import pytest

from clipvqa.base.text import read_lines, read_text
from clipvqa.errors import ClipVQAError
from clipvqa.tables.output import writing_rows
from clipvqa.tables.reading import read_long_or_wide, read_table

NEEDS = ["image", "question", "answer|error"]
BLOCK = 1 << 20


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("before", [BLOCK // 2 - 2, BLOCK - 1, 3 * BLOCK])
def test_an_accent_is_read_wherever_it_first_comes(tmp_path, encoding, before):
    text = "a" * before + ("é€" if encoding == "cp1252" else "🐕é€") + "\r\ncafé"
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(text.encode(encoding), 1))
    assert list(read_lines(tmp_path / "t.csv")) == list(read_lines(tmp_path / "t.csv.gz")) == text.splitlines(True)


def test_a_file_that_changes_its_encoding_is_refused(tmp_path):
    (tmp_path / "t.csv").write_bytes("é".encode() + b"a" * BLOCK + "é\n".encode("cp1252"))
    with pytest.raises(ClipVQAError, match="Save it as UTF-8"):
        read_text(tmp_path / "t.csv")


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs /dev/fd")  # noqa: PTH112
def test_a_wide_table_from_a_pipe():
    out, into = os.pipe()
    os.write(into, b"image,dog,dog confidence,dog question\n" + b"a.jpg,yes,1,\n" * 600 + "b.jpg,no,1,Café?".encode())
    os.close(into)
    rows, (column,) = read_long_or_wide(f"/dev/fd/{out}", NEEDS)
    os.close(out)
    assert (len(list(rows)), column.asked) == (601, {"question": "Café?"})


@pytest.mark.parametrize(
    ("suffix", "is_wide"), [(".csv", True), (".jsonl", True), (".json", False), (".parquet", False)]
)
def test_a_table_is_never_held_whole_and_its_notes_may_come_last(tmp_path, monkeypatch, suffix, is_wide):
    monkeypatch.setattr("clipvqa.base.text._BLOCK", 1024)
    names = ["dog", "dog confidence", "dog question"] if is_wide else ["answer", "confidence", "question"]

    def peak(count):
        with writing_rows(path := tmp_path / f"{count}{suffix}", ["image", *names]) as write:
            for n in range(count):
                note = {names[2]: "Is there a dog?"} if n == count - 1 or not is_wide else {}
                write({"image": f"{n:030}.jpg", names[0]: "yes", names[1]: "0.9"} | note)
        next(read_long_or_wide(path, NEEDS)[0])  # for its imports
        tracemalloc.start()
        rows, columns = read_long_or_wide(path, NEEDS)
        assert sum(1 for _ in rows) == count
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert [column.asked for column in columns] == [{"question": "Is there a dog?"}] * is_wide
        return most

    assert peak(3100) * 1.3 > peak(6200)


def test_looking_for_the_notes_repeats_no_notice(tmp_path, caplog):
    text = "image,dog,dog confidence,dog question\n" + "a.jpg,yes,1\n" * 600 + "b.jpg,no,1,A dog?\nTotal,600\n"
    (tmp_path / "t.csv").write_text(text)
    assert len(list(read_long_or_wide(tmp_path / "t.csv", NEEDS)[0])) == 601
    assert len(caplog.messages) == 1


@pytest.mark.parametrize("form", ["lines", "list", "wrapped"])
def test_json_spread_over_many_blocks(tmp_path, form):
    rows = [{"question": f"Is it {n}?", "choices": ["a]", "b"] * (n % 200 + 1), "id": n} for n in range(0, 600, 7)]
    values = {"lines": rows, "list": [rows], "wrapped": [{"info": {}, "questions": rows}]}[form]
    text, path = "\n".join(json.dumps(value, indent=1) for value in values), tmp_path / "t.json"
    path.write_text(text)
    assert read_table(path, ["question"]) == rows
    path.write_text(text[:-1])
    with pytest.raises(ClipVQAError, match=f"not valid JSON.*line {len(text.splitlines())} "):
        read_table(path, ["question"])
