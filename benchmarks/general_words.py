"""Write general_words.txt, things.txt and kinds.txt from WordNet 3.0: python benchmarks/general_words.py [FOLDER]

A general word gets the commonest nouns of the default vocabulary that have one of their first senses below it. A word
that WordNet's counts show to be mostly a verb or an adjective is left out, as is one that means something else in a
photo. The things are the nouns that the default model's tokenizer has as one piece, and all animals.

Roles such as "skier" are not among the words for a person, since they match their scene with nobody in it.
"""

import sys
import textwrap
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

from clipvqa import Pipeline
from clipvqa.encoders.text_tower import published_tokenizer
from clipvqa.prompting.english import ADJECTIVES, AUXILIARIES, DETERMINERS, PARTICLES, PREPOSITIONS, PRONOUNS, singular
from clipvqa.tables.vocabulary import default_vocabulary

MOST = 32
MOST_PEOPLE = 5  # the next ones are roles, and "skier" or "conductor" matches snow or a train with nobody there
GENERAL = {  # a word with its synonyms: its senses in WordNet, how many of a noun's senses count, and those left out
    "person, human, human being": ("person.1", 1, "hot_dog blonde photographer controller"),
    "child, kid": ("juvenile.1 child.2", 3, "monkey puppy"),
    "animal, creature": ("animal.1", 2, "male female beef adult teal skate head giant snowbird queen feeder poster"),
    "bird": ("bird.1", 2, "teal snowbird"),
    "vehicle": (
        "vehicle.1 public_transport.1",
        3,
        "tower sausage balloon engine dugout commuter diner tank bark coach",
    ),
    "aircraft": ("aircraft.1", 1, "balloon"),
    "food": ("food.2 dish.2", 3, "bird goose mustard dish neck dodger saddle rack"),
    "fruit": ("edible_fruit.1", 3, ""),
    "vegetable, veggie": ("vegetable.1", 3, "fries french_fries mustard"),
    "meat": ("meat.1", 3, "bird goose neck saddle rack rabbit"),
    "dessert": ("dessert.1 cake.3", 3, ""),
    "drink, beverage": ("beverage.1", 3, "chocolate rose burgundy vintage old_fashioned"),
    "furniture": ("furniture.1", 3, "counter bar toilet_seat wheelchair"),
    "appliance": ("home_appliance.1", 3, ""),
    "electronics, electronic device": ("electronic_equipment.1 computer.1", 3, "notebook wireless website"),
    "utensil, cutlery, silverware": ("cutlery.2", 3, ""),
    "toy": ("plaything.1", 3, "teddy"),
    "clothing, clothes": ("garment.1", 3, "mac napkin fur teddy turtle"),
    "footwear": ("footwear.2", 3, ""),
    "headwear, headgear": ("headdress.1", 3, ""),
    "bag, luggage, baggage": ("bag.1 bag.4 baggage.1", 3, "trunk pocket"),
}
SORTS = {  # a noun goes to the first that has one of so many of its senses
    "person": ("person.1", 1),
    "animal": ("animal.1", 1),
    "worn": ("clothing.1 footwear.2 spectacles.1 jewelry.1 mask.1 harness.1 armor_plate.1 backpack.1", 1),
    "place": ("room.1 building.1 way.6 facility.1 location.1 geological_formation.1 body_of_water.1 area.5", 1),
    "thing": ("artifact.1 food.1 food.2 plant.2 plant_part.1 animal.1", 4),
}
CLOSED = (ADJECTIVES | AUXILIARIES | DETERMINERS | PARTICLES | PREPOSITIONS | PRONOUNS) - {"can", "orange", "light"}
NO_PLACE = "stairway.1 conduit.1 cage.1 storage_space.1 fixture.1"
ANYONE = "person human individual worker workman employee laborer labourer staff personnel"

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "/usr/share/wordnet")


def records(name: str) -> list[list[str]]:
    return [line.partition("|")[0].split() for line in (folder / name).read_text().splitlines() if line[0] != " "]


senses = {fields[0]: fields[-int(fields[2]) :] for fields in records("index.noun")}
parents = {f[0]: [f[n + 1] for n, mark in enumerate(f) if mark == "@"] for f in records("data.noun")}
lemmas = {f[0]: f[4 : 4 + 2 * int(f[3], 16) : 2] for f in records("data.noun")}
uses = Counter()
for key, _, count in records("cntlist.rev"):
    word, _, part = key.partition("%")
    uses[word, part[0] == "1"] += int(count)


