"""Tables as text, Markdown, LaTeX and CSV. Users' names stay text in each."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from streameval.metrics import Metric

if TYPE_CHECKING:
    from streameval.report.leaderboard import Key, Leaderboard

MISSING = "–"
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "-": "-{}",
    "δ": r"$\delta$",
    "°": r"$^\circ$",
    MISSING: "--",
    "−": "$-$",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
}


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    best: set[tuple[int, int]] = field(default_factory=set)  # row and column
    rule: int | None = None  # the first row under the line that sets off the means
    notes: Sequence[str] = ()


def shown(value: float | None, metric: Metric, signed: bool = False) -> str:
    if value is None:
        return MISSING
    sign = "+" if signed else ""
    form = "#.4g" if metric.digits is None else f".{metric.digits}f"
    text = f"{metric.unit.factor * value:{sign}{form}}".rstrip(".")
    return text.replace("-", "−", 1) if text.startswith("-") else text


def label(metric: Metric, tolerance: float | None = None) -> str:
    at = "" if tolerance is None else f" at {length(tolerance)}"
    unit = f" ({metric.unit.symbol})" if metric.unit.symbol else ""
    return f"{metric.label}{at}{unit}"


def length(metres: float) -> str:
    return f"{metres:g} m" if metres >= 1 else f"{100 * metres:g} cm"


def printable(text: str) -> str:
    """Without the control characters that would act on a terminal or break a row."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def score_table(board: "Leaderboard", metric: Metric, key: "Key") -> Table:
    rows, best = [], set()
    for number, row in enumerate(board.rows):
        cells = [f"mean: {row.name}" if row.is_mean else row.name]
        ranks = board.ranks(row, metric, key)
        for column, method in enumerate(board.methods, 1):
            difference = board.difference(method, row, key)
            versus = "" if difference is None else f" ({shown(difference, metric, True)})"
            cells.append(
                shown(board.value(method, row, key), metric) + board.marks(method, row) + versus
            )
            if ranks.get(method) == 1 and len(board.methods) > 1:
                best.add((number, column))
        rows.append(cells)
    for name, costs in cost_columns(board).items():
        rows.append([name, *(costs[method] for method in board.methods)])
    title = label(metric, key[1])
    if board.baseline:
        title += f", and difference from {board.baseline}"
    rule, notes = len(board.rows[-1].scenes), board.notes + board.warnings
    return Table(title, ["scene", *board.methods], rows, best, rule, notes)


def cost_columns(board: "Leaderboard") -> dict[str, dict[str, str]]:
    """The methods' own figures over all scenes, where any method gives them."""
    columns = {}
    for name, part, unit in (
        ("mean runtime (s)", "seconds", 1),
        ("peak memory (MiB)", "memory", 2**20),
    ):
        values = {
            method: getattr(board.costs[method, board.rows[-1]], part) for method in board.methods
        }
        if any(value is not None for value in values.values()):
            columns[name] = {
                m: MISSING if v is None else f"{v / unit:.1f}" for m, v in values.items()
            }
    return columns


def as_text(table: Table) -> str:
    from rich.cells import cell_len as width  # late, as errors and JSON need no table

    cells = [[printable(cell) for cell in row] for row in [table.header, *table.rows]]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        pads = [" " * (room - width(cell)) for cell, room in zip(row, widths, strict=True)]
        others = (pad + cell for pad, cell in zip(pads[1:], row[1:], strict=True))
        lines.append("  ".join([row[0] + pads[0], *others]).rstrip())
    for position in filter(None, [table.rule and table.rule + 1, 1]):
        lines.insert(position, "  ".join("-" * room for room in widths))
    lines += [""] * bool(table.notes) + [printable(note) for note in table.notes]
    return "\n".join([printable(table.title)] * bool(table.title) + lines)


def as_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$#!]", r"\\\g<0>", printable(text))

    header, *rows = (f"| {' | '.join(row)} |" for row in _marked(table, escape, "**{}**"))
    rule = "|:--|" + "--:|" * (len(table.header) - 1)
    notes = [""] * bool(table.notes) + [f"- {escape(note)}" for note in table.notes]
    return "\n".join([escape(table.title), "", header, rule, *rows, *notes, ""])


def as_latex(table: Table) -> str:
    """Needs the booktabs package."""

    def escape(text: str) -> str:
        return "".join(_LATEX.get(character, character) for character in printable(text))

    header, *rows = (" & ".join(row) + r" \\" for row in _marked(table, escape, r"\textbf{{{}}}"))
    rows.insert(table.rule or len(rows), r"\midrule")
    columns = "l" + "r" * (len(table.header) - 1)
    start = [r"\begin{table}", r"\centering", rf"\caption{{{escape(table.title)}}}"]
    body = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows]
    notes = [rf"\par{{\footnotesize {escape(note)}\par}}" for note in table.notes]
    return "\n".join([*start, *body, r"\bottomrule", r"\end{tabular}", *notes, r"\end{table}", ""])


def _marked(table: Table, escape: Callable[[str], str], bold: str) -> Iterator[list[str]]:
    for number, row in enumerate([table.header, *table.rows], -1):
        cells = enumerate(map(escape, row))
        yield [bold.format(cell) if (number, n) in table.best else cell for n, cell in cells]


def records(board: "Leaderboard") -> Iterator[dict[str, Any]]:
    """Every score at full precision, one to a record."""
    for (method, row), values in board.values.items():
        for key, value in values.items():
            yield {
                "method": method,
                "kind": "mean" if row.is_mean else "scene",
                "name": row.name,
                "metric": key[0],
                "tolerance": key[1],
                "value": value,
                "difference": board.difference(method, row, key),
                "runtime_seconds": board.costs[method, row].seconds,
                "memory_bytes": board.costs[method, row].memory,
                "coverage": board.coverage(method, row),
                "ranked": board.standings[method].is_ranked,
            }


def as_csv(board: "Leaderboard") -> str:
    """The scores, then a row of the kind `note` for each note."""

    def inert(cell: Any) -> Any:
        """A spreadsheet would run text that begins like a formula."""
        return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+@-]", cell) else cell

    rows = list(records(board))
    rows += [{"kind": "note", "note": note} for note in board.notes + board.warnings]
    stream = io.StringIO()
    writer = csv.DictWriter(stream, list(dict.fromkeys([*(rows[0] if rows else ()), "note"])))
    writer.writeheader()
    writer.writerows({name: inert(cell) for name, cell in row.items()} for row in rows)
    return stream.getvalue()
