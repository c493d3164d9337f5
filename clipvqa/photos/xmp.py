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
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "clipvqa": "urn:clipvqa:xmp/",
}
# Each program prefers one of these, and then ignores the others. In the last two, a mark parts a path's levels.
_LISTS = {"dc:subject": ("Bag", ""), "lr:hierarchicalSubject": ("Bag", "|"), "digiKam:TagsList": ("Seq", "/")}
_EMPTY = f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{_SPACES["rdf"]}"/></x:xmpmeta>'
_WRAPPER = '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>\n%s\n<?xpacket end="w"?>'.encode()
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

    def describes_other_than(self, suffix: str) -> bool:
        """Lightroom's PHOTO.xmp names the extension of its own file."""
        named = self._find("//photoshop:SidecarForExtension/text() | //@photoshop:SidecarForExtension")
        return bool(named) and named[0].lower() != suffix.lower().lstrip(".")

    def update(self, keywords: Keywords, others: Sequence[str] = (), adds: bool = True) -> bool:
        """Whether anything changed. Only these questions' earlier keywords are taken back, and never another's.

        `others` are the photo's own from outside XMP, which ours would hide.
        """
        before, own = self.to_bytes(), self.record["keywords"]
        ours = {word for words in own.values() for word in words}
        plain = {_leaf(word, mark) for word in ours for _, mark in _LISTS.values()}
        paths = [tuple(word.split(mark)) for name, (_, mark) in _LISTS.items() if mark for word in self.listed(name)]
        paths = [path for path in paths if len(path) > 1 or path[0] not in plain]
        named = {"/".join(path) for path in paths} | {part for path in paths for part in path} | plain
        paths += [(word,) for word in [*self.listed(), *others] if word not in named]
        theirs = {path[-1].casefold() for path in paths}  # also one of ours that the user has since filed
        for question, words in keywords.items():
            clean = [_NOT_XML.sub(" ", word) for word in words]
            own[question] = [w for w in clean if w.casefold() not in theirs and (adds or w in own.get(question, ()))]
        self.record["keywords"] = {question: words for question, words in own.items() if words}
        now = list(dict.fromkeys(word for words in own.values() for word in words))
        for name, (_, mark) in _LISTS.items():
            seeds = [mark.join(path) if mark else path[-1] for path in paths] if now and not self.listed(name) else []
            gone = {_leaf(word, mark) for word in ours - {*now} if mark or word.casefold() not in theirs}
            self._change(name, [*seeds, *(_leaf(word, mark) for word in now)], gone)
        if ours or now:
            self._attribute_as_element("clipvqa:Record").text = json.dumps(self.record, sort_keys=True)
        return self.to_bytes() != before

    def to_bytes(self) -> bytes:
        text = etree.tostring(self._tree, encoding="utf-8", xml_declaration=False)
        return bytes(text) if b"<?xpacket" in text else _WRAPPER % text

    def _change(self, name: str, added: Sequence[str], removed: Iterable[str]) -> None:
        for item in self._find(f"//rdf:RDF/*/{name}/*/rdf:li"):
            if item.text in removed:
                (items := item.getparent()).remove(item)
                if items.find("*") is None:  # some programs read an empty list as one empty keyword
                    (holder := items.getparent()).getparent().remove(holder)
        if new := [word for word in dict.fromkeys(added) if word not in self.listed(name)]:
            holder = self._attribute_as_element(name)
            if (items := holder.find("*")) is None:
                new, holder.text = [*filter(None, [(holder.text or "").strip()]), *new], None
                items = etree.SubElement(holder, _tag(f"rdf:{_LISTS[name][0]}"))
            for word in new:
                etree.SubElement(items, _tag("rdf:li")).text = word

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
