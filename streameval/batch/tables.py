"""What a config's tables may hold."""

import unicodedata
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from streameval.errors import UsageError, suggestion
from streameval.report.result_files import file_name

Count = Annotated[int, Meta(ge=1)]
Word = Annotated[str, Meta(pattern=r"\A[\w.,:@/-]+\Z")]  # goes into a job script as it is


class Method(msgspec.Struct, frozen=True):
    path: str
    runtime: str | None = None
    without: list[str] = []  # scenes or benchmarks that the method lacks
    settings: dict[str, Any] = {}
    inputs: dict[str, str] = {}  # the protocol's `method_inputs`, gathered from among the keys


class Cluster(msgspec.Struct, frozen=True):
    kind: Literal["slurm", "pbs", "sge"] | None = None
    address: str | None = None
    workers: Count = 2
    threads: Count | None = None
    memory: str | int | None = None
    interface: Word | None = None
    queue: Word | None = None
    account: Word | None = None
    walltime: Word = "01:00:00"
    directives: list[str] = []
    prologue: list[str] = []


class BenchmarkTable(msgspec.Struct, frozen=True):
    methods: Annotated[dict[str, dict[str, Any]], Meta(min_length=1)]
    protocol: str = ""
    split: str | None = None
    root: str = "."
    scenes: list[str] | None = None
    scene_list: str | None = None
    truth: str | None = None
    output: str | None = None
    groups: dict[str, list[str]] = {}
    settings: dict[str, Any] = {}
    variants: dict[str, dict[str, Any]] = {}
    overrides: dict[str, dict[str, Any]] = {}
    baseline: str | None = None
    min_coverage: Annotated[float, Meta(ge=0, le=1)] | None = None
    inputs: dict[str, str] = {}  # the protocol's `scene_inputs`, gathered from among the keys


class RunTable(msgspec.Struct, frozen=True):
    """The keys of the top level that no benchmark inherits."""

    benchmarks: dict[str, dict[str, Any]] = {}
    results: str = "results"
    memory: str | int | None = None
    threads: Count | None = None
    scratch: str | None = None
    cluster: dict[str, Any] | None = None


def with_inputs_gathered(table: Mapping[str, Any], inputs: Iterable[str]) -> dict[str, Any]:
    paths = {name: table[name] for name in inputs if name in table}
    for name, path in paths.items():
        if not isinstance(path, str):
            raise UsageError(f"{name} must be a path")
    if "inputs" in table:
        raise UsageError("unknown option 'inputs'")
    return {key: value for key, value in table.items() if key not in paths} | {"inputs": paths}


def with_texts(value: Any, old: str, new: str) -> Any:
    """A table, with a replacement made in every text among its values."""
    if isinstance(value, dict):
        return {key: with_texts(inner, old, new) for key, inner in value.items()}
    return value.replace(old, new) if isinstance(value, str) else value


def one_of(kind: str, name: str, known: Iterable[str]) -> str:
    if name not in known:
        problem = f"unknown {kind} {name!r}" if name else f"{kind} is missing"
        raise UsageError(f"{problem}; {suggestion(name, known)}")
    return name


def check_file_names(kind: str, names: Iterable[str]) -> None:
    """Each becomes the name of a file or folder among the results."""
    seen = set()
    for name in names:
        key = unicodedata.normalize("NFC", name).casefold()  # as some file systems compare
        if key in seen or not 0 < len(file_name(name).encode()) < 240 or "\0" in name:
            raise UsageError(f"the {kind} name {name!r} is repeated, empty or too long")
        seen.add(key)
