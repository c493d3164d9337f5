"""Lists of tags, and which of them compete."""

import pytest

from clipvqa import ClipVQAError
from clipvqa.prompting.lexicon import default_lexicon
from clipvqa.prompting.nouns import default_nouns
from clipvqa.prompting.tags import question_of, read_tags, rivals_of

DISTINCT = "penguin/puffin shark/stingray dog/cat car/bus"
COMPATIBLE = "shark/fish shark/animal shark/sharks couch/sofa bike/bicycle dog/puppy dog/pet cat/kitten flower/rose"
COMPATIBLE += " zebra/mammal insect/butterfly clothing/hat helmet/hard_hat car/red_car dog/car man/woman beach/kitchen"


@pytest.mark.parametrize("pair", f"{DISTINCT} {COMPATIBLE}".split())
def test_only_things_that_are_known_to_differ_compete(pair):
    assert any(rivals_of(pair.split("/"), default_lexicon(), default_nouns()).values()) == (pair in DISTINCT.split())


@pytest.mark.parametrize(
    "text", ["shark\r\npenguin\r\n", "Tag\nshark\n\npenguin\nShark", "[Sea]\nFish|shark\n\t{sharks}\npenguin"]
)
def test_a_file_of_tags_as_people_save_it(tmp_path, text):
    (tmp_path / "tags.txt").write_text(text)
    assert read_tags(tmp_path / "tags.txt") == read_tags("shark; penguin,") == ("shark", "penguin")


def test_each_tags_question_and_unusable_tags():
    found = [question_of(tag, default_lexicon()).question for tag in ("Owls", "Christmas", "blurry", "no people")]
    assert found == ["Is there an owl?", "Is there christmas?", "Is it blurry?", "Is there no people?"]
    for given in ("lists/tags", "gone.txt", " , "):
        with pytest.raises(ClipVQAError):
            read_tags(given)
    with pytest.raises(ClipVQAError, match="names no thing"):
        question_of("3", default_lexicon())
