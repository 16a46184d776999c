"""What every result records, and how its scores are named and shown."""

import logging
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias, TypeGuard

import msgspec

from streameval.aliases import FilePath
from streameval.errors import InputError
from streameval.tensors import Archive
from streameval.version import __version__

MISSING = "–"
_MOST_DIGITS = 9
# Headline figures by name: a number, or one per tolerance. None is undefined.
Scores: TypeAlias = dict[str, float | Sequence[float] | None]
# Told the current phase and the share of the whole job that is done.
Progress: TypeAlias = Callable[[str, float], None]
_MOST_ROWS = 30  # of items, in a notebook


class Unit(NamedTuple):
    symbol: str
    factor: float = 1  # from the stored figure, which is a fraction or in metres


NUMBER, PERCENT = Unit(""), Unit("%", 100)
METRES, CENTIMETRES, MILLIMETRES = Unit("m"), Unit("cm", 100), Unit("mm", 1000)
DEGREES, PIXELS = Unit("°"), Unit("px")


class Metric(NamedTuple):
    """One of a result's scores. A benchmark ranks by its first."""

    name: str
    label: str
    unit: Unit = NUMBER
    digits: int | None = None  # after the point; None gives four significant ones
    higher_is_better: bool = False
    is_detail: bool = False  # a paper's table has it only on request
    short: str = ""  # in place of the label, where columns are many
    is_signed: bool = False  # the figure nearest to zero is best

    def size(self, figure: float) -> float:
        """What methods are compared by."""
        return abs(figure) if self.is_signed else figure


def share(
    name: str,
    label: str,
    *,
    higher_is_better: bool = True,
    is_detail: bool = False,
    short: str = "",
) -> Metric:
    """A fraction, shown in percent."""
    return Metric(name, label, PERCENT, 2, higher_is_better, is_detail, short)


def shown(value: float | None, metric: Metric, signed: bool = False) -> str:
    if value is None:
        return MISSING
    value *= metric.unit.factor
    digits = metric.digits
    if digits is None:
        size = math.floor(math.log10(abs(value))) if value and math.isfinite(value) else 0
        digits = min(max(3 - size, 0), _MOST_DIGITS)
    form = "z." + ("3e" if abs(value) >= 1e9 else f"{digits}f")
    return format(value, "+" * signed + form).replace("-", "−")


def label(metric: Metric, tolerance: float | None = None) -> str:
    at = "" if tolerance is None else f" at {length(tolerance)}"
    unit = f" ({metric.unit.symbol})" if metric.unit.symbol else ""
    return f"{metric.label}{at}{unit}"


def length(metres: float) -> str:
    return f"{metres:g} m" if metres >= 1 else f"{100 * metres:g} cm"


def printable(text: str) -> str:
    """Without the control characters that would act on a terminal or break a row."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """An immutable part of a result."""


class SampledPoints(Record, frozen=True, kw_only=True):
    """Points in a cube of 1024³ cells, in the order of their cells. Both are zlib streams."""

    cells: bytes  # uint32 steps from one cell's number to the next: all lowest bytes, and so on
    states: bytes  # twice the number of tolerances missed, plus 1 if the point counts where missed


class CloudSample(Record, frozen=True, kw_only=True):
    tolerances: tuple[float, ...]
    cell: float  # its edge, in metres
    reconstruction: SampledPoints
    truth: SampledPoints


class ErrorMap(Record, frozen=True, kw_only=True):
    """A thumbnail of one frame's errors."""

    caption: str
    unit: str
    width: int
    levels: bytes  # a zlib stream of a byte per pixel, which `pictures/previews.py` defines
    frame: int = 0


class Preview(Record, frozen=True, kw_only=True):
    """Where the errors are: error maps, named polylines in a plane, or a sample of two clouds."""

    caption: str
    maps: tuple[ErrorMap, ...] = ()
    lines: dict[str, list[tuple[float, float] | None]] = {}  # None breaks a line
    errors: tuple[float | None, ...] = ()  # at each vertex of the lines
    cloud: CloudSample | None = None
    png: bytes | None = None  # what 1.0.0 and 2.0.0 stored in place of maps