@cache
def above(sense: str) -> frozenset[str]:
    return frozenset([sense]).union(*map(above, parents[sense]))


def is_below(word: str, roots: str, depth: int) -> bool:
    tops = {senses[top][int(number) - 1] for top, number in (root.split(".") for root in roots.split())}
    return any(tops & above(sense) for sense in senses[word][:depth])


def narrower(names: list[str], roots: str, depth: int, left_out: str) -> list[str]:
    words = dict.fromkeys(singular(answer) for answer in default_vocabulary())
    nouns = {w: key for w in words if (key := w.replace(" ", "_")) in senses and uses[key, True] >= uses[key, False]}
    fitting = [word for word, key in nouns.items() if is_below(key, roots, depth) and len(word) > 2]
    return [word for word in fitting if nouns[word] not in left_out.split() and word not in names][
        : MOST_PEOPLE if "person" in names else MOST
    ]


def other_names(word: str) -> list[str]:
    """Of its kinds, where they are in two words and neither is the word itself."""
    own = {sense for sense in senses[word][:2] if senses["artifact"][0] in above(sense)}
    kinds = [name.replace("_", " ") for sense in parents if own & {sense, *parents[sense]} for name in lemmas[sense]]
    return [name for name in dict.fromkeys(kinds) if len(name.split()) == 2 and word not in name and name.islower()][:6]


def wider(sense: str, word: str, listed: set[str]) -> set[str]:
    """The nearest listed words at or above a sense, with its synonyms."""
    own = {name for name in lemmas[sense] if name in listed and sense in senses[name][:2]}
    return own - {word} | (
        set() if own and word not in own else {w for up in parents[sense] for w in wider(up, "", listed)}
    )


def write(name: str, lines: list[str]) -> None:
    path = Path(__file__).parents[1] / "templates" / name
    path.write_text("\n".join([path.read_text().partition("\n\n")[0], "", *lines, ""]))


write(
    "general_words.txt", [f"{names}: {', '.join(narrower(names.split(', '), *how))}" for names, how in GENERAL.items()]
)
pieces = published_tokenizer(Pipeline().recipe.embedder.model.path)
adjectives = {fields[0] for fields in records("index.adj")}
common = {word for answer in default_vocabulary() for word in answer.split()}
sorts = {"anyone": ANYONE.split()} | {sort: [] for sort in SORTS}
for word in sorted(senses.keys() - set(ANYONE.split())):
    sort = next((sort for sort, how in SORTS.items() if is_below(word, *how)), None)
    is_known = word in common or sort == "animal" or pieces.piece_to_id(f"▁{word}") != pieces.unk_id()
    is_noun = (
        word not in adjectives or uses[word, True] > uses[word, False] or (word in common and not uses[word, False])
    )
    if sort == "person" and is_below(word, "device.1", 7) and uses[word, True] < 5:
        continue  # a monitor or a printer
    if sort == "place" and (is_below(word, "instrumentality.3", 2) or is_below(word, NO_PLACE, 1)):
        sort = "thing"
    if sort and word.isalpha() and len(word) > 1 and is_known and is_noun and word not in CLOSED:
        sorts[sort].append(word)
lines = [f"{sort}: {line}" for sort, own in sorts.items() for line in textwrap.wrap(" ".join(own), 110)]
write("things.txt", lines + [f"{word} = {', '.join(own)}" for word in sorts["worn"] if (own := other_names(word))])
roots = {senses[word][0] for word in ("chordate", "invertebrate", "clothing")} | {senses["instrumentality"][2]}
listed, kinds = {word for sort in ("animal", "worn", "thing") for word in sorts[sort]}, defaultdict(list)
for word in sorted(listed):
    own = [sense for sense in senses[word][:2] if roots & above(sense)]
    for wide in sorted({wide for sense in own for wide in wider(sense, word, listed)} or {"thing"}) if own else ():
        kinds[wide].append(word)
write(
    "kinds.txt",
    [f"{wide}: {line}" for wide, own in sorted(kinds.items()) for line in textwrap.wrap(" ".join(own), 100)],
)
