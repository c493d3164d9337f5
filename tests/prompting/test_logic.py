"""From a question as people type it to what is sought."""

import random
import shutil

import pytest
from conftest import ROOT

from clipvqa import ClipVQAError, Item
from clipvqa.errors import RowError
from clipvqa.prompting.english import singular
from clipvqa.prompting.lexicon import default_lexicon, read_lexicon
from clipvqa.prompting.query import read_query
from clipvqa.prompting.subjects import subjects_of


def request(question, **fields):
    return read_query(Item("", question, **fields), {}, default_lexicon())


@pytest.mark.parametrize(
    "typed",
    """Is there a dog in this photo?|Can you see a dog?|Does this picture contain any dogs?|Is a dog visible?
    Is a dog in the image?|Are there any dogs here?|Is there a dog? Please answer yes or no.|IS THERE A DOG
    Question: Is there a dog in this picture? Answer:|Answer yes or no: is there a dog?|Is there a dog (yes/no)?
    Is there a dog? (y/n)|Tell me whether there is a dog in the photo.|Any dogs?|dog present?|Is there a dog or not?
    Could you please check if the image contains a dog?|Do you see any dogs anywhere in the picture?
    In this image, is there a dog?|Is there at least one dog?|Is this a photo of a dog?|Isn't there a dog?
    Does a dog appear in the photo?|Can a dog be seen in this image?|Look at the photo. Is there a dog?
    Is there a dog? Answer the question using a single word or phrase.|Hi, is there a dog in it? Thanks!
    I wonder if there's a dog|Does the photo have a dog in it?|Are dogs present?|Is there a dog, too?
    Does there appear to be a dog?|Is this image showing a dog?|Has this photo got a dog?|Can you identify a dog?
    Is there a dog in this screenshot?|Tell me if a dog appears in the photo|Is there a dog answer yes or no
    Isn't a dog in the photo?|Is there a dog in your photo right now?|1. Is there a dog?""".replace(
        "\n    ", "|"
    ).split("|"),
)
def test_every_wording_is_one_question(typed):
    found, plain = request(typed), request("Is there a dog?")
    assert (found.question, found.sought) == (plain.question, plain.sought)


LOGIC = [
    ("Is anyone in the photo?", "person"),
    ("Is the stop sign in the photo?", "stop sign"),
    ("Is the red car in the picture?", "red car"),
    ("Is there a person in here?", "person"),
    ("Is anyone in it?", "person"),
    ("Does this have a person in it?", "person"),
    ("Are there any people in the photo, even partially?", "person"),
    ("Is there a big, black dog?", "big black dog"),
    ("Is there a black and tan dog?", "black and tan dog"),
    ("Are there any dogs, cats, etc.?", "dog or cat"),
    ("Is there a vehicle (car, bus, truck)?", "vehicle or car or bus or truck"),
    ("Is there a dog on a sofa or bed?", "dog on a sofa or dog on bed"),
    ("Is someone riding a bike or a horse?", "person riding a bike or person riding a horse"),
    ("Is there a small or large dog?", "small dog or large dog"),
    ("Is there a red, green or blue car?", "red car or green car or blue car"),
    ("Is there a tennis or soccer ball?", "tennis ball or soccer ball"),
    ("Is there a dog or teddy bear?", "dog or teddy bear"),
    ("Is there a bus on the road or a parking meter?", "bus on the road or parking meter"),
    ("Is there a dog or a cat or both?", "dog or cat"),
    ("Is there a dog or is there a cat?", "dog or cat"),
    ("Is there a dog or other animal?", "dog or animal"),
    ("Is a dog missing from the photo?", "no dog"),
    ("Is this a birthday present?", "birthday present"),
    ("Is there a dog? | yes, no, n/a", "dog"),
    ("Is this a kitchen?", "kitchen"),
    ("Is it not a teddy bear?", "no teddy bear"),
    ("Is someone eating?", "person eating"),
    ("Are there any people riding horses?", "person riding horses"),
    ("Are there red cars?", "red car"),
    ("Is there a black and white dog?", "black and white dog"),
    ("Is there a no parking sign?", "no parking sign"),
    ("Is there a pair of scissors?", "scissors"),
    ("Are there dining tables?", "dining table"),
    ("Is there a watering can?", "watering can"),
    ("Is this a photo without a dog?", "no dog"),
    ("Does the photo not contain a dog?", "no dog"),
    ("Is there nobody in the picture?", "no person"),
    ("Is the photo free of people?", "no person"),
    ("Is there a dog or a cat?", "dog or cat"),
    ("Is there a dog, a cat or a bird?", "dog or cat or bird"),
    ("Is there a dog, a cat, and a bird?", "dog and cat and bird"),
    ("Are there both a person and a car?", "person and car"),
    ("Are a dog and a cat both present?", "dog and cat"),
    ("Is there an animal but no person?", "animal and no person"),
    ("Is there a car without any people?", "car and no person"),
    ("Is there neither a dog nor a cat?", "no (dog or cat)"),
    ("Are there no dogs or cats?", "no (dog or cat)"),
    ("Is there no dog and no cat?", "no dog and no cat"),
    ("Is there either a bus or a truck, but no car?", "(bus or truck) and no car"),
    ("Is there a dog or a cat but not both?", "(dog or cat) and no (dog and cat)"),
    ("Is there a red or blue car?", "red car or blue car"),
    ("Is there a dog or a cat on the sofa?", "dog on the sofa or cat on the sofa"),
    ("Is someone eating or drinking?", "person eating or person drinking"),
]


