"""A results folder: `batch.json`, and one `<method>/<scene>.json` per job.

With several benchmarks, each has such a folder within it, and its own `batch.json` lists those.
"""

import os
import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from streameval.errors import InputError, blaming
from streameval.formats.files import read_bytes
from streameval.formats.outputs import Outputs
from streameval.results import json_text

FORMAT = 3
MANIFEST, PAGE = "batch.json", "report.html"
_OURS = re.compile(rb'\s*\{\s*"streameval_format"\s*:\s*(\d+)')
_DEVICE = re.compile(r"(con|prn|aux|nul|(com|lpt)[0-9¹²³])(\.|$)", re.I)  # no file names on Windows


class _File(msgspec.Struct, kw_only=True):
    streameval_format: int = FORMAT  # first, so that even a damaged file is known to be ours


class Cost(msgspec.Struct, frozen=True):
    """What a method says that it needed for a scene."""

    seconds: float | None = None
    memory: int | None = None
    frames: float | None = None

    @property
    def frames_per_second(self) -> float | None:
        return self.frames / self.seconds if self.frames and self.seconds else None


class Entry(msgspec.Struct):
    fingerprint: str
    cost: Cost = Cost()
    own_rules: list[str] = []  # the config's rules that the method's settings change


class Figure(msgspec.Struct, kw_only=True):
    """One that a paper printed, in stored units: of a scene, or the mean over a group."""

    scene: str | None
    group: str | None
    metric: str
    tolerance: float | None
    value: float
    rounding: float  # half of its last printed digit


class Published(msgspec.Struct):
    """A row of figures that were copied from a paper."""

    source: str
    figures: list[Figure]


class Pool(msgspec.Struct):
    """Benchmarks whose scenes are averaged together."""

    benchmarks: list[str]
    published: dict[str, Published] = {}


class Manifest(_File, kw_only=True):
    """The latest run's table: `jobs[method][scene]`."""

    protocol: str
    scenes: list[str]
    groups: dict[str, list[str]]
    baseline: str | None
    min_coverage: float | None = None
    variant_of: str | None = None
    title: str = ""  # the benchmark's name, or its split's
    paper: str = ""  # whose rules the table follows, as a caption names it
    caveats: list[str] = []  # why its figures need not equal those that the paper printed
    published: dict[str, Published] = {}
    jobs: dict[str, dict[str, Entry]]


class Index(_File, kw_only=True):
    """The latest run's benchmarks."""

    benchmarks: list[str]
    skipped: dict[str, str] = {}
    pools: dict[str, Pool] = {}


class JobFile(_File, kw_only=True):
    """Has either an `error` or a `result`, which is what the command prints with `--json`."""

    benchmark: str = ""
    method: str
    scene: str
    fingerprint: str
    identities: dict[str, str] = {}  # of the files among the result's rules
    error: str | None = None
    result: msgspec.Raw = msgspec.Raw(b"null")


File = TypeVar("File", bound=_File)


def file_name(name: str) -> str:
    """A name as one harmless path component; other characters are percent-encoded."""
    unsafe = r"[^\w-]" if name.lower() in (MANIFEST, PAGE) else r"^[.-]|[^\w.-]|\.$"
    if os.name == "nt" and _DEVICE.match(name):
        unsafe += "|^."
    return re.sub(unsafe, lambda match: "".join(f"%{b:02X}" for b in match[0].encode()), name)


def manifest_path(results: Path, benchmark: str = "") -> Path:
    return results / file_name(benchmark) / MANIFEST


def job_path(results: Path, benchmark: str, method: str, scene: str) -> Path:
    return results / file_name(benchmark) / file_name(method) / f"{file_name(scene)}.json"


def load(path: Path, kind: type[File]) -> File | None:
    """None if there is nothing usable, and so nothing to lose. Refuses others' files."""
    if not path.exists():
        return None
    content = read_bytes(path)
    marker = _OURS.match(content)
    if content and marker is None:
        raise InputError(path, "was not written by streameval, and will not be replaced")
    if marker and int(marker[1]) > FORMAT:
        raise InputError(path, f"has format {int(marker[1])}, which needs a newer streameval")
    try:
        return msgspec.json.decode(content, type=kind)
    except msgspec.DecodeError:
        return None


def save(path: Path, file: _File) -> None:
    load(path, type(file))
    with Outputs() as outputs:
        outputs.write(path, f"{json_text(file)}\n".encode())


def decoded(path: Path, file: JobFile, kind: Any) -> Any:
    with blaming(path, "holds a damaged result", msgspec.DecodeError, KeyError, TypeError):
        content = bytes(file.result)
        if file.streameval_format == 1:
            content = msgspec.json.encode(_from_format_1(msgspec.json.decode(content)))
        return msgspec.json.decode(content, type=kind)


def _from_format_1(result: dict[str, Any]) -> dict[str, Any]:
    """As today's format says the same; the file is never rewritten.

    A trajectory's result stays without `coverage`, which only other results can bound.
    """
    command, settings = result["command"], result["settings"]
    changes: dict[str, Any] = {}
    if command == "depth":  # missing predictions were left out
        changes["settings"] = settings | {"sparse": True}
    if command == "slam" and not settings["official_arithmetic"]:
        from streameval.protocols.slam.evaluate import LEADERBOARD_NOTE

        changes["warnings"] = [*result["warnings"], LEADERBOARD_NOTE]
    if items := result.get("items"):
        changes["items"] = {name: _from_format_1(item) for name, item in items.items()}
    return result | changes
