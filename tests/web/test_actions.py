"""Longer stories, through the page's actions and without a browser."""

import time

import pytest
from browsing import BLUE, RED, SETTINGS, filled, folder  # noqa: F401

from clipvqa import ClipVQAError
from clipvqa.web import export, teach, trust
from clipvqa.web import folder as tab
from clipvqa.web.state import state
from clipvqa.web.workspace import Workspace

TEAM = "Which team is this? | Otters, Owls"
CHOSEN = {"where": [], "photos": None, "least": 0, "audit": "", "title": "", "distinct": False, "with_keywords": False}


@pytest.fixture
def space(pipeline):
    space = Workspace(SETTINGS, None)
    space.given = pipeline
    return space


def run(action, space, at, *arguments, **options):
    job = space.work(action(space, str(at), *arguments, **options).get("at", at)).jobs.last
    while job.running:
        time.sleep(0.01)
    assert not job.error, job.error
    return job.result


def ask(space, at, questions, old=None, tags=""):
    tab.change_questions(space, str(at), old and {"text": old, "is_tag": False}, questions, tags)
    run(tab.scan, space, at)


def label(space, at, question, rows, is_sampled=False):
    work = space.work(at)
    column = work.column({"text": question, "is_tag": False})
    for n in rows:
        answers = ("Otters", "Owls") if question == TEAM else ("no", "yes")
        work.review.label(column, n, answers["red" in column.photo(n)[-10:]], is_sampled=is_sampled)
    return work.review, column


def sample(space, at, question, count):
    trust.draw(space, str(at), {"text": question, "is_tag": False}, None)
    review, column = label(space, at, question, [])
    label(space, at, question, [own.places[0].row for own in review.sample.of(column)[:count]], True)


def test_the_labels_of_a_removed_or_changed_question_hinder_nothing(space, folder):
    ask(space, folder, f"{RED}\n{TEAM}")
    sample(space, folder, RED, 5)
    label(space, folder, TEAM, range(9))
    ask(space, folder, "", RED)
    ask(space, folder, "Which team is this? | Bears, Bees", TEAM)
    assert [own["labels"] for own in state(space, str(folder))["questions"]] == [0]
    assert run(export.export, space, folder, "table", str(folder.with_suffix(".xlsx")), CHOSEN, False)["labels"] == 0
    with pytest.raises(ClipVQAError, match="in the list already"):
        ask(space, folder, "Is there a dog?", tags="dog")


def test_labels_and_the_sample_come_along_after_a_forecast(space, folder, cli, small, monkeypatch):
    cli("scan", folder, "-q", RED, "-q", TEAM, "-o", results := folder.with_name("mine.csv"), *small)
    sample(space, results, RED, 6)
    label(space, results, TEAM, range(4))
    monkeypatch.setattr(tab, "LONG_SCAN", -1)
    assert "forecast" in run(tab.scan, space, results)
    run(tab.scan, space, folder, is_sure=True)
    assert [(own["labels"], own["sample"]) for own in state(space, str(folder))["questions"]] == [
        (6, [6, 24]),
        (4, [0, 0]),
    ]


def test_a_question_with_too_few_labels_left_keeps_what_it_learned(space, folder):
    ask(space, folder, f"{RED}\n{TEAM}")
    review, column = label(space, folder, TEAM, range(0, 24, 3))
    assert run(teach.teach, space, folder)["round"] == 1
    review.label(column, 0, None)
    label(space, folder, RED, range(0, 24, 2))
    assert (run(teach.teach, space, folder)["round"], review.files.round_in_use) == (2, 1)


def test_a_teaching_passes_through_folders_of_one_name_and_never_locks_one(space, swatches, models, tmp_path):
    folders = [filled(tmp_path / year / "photos", swatches[12 * n :][:12]) for n, year in enumerate(("a", "b", "c"))]
    for earlier, own in zip([None, *folders], folders, strict=False):
        teach.carry(space, str(own), earlier and str(earlier))
        ask(space, own, TEAM)
        label(space, own, TEAM, range(12))
        run(teach.teach, space, own)
    assert state(space, str(own))["answering"].count("teaching 1") == 3
    other = Workspace(SETTINGS | {"model": models["clip"]}, None)
    assert "Choose another under Teach" in state(other, str(own))["warnings"][0]
    teach.carry(other, str(own), None)
    assert state(other, str(own))["warnings"] == []
