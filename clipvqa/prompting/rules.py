"""The parse route: rules that turn a question's dependency tree into a statement."""

from dataclasses import replace

from clipvqa.prompting.clause import NOMINALS, Clause, Tree, is_participle, split_clause, texts
from clipvqa.prompting.english import (
    AUXILIARIES,
    BE,
    DEMONSTRATIVES,
    DETERMINERS,
    DO,
    PARTICLES,
    PREPOSITIONS,
    PRONOUNS,
    WH_WORDS,
    join_words,
    words_of,
)
from clipvqa.prompting.question import SLOT

Words = list[str]

_KINDS = ("kind", "kinds", "type", "types", "sort", "breed", "brand", "style", "species")
_ATTRIBUTES = frozenset(
    """color colors shape size pattern brand make model breed gender sex race ethnicity nationality age material style
    number flavor height condition species type kind language""".split()
)
_SOME = {"any": "some", "anyone": "someone", "anybody": "somebody", "anything": "something"}
_EVERY = {"any": "all", "anyone": "everyone", "anybody": "everybody", "anything": "everything"}
_NONE = {"anyone": "no one", "anybody": "nobody", "anything": "nothing", "someone": "no one", "something": "nothing"}
_LEADS_TO_SLOT = {"why": ["because", "of"], "how": ["by"], "where": [], "when": []}


def polar_statement(tree: Tree) -> tuple[Words, Words] | None:
    """The statement that "yes" asserts, and its negation."""
    clause = _polar_clause(tree)
    if clause is None:
        return None
    if clause.negative or texts(clause.predicate[:1]) == ["not"]:  # "is the man in red not smiling" asks about that
        positive = replace(clause, predicate=clause.predicate[not clause.negative :], negative=False)
        return affirm(positive.statement(negate=True)), _for_all(positive.statement())
    return affirm(clause.statement()), negate(clause.statement(negate=True), clause.statement())


def affirm(statement: Words) -> Words:
    return [_SOME.get(word, word) for word in statement]


def _for_all(statement: Words) -> Words:
    """The opposite of "someone is not smiling" is "everyone is smiling"."""
    return [_EVERY.get(statement[0], statement[0]), *statement[1:]]


def negate(with_not: Words, statement: Words) -> Words:
    """English prefers "there is no dog" and "no one is here" to the same with "not"."""
    if statement[0] in _NONE:
        return [*_NONE[statement[0]].split(), *statement[1:]]
    if statement[0] == "any":
        return ["none" if statement[1] == "of" else "no", *statement[1:]]
    if statement[0] == "there" and len(statement) > 3 and statement[1] in BE:
        first = statement[2]
        if first in _NONE:
            return [*statement[:2], *_NONE[first].split(), *statement[3:]]
        if first in ("a", "an", "any", "some") and statement[3] not in ("lot", "few", "of"):
            return [*statement[:2], "no", *statement[3:]]
    return with_not


def open_statement(tree: Tree) -> Words | None:
    """The statement with a slot, for a question that has a wh-word or already holds the slot of "A or B"."""
    words = texts(tree)
    if SLOT in words:
        clause = _polar_clause(tree)
        return clause.statement() if clause else ["it", "is", SLOT] if words == [SLOT] else None
    wh = next((at for at, word in enumerate(words) if word in WH_WORDS), None)
    if wh is None:
        return [*words, SLOT] if words[-1] in AUXILIARIES | PREPOSITIONS else None
    if not set(words[:wh]) <= PREPOSITIONS:
        return _in_place(words, wh)
    verb = _finite_verb(tree, wh)
    fronted, phrase = words[:wh], words[wh:verb]
    inverted = verb < len(tree) and words[verb] in AUXILIARIES
    clause = split_clause(tree, verb, needs_predicate=phrase == ["why"]) if inverted else None
    if clause and clause.auxiliary not in BE and not clause.predicate:
        clause = None  # "who has a hat"
    if phrase[:2] in (["how", "many"], ["how", "much"]):
        return _amount(fronted, phrase, clause, tree[verb:])
    if phrase[0] in _LEADS_TO_SLOT:
        return _circumstance(phrase, clause) if clause else None
    if len(phrase) == 1:
        return _thing(fronted, clause, words[verb:])
    if phrase[0] == "whose":
        return _insert(clause, [*fronted, SLOT, "'s", *phrase[1:]]) if clause else [SLOT, "'s", *words[wh + 1 :]]
    return _named_thing(fronted, tree[wh + 1 : verb], clause, tree[verb:])


