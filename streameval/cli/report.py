"""`streameval report`"""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streameval.cli import options
from streameval.cli.console import say
from streameval.report import tables
from streameval.results import json_text

if TYPE_CHECKING:
    from streameval.report.leaderboard import Leaderboard


@click.command()
@click.argument("results_dir")
@click.option("--baseline", metavar="METHOD", help="Show differences from this method.")
@click.option("--metric", metavar="NAME", help="The score in the tables. [default: the main ones]")
@click.option("--tolerance", type=float, help="In metres. [default: the nearest to 0.02]")
@click.option("--csv", metavar="FILE", help="Write every score at full precision.")
@click.option("--markdown", metavar="FILE", help="Write the tables as Markdown.")
@click.option("--latex", metavar="FILE", help="Write the tables as LaTeX.")
@click.option("--html", metavar="FILE", help="[default: RESULTS_DIR/report.html]")
@options.as_json
def command(
    results_dir: str,
    baseline: str | None,
    metric: str | None,
    tolerance: float | None,
    as_json: bool,
    **paths: str | None,
) -> None:
    """Print a run's table, and write it as an HTML page and in any other formats named."""
    from streameval.formats.outputs import Outputs
    from streameval.report.leaderboard import Leaderboard
    from streameval.report.page import as_html, default_page

    board = Leaderboard.read(results_dir, baseline)
    metrics = [board.metric(metric)] if metric else board.metrics
    shown = [tables.score_table(board, one, board.key(one, tolerance)) for one in metrics]
    paths["html"] = paths["html"] or str(default_page(results_dir))
    writers: dict[str, Callable[[], str]] = {
        "csv": lambda: tables.as_csv(board),
        "markdown": lambda: "\n".join(map(tables.as_markdown, shown)),
        "latex": lambda: "\n".join(map(tables.as_latex, shown)),
        "html": lambda: as_html(board),
    }
    with Outputs(Path(results_dir).rglob("*.json")) as outputs:
        for kind, path in paths.items():
            if path:
                outputs.write(path, writers[kind]().encode())
    say_notes(board.notes + board.warnings, as_json)
    if as_json:
        whole = {
            "protocol": board.protocol,
            "ranking": board.ranking,
            "scores": list(tables.records(board)),
            "notes": board.notes,
            "warnings": board.warnings,
        }
        print(json_text(whole | {"page": paths["html"]}))
    else:
        print(tables.as_text(shown[0]))
        print(f"\nreport: {tables.printable(paths['html'] or '')}")


def say_notes(notes: Iterable[str], as_json: bool) -> None:
    """On stderr, unless the table that carries them is about to appear on the terminal."""
    if as_json or not sys.stdout.isatty():
        for note in notes:
            say(note, "warning")


def print_leaderboard(board: "Leaderboard", tolerance: float | None = None) -> None:
    metric = board.metrics[0]
    print(tables.as_text(tables.score_table(board, metric, board.key(metric, tolerance))))
