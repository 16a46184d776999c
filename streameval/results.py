"""What every result records."""

import logging
import math
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self, TypeAlias

import msgspec

from streameval.version import __version__

# Headline figures by name: a number, or one per tolerance. None is undefined.
Scores: TypeAlias = dict[str, float | Sequence[float] | None]
# Told the current phase and the share of the whole job that is done.
Progress: TypeAlias = Callable[[str, float], None]


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """An immutable part of a result."""


class Preview(Record, frozen=True, kw_only=True):
    """A small picture of where the errors are: a PNG, or named polylines seen from above."""

    caption: str
    png: bytes | None = None
    lines: dict[str, list[tuple[float, float]]] = {}


class Result(Record, frozen=True, kw_only=True, tag_field="command"):
    inputs: dict[str, str]
    version: str = __version__
    warnings: tuple[str, ...] = ()
    preview: Preview | None = None

    def scores(self) -> Scores:
        raise NotImplementedError

    @classmethod
    def mean(cls, results: Sequence[Self]) -> Scores:
        """The benchmark's own average over scenes."""
        return mean_scores([result.scores() for result in results])

    def to_json(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self)).decode()

    def announced(self) -> Self:
        for warning in self.warnings:
            logging.getLogger("streameval").warning(warning)
        return self


def mean_scores(rows: Sequence[Scores], weights: Sequence[float] | None = None) -> Scores:
    """Average each figure. One that is undefined in a row that counts is undefined overall."""
    weighted = list(zip(rows, weights or [1] * len(rows), strict=True))
    counted = [(row, weight) for row, weight in weighted if weight]
    total = sum(weight for _, weight in counted)

    def mean(values: Iterable[Any]) -> Any:
        values = list(values)
        if not values or any(value is None for value in values):
            return None
        if isinstance(values[0], Sequence):
            return tuple(map(mean, zip(*values, strict=True)))
        return math.fsum(v * w for v, (_, w) in zip(values, counted, strict=True)) / total

    return {name: mean(row.get(name) for row, _ in counted) for name in rows[0]}


def numbers_of(record: Record, names: Iterable[str]) -> Scores:
    return {name: getattr(record, name) for name in names}


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def name_of(source: Any, role: str) -> str:
    """How messages and results refer to an input."""
    return os.fspath(source) if is_path(source) else f"<{role} array>"