def _polar_clause(tree: Tree) -> Clause | None:
    if tree[0].text in AUXILIARIES:
        return split_clause(tree, 0, needs_predicate=True)
    at = next((at for at, word in enumerate(tree[:-1]) if word.text in AUXILIARIES - {"has", "have", "had"}), None)
    return Clause(tree[at].text, tree[:at], tree[at + 1 :]) if at else None  # "the sky is blue?"


def _finite_verb(tree: Tree, wh: int) -> int:
    """Where the wh-phrase ends."""
    after = range(wh + 1, len(tree))
    if tree[wh].text in ("who", "whom") or (wh + 1 < len(tree) and tree[wh + 1].text in AUXILIARIES):
        return wh + 1
    auxiliary = next((at for at in after if tree[at].text in AUXILIARIES and tree[at - 1].text != "that"), len(tree))
    for at in after:
        finite = tree[at].xpos in ("VBZ", "VBP", "VBD") and tree[at].upos == "VERB"
        if finite and auxiliary == len(tree) and tree[at - 1].text not in {"many", "of"} | DETERMINERS:
            return at
    return auxiliary


def _in_place(words: Words, wh: int) -> Words | None:
    """A question that was never inverted: "the cake is cut into how many pieces"."""
    if words[wh : wh + 2] == ["how", "many"]:
        return [*words[:wh], SLOT, *words[wh + 2 :]]
    return [*words[:wh], SLOT, *words[wh + 1 :]] if words[wh] in ("what", "who", "where") else None


def _amount(fronted: Words, phrase: Words, clause: Clause | None, rest: Tree) -> Words:
    counted, words = [SLOT, *phrase[2:]], texts(rest)
    if not rest:
        return ["there", "are", *counted]
    if words[0] in BE and words[1:2] == ["there"]:
        return ["there", words[0], *counted, *words[2:]]
    if words[0] in BE and len(words) > 1 and words[1] in PREPOSITIONS | {"here"} and phrase[2:3] != ["of"]:
        return ["there", words[0], *counted, *words[1:]]
    if clause is None or (not clause.predicate and words[1] not in DETERMINERS | PRONOUNS):  # "how many are metal"
        return [*counted, *words]
    return _insert(clause, [*fronted, *counted])


def _circumstance(phrase: Words, clause: Clause) -> Words:
    """Where, when, why and how."""
    statement = clause.statement()
    if phrase == ["how", "old"]:
        return ["the", "age", "of", *texts(clause.subject), clause.auxiliary, SLOT]
    if len(phrase) > 1:
        return [*statement, SLOT, *phrase[1:]]
    if phrase == ["how"] and (not clause.predicate or statement[-1].rstrip("s") in ("feel", "feeling", "look")):
        return [*statement, SLOT]
    if phrase == ["where"] and not clause.predicate and statement[-2] in PREPOSITIONS:
        return [*statement[:-2], clause.auxiliary, statement[-2], SLOT]
    return [*statement, *_LEADS_TO_SLOT[phrase[0]], SLOT]


def _thing(fronted: Words, clause: Clause | None, rest: Words) -> Words | None:
    """A bare "what" or "who"."""
    if clause is None:
        return [SLOT, *rest] if rest else None
    if texts(clause.predicate[:1]) == ["doing"]:
        return [*texts(clause.subject), clause.auxiliary, SLOT, *texts(clause.predicate[1:])]
    return _insert(clause, [*fronted, SLOT])


