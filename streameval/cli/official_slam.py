"""`ETH3DSLAMEvaluation`: the official program's arguments, output and exit codes."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from streameval.cli.console import say
from streameval.cli.official import Parser, run_official
from streameval.errors import InputError


def main() -> None:
    run_official(_parse, _evaluate)


def _parse() -> Namespace:
    parser = Parser("ETH3DSLAMEvaluation", "ETH3D's SLAM evaluation, by streameval.")
    parser.add_argument("truth", metavar="ground_truth.txt")
    parser.add_argument("scored", metavar="estimated_trajectory.txt")
    parser.add_argument("image_list", metavar="rgb.txt")
    parser.add_argument("--sim3", action="store_true", help="leave out the SE(3) results")
    parser.add_argument(
        "--max_interpolation_timespan", type=float, default=1 / 75, metavar="SECONDS"
    )
    parser.add_argument("--all_visualizations", action="store_true")
    parser.add_argument("--write_estimated_trajectory_ply", action="store_true")
    parser.add_argument(
        "--official_arithmetic", action="store_true", help="give the leaderboard's figures"
    )
    return parser.parse_args()


def _evaluate(arguments: Namespace) -> None:
    from streameval.formats.outputs import Outputs
    from streameval.pictures.slam_plots import write_estimate, write_plots
    from streameval.protocols.slam.comparison import compare
    from streameval.protocols.slam.evaluate import FEW_PAIRS, LEADERBOARD_NOTE
    from streameval.protocols.slam.sequence import NothingToScore, SlamInputs
    from streameval.protocols.slam.settings import SlamSettings

    names = "max_interpolation_timespan", "official_arithmetic"
    settings = SlamSettings.resolve({name: getattr(arguments, name) for name in names})
    inputs = arguments.scored, arguments.truth, arguments.image_list
    try:
        read = SlamInputs.read(*inputs, settings)
    except NothingToScore as error:
        print(f"WARNING: {error}. Not outputting any evaluation results.")
        return
    comparisons, warnings = compare(read, settings.official_arithmetic)
    try:
        read.check(settings)
    except InputError as error:
        warnings.append(str(error))
    for warning in warnings:
        say(warning, "warning")
    if not settings.official_arithmetic:
        say(LEADERBOARD_NOTE.replace("official-", "official_"), "note")
    modes = ["sim3"] if arguments.sim3 else ["se3", "sim3"]
    with Outputs(inputs) as outputs:
        for mode in modes:
            comparison = comparisons[mode]
            if arguments.all_visualizations:
                write_plots(outputs, Path(), mode, *comparison.paths, comparison.relative)
            elif arguments.write_estimated_trajectory_ply:
                write_estimate(outputs, Path(), mode, comparison.aligned.positions)
    for mode in modes:
        _print_block(mode.upper(), comparisons[mode].errors(), FEW_PAIRS)


def _print_block(prefix: str, errors: Any, few: int) -> None:
    print(f"{prefix}_ATE_RMSE[cm]: {100 * errors.ate_rmse:.14g}")
    for error in errors.relative:
        if 0 < error.pairs < few:
            print(f"WARNING: only {error.pairs} pairs at {error.distance:g} m; expect noise.")
        if error.pairs:
            print(
                f"{prefix}_REL_TRANSLATION_{error.distance:g}M[%]: {100 * error.translation:.14g}"
            )
            print(
                f"{prefix}_REL_ROTATION_{error.distance:g}M[deg/m]: {error.rotation_deg_per_m:.14g}"
            )
    print()
