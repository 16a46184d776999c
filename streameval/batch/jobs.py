"""One method on one scene: what it reads, whether it is done, and running it."""

import hashlib
import logging
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from streameval.batch.config import Config
from streameval.engine.runtime.budget import WholeProcess
from streameval.engine.runtime.limits import parse_size
from streameval.errors import InputError, StreamevalError, UsageError
from streameval.formats.files import read_text
from streameval.protocols.registry import protocol_named
from streameval.report.result_files import Cost, JobFile
from streameval.report.rules import file_identities, relative_path
from streameval.version import __version__

_SECONDS = r"(\d+(?:\.\d*|,\d{1,2}|,\d{4,})?(?:e[+-]?\d\d?)?)"  # 1,234 could be either
_Stamp = tuple[str, int, int]  # a file's path, size and modification time


@dataclass(frozen=True)
class Job:
    protocol: str
    method: str
    scene: str
    inputs: list[str]  # the thing scored, and the truth
    other_inputs: dict[str, str]
    options: dict[str, Any]
    fingerprint: str  # of all that affects the score
    input_bytes: int
    folder: str  # the config's

    def failed(self, cause: str) -> JobFile:
        return JobFile(
            method=self.method, scene=self.scene, fingerprint=self.fingerprint, error=cause
        )


def plan_jobs(config: Config) -> list[Job]:
    """Every job, or one error that lists all missing files."""
    jobs, missing = [], dict[str, None]()

    @cache
    def stamp(path: str) -> _Stamp:
        try:
            status = os.stat(path)
        except OSError:
            missing[path] = None
            return path, 0, 0
        # Relative, so that results survive when the whole folder moves.
        return relative_path(path, str(config.path.parent)), status.st_size, status.st_mtime_ns

    for method, scene in pairs_of(config):
        try:
            jobs.append(_job(config, method, scene, stamp))
        except UsageError as error:
            raise InputError(config.path, f"{method} on {scene}: {error}") from error
    if missing:
        raise InputError(config.path, problem_list("files are missing", list(missing)))
    return jobs


def _job(config: Config, method: str, scene: str, stamp: Callable[[str], _Stamp]) -> Job:
    protocol, options = config.protocol_name, config.options(method, scene)
    inputs = list(map(str, config.inputs(method, scene)))
    others = {name: str(path) for name, path in config.other_inputs(method, scene).items()}
    settings = config.protocol.settings.resolve(options)
    stamps = [stamp(path) for path in _files_read(config, inputs, others, settings)]
    paths = settings.paths_among(msgspec.structs.asdict(settings))
    relative = {name: stamp(path)[0] for name, path in paths.items()}
    identity = [__version__, protocol, settings.changed(**relative), ascii(stamps)]
    fingerprint = hashlib.sha256(msgspec.json.encode(identity)).hexdigest()
    size, folder = sum(size for _, size, _ in stamps), str(config.path.absolute().parent)
    return Job(protocol, method, scene, inputs, others, options, fingerprint, size, folder)


def pairs_of(config: Config) -> list[tuple[str, str]]:
    methods = config.methods.items()
    return [(name, s) for name, method in methods for s in config.scenes if s not in method.without]


def problem_list(heading: str, lines: list[str]) -> str:
    return f"{heading} ({len(lines)}):" + "".join(f"\n  {line}" for line in lines)


def _files_read(
    config: Config, inputs: list[str], others: dict[str, str], settings: Any
) -> list[str]:
    try:
        return config.protocol.files_read(*inputs, settings, **others)
    except InputError:  # if that is not for a missing file, the job will fail and say why
        return [*inputs, *others.values(), *settings.files()]


def run_job(job: Job, memory: int, threads: int, scratch: str | None) -> JobFile:
    """Runs in a worker, which `memory` covers whole."""
    protocol = protocol_named(job.protocol)
    limits = {"memory": WholeProcess(memory), "threads": threads, "scratch": scratch}
    logging.getLogger("streameval").disabled = True  # the run reports each result's warnings
    try:
        result = protocol.evaluate(
            *job.inputs,
            **job.other_inputs,
            preview=True,
            **job.options,
            **(limits if protocol.streams else {}),
        )
        encoded = msgspec.Raw(result.to_json().encode())
        identities = file_identities(protocol, result, job.folder)
    except StreamevalError as error:
        return job.failed(str(error))
    except Exception as error:  # one job's fault must not end the others
        return job.failed(f"{type(error).__name__}: {error}")
    return JobFile(
        method=job.method,
        scene=job.scene,
        fingerprint=job.fingerprint,
        identities=identities,
        result=encoded,
    )


def runtime_file(config: Config, method: str, scene: str) -> Path:
    """The method's own `runtime`, or the first of the protocol's places that has a file."""
    stated = config.methods[method]
    if stated.runtime:
        return config.located(stated.runtime, method=method, scene=scene)
    estimate = config.located(stated.path, method=method, scene=scene)
    names = [
        n.format(stem=estimate.stem, name=estimate.name) for n in config.protocol.runtime_files
    ]
    places = [estimate.parent / name for name in names if name.lower() != estimate.name.lower()]
    return next((place for place in places if place.is_file()), places[0])


def stated_cost(path: Path) -> Cost:
    """From `runtime <seconds>`, or the bare number, and perhaps `memory <size>`."""
    if not path.is_file():
        return Cost()
    text = read_text(path).lower()
    seconds = re.search(rf"^\s*(?:runtime[\s:=]*)?{_SECONDS}\s*(s|sec|seconds)?\s*$", text, re.M)
    memory = re.search(r"^\s*memory[\s:=]*(.+)$", text, re.M)
    if seconds is None:
        raise InputError(path, "is not a runtime file: expected a line `runtime <seconds>`")
    try:
        return Cost(float(seconds[1].replace(",", ".")), parse_size(memory[1]) if memory else None)
    except UsageError as error:
        raise InputError(path, str(error)) from error
