"""Keywords in an XMP packet. All else in it stays, and it records which of them are clipvqa's own."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from lxml import etree

VERSION = 1  # of the record
_SPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "clipvqa": "urn:clipvqa:xmp/",
}
# Each program prefers one of these, and then ignores the others. In the last two, a mark parts a path's levels.
_LISTS = {"dc:subject": ("Bag", ""), "lr:hierarchicalSubject": ("Bag", "|"), "digiKam:TagsList": ("Seq", "/")}
_EMPTY = f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{_SPACES["rdf"]}"/></x:xmpmeta>'
_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")

Keywords = Mapping[str, Sequence[str]]  # by the question that gives them


class Packet:
    """Raises ValueError if it is damaged."""

    def __init__(self, data: bytes = b"") -> None:
        parser = etree.XMLParser(resolve_entities=False, no_network=True, huge_tree=True)
        try:
            self._tree = etree.fromstring(data.rstrip(b"\0 \r\n").lstrip() or _EMPTY, parser).getroottree()
        except etree.XMLSyntaxError as error:
            raise ValueError("it is damaged") from error
        if not (top := self._find("//rdf:RDF")) or self._tree.docinfo.doctype:
            raise ValueError("it is no XMP")
        self._top, stored = top[0], self._find("//clipvqa:Record/text() | //@clipvqa:Record")
        self.record: dict[str, Any] = json.loads(stored[0]) if stored else {"version": VERSION, "keywords": {}}
        if not isinstance(self.record, dict) or self.record.get("version") != VERSION or "keywords" not in self.record:
            raise ValueError("another version of clipvqa wrote it")

    def listed(self, name: str = "dc:subject") -> list[str]:
        return [str(text) for text in self._find(f"//rdf:RDF/*/{name}/*/rdf:li/text() | //rdf:RDF/*/@{name}")]

    def inherit(self, other: "Packet") -> None:
        """A new sidecar takes the photo's own keywords, which it would otherwise hide."""
        for name in _LISTS:
            self._change(name, other.listed(name), ())

    def update(self, keywords: Keywords) -> bool:
        """Whether anything changed. Only these questions' earlier keywords are taken back, and never another's."""
        before, own = self.to_bytes(), self.record["keywords"]
        ours = {word for words in own.values() for word in words}
        theirs = {word.rpartition(mark or "\0")[2] for name, (_, mark) in _LISTS.items() for word in self.listed(name)}
        theirs -= {_leaf(word, mark) for word in ours for _, mark in _LISTS.values()}
        for question, words in keywords.items():
            own[question] = [word for word in (_NOT_XML.sub(" ", word) for word in words) if word not in theirs]
        self.record["keywords"] = {question: words for question, words in own.items() if words}
        now = list(dict.fromkeys(word for words in own.values() for word in words))
        plain = [word for word in self.listed() if word not in ours]
        for name, (_, mark) in _LISTS.items():
            others = plain if now and not self.listed(name) else []
            self._change(name, [_leaf(word, mark) for word in [*others, *now]], {_leaf(w, mark) for w in ours - {*now}})
        if ours or now or "source" in self.record:
            self._attribute_as_element("clipvqa:Record").text = json.dumps(self.record, sort_keys=True)
        return self.to_bytes() != before

    def to_bytes(self) -> bytes:
        return bytes(etree.tostring(self._tree, encoding="utf-8", xml_declaration=False))

    def _change(self, name: str, added: Sequence[str], removed: Iterable[str]) -> None:
        for item in self._find(f"//rdf:RDF/*/{name}/*/rdf:li"):
            if item.text in removed:
                item.getparent().remove(item)
        if new := [word for word in dict.fromkeys(added) if word not in self.listed(name)]:
            holder = self._attribute_as_element(name)
            if not len(holder):
                new, holder.text = [*filter(None, [(holder.text or "").strip()]), *new], None
                etree.SubElement(holder, _tag(f"rdf:{_LISTS[name][0]}"))
            for word in new:
                etree.SubElement(holder[0], _tag("rdf:li")).text = word

    def _attribute_as_element(self, name: str) -> Any:
        """A property's element, made if need be. XMP may spell a plain one as an attribute."""
        if found := self._find(f"//rdf:RDF/*/{name}"):
            return found[0]
        prefix, about = name.partition(":")[0], _tag("rdf:about")
        holders = self._find(f"//rdf:RDF/*[@{name}]") or self._find("//rdf:RDF/rdf:Description")
        holder = holders[0] if holders else etree.SubElement(self._top, _tag("rdf:Description"), {about: ""})
        element = etree.SubElement(holder, _tag(name), nsmap={prefix: _SPACES[prefix]})
        element.text = holder.attrib.pop(_tag(name), None)
        return element

    def _find(self, path: str) -> list[Any]:
        return list(self._tree.xpath(path, namespaces=_SPACES))


def _tag(name: str) -> str:
    prefix, _, own = name.partition(":")
    return f"{{{_SPACES[prefix]}}}{own}"


def _leaf(word: str, mark: str) -> str:
    return word.replace(mark, "-") if mark else word