class Result(Record, frozen=True, kw_only=True, tag_field="command"):
    METRICS: ClassVar[tuple[Metric, ...]] = ()

    inputs: dict[str, str]
    version: str = __version__
    warnings: tuple[str, ...] = ()
    preview: Preview | None = None

    def metrics(self) -> tuple[Metric, ...]:
        return self.metrics_under(getattr(self, "settings", None))

    @classmethod
    def metrics_under(cls, settings: Any) -> tuple[Metric, ...]:
        """The scores that tables show, the main one first."""
        return cls.METRICS

    def scores(self) -> Scores:
        return {metric.name: getattr(self, metric.name) for metric in self.metrics()}

    def covered(self) -> float:
        """The share of the truth that has an estimate, for protocols that tell the two apart."""
        return 1.0

    def penalises_gaps(self) -> bool:
        """Whether what the estimate leaves out counts against its scores."""
        return True

    def least_coverage(self) -> float:
        """What a method needs for a rank where gaps are not penalised, unless a config says."""
        return 0.9

    def own_grid(self) -> tuple[int, int] | None:
        """The size that the truth was resized to, if the estimate's own size decided it."""
        return None

    def unrecorded_coverage(self) -> int | None:
        """For a result stored without its coverage: how many of the truth's poses it paired."""
        return None

    @classmethod
    def mean(cls, results: Sequence[Self]) -> Scores:
        """The benchmark's own average over scenes."""
        return mean_scores([result.scores() for result in results])

    def flat(self, prefix: str = "") -> dict[str, float]:
        """Every score as a float, for loggers. An undefined one is NaN, so that the keys stay."""
        return {
            prefix + name + ("" if at is None else f"_{at:g}"): math.nan
            if it is None
            else float(it)
            for name, score in self.scores().items()
            for at, it in self._by_tolerance(score)
        }

    def _by_tolerance(self, score: Any) -> list[tuple[float | None, float | None]]:
        """A mean over scenes that each have their own tolerance has none."""
        if not isinstance(score, Sequence):
            return [(None, score)]
        return list(zip_longest(getattr(self, "tolerances", ()), score))

    def __repr__(self) -> str:
        scores, parts = self.scores(), []
        place = headline(getattr(self, "tolerances", ()) or [0])
        metrics = sorted(self.metrics(), key=lambda metric: metric.is_detail)
        defined = [metric for metric in metrics if scores[metric.name] is not None]
        is_hollow = all(metric.is_detail for metric in defined) and len(defined) > 2
        for metric in (defined if is_hollow else metrics)[:3]:  # two views may have no mask
            figures = self._by_tolerance(scores[metric.name])
            at, figure = figures[place if len(figures) > 1 else 0]
            name = metric.name + ("" if at is None else f"_{at:g}")
            parts.append(f"{name}={'None' if figure is None else format(figure, '.4g')}")
        for name in "items", "warnings":
            parts += [f"{name}={count}"] if (count := len(getattr(self, name, ()))) else []
        return f"<{' '.join([type(self).__name__, *parts])}>"

    def _repr_html_(self) -> str | None:
        """What a notebook shows: a row for each item and tolerance, then the warnings."""
        from html import escape

        if not (metrics := self.metrics()):
            return None
        items: dict[str, Result] = getattr(self, "items", {})
        named = [*islice(items.items(), _MOST_ROWS), ("mean" if items else "", self)]
        rows = [row for name, result in named for row in result._rows(name, metrics)]
        notes = [f"The first {_MOST_ROWS} of {len(items):,} are shown."] * (len(items) > _MOST_ROWS)

        def tagged(tag: str, texts: Iterable[str]) -> str:
            # Notebooks typeset what lies between dollars, except in code.
            return "".join(f"<{tag}><code>{escape(printable(it))}</code></{tag}>" for it in texts)

        header = "".join(f"<th>{escape(it)}</th>" for it in ["", *map(label, metrics)])
        body = "".join(f"<tr>{tagged('td', row)}</tr>" for row in rows)
        return f"<table><tr>{header}</tr>{body}</table>{tagged('p', [*notes, *self.warnings])}"

    def _rows(self, name: str, metrics: Sequence[Metric]) -> Iterator[list[str]]:
        scores = self.scores()
        columns = [dict(self._by_tolerance(scores[metric.name])) for metric in metrics]
        for at in max(columns, key=lambda column: None not in column):
            figures = (column.get(at, column.get(None)) for column in columns)
            yield [f"{name} {length(at) if at else ''}".strip(), *map(shown, figures, metrics)]

    def to_json(self) -> str:
        return json_text(self)

    def announced(self) -> Self:
        for warning in self.warnings:
            logging.getLogger("streameval").warning(warning)
        return self


def json_text(value: object) -> str:
    try:
        return msgspec.json.format(msgspec.json.encode(value)).decode()
    except UnicodeEncodeError as error:
        raise InputError(error.object, "JSON cannot hold a name that is not UTF-8") from error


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


def headline(tolerances: Sequence[float]) -> int:
    """Which tolerance is closest to the 2 cm that ETH3D ranks by."""
    return min(range(len(tolerances)), key=lambda position: abs(tolerances[position] - 0.02))


def harmonic_mean(a: Any, b: Any) -> Any:
    return 2 * (a * b) / (a + b) if a + b else a


def is_path(source: object) -> TypeGuard[FilePath]:
    return isinstance(source, str | os.PathLike)


def name_of(source: Any, role: str) -> str:
    """How messages and results refer to an input."""
    if is_path(source):
        return os.fspath(source)
    return source.name if isinstance(source, Archive) else f"<{role} array>"
