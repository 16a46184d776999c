"""What the three official-style programs share."""

import argparse
from collections.abc import Callable
from typing import NoReturn

from streameval.cli.console import run_program
from streameval.errors import InputError, StreamevalError, UsageError


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str) -> None:
        super().__init__(prog, description=description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see {self.prog} --help")


def run_official(
    parse: Callable[[], argparse.Namespace], program: Callable[[argparse.Namespace], None]
) -> NoReturn:
    """Exit with 2 if the argument `scored` cannot be read, and with 1 for any other failure."""
    arguments = argparse.Namespace(scored=None)

    def parse_and_run() -> None:
        vars(arguments).update(vars(parse()))
        program(arguments)

    def exit_code(error: StreamevalError) -> int:
        return 2 if isinstance(error, InputError) and error.source == arguments.scored else 1

    run_program(parse_and_run, exit_code)
