"""Options that commands share, and those that come from a protocol's settings."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import click
from msgspec import Meta, inspect

from streameval.settings import Settings, as_number

Command = TypeVar("Command", bound=Callable[..., Any])

as_json = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object, not a table."
)
threads = click.option("--threads", type=int, metavar="N", help="[default: all that are allowed]")


def limits(command: Command) -> Command:
    def whole_process(_: click.Context, __: click.Parameter, size: str | None) -> object:
        from streameval.engine.runtime.budget import WholeProcess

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
            details = _details(field, described[field.name])
            command = click.option(f"--{field.name.replace('_', '-')}", **details)(command)
        return command

    return decorate


def _details(field: inspect.Field, about: Meta) -> dict[str, Any]:
    """The arguments of `click.option` for one setting."""
    kind, marks = next(_alternatives(field.type)), about.extra or {}
    details: dict[str, Any] = {"help": about.description, "default": None}
    if field.default is False:
        return details | {"is_flag": True}
    if field.default is not None:
        details["help"] += f" [default: {field.default}]"
    if isinstance(kind, inspect.LiteralType):
        return details | {"type": click.Choice(list(map(str, kind.values)), case_sensitive=False)}
    if marks["path"] or marks["listed"]:
        return details | {"metavar": "PATH" if marks["path"] else "LIST"}
    if isinstance(kind, inspect.StrType):
        return details | {"metavar": "TEXT"}
    return details | {"metavar": "NUMBER", "type": as_number}


def _alternatives(kind: inspect.Type) -> Iterator[inspect.Type]:
    if isinstance(kind, inspect.Metadata):
        yield from _alternatives(kind.type)
    elif isinstance(kind, inspect.UnionType):
        for member in kind.types:
            yield from _alternatives(member)
    elif not isinstance(kind, inspect.NoneType):
        yield kind
