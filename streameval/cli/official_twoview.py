"""`ETH3DTwoViewEvaluation`: the official program's arguments, output and exit codes."""

from argparse import Namespace

from streameval.cli.official import Parser, run_official


def main() -> None:
    run_official(_parse, _evaluate)


def _parse() -> Namespace:
    parser = Parser("ETH3DTwoViewEvaluation", "ETH3D's two-view evaluation, by streameval.")
    parser.add_argument("scored", metavar="reconstruction.pfm")
    parser.add_argument("truth", metavar="ground-truth.pfm")
    parser.add_argument("mask", metavar="nocc-mask.png")
    parser.add_argument("pictures", metavar="visualization_directory", nargs="?")
    parser.add_argument("errors", metavar="true|false", nargs="?", help="also picture the errors")
    return parser.parse_args()


def _evaluate(arguments: Namespace) -> None:
    from streameval.errors import ambiguity_as_warning
    from streameval.protocols.twoview.evaluate import evaluate_twoview
    from streameval.protocols.twoview.result import Errors

    with ambiguity_as_warning():
        result = evaluate_twoview(
            arguments.scored,
            arguments.truth,
            arguments.mask,
            pictures=arguments.pictures,
            error_pictures=arguments.errors == "true",
        )
    for title, errors in ("Non-occluded", result.non_occluded), ("All", result.all):
        print(f"{title}:")
        for name in Errors.__struct_fields__:
            value = getattr(errors, name)
            print(f"{name}: {float('inf') if value is None else value:g}")
        print()