@pytest.mark.parametrize(("typed", "logic"), LOGIC)
def test_the_logic_and_its_template_asked_again(typed, logic):
    found = request(typed)
    assert (str(found.sought), found.question.kind) == (logic, "yes/no")
    assert request(typed, template=found.template.text.capitalize()) == found


@pytest.mark.parametrize(
    "typed",
    [
        "Is this a dog or a cat?",
        "Is this a photo of a dog or a cat?",
        "Is there a dog or a cat? | dog, cat",
        "Is there more than one dog?",
        "Are there two dogs?",
        "Is there anything on the table?",
        "Is there a dog not on a leash?",
        "Does it have wheels?",
        "Is this a boy or girl?",
        "Is there a dog, a cat, or neither?",
        "Is the boy opening a present?",
        "Is the man looking around?",
        "Is the man happy in the photo?",
        "Is it a sunny day?",
        "Is the dog asleep?",
    ],
)
def test_other_questions_seek_nothing(typed):
    assert request(typed).sought is None


@pytest.mark.parametrize(
    ("typed", "template", "negated"),
    [
        ("Is there a person in the photo?", "There is a person in the photo.", "There is no person in the photo."),
        ("Does the image contain a person?", "The image contains a person.", "The image does not contain a person."),
        ("Can you see any people?", "You can see some people.", "You can not see any people."),
        ("Is anyone eating?", "Someone is eating.", "No one is eating."),
        ("Is there a dog or a cat?", "There is a [mask].", None),
        ("Is it day or night?", "It is [mask].", None),
        ("Is it blurry?", "It is blurry.", "It is not blurry."),
    ],
)
def test_a_template_that_the_release_wrote_counts_as_unedited(typed, template, negated):
    assert request(typed, template=template, negated=negated) == request(typed)


def test_an_edited_template_is_obeyed():
    assert str(request("Is there a dog?", template="There is a puppy.").sought) == "puppy"
    for fields in ({"template": "A dog sleeps."}, {"template": "There is a dog.", "negated": "There is a cat."}):
        found = request("Is there a dog?", **fields)
        assert (found.sought, found.template.text) == (None, fields["template"])
    assert str(request("Is there a red car?", template="There is a car.").sought) == "car"
    assert str(request("Is there a car?", template="There is no car.").sought) == "no car"
    assert not request("Is it blurry?", template="The lens is dirty.").captions


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("What's in this picture?", "what is this?"),
        ("Is it cold in here?", "is it cold?"),
        ("Is everyone in the photo?", "is everyone visible?"),
        ("What is in the picture?", "what is this?"),
        ("What animal can you see in this photo?", "what animal is this?"),
        ("How many people are in the picture?", "how many people are there?"),
        ("How many dogs do you see?", "how many dogs are there?"),
        ("What is the man in the picture holding?", "what is the man holding?"),
        ("Q: Is the sky blue in the photo? A:", "is the sky blue?"),
        ("What color is the bus? Answer briefly.", "what color is the bus?"),
        ("What is in the picture frame?", "what is in the picture frame?"),
        ('Does the sign say "in the photo"?', 'does the sign say "in the photo"?'),
        ("What is the answer?", "what is the answer?"),
        ("Look at the table. What is that?", "look at the table. what is that?"),
    ],
)
def test_wrappers_go_and_the_rest_stays(typed, plain):
    assert request(typed).question.text == plain


