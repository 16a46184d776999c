"""Tables for pdflatex, with no package but booktabs. One that is too large is cut into parts."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby

from streameval.report.tables import MISSING, Table, printable

# In points, for \footnotesize in a 10 pt article, whose text is narrower than most papers'.
_TEXT_WIDTH, _COLUMN_GAP, _MOST_NAME_WIDTH = 345, 4, 76
_LINES_PER_FLOAT, _HEADING_LINES = 50, 6
_BOLD_WIDENING = 1.12
_FLOATS_AT_ONCE = 12  # LaTeX holds only so many back
_CHARACTERS_PER_LINE = 70

_SYMBOLS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*`'"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "{'}{'}",
    "-": "-{}",
    MISSING: "--",
    "—": "---",
    "‘": "`",
    "’": "'",
    "“": "``",
    "”": "''",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "°": r"$^\circ$",
    "−": "$-$",
    "±": r"$\pm$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "→": r"$\rightarrow$",
    "×": r"$\times$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "≈": r"$\approx$",
    "∞": r"$\infty$",
    "·": r"$\cdot$",
    "²": "$^2$",
    "³": "$^3$",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "Ø": r"\O{}",
    "æ": r"\ae{}",
    "ł": r"\l{}",
    "Ł": r"\L{}",
    "λ": r"$\lambda$",
    "Λ": r"$\Lambda$",
    "µ": r"$\mu$",
    **{
        letter: f"$\\{unicodedata.name(letter).split()[-1].lower()}$"
        for letter in "αβγδεζηθικμνξπρστυφχψω"
    },
    **{letter: f"$\\{unicodedata.name(letter).split()[-1].title()}$" for letter in "ΓΔΘΞΠΣΦΨΩ"},
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)


def as_latex(tables: Sequence[Table]) -> str:
    lines = [r"% Needs \usepackage{booktabs}."]
    floats = [one for table in tables for one in _floats(table)]
    for number, one in enumerate(floats, 1):
        lines += [*one, *[r"\clearpage"] * (number % _FLOATS_AT_ONCE == 0), ""]
    return "\n".join(lines)


def escape(text: str) -> str:
    """What pdflatex has no glyph for is written as its code point."""
    return "".join(map(_escaped, unicodedata.normalize("NFC", printable(text))))


def _escaped(character: str) -> str:
    if character in _SYMBOLS or character.isascii():
        return _SYMBOLS.get(character, character)
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"


def _floats(table: Table) -> Iterator[list[str]]:
    """Parts and notes fill each float up to a page."""
    pages: list[list[str]] = []
    room = 0
    for lines, height in _blocks(table):
        if height > room:
            pages.append([])
            room = _LINES_PER_FLOAT
        pages[-1] += lines
        room -= height
    for number, page in enumerate(pages):
        caption = escape(table.title) + " (continued)" * bool(number)
        yield [
            r"\begin{table}[tbp]",
            rf"\caption{{{caption}}}\smallskip",
            rf"\centering\footnotesize\setlength{{\tabcolsep}}{{{_COLUMN_GAP / 2:g}pt}}",
            *page,
            r"\end{table}",
        ]


def _blocks(table: Table) -> Iterator[tuple[list[str], int]]:
    """Each with its height in lines."""
    names = [_width(row[0]) for row in table.rows]
    widest = max([_width(table.header[0]), *names])
    name_width = min(widest, _TEXT_WIDTH / 2 if len(table.header) < 6 else _MOST_NAME_WIDTH)
    box = name_width if widest > name_width else None
    heights = [1 if name <= name_width else 1 + int(1.3 * name // name_width) for name in names]
    for columns in _column_runs(table, _TEXT_WIDTH - name_width):
        for rows in _row_runs(heights):
            yield (
                _tabular(table, rows, columns, box),
                _HEADING_LINES + sum(heights[n] for n in rows),
            )
    for note in table.notes:
        text = _breakable(note)
        yield [rf"{{\raggedright {text}\par}}"], 1 + len(note) // _CHARACTERS_PER_LINE


def _row_runs(heights: list[int]) -> Iterator[range]:
    start, used = 0, _HEADING_LINES
    for row, height in enumerate(heights):
        if row > start and used + height > _LINES_PER_FLOAT:
            yield range(start, row)
            start, used = row, _HEADING_LINES
        used += height
    yield range(start, len(heights))


def _column_runs(table: Table, room: float) -> Iterator[list[int]]:
    """As many columns at a time as fit. A group is cut only if it does not fit by itself."""
    run: list[int] = []
    for name, group in _groups(table, range(1, len(table.header))):
        is_whole = name and _run_width(table, group) <= room
        for piece in [group] if is_whole else [[column] for column in group]:
            if run and _run_width(table, run + piece) > room:
                yield run
                run = []
            run += piece
    yield run


def _run_width(table: Table, columns: list[int]) -> float:
    def width(column: int) -> float:
        cells = [_BOLD_WIDENING * _width(row[column]) for row in table.rows]
        return max(*map(_width, _stacked(table.header[column])), *cells) + _COLUMN_GAP

    return _COLUMN_GAP + sum(
        max(sum(map(width, group)), _width(name) + _COLUMN_GAP)
        for name, group in _groups(table, columns)
    )


def _width(text: str) -> float:
    """A slight overestimate, for Computer Modern."""

    def of(character: str) -> float:
        if _escaped(character).startswith("{[}U"):
            return 36
        if character in " .,:;()[]!'fijlrt":
            return 3
        if character in "MW":
            return 8.8
        is_narrow = character.isascii() and (character.islower() or character in "0123456789/-")
        return 4.5 if is_narrow and character not in "mw" else 7

    return sum(map(of, text))


def _groups(table: Table, columns: Sequence[int]) -> list[tuple[str, list[int]]]:
    return [(name, list(group)) for name, group in groupby(columns, table.group_of)]


def _stacked(heading: str) -> list[str]:
    """In two lines, broken where that makes it narrowest."""
    places = [n for n in range(1, len(heading) - 2) if heading[n] in " _"]
    halves = [[heading[: n + 1].rstrip(), heading[n + 1 :]] for n in places]
    return min([[heading], *halves], key=lambda lines: max(map(_width, lines)))


def _breakable(text: str) -> str:
    """Paths and long names have no spaces at which a line could end."""
    pieces = re.findall(r"[^/_ -]{1,13}[/_ -]?|[/_ -]", unicodedata.normalize("NFC", text))
    return r"\allowbreak{}".join(map(escape, pieces)).replace(r" \allowbreak{}", " ")


def _tabular(table: Table, rows: range, columns: list[int], box: float | None) -> list[str]:
    """With a `box`, the first column wraps at that width."""

    def name(text: str) -> str:
        if box is None:
            return escape(text)
        return rf"\parbox[t]{{{box:.0f}pt}}{{\raggedright {_breakable(text)}\strut}}"

    lines = [rf"\begin{{tabular}}{{l{'r' * len(columns)}}}", r"\toprule"]
    lines += _group_headings(table, columns)
    lines += [_line(name(table.header[0]), [_heading(table.header[c]) for c in columns])]
    for row in rows:
        lines += [r"\midrule"] * (row in (rows[0], table.rule))
        cells = [table.marked(row, c, escape, r"\textbf{%s}", r"\underline{%s}") for c in columns]
        lines.append(_line(name(table.rows[row][0]), cells))
    return [*lines, r"\bottomrule", r"\end{tabular}\par\medskip"]


def _group_headings(table: Table, columns: list[int]) -> list[str]:
    groups = _groups(table, columns)
    if not any(name for name, _ in groups):
        return []
    spans, rules, start = [], "", 2
    for name, group in groups:
        spans.append(rf"\multicolumn{{{len(group)}}}{{c}}{{{escape(name)}}}")
        rules += rf"\cmidrule(lr){{{start}-{start + len(group) - 1}}}"
        start += len(group)
    return [_line("", spans), rules]


def _heading(text: str) -> str:
    lines = list(map(escape, _stacked(text)))
    stack = r"\\".join(lines)
    return (
        stack if len(lines) == 1 else rf"\begin{{tabular}}[b]{{@{{}}r@{{}}}}{stack}\end{{tabular}}"
    )


def _line(first: str, cells: list[str]) -> str:
    return " & ".join([first, *cells]) + r" \\"
