"""Write templates/general_words.txt from WordNet 3.0: python benchmarks/general_words.py [WORDNET_FOLDER]

A general word gets the commonest nouns of the default vocabulary that have one of their first senses below it. A word
that WordNet's counts show to be mostly a verb or an adjective is left out, as is one that means something else in a
photo.
"""

import sys
from collections import Counter
from functools import cache
from pathlib import Path

from clipvqa.prompting.english import singular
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

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "/usr/share/wordnet")


def records(name: str) -> list[list[str]]:
    return [line.partition("|")[0].split() for line in (folder / name).read_text().splitlines() if line[0] != " "]


senses = {fields[0]: fields[-int(fields[2]) :] for fields in records("index.noun")}
parents = {f[0]: [f[n + 1] for n, mark in enumerate(f) if mark == "@"] for f in records("data.noun")}
uses = Counter()
for key, _, count in records("cntlist.rev"):
    word, _, part = key.partition("%")
    uses[word, part[0] == "1"] += int(count)


@cache
def above(sense: str) -> frozenset[str]:
    return frozenset([sense]).union(*map(above, parents[sense]))


def narrower(names: list[str], roots: str, depth: int, left_out: str) -> list[str]:
    tops = {senses[word][int(number) - 1] for word, number in (root.split(".") for root in roots.split())}
    words = dict.fromkeys(singular(answer) for answer in default_vocabulary())
    nouns = {w: key for w in words if (key := w.replace(" ", "_")) in senses and uses[key, True] >= uses[key, False]}
    fitting = [
        word for word, key in nouns.items() if any(tops & above(s) for s in senses[key][:depth]) and len(word) > 2
    ]
    return [word for word in fitting if nouns[word] not in left_out.split() and word not in names][
        : MOST_PEOPLE if "person" in names else MOST
    ]


path = Path(__file__).parents[1] / "templates" / "general_words.txt"
lines = [f"{names}: {', '.join(narrower(names.split(', '), *how))}" for names, how in GENERAL.items()]
header = path.read_text().partition("\n\n")[0] if path.exists() else ""
path.write_text("\n".join([header, "", *lines, ""]))
