"""Tables of labels as columns, with each photo and each question once."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from clipvqa.base.columns import Coded, Coder, Mapped, Numbers
from clipvqa.tables.items import Item, Label
from clipvqa.tables.locating import located


class Items(Mapped[Item]):
    """Those of one table. An Item is made when it is looked at."""

    def __init__(self, photos: Coded[str], asked: Coded[Item]) -> None:
        super().__init__(_item, photos, asked)
        self.photos, self.asked = photos, asked

    def where(self, keeps: Sequence[object]) -> "Items":
        return Items(self.photos.where(keeps), self.asked.where(keeps))

    def located(self, near: Callable[[], Path] | None, is_named: bool) -> "Items":
        before, first = self.photos.values, self.asked.values[0]
        found = map(_photo, located(Mapped(lambda photo: _item(photo, first), before), near, is_named))
        now = [old if new == old else new for old, new in zip(before, found, strict=True)]  # one copy of each
        return Items(Coded(now, self.photos.codes), self.asked)


def in_columns(labelled: Iterable[tuple[Item, Label]]) -> tuple[Items, Coded[Label]]:
    photos, asked, labels = Coder(), Coder(), Coder()
    for item, label in labelled:
        photos.append(_photo(item))
        asked.append(item, (item.question, item.template, item.negated, repr((item.choices, item.id))))
        labels.append(label)
    return Items(photos.column, asked.column), labels.column


def asked_of(items: Sequence[Item]) -> Coded[Item]:
    """For each row, an item that is like its own in all but the photo."""
    return items.asked if isinstance(items, Items) else Coded(items, Numbers("I", range(len(items))))


def images_of(items: Sequence[Item]) -> Coded[str]:
    if isinstance(items, Items):
        return Coded(Mapped(lambda photo: photo.rsplit("\0", 3)[0], items.photos.values), items.photos.codes)
    return Coded([str(item.image) for item in items], Numbers("I", range(len(items))))


def _photo(item: Item) -> str:
    """One string takes half the memory of a tuple of them."""
    others = item.fingerprint, item.replaced_by, item.written
    return "\0".join([str(item.image), *((own or "").replace("\0", "") for own in others)])


def _item(photo: str, like: Item) -> Item:
    image, *others = photo.rsplit("\0", 3)
    asked = like.question, like.choices, like.template, like.negated
    return Item(image, *asked, like.id, like.folder, *(own or None for own in others))
