import random

import pytest

from clipvqa.errors import RowError
from clipvqa.prompting.english import inflect
from clipvqa.prompting.language import is_foreign
from clipvqa.prompting.question import read_question


@pytest.mark.parametrize(
    ("typed", "kind", "options"),
    [
        ("Is the bus red?", "yes/no", ()),
        ("Isn't it sunny?", "yes/no", ()),
        ("The sky is blue?", "yes/no", ()),
        ("Is it raining or not?", "yes/no", ()),
        ("Are there any cats or dogs?", "yes/no", ()),
        ("How many dogs are there?", "count", ()),
        ("About how many people can you see?", "count", ()),
        ("Count the boats", "count", ()),
        ("Is the bus red or blue?", "a-or-b", ("red", "blue")),
        ("Is this a cat or a dog?", "a-or-b", ("cat", "dog")),
        ("Is the light red, yellow, or green?", "a-or-b", ("red", "yellow", "green")),
        ("Which is bigger, the cat or the dog?", "a-or-b", ("cat", "dog")),
        ("Is this a male or female player?", "a-or-b", ("male", "female")),
        ("Is the bus red? Or blue?", "a-or-b", ("red", "blue")),
        ("What color is the bus? Red or blue?", "a-or-b", ("red", "blue")),
        ("What color is the bus: red or blue?", "a-or-b", ("red", "blue")),
        ("What color is the bus (red or blue)?", "a-or-b", ("red", "blue")),
        ("Are there more or fewer than ten?", "a-or-b", ("more", "fewer than ten")),
        ("Are there 2 or more people?", "yes/no", ()),
        ("How many dogs, cats or birds are there?", "count", ()),
        ("What color is the bus?", "open", ()),
        ("What is the number of the bus?", "open", ()),
        ("Can you tell me what this is?", "open", ()),
    ],
)
def test_the_kind_comes_from_the_words(typed, kind, options):
    question = read_question(typed)
    assert (question.kind, question.options) == (kind, options)


@pytest.mark.parametrize(
    ("typed", "tidy"),
    [
        ("what colour is the bus", "What color is the bus?"),
        ('"Is it raining?"', "Is it raining?"),
        ("WHAT'S THAT??", "What is that?"),
        ("What\u2019s that ?", "What is that?"),
        ("  What color\nis the\tbus?\r\n", "What color is the bus?"),
        ("What is that? Look at the table.", "Look at the table. What is that?"),
    ],
)
def test_untidy_spellings_read_as_the_tidy_one(typed, tidy):
    assert read_question(typed) == read_question(tidy)


@pytest.mark.parametrize("typed", ["Is Mt. Fuji visible?", 'Does the sign say "Stop. Go"?', "Is Mt. Fuji visible"])
def test_a_full_stop_inside_a_question_ends_nothing(typed):
    assert read_question(typed).lead == ""


@pytest.mark.parametrize(("typed", "cause"), [("", "empty"), (" ?? ", "empty"), ("why " * 300, "1200 characters")])
def test_unusable_questions_name_the_cause(typed, cause):
    with pytest.raises(RowError, match=cause):
        read_question(typed)


def test_any_string_of_words_reads_and_never_forges_a_slot():
    words = "is are what which how many or , the a of not there [mask] [MASK] {0} <extra_id_0> ' ? . red please".split()
    generator = random.Random(0)
    for _ in range(5000):
        question = read_question(" ".join([*generator.choices(words, k=generator.randint(0, 7)), "dog"]))
        assert "[mask]" not in question.text
        assert question.core
        assert (question.kind == "a-or-b") == (len(question.options) > 1)


@pytest.mark.parametrize(
    ("verb", "does", "did"),
    [
        ("have", "has", "had"),
        ("go", "goes", "went"),
        ("carry", "carries", "carried"),
        ("play", "plays", "played"),
        ("watch", "watches", "watched"),
        ("stop", "stops", "stopped"),
        ("bake", "bakes", "baked"),
    ],
)
def test_inflection(verb, does, did):
    assert [inflect(verb, do) for do in ("do", "does", "did")] == [verb, does, did]


@pytest.mark.parametrize(
    ("typed", "core", "negative"),
    [
        ("Is there not a dog?", "is there a dog", True),
        ("Are there no dogs?", "are there any dogs", True),
        ("Is no one smiling?", "is anyone smiling", True),
        ("Does the image not contain a circle?", "does the image contain a circle", True),
        ("Isn't there a dog?", "is there a dog", False),
        ("Is anyone not smiling?", "is anyone not smiling", False),
        ("Is there a no parking sign?", "is there a no parking sign", False),
        ("Is there a dog not on a leash?", "is there a dog not on a leash", False),
        ("Does it say do not enter?", "does it say do not enter", False),
        ("Is a circle not present?", "is a circle present", True),
        ("Is one of the lights not working?", "is one of the lights not working", False),
        ("Is a person not wearing a helmet?", "is a person not wearing a helmet", False),
        ("Is No. 23 holding the ball?", "is no . 23 holding the ball", False),
        ("Does the sign say not allowed?", "does the sign say not allowed", False),
        ("Is the light red not green?", "is the light red not green", False),
        ("What is not red?", "what is not red", False),
    ],
)
def test_only_a_negated_main_clause_swaps_yes_and_no(typed, core, negative):
    question = read_question(typed)
    assert (" ".join(question.core), question.negative) == (core, negative)


@pytest.mark.parametrize(
    "question", ["Y a-t-il un chien ?", "Was ist das?", "¿Hay un perro?", "Is er een hond?", "有狗吗?"]
)
def test_a_question_in_another_language_is_noticed(question):
    assert is_foreign(question)


@pytest.mark.parametrize("question", ["Is there a café au lait?", "color of bus?", "dog", "Any piñata?", "What color?"])
def test_terse_or_borrowed_english_is_not(question):
    assert not is_foreign(question)