@pytest.mark.parametrize(
    ("typed", "options"),
    [
        ("Is it a dog, a bear, or neither?", ("dog", "bear", "neither")),
        ("Is it a dog, a polar bear or something else?", ("dog", "polar bear", "something else")),
        ("Is this a red car, a blue van, or other?", ("red car", "blue van", "other")),
        ("Is it a dog, cat, horse or none of these?", ("dog", "cat", "horse", "none of these")),
        ("Is it a dog, a bear, or a cat?", ("dog", "bear", "cat")),
        ("Is this, in your opinion, a cat or a dog?", ("cat", "dog")),
        ("Ring, bracelet or watch?", ("ring", "bracelet", "watch")),
    ],
)
def test_a_list_keeps_all_its_options(typed, options):
    assert request(typed).question.options == options


@pytest.mark.parametrize(
    ("typed", "first"),
    [
        ("Is the photo blurry?", "an out of focus photo"),
        ("Is this picture not blurred?", "a photo in focus"),
        ("Was the photo taken at night?", "a photo taken at night"),
        ("Is it day or night?", "a photo taken during the day"),
        ("What time of day is it? | Night, Day", "a photo taken at night"),
        ("Is this a black and white photo?", "a black and white photo"),
        ("Is this pic in black and white or color?", "a black and white photo"),
        ("Is the photo old?", "an old photo"),
        ("Is it a bit blurry?", "an out of focus photo"),
        ("Blurry?", "an out of focus photo"),
        ("Is it dark outside?", "a low light photo"),
        ("Is the photo in focus or out of focus?", "a photo in focus"),
        ("Is it day, night, or neither?", "a photo taken during the day"),
        ("Is this a light or dark beer?", None),
        ("Is this chocolate dark or light?", None),
        ("What shade is my shirt? | dark, light", None),
        ("Is the shirt dark or light?", None),
        ("Is the dog black and white?", None),
    ],
)
def test_qualities_of_the_whole_photo(typed, first):
    assert next((side[0] for side in request(typed).captions), None) == first


@pytest.mark.parametrize(
    ("typed", "subjects"),
    [
        ("What color is the bus?", ("bus",)),
        ("What is the color of the man's shirt?", ("man",)),
        ("What does the stop sign say?", ("stop sign",)),
        ("What animal is this?", ("animal",)),
        ("What animal is this? | dog, cat", ("dog", "cat")),
        ("Is this a dog or a cat?", ("dog", "cat")),
        ("What is the weather like?", ()),
        ("What season is it? | summer, winter", ()),
    ],
)
def test_what_a_question_takes_for_granted(typed, subjects):
    found = request(typed)
    assert subjects_of(found.question, found.choices or found.question.options, default_lexicon()) == subjects


def test_singulars():
    pairs = "buses bus,skis ski,knives knife,cookies cookie,puppies puppy,tomatoes tomato,shoes shoe,benches bench,"
    pairs += "women woman,mice mouse,geese goose,sheep sheep,gloves glove,glasses glasses,tennis tennis,bus bus"
    assert [singular(pair.split()[0]) for pair in pairs.split(",")] == [pair.split()[1] for pair in pairs.split(",")]


def test_any_string_of_words_reads_or_fails_its_row():
    words = "is are there a any no not or and but without neither both , dog red in the photo visible ? answer : you"
    rng = random.Random(0)
    for _ in range(5000):
        start = rng.choice(["is there", "is", "what", "can you see", "is it", ""])
        try:
            found = request(" ".join([start, *rng.choices(words.split(), k=rng.randint(1, 7))]))
        except RowError as error:
            assert "empty" in str(error)
        else:
            assert found.question.core
            assert not found.sought or all(map(str.strip, found.sought.things))


def test_general_words_and_qualities_are_files_to_edit(tmp_path):
    (tmp_path / "general_words.txt").write_text("# Mine\n\nPests, Vermin: Rats; mice,\n", encoding="utf-16")
    assert read_lexicon(tmp_path).words("vermin") == ("pest", "rat", "mouse")
    assert read_lexicon(tmp_path).scales == default_lexicon().scales
    for name, text in {"general_words.txt": "pest rat", "qualities.toml": '[focus]\n"blurry" = ["a blur"]'}.items():
        (tmp_path / name).write_text(text)
        with pytest.raises(ClipVQAError, match=name):
            read_lexicon(tmp_path)
        shutil.copy(ROOT / "templates" / name, tmp_path)
