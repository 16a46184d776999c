"""The `streameval` command."""

from importlib import import_module

import click

from streameval.cli.console import run_program
from streameval.cli.stopping import stopping
from streameval.errors import UsageError
from streameval.version import __version__

# Here, and not in each command's module, so that `--help` imports none of them.
COMMANDS = {
    "demo": "Make small scenes, score them, and show what to try next.",
    "multiview": "ETH3D accuracy, completeness and F1 against laser scans.",
    "distance": "Nearest-neighbour distances, Chamfer and F-score.",
    "twoview": "ETH3D two-view disparity errors.",
    "slam": "ETH3D SLAM trajectory errors.",
    "depth": "E3D-Bench depth errors.",
    "pose": "E3D-Bench camera pose errors.",
    "pointmap": "E3D-Bench Acc, Comp and NC of point maps.",
    "ground-truth": "Cut laser scans to what photographs see, as ETH3D does.",
    "info": "What a file holds, as streameval reads it.",
    "run": "Methods × scenes from a config, here or on a cluster.",
    "report": "Tables and an HTML page from a run's results.",
    "pack": "An ETH3D submission archive.",
    "compile": "Compile every kernel in advance, as for a container image.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = f"{__package__}.{cmd_name.replace('-', '_')}"
        return import_module(module).command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt as error:  # click would print an empty line first
            raise click.Abort from error

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="streameval %(version)s")
@click.pass_context
def streameval(context: click.Context) -> None:
    """Score 3D reconstructions against ground truth. The thing scored comes first."""
    if context.invoked_subcommand == "run":
        stopping.patience = 60  # it runs no kernel itself, and may have queued jobs to withdraw


def _dispatch() -> int | None:
    try:
        return streameval.main(prog_name="streameval", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        raise UsageError(error.format_message()) from error
    except click.Abort as error:
        raise KeyboardInterrupt from error


def main() -> None:
    run_program(_dispatch)
