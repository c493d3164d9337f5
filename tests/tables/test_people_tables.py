"""Labels and lists as people type them, and as labelling programs save them."""

import pytest

from clipvqa.errors import ClipVQAError
from clipvqa.tables.cells import cell_list
from clipvqa.tables.items import read_items, read_labelled, read_questions
from clipvqa.tables.output import writing_rows


def file(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path / name


@pytest.mark.parametrize(
    ("cell", "values"),
    [
        ("$1,500, $2,500", ["$1,500", "$2,500"]),
        ("$1,500,$250,500", ["$1,500", "$250,500"]),
        ("500, 1,500kg, more", ["500", "1,500kg", "more"]),
        ("120,500, 250,500", ["120,500", "250,500"]),
        ("1,5 m, 2,5 m", ["1,5 m", "2,5 m"]),
        ("$5,$10", ["$5", "$10"]),
        ("10,100,500", ["10", "100", "500"]),
    ],
)
def test_a_list_is_not_split_inside_a_number(cell, values):
    assert cell_list(cell) == values


@pytest.mark.parametrize(
    ("text", "others"),
    [
        ("question,image\nWhat?, a.jpg\n", []),
        ('image,question\na.jpg , "What, then?"\n', []),
        ("image,question\n {}/a.jpg,What?\n", []),
        ("question, image\nWhat?, a.jpg\n", [" a.jpg"]),
        ("image  | question\na.jpg  | What?\n", ["a.jpg  "]),
    ],
)
def test_a_stray_space_does_not_lose_the_photo(tmp_path, text, others):
    for name in ("a.jpg", *others):
        (tmp_path / name).touch()
    (item,) = read_items(file(tmp_path, "t.csv", text.format(tmp_path)))
    assert item.source == tmp_path / "a.jpg"


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("RootFolder,File,RelativePath", "survey,a.jpg,site\\cam{}"),
        ("Folder,image,RelativePath", "survey,a.jpg,site/cam{}"),
        ("Directory,File Name", "site/cam{}/,a.jpg"),
        ("Path,Name", "site/cam{},a.jpg"),
        ("path,filename", "site/cam{}/a.jpg,a.jpg"),
        ("folder,image", "cam{0},site/cam{0}/a.jpg"),
        ("image,path", "site/cam{}/a.jpg,D:/elsewhere/a.jpg"),
    ],
)
def test_a_folder_and_a_name_are_joined(tmp_path, header, cells):
    text = f"{header},Is there a zebra?\n{cells.format(1)},yes\n{cells.format(2)},no\n"
    assert [(item.source, label.answers) for item, label in read_labelled(file(tmp_path, "t.csv", text))] == [
        (tmp_path / "site/cam1/a.jpg", ("yes",)),
        (tmp_path / "site/cam2/a.jpg", ("no",)),
    ]


@pytest.mark.parametrize("suffix", [".csv", ".json"])
def test_label_studios_export(tmp_path, suffix):
    own = {"annotation_id": 5, "annotator": 1, "id": 9, "image": "a.jpg", "label": [{"x": 1}], "lead_time": 2.5}
    with writing_rows(tmp_path / f"t{suffix}", [*own, "choice"]) as write:
        for choice in ("cat", {"choices": ["cat", "dog, wet"]}, None):
            write(own | {"choice": choice})
    found = read_labelled(tmp_path / f"t{suffix}", question="What?")
    assert [(item.id, label.answers) for item, label in found] == [
        (None, a) for a in [("cat",), ("cat", "dog, wet"), ()]
    ]


def test_a_question_pasted_with_no_break_spaces_heads_its_column(tmp_path):
    ((item, _),) = read_labelled(file(tmp_path, "t.csv", "image,Is\xa0there\xa0a\xa0dog?\na.jpg,yes\n"))
    assert item.question.split() == ["Is", "there", "a", "dog?"]


def test_a_column_of_ids_is_no_list_of_questions(tmp_path):
    with pytest.raises(ClipVQAError, match="column named question"):
        read_questions(file(tmp_path, "q.csv", "id\ndog\nroom\n"))
