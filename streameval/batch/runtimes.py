"""What a method says that a scene cost it."""

import re
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from streameval.batch.benchmark import Benchmark
from streameval.engine.runtime.limits import parse_size
from streameval.errors import InputError, UsageError, blaming
from streameval.formats.files import read_text, suffix
from streameval.report.result_files import Cost

_SECONDS = r"(\d+(?:\.\d*|,\d{1,2}|,\d{4,})?(?:e[+-]?\d\d?)?)"  # 1,234 could be either


class _Timing(msgspec.Struct):
    """Pi3's `_time.json`."""

    time: Annotated[float, Meta(ge=0, le=1e100)]
    frames: Annotated[int, Meta(ge=0, le=10**15)] | None = None
    memory: str | int | None = None


def runtime_file(benchmark: Benchmark, method: str, scene: str) -> Path:
    """The method's own `runtime`, or the first of the protocol's places that has a file."""
    stated = benchmark.methods[method]
    if stated.runtime:
        return benchmark.located(stated.runtime, method, scene)
    output = benchmark.located(stated.path, method, scene)
    names = [n.format(stem=output.stem, name=output.name) for n in benchmark.protocol.runtime_files]
    places = [output.parent / name for name in names if name.lower() != output.name.lower()]
    return next((place for place in places if place.is_file()), places[0])


def cost_of(benchmark: Benchmark, method: str, scene: str) -> Cost:
    try:
        return stated_cost(runtime_file(benchmark, method, scene))
    except InputError:
        if benchmark.methods[method].runtime:
            raise
        return Cost()  # a text file that only happens to lie beside the output


def stated_cost(path: Path) -> Cost:
    if not path.is_file():
        return Cost()
    timing = _from_json(path) if suffix(path) == ".json" else _from_lines(path)
    try:
        memory = None if timing.memory is None else parse_size(timing.memory)
    except UsageError as error:
        raise InputError(path, str(error)) from error
    return Cost(timing.time, memory, timing.frames)


def _from_json(path: Path) -> _Timing:
    with blaming(path, "is not a runtime file", msgspec.DecodeError):
        return msgspec.json.decode(read_text(path), type=_Timing)


def _from_lines(path: Path) -> _Timing:
    """`runtime <seconds>`, or the bare number, and perhaps `frames <count>` and `memory <size>`."""
    text = read_text(path).lower()
    seconds = re.search(rf"^\s*(?:runtime[\s:=]*)?{_SECONDS}\s*(s|sec|seconds)?\s*$", text, re.M)
    frames = re.search(r"^\s*frames[\s:=]*(\d{1,15})\s*$", text, re.M)
    memory = re.search(r"^\s*memory[\s:=]*(.+)$", text, re.M)
    if seconds is None:
        raise InputError(path, "is not a runtime file: expected a line `runtime <seconds>`")
    count, size = int(frames[1]) if frames else None, memory[1] if memory else None
    return _Timing(float(seconds[1].replace(",", ".")), count, size)
