"""`streameval compile`"""

import logging
import os
from functools import partial

import click

from streameval.cli.console import progress_bar
from streameval.errors import UsageError
from streameval.results import printable


@click.command()
def command() -> None:
    """Compile every kernel now, so that no later command has to: for a container image."""
    from numba import config

    from streameval.compiled.ahead import compile_all
    from streameval.compiled.signatures import commands_by_signature
    from streameval.engine.runtime.budget import WholeProcess, make_plan

    if config.DISABLE_JIT:
        raise UsageError("nothing is compiled while NUMBA_DISABLE_JIT is set")
    logging.getLogger("streameval").setLevel(logging.WARNING)  # no note that it is compiling
    signatures, plan = list(commands_by_signature()), make_plan(WholeProcess(None), None, None)
    with progress_bar() as progress:
        compile_all(signatures, plan.helpers, progress and partial(progress, "compiling"))
        folders = {signature.compile() for signature in signatures}
    print(f"{len(signatures)} kernels are ready in {printable(os.path.commonpath(folders))}")
