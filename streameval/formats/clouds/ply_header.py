"""The header of a PLY file."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streameval.errors import InputError
from streameval.formats.files import read_bytes

_HEADER_BYTES = 1 << 20
_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
TYPES = {
    **dict(char="i1", uchar="u1", short="i2", ushort="u2", int="i4", uint="u4"),  # noqa: C408
    "float": "f4",
    "double": "f8",
    "bool": "u1",
    "half": "f2",
    **{f"{name}{8 * n}": f"{name[0]}{n}" for name in ("int", "uint") for n in (1, 2, 4, 8)},
    **{f"float{8 * n}": f"f{n}" for n in (2, 4, 8)},
}


@dataclass(frozen=True)
class Property:
    name: str
    kind: np.dtype[Any]
    length_kind: np.dtype[Any] | None = None  # for a list


@dataclass(frozen=True)
class Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)

    @property
    def has_lists(self) -> bool:
        return any(item.length_kind for item in self.properties)

    @property
    def least_row_bytes(self) -> int:
        return sum((item.length_kind or item.kind).itemsize for item in self.properties)

    def position(self, names: tuple[str, ...], is_list: bool = False) -> int | None:
        for position, item in enumerate(self.properties):
            if item.name in names and bool(item.length_kind) == is_list:
                return position
        return None


@dataclass(frozen=True)
class Header:
    text: bool
    big_endian: bool
    elements: list[Element]
    size: int


def is_ply(head: bytes) -> bool:
    return re.match(rb"(\xef\xbb\xbf)?\s*ply\s", head, re.I) is not None


def read_header(path: str) -> Header:
    head = read_bytes(path, 1 << 12)
    if not is_ply(head):
        raise InputError(path, "is not a PLY file: it does not begin with 'ply'")
    # After "end_header\r", an LF belongs to the header unless the other lines end in a bare CR.
    ending = rb"\r" if re.match(rb"ply\r(?!\n)", head) else rb"(\r?\n|\r|\Z)"
    head = head if b"end_header" in head[:-64] else read_bytes(path, _HEADER_BYTES)
    end = re.search(rb"[\r\n][ \t]*end_header[ \t]*" + ending, head, re.I)
    if end is None:
        raise InputError(path, "is truncated or damaged: the PLY header has no end_header")
    order = None
    elements: list[Element] = []
    for line in head[: end.start()].splitlines():
        text = line.decode(errors="replace").strip()
        try:
            match text.lower().split():
                case ["format", encoding, *_]:
                    order = _ORDERS[encoding]
                case ["element", name, count] if count.isdecimal():
                    elements.append(Element(name, int(count)))
                case ["property", *words]:
                    elements[-1].properties.append(_property(words, order))
                case ["element", *_]:
                    raise ValueError
        except (LookupError, ValueError):
            raise InputError(path, f"cannot read the PLY header line {text[:60]!r}") from None
    if order is None:
        raise InputError(path, "the PLY header has no format line")
    return Header(order == "=", order == ">", elements, end.end())


def _property(words: list[str], order: str | None) -> Property:
    *kinds, name = words[1:] if words[0] == "list" else words
    *length, kind = (np.dtype((order or "=") + TYPES[word]) for word in kinds)
    if order is None or len(length) != (words[0] == "list") or any(n.kind == "f" for n in length):
        raise ValueError
    return Property(name, kind, *length)
