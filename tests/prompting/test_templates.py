import random

import pytest
from conftest import read_rows

from clipvqa import ClipVQAError, Item, Pipeline
from clipvqa.prompting.parser import Parser, Word
from clipvqa.prompting.question import read_question
from clipvqa.prompting.rewriter import Rewriter
from clipvqa.prompting.templater import from_tree

BOTH_ROUTES = [
    ("What color is the bus?", "The color of the bus is [mask].", None),
    ("What is the woman holding?", "The woman is holding [mask].", None),
    ("What is the cat sitting on?", "The cat is sitting on [mask].", None),
    ("What does the sign say?", "The sign says [mask].", None),
    ("What did the boy throw?", "The boy threw [mask].", None),
    ("Who is driving the truck?", "[mask] is driving the truck.", None),
    ("Where is the dog?", "The dog is [mask].", None),
    ("How many birds are there?", "There are [mask] birds.", None),
    ("How many wheels does the truck have?", "The truck has [mask] wheels.", None),
    ("Is the bus red or blue?", "The bus is [mask].", None),
    ("Is the man wearing a hat?", "The man is wearing a hat.", "The man is not wearing a hat."),
    ("Is there a cat on the bed?", "There is a cat on the bed.", "There is no cat on the bed."),
    ("Does the girl have a kite?", "The girl has a kite.", "The girl does not have a kite."),
    ("Does the girl not have a kite?", "The girl does not have a kite.", "The girl has a kite."),
    ("Is there not a cat on the bed?", "There is no cat on the bed.", "There is a cat on the bed."),
    ("Isn't the man wearing a hat?", "The man is wearing a hat.", "The man is not wearing a hat."),
    ("Is this London?", "This is London.", "This is not London."),
]


def forbid(monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, lambda *_: pytest.fail("the other route ran"))


def rows(statements):
    return [(s.question, s.template, s.negated) for s in statements]


def word_for_word(**options):
    """The default recipe drops wrappers, and needs neither route for a question of presence."""
    return Pipeline("tapc", t5="google/flan-t5-base", **options)


def test_t5_route(monkeypatch):
    forbid(monkeypatch, Parser, "parse")
    found = list(word_for_word(template_method="t5").templates(question for question, _, _ in BOTH_ROUTES))
    assert rows(found) == BOTH_ROUTES
    assert all(s.source == "t5" and 0 < s.confidence <= 1 for s in found)


def test_parse_route(with_parser, monkeypatch):
    forbid(monkeypatch, Rewriter, "templates")
    found = list(word_for_word(template_method="parse").templates(question for question, _, _ in BOTH_ROUTES))
    assert rows(found) == BOTH_ROUTES
    assert {s.source for s in found} == {"parse"}


def test_the_tree_decides_where_the_subject_ends():
    question = read_question("Is the woman folding her arms wearing a watch?")
    tags = "AUX/VBZ DET/DT NOUN/NN VERB/VBG PRON/PRP$ NOUN/NNS VERB/VBG DET/DT NOUN/NN".split()
    arcs = [
        (6, "aux"),
        (2, "det"),
        (6, "nsubj"),
        (2, "acl"),
        (5, "nmod:poss"),
        (3, "obj"),
        (-1, "root"),
        (8, "det"),
        (6, "obj"),
    ]
    tree = [Word(text, *tag.split("/"), *arc) for text, tag, arc in zip(question.core, tags, arcs, strict=True)]
    assert from_tree(question, tree).text == "the woman folding her arms is wearing a watch."


def test_the_ensemble_goes_from_t5_to_the_parser_to_the_fallback(with_parser):
    sure, unsure, no_demonstration, neither = word_for_word().templates(
        [
            "What color is the bus?",
            "What are the roles of the three men in this picture?",
            "The cat is on what?",
            "Why?",
        ]
    )
    assert sure.source == "t5"
    assert (unsure.source, unsure.template) == ("parse", "The roles of the three men in this picture are [mask].")
    assert (no_demonstration.source, no_demonstration.template) == ("parse", "The cat is on [mask].")
    assert (neither.source, neither.template) == ("fallback", "Why? [mask]")


def test_a_generated_template_stands_if_it_is_sound_and_sure_and_else_the_parsers_does(
    with_parser, monkeypatch, tmp_path
):
    pipeline = Pipeline("tapc", t5="google-t5/t5-small", template_method="generate", cache_dir=tmp_path)
    t5, gap = pipeline.recipe.answer_filter.t5, ("The capital of France is", ".")
    (alone,), (together, _) = t5.write([gap]), t5.write([gap, ("A longer text, to be padded to, ends in", ".")])
    assert (together, alone[1] < 0 < len(alone[0])) == (pytest.approx(alone, abs=0.05), True)
    written = [
        ("the bus has the color [mask]. what", -0.1),
        ("the cat's color is [mask]", -3),
        ("red", -0.1),
        ("it takes people who are late", -0.1),
    ]
    monkeypatch.setattr(t5, "write", lambda _: written)
    found = pipeline.templates(
        [*(f"What color is the {thing}?" for thing in ("bus", "cat", "car")), "Does it take people who are late?"]
    )
    assert [(own.template, own.negated) for own in found] == [
        ("The bus has the color [mask].", None),
        ("The color of the cat is [mask].", None),
        ("The color of the car is [mask].", None),
        ("It takes people who are late.", "It is not true that it takes people who are late."),
    ]


