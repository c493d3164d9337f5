"""From a question to its things, their conditions and how many."""

import gzip
import json
from pathlib import Path

import pytest

from clipvqa import ClipVQAError, Item
from clipvqa.errors import RowError
from clipvqa.prompting.lexicon import default_lexicon
from clipvqa.prompting.nouns import default_nouns, read_nouns
from clipvqa.prompting.query import read_query
from clipvqa.prompting.reading import default_query, read_closely, reading_of

LINES = Path(__file__).with_name("readings.tsv").read_text().splitlines()
READINGS = dict(line.split("\t") for line in LINES if line[0] != "#")


def query(question, **fields):
    return default_query(Item("", question, **fields))


def test_the_table_of_readings():
    assert len(READINGS) >= 300
    assert {question: reading_of(query(question)) for question in READINGS} == READINGS


def test_questions_have_one_key_just_when_they_have_one_reading():
    pairs = {(own.question.text, reading_of(own)) for own in map(query, READINGS) if own.is_of_things}
    assert len(pairs) == len({key for key, _ in pairs}) == len({reading for _, reading in pairs}) > 100


def test_a_template_that_comes_back_from_results_changes_no_meaning():
    for question in READINGS:
        if (first := query(question)).is_of_things:
            template = first.template
            assert query(question, template=template.text.capitalize()).meaning == first.meaning, question
            assert query(question, template=template.text, negated=template.negated).meaning == first.meaning, question


@pytest.mark.parametrize(
    ("question", "template"),
    [
        ("Is everyone wearing a helmet?", "Everyone is wearing a helmet."),
        ("Is there a worker without a helmet?", "There is a worker without a helmet."),
        ("How many dogs are there?", "There are [mask] dogs."),
    ],
)
def test_labels_with_an_earlier_releases_template_find_their_question(question, template):
    assert query(question, template=template).question == query(question).question


def test_an_edited_template_is_obeyed():
    assert reading_of(query("Is there a dog?", template="There is a puppy.")) == "yes if there is a puppy"
    assert not query("Is everyone wearing a helmet?", template="The site is safe.").is_of_things


def test_a_catch_all_takes_the_place_of_not_there():
    assert query("What color is the bus? | red, blue").meaning.subject == "bus"
    assert query("What color is the bus? | red, blue, none").meaning.subject is None


def test_too_many_things_are_refused():
    with pytest.raises(RowError, match="34 things, and the limit is 32"):
        query("Is there " + " or ".join(f"a thing{chr(97 + n % 26)}{chr(97 + n // 26)}" for n in range(34)) + "?")


def test_every_question_that_the_whole_photo_takes_has_a_reading(shared):
    with gzip.open(shared / "data" / "vqa" / "text_only.jsonl.gz") as file:
        questions = [json.loads(line)["question"] for line in file][::25]
    for question in questions:
        assert bool(read_query(Item("", question), {}, default_lexicon())) == bool(reading_of(query(question)))


def test_the_list_of_things_is_the_users_to_edit(tmp_path):
    (tmp_path / "things.txt").write_text("Anyone: Rigger, scaffolder\n\nworn: harness\nharness = safety belt\n")
    nouns, item = read_nouns(tmp_path), Item("", "Is every rigger in a harness?")
    assert reading_of(read_closely(item, {}, default_lexicon(), nouns)) == "yes if there is no person without a harness"
    assert nouns.other_names == {"harness": ("safety belt",)} != default_nouns().other_names
    (tmp_path / "things.txt").write_text("tools: hammer")
    with pytest.raises(ClipVQAError, match="Line 1"):
        read_nouns(tmp_path)
