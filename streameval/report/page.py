"""The report as one self-contained HTML page."""

from base64 import b64encode
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from streameval.aliases import FilePath
from streameval.errors import InputError
from streameval.formats.files import read_bytes
from streameval.metrics import Metric
from streameval.pictures.charts import COLOURS, line_chart, line_style
from streameval.report import tables
from streameval.report.benchmarks import Report
from streameval.report.choice import Choice
from streameval.report.layouts import cost_columns
from streameval.report.leaderboard import Key, Leaderboard, Row, shared_settings
from streameval.report.result_files import PAGE
from streameval.results import Preview
from streameval.version import __version__

_MARKER = b'<meta name="generator" content="streameval'
_MOST_SCENE_CHARTS = 40


@dataclass(frozen=True)
class View:
    """The leaderboard for one metric at one tolerance."""

    metric: Metric
    key: Key
    ranks: dict[str, int]
    earlier: "View | None"  # at the next smaller tolerance

    def climb(self, method: str) -> int:
        if self.earlier is None or self.earlier.ranks.keys() != self.ranks.keys():
            return 0
        return self.earlier.ranks.get(method, 0) - self.ranks.get(method, 0)

    @property
    def flips(self) -> bool:
        return any(map(self.climb, self.ranks))


def default_page(results: FilePath) -> Path:
    page = Path(results, PAGE)
    if page.exists() and _MARKER not in read_bytes(page, 1024):
        raise InputError(page, "was not written by streameval; name another file with --html")
    return page


def as_html(report: Report, choice: Choice | None = None) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    parts = [_part(board, choice or Choice()) for board in report.boards]
    return environment.get_template("report.html").render(
        report=report,
        parts=parts,
        tables=tables,
        version=__version__,
        data_uri=_data_uri,
        drawing=_drawing,
    )


def _part(board: Leaderboard, choice: Choice) -> dict[str, Any]:
    """What the template needs of one benchmark."""
    chosen = [key for metric, key in choice.scores(board) if metric in board.metrics]
    overall, first = board.rows[-1], board.metrics[0]
    scenes = [row for row in board.rows if not row.is_mean]
    charted = scenes if len(scenes) <= _MOST_SCENE_CHARTS else []
    usual = (r for (m, _), r in board.results.items() if not board.standings[m].other_rules)
    settings = next(map(shared_settings, usual), {})
    return {
        "board": board,
        "columns": [overall, *board.rows[len(scenes) : -1], *scenes],
        "scenes": scenes,
        "costs": {column.heading: column.cells for column in cost_columns(board)},
        "views": {metric: _views(board, metric) for metric in board.metrics},
        "start": chosen[0] if chosen else board.key(first),
        "styles": {method: line_style(number) for number, method in enumerate(board.methods)},
        "curves": {m: chart for m in board.metrics if (chart := _curves(board, overall, m, 3.9))},
        "scene_curves": {row: _curves(board, row, first, 3.0) for row in charted},
        "settings": {name: value for name, value in settings.items() if value is not None},
        "has_lines": any(r.preview and r.preview.lines for r in board.results.values()),
    }


def _views(board: Leaderboard, metric: Metric) -> list[View]:
    views: list[View] = []
    for key in [board.key(metric, t) for t in board.tolerances(metric)] or [board.key(metric)]:
        ranks = board.ranks(board.rows[-1], metric, key)
        views.append(View(metric, key, ranks, views[-1] if views else None))
    return views


def _curves(board: Leaderboard, row: Row, metric: Metric, width: float) -> str | None:
    tolerances = board.tolerances(metric)
    if len(tolerances) < 2:
        return None
    ticks = [100 * tolerance for tolerance in tolerances]
    lines = {}
    for method in board.methods:
        shares = [board.value(method, row, (metric.name, tolerance)) for tolerance in tolerances]
        lines[method] = ticks, metric.unit.factor * np.array(shares, float)
    chart = line_chart(
        lines,
        "tolerance (cm)",
        tables.label(metric),
        ticks=ticks,
        legend=False,
        size=(width, 0.72 * width),
    )
    return _data_uri(chart, "svg+xml")


def _data_uri(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"


def _drawing(preview: Preview) -> dict[str, Any]:
    """A preview's polylines for SVG, whose y axis points down."""
    lines = [np.array(line) * [1, -1] for line in preview.lines.values()]
    low, size = np.vstack(lines).min(axis=0), np.ptp(np.vstack(lines), axis=0)
    margin = 0.04 * size.max() + 1e-6
    return {
        "box": " ".join(f"{value:g}" for value in [*(low - margin), *(size + 2 * margin)]),
        "lines": [
            (colour, " ".join(f"{x:g},{y:g}" for x, y in line))
            for colour, line in zip(COLOURS, lines, strict=False)
        ],
    }