def _named_thing(fronted: Words, noun: Tree, clause: Clause | None, rest: Tree) -> Words | None:
    """ "What" or "which" with a noun, which becomes the subject: "the sport they are playing is [mask]"."""
    name, words = texts(noun), texts(rest)
    if name[0] == "of":
        return _insert(clause, [*fronted, SLOT]) if clause else [SLOT, *words]
    if name[0] in _ATTRIBUTES and len(name) > 1 and name[1] not in PREPOSITIONS | {"and", "scheme"}:
        name = [name[0], "of", *name[1:]]  # "what color socks"
    head = next((at for at, word in enumerate(name) if word in PREPOSITIONS), len(name)) - 1
    copula = "are" if noun[min(head, len(noun) - 1)].xpos == "NNS" else "is"
    if not rest:
        return ["the", *name, copula, SLOT]
    if clause is None:
        if words[0] in BE and len(words) > 1 and (words[1] in PREPOSITIONS or is_participle(rest, 1)):
            return ["the", *name, *words[1:], copula, SLOT]
        return ["the", *name, "that", *words, copula, SLOT]
    clause = _unstrand(clause)
    subject = texts(clause.subject)
    if fronted:
        return ["the", *name, *fronted, "which", *clause.statement(), copula, SLOT]
    if subject == ["there"]:
        return ["the", *name, *(texts(clause.predicate) or subject), copula, SLOT]
    if clause.predicate and (subject != ["it"] or any(word.upos == "VERB" for word in clause.predicate)):
        return ["the", *name, *clause.statement(), copula, SLOT]
    if subject == ["it"]:
        return ["the", *name, *texts(clause.predicate), copula, SLOT]
    if subject[0] in DEMONSTRATIVES and len(subject) == 1 and (len(name) > 1 or name[0] not in _ATTRIBUTES):
        return ["this" if name[0] in _KINDS and copula == "is" else subject[0], *name, copula, SLOT]
    return ["the", *name, "of", *subject, copula, SLOT]


def _unstrand(clause: Clause) -> Clause:
    """Move a preposition that lacks its object out of the subject: "what is the cat on top of"."""
    subject = clause.subject
    if clause.predicate or len(subject) < 2 or subject[-1].text not in PREPOSITIONS:
        return clause
    ending = " ".join(texts(subject[-3:]))
    size = 3 if ending in ("on top of", "in front of", "in back of") else 2 if ending.endswith("next to") else 1
    size += size == 1 and len(subject) > 2 and subject[-2].upos == "ADJ"
    return replace(clause, subject=subject[:-size], predicate=subject[-size:])


def _insert(clause: Clause, answer: Words) -> Words:
    """The statement, with the wh-phrase back where it was taken from."""
    clause = _unstrand(clause)
    statement = clause.statement()
    at = len(statement) - len(clause.predicate) + _gap(clause.predicate, clause.auxiliary)
    return [*statement, *answer] if answer[0] in PREPOSITIONS else [*statement[:at], *answer, *statement[at:]]


def _gap(predicate: Tree, auxiliary: str) -> int:
    """After a stranded preposition, or else after the last verb that has no object."""
    words = texts(predicate)
    if not words:
        return 0
    if words[-1] in PREPOSITIONS - {"on"} or words[-1] == "as" or (words[-1] == "on" and words[0] != "have"):
        return len(words)
    for at, word in enumerate(words[:-1]):
        compound = word in ("next", "from", "inside", "outside") or words[at + 1] in ("of", "to")
        if word in PREPOSITIONS and words[at + 1] in PREPOSITIONS and not compound:
            return at + 1
    if words[0] in ("think", "suppose") and len(words) > 2:  # the gap is in the clause that follows
        return 1 if words[1] in AUXILIARIES else len(words)
    at = 1 if auxiliary in DO or predicate[0].upos not in NOMINALS else 0
    while at < len(words):
        if words[at] in PARTICLES or words[at] in ("be", "been") or words[at - 1] in ("be", "been", "being"):
            at += 1
        elif words[at] == "to" and at + 1 < len(words) and words[at + 1] not in DETERMINERS:
            has_object = at + 2 < len(words) and words[at + 2] not in PREPOSITIONS and words[at + 1] != "be"
            if has_object:  # "using ... to cut the cake"
                break
            at += 2
        else:
            break
    return at


def negation_of(statement: str) -> str:
    """Without a parse."""
    words = words_of(statement.lower())
    at = next((at + 1 for at, word in enumerate(words) if word in AUXILIARIES - {"has", "have", "had"}), None)
    if at is None or "not" in words or {"who", "which"}.intersection(words[:at]):
        return f"it is not true that {join_words(words)}"
    return join_words(negate([*words[:at], "not", *words[at:]], words))
