"""`streameval distance`"""

from typing import Any

import click

from streameval.cli import options
from streameval.cli.console import progress_bar
from streameval.cli.printing import number, percent, print_cloud_notes, print_table
from streameval.protocols.distance.settings import DistanceSettings
from streameval.report.tables import length

_STATISTICS = ("mean", "median", "rmse", "p90", "p95", "p99", "max")


@click.command()
@click.argument("reconstruction")
@click.argument("truth")
@options.settings_of(DistanceSettings)
@click.option(
    "--reconstruction-distances", metavar="FILE", help="Write a PLY or LAZ with distances."
)
@click.option("--truth-distances", metavar="FILE", help="The same for the truth.")
@options.limits
@options.as_json
def command(as_json: bool, **arguments: Any) -> None:
    """Measure nearest-neighbour distances between any two clouds or meshes."""
    from streameval.protocols.distance.evaluate import evaluate_distance

    with progress_bar() as progress:
        result = evaluate_distance(**arguments, progress=progress)
    if as_json:
        print(result.to_json())
        return
    rows = zip(result.tolerances, result.precision, result.recall, result.fscore, strict=True)
    print_table(
        ["tolerance", "precision (%)", "recall (%)", "F-score (%)"],
        ([length(tolerance), *map(percent, shares)] for tolerance, *shares in rows),
    )
    print()
    sides = {
        "to the truth": result.reconstruction_to_truth,
        "from the truth": result.truth_to_reconstruction,
    }
    print_table(
        ["distance (m)", *_STATISTICS],
        ([name, *(number(getattr(side, s)) for s in _STATISTICS)] for name, side in sides.items()),
    )
    normals = f", normal consistency {number(result.normal_consistency)}" * result.settings.normals
    print(f"\nChamfer {number(result.chamfer)} m, Hausdorff {number(result.hausdorff)} m{normals}")
    if limit := result.settings.max_distance:
        shares = (f"{percent(side.beyond)} % {name}" for name, side in sides.items())
        print(f"Beyond {limit:g} m, and counted as that far: {', '.join(shares)}")
    if signed := result.signed:
        figures = (f"{s} {number(getattr(signed, s))} m" for s in ("mean", "median", "std"))
        print(f"Signed: {', '.join(figures)}")
    print_cloud_notes(result)
