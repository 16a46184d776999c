"""Options that commands share, and those that come from a protocol's settings."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import click
from msgspec import inspect

from streameval.settings import Settings, as_number

Command = TypeVar("Command", bound=Callable[..., Any])

as_json = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object, not a table."
)
threads = click.option("--threads", type=int, metavar="N", help="[default: all that are allowed]")


def limits(command: Command) -> Command:
    def whole_process(_: click.Context, __: click.Parameter, size: str | None) -> object:
        from streameval.engine.budget import WholeProcess

        return WholeProcess(size)

    memory = click.option(
        "--memory",
        metavar="SIZE",
        callback=whole_process,
        help="Peak resident memory, such as 512MiB. [default: 2GiB, or 3/4 of a lower limit]",
    )
    scratch = click.option("--scratch", metavar="DIR", help="Where data past the budget goes.")
    return memory(threads(scratch(command)))


def settings_of(kind: type[Settings]) -> Callable[[Command], Command]:
    """One option per setting. Values stay text: `Settings.resolve` checks them for all callers."""

    def decorate(command: Command) -> Command:
        described = kind.described()
        for field in reversed(inspect.type_info(kind).fields):  # type: ignore[attr-defined]
            types = list(_alternatives(field.type))
            details: dict[str, Any] = {"help": described[field.name].description, "default": None}
            if field.default is False:
                details["is_flag"] = True
            elif isinstance(types[0], inspect.LiteralType):
                details["type"] = click.Choice(
                    list(map(str, types[0].values)), case_sensitive=False
                )
            else:
                marks = described[field.name].extra or {}
                plain = "TEXT" if isinstance(types[0], inspect.StrType) else "NUMBER"
                details["metavar"] = (
                    "PATH" if marks["path"] else "LIST" if marks["listed"] else plain
                )
                details["type"] = str if details["metavar"] != "NUMBER" else as_number
            if field.default is not None and field.default is not False:
                details["help"] += f" [default: {field.default}]"
            command = click.option(f"--{field.name.replace('_', '-')}", **details)(command)
        return command

    return decorate


def _alternatives(kind: inspect.Type) -> Iterator[inspect.Type]:
    if isinstance(kind, inspect.Metadata):
        yield from _alternatives(kind.type)
    elif isinstance(kind, inspect.UnionType):
        for member in kind.types:
            yield from _alternatives(member)
    elif not isinstance(kind, inspect.NoneType):
        yield kind