def test_a_missing_parser_costs_one_notice(caplog):
    pipeline = Pipeline()
    for question in ("The cat is on what?", "The dog is in what?"):
        assert next(pipeline.templates([question])).source == "fallback"
    assert caplog.text.count("Going on with T5") == 1
    with pytest.raises(ClipVQAError, match="STANZA_RESOURCES_DIR"):
        next(Pipeline(template_method="parse").templates(["What is it?"]))


def test_any_string_of_words_gets_a_template_with_the_right_slots(with_parser):
    words = "is are does what which whose where how many much or , the a of on not there any dog red sitting 's".split()
    generator = random.Random(0)
    questions = [" ".join(generator.choices(words, k=generator.randint(1, 6))) for _ in range(600)]
    for found in Pipeline(template_method="parse").templates(questions):
        if not found.error:
            assert found.template.count("[mask]") == (found.kind != "yes/no"), found
            assert bool(found.negated) == (found.kind == "yes/no"), found


def test_a_users_template_is_checked_and_gets_a_negation(pipeline):
    good, no_slot, statement = pipeline.templates(
        [
            Item("", "What color is it?", template="A [MASK] bus."),
            Item("", "What color is it?", template="A bus."),
            Item("", "Any dog?", template="There is a dog."),
        ]
    )
    assert (good.template, good.source) == ("A [mask] bus.", "user")
    assert "exactly one [mask]" in no_slot.error
    assert statement.negated == "there is no dog."


def test_an_edited_templates_file_feeds_back(cli, small, photos, tmp_path):
    (tmp_path / "q.txt").write_text("What color is the bus?\n\nIs there a cat?\n")
    assert cli("templates", tmp_path / "q.txt", "-o", tmp_path / "t.csv", "--method", "t5").status == 0
    text = (tmp_path / "t.csv").read_text()
    (tmp_path / "t.csv").write_text(text.replace("The color of the bus is [mask].", "A [mask] bus."))
    options = ["--templates", tmp_path / "t.csv", "--json", "--explain", *small]
    result = cli("answer", photos / "bus.png", "what colour is the bus", *options).json
    assert (result["answer"], result["source"], result["candidates"][0]["prompt"]) == ("red", "user", "a red bus.")
    assert cli("answer", photos / "bus.png", "Is there a cat?", *options).json["negated"] == "There is no cat."


def test_the_templates_of_a_table_can_stand_in_for_it(cli, small, photos, tmp_path):
    (photos / "items.csv").write_text("id,image,question\n7,bus.png,What color is the bus?\n")
    assert cli("templates", photos / "items.csv", "-o", tmp_path / "t.jsonl").status == 0
    assert cli("batch", tmp_path / "t.jsonl", "-o", tmp_path / "out.jsonl", *small).status == 0
    assert [(row["id"], row["answer"]) for row in read_rows(tmp_path / "out.jsonl")] == [("7", "red")]


def test_a_folder_replaces_the_demonstrations(tmp_path):
    assert "has a" not in next(Pipeline(template_method="t5").templates(["What color is the bus?"])).template
    (tmp_path / "demonstrations.txt").write_text("what color is {the dog} => {the dog} has a [mask] color\n")
    found = next(Pipeline(prompts=tmp_path, template_method="t5").templates(["What color is the bus?"]))
    assert found.template == "The bus has a [mask] color."


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("demonstrations.txt", "# mine\nwhat is {this} => {that} is [mask]", "Line 2"),
        ("wordings.toml", 'answer = "a photo"', "same fields"),
        ("wordings.toml", "version = 2", "version 1"),
        ("other.txt", "", "not a folder with"),
    ],
)
def test_faulty_prompt_files_are_refused(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(ClipVQAError, match=cause):
        Pipeline(prompts=tmp_path)


@pytest.mark.parametrize(
    ("question", "template"),
    [
        ("Does the man in the red shirt not have a hat?", "The man in the red shirt does not have a hat."),
        ("Why is the man not smiling?", "The man is not smiling because of [mask]."),
        ("What does the man not want?", "The man does not want [mask]."),
        ("Is anyone not wearing a hat?", "Someone is not wearing a hat."),
        ("Is no circle present?", "No circle is present."),
    ],
)
def test_a_negation_stays_with_its_auxiliary(with_parser, question, template):
    assert next(word_for_word().templates([question])).template == template
