"""`streameval run`"""

from collections import Counter
from typing import Any

import click

from streameval.cli import options
from streameval.cli.console import progress_bar
from streameval.cli.printing import print_table
from streameval.cli.report import print_leaderboard, say_notes
from streameval.report.tables import printable
from streameval.results import json_text


@click.command()
@click.argument("config")
@click.option("--dry-run", is_flag=True, help="Check the config and show the plan.")
@click.option("--shard", metavar="I/N", help="Run part I of N, counting from 1, on this machine.")
@options.limits
@options.as_json
def command(as_json: bool, **arguments: Any) -> int:
    """Score every method of a TOML config on every scene, skipping what has not changed."""
    from streameval.batch.run import run_batch
    from streameval.report.leaderboard import Leaderboard
    from streameval.report.notes import MARKS

    with progress_bar() as progress:
        batch = run_batch(**arguments, progress=progress)
    # Failures and the results' own warnings were said as they came.
    say_notes([note for note in batch.notes + batch.warnings if note.startswith(MARKS)], as_json)
    if as_json:
        print(json_text(batch))
        return int(bool(batch.failed))
    if arguments["dry_run"]:
        rows = ([job.method, job.scene, job.status, job.inputs[0]] for job in batch.jobs)
        print_table(["method", "scene", "status", "input"], rows)
    elif arguments["shard"] is None:
        print_leaderboard(Leaderboard.read(batch.results))
    counts = Counter(job.status for job in batch.jobs)
    summary = ", ".join(f"{count} {status}" for status, count in counts.items()) or "no jobs"
    print(f"\n{summary}; results in {printable(batch.results)}")
    return int(bool(batch.failed))
