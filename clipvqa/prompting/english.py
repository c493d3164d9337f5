"""Closed word classes and inflection. lemminflect would add half a second to every cached answer."""

import re
from functools import cache, lru_cache

from clipvqa.tables.vocabulary import default_vocabulary

BE = frozenset("is are was were am".split())
DO = frozenset("do does did".split())
HAVE = frozenset("has have had".split())
MODALS = frozenset("can could will would shall should may might must".split())
AUXILIARIES = BE | DO | HAVE | MODALS
WH_WORDS = frozenset("what which who whom whose where when why how".split())
ARTICLES = frozenset("a an the".split())
DEMONSTRATIVES = frozenset("this that these those".split())
POSSESSIVES = frozenset("my your his her its our their".split())
PRONOUNS = frozenset("i you he she it we they there".split())
DETERMINERS = ARTICLES | DEMONSTRATIVES | POSSESSIVES | frozenset("any some all both each every".split())
COLORS = frozenset("red orange yellow green blue purple pink brown black white gray grey silver gold".split())
ADJECTIVES = COLORS | frozenset(  # common ones that no ending gives away
    """big small large little tall short long high low old new young full empty wet dry clean dirty hot cold warm open
    dark light bright clear calm sharp tan beige ripe fresh raw wild male female real fake good bad sad safe alive dead
    asleep awake alone lit broken wooden round square flat thick thin wide narrow""".split()
)
PARTICLES = frozenset("up down out off away back".split())
PREPOSITIONS = frozenset(
    """aboard about above across against along alongside among amongst around at atop before behind below beneath beside
    besides between beyond by during for from in inside into like near next of on onto outside over through throughout
    to toward towards under underneath upon with within without""".split()
)

_IRREGULAR_PAST = dict(
    pair.split(":")
    for pair in """be:was beat:beat become:became begin:began bend:bent bite:bit blow:blew break:broke bring:brought
    build:built buy:bought catch:caught choose:chose come:came cost:cost cut:cut dig:dug do:did draw:drew drink:drank
    drive:drove eat:ate fall:fell feed:fed feel:felt fight:fought find:found fit:fit fly:flew forget:forgot freeze:froze
    get:got give:gave go:went grow:grew hang:hung have:had hear:heard hide:hid hit:hit hold:held hurt:hurt keep:kept
    know:knew lay:laid lead:led leave:left let:let lie:lay light:lit lose:lost make:made mean:meant meet:met pay:paid
    put:put read:read ride:rode ring:rang rise:rose run:ran say:said see:saw sell:sold send:sent set:set shake:shook
    shine:shone shoot:shot shut:shut sing:sang sink:sank sit:sat sleep:slept slide:slid speak:spoke spend:spent
    spin:spun stand:stood steal:stole stick:stuck strike:struck sweep:swept swim:swam swing:swung take:took
    teach:taught tear:tore tell:told think:thought throw:threw wake:woke wear:wore win:won write:wrote""".split()
)
_ALWAYS_PLURAL = frozenset(
    """scissors pliers tongs tweezers binoculars glasses sunglasses eyeglasses goggles pants trousers jeans shorts
    pajamas overalls tights clothes headphones earphones stairs electronics fries gas canvas lens christmas series
    species news cactus bus""".split()
)
_SINGULARS = [  # the likelier first
    (r"people$", "person"),
    (r"children$", "child"),
    (r"(?<!ra)(?<!speci)men$", "man"),
    (r"^(m|l)ice$", r"\1ouse"),
    (r"^(f|t|g)ee(t|th|se)$", r"\1oo\2"),
    (r"^oxen$", "ox"),
    (r"^cacti$", "cactus"),
    (r"^buss?es$", "bus"),
    (r"(?<=\w\w)(?<!rown|ooth|hood|self|zomb)ies$", "y"),
    (r"(?<=kni)ves$|(?<=wi)ves$", "fe"),
    (r"(?<=l)ves$|(?<=ea)ves$|(?<=oa)ves$|(?<=oo)ves$|(?<=scar)ves$", "f"),
    (r"(?<=ss)es$|(?<=[cs]h)es$|(?<=x)es$|(?<=[atgr]o)es$|(?<=[^o]us)es$|(?<=lens)es$", ""),
    (r"(?<=\w\w)s$", ""),
]
_WORD = re.compile(r"\[mask\]|\w+(?:[-'.:/&]\w+|,\d{3})*'?|\S")


def words_of(text: str) -> list[str]:
    return _WORD.findall(text)


def join_words(words: list[str]) -> str:
    text = re.sub(r" (?=[,.;:?!%)]|'s\b|n't\b|'(?: |$))|(?<=[($#]) ", "", " ".join(words))
    return re.sub(r'" ([^"]*?) ?"', r'"\1"', text)


def inflect(verb: str, auxiliary: str) -> str:
    """The form that a verb takes when `do`, `does` or `did` is dropped."""
    if auxiliary == "does":
        if verb in ("have", "has"):
            return "has"
        if re.search(r"[^aeiou]y$", verb):
            return verb[:-1] + "ies"
        if re.search(r"(ss|sh|ch|x|z|[^o]o|cus)$", verb):
            return verb + "es"
        return verb if verb.endswith("s") else verb + "s"
    if auxiliary == "did":
        if verb in _IRREGULAR_PAST or re.search(r"[^e]ed$", verb) or verb in _IRREGULAR_PAST.values():
            return _IRREGULAR_PAST.get(verb, verb)
        if re.search(r"[^aeiou]y$", verb):
            return verb[:-1] + "ied"
        if re.fullmatch(r"[^aeiou]*[aeiou][^aeiouwxy]|occur|prefer|refer", verb):
            return verb + verb[-1] + "ed"
        return verb.removesuffix("e") + "ed"
    return verb


def stem(word: str) -> str:
    """Enough of a word to see that "dogs" repeats "dog", and "skiing" repeats "ski"."""
    word = word.removesuffix("'s").removesuffix("'")
    return re.sub(r"(?<=\w{3})(ing|ed|es|s|e)$", "", word)


@lru_cache(maxsize=1 << 16)
def content_stems(text: str) -> frozenset[str]:
    return frozenset(
        stem(word) for word in words_of(text.lower()) if word not in DETERMINERS | PREPOSITIONS | AUXILIARIES
    )


def singular(phrase: str) -> str:
    """With its last word in the singular. Where the rules allow two, the default vocabulary knows which is a word."""
    before, space, word = phrase.rpartition(" ")
    is_pair = word in _ALWAYS_PLURAL and (word != "glasses" or before in ("", "eye", "sun", "reading", "safety"))
    if is_pair or re.search(r"(ss|[^n]us|[^kxw]is|'s)$", word):
        return phrase
    forms = [re.sub(ending, new, word) for ending, new in _SINGULARS if re.search(ending, word)] or [word]
    return before + space + next((form for form in forms if form in _known_words()), forms[0])


def with_article(thing: str) -> str:
    if thing.rpartition(" ")[2] in _ALWAYS_PLURAL - {"bus", "lens", "cactus", "canvas"}:
        return thing
    return f"{'an' if re.match(r'[aeio]|u(?!ni|s|te|k)', thing) else 'a'} {thing}"


@cache
def _known_words() -> frozenset[str]:
    return frozenset(word for answer in default_vocabulary() for word in answer.split())
