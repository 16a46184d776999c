"""Running a config: plan, skip what is done, run the rest, and record each outcome."""

import logging
import re
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from streameval.aliases import FilePath
from streameval.batch.config import Config
from streameval.batch.jobs import Job, plan_jobs, runtime_file, stated_cost
from streameval.engine.runtime.budget import Memory
from streameval.errors import InputError, UsageError
from streameval.protocols.registry import protocol_named
from streameval.report import result_files as files
from streameval.report.leaderboard import Leaderboard
from streameval.report.result_files import Cost, Entry, JobFile, Manifest
from streameval.results import Progress, Record, Result
from streameval.version import __version__


class Outcome(Record, frozen=True, kw_only=True):
    method: str
    scene: str
    status: Literal["scored", "unchanged", "failed", "planned"]
    path: str  # of the result file
    inputs: tuple[str, ...]
    error: str | None = None


class BatchResult(Record, frozen=True, kw_only=True):
    """`ranking`, `notes` and `warnings` are the report's; a shard or a dry run has none."""

    protocol: str
    results: str  # the folder
    jobs: tuple[Outcome, ...]
    ranking: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    version: str = __version__

    @property
    def failed(self) -> list[Outcome]:
        return [job for job in self.jobs if job.status == "failed"]

    def result(self, method: str, scene: str) -> Result:
        """What the protocol's own function returned for a job."""
        path = files.job_path(Path(self.results), method, scene)
        stored = files.load(path, JobFile)
        if stored is None or stored.error is not None:
            raise InputError(path, f"holds no result ({stored.error if stored else 'not run'})")
        return files.decoded(path, stored, protocol_named(self.protocol).result)


class _Warnings(msgspec.Struct):
    warnings: list[str]


def run_batch(
    config: FilePath,
    *,
    memory: Memory = None,
    threads: int | None = None,
    scratch: FilePath | None = None,
    shard: str | None = None,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> BatchResult:
    """Score every method of a TOML config on every scene, skipping what has not changed.

    `memory`, `threads` and `scratch` override the config's. `shard="2/5"` runs the second of five
    parts, on this machine. A job's failure is recorded in the result, not raised.
    """
    batch = Config.read(config)
    everything = plan_jobs(batch)
    jobs = everything if shard is None else _shard(everything, shard)
    outcomes = {(job.method, job.scene): _outcome_so_far(batch, job) for job in jobs}
    pending = [job for job in jobs if outcomes[job.method, job.scene].status == "planned"]
    manifest = _manifest(batch, everything)
    if not dry_run:
        files.save(batch.results / files.MANIFEST, manifest)
    if pending and not dry_run:
        said = set[str]()
        with closing(_execute(batch, pending, memory, threads, scratch, shard is None)) as finished:
            for number, file in enumerate(finished, 1):
                key = file.method, file.scene
                outcomes[key] = _recorded(outcomes[key], file)
                _announce(file, said)
                if progress:
                    progress(f"{number} of {len(pending)} jobs", number / len(pending))
    result = BatchResult(
        protocol=batch.protocol_name, results=str(batch.results), jobs=tuple(outcomes.values())
    )
    return result if dry_run or shard else _with_ranking(result)


def _recorded(outcome: Outcome, file: JobFile) -> Outcome:
    files.save(Path(outcome.path), file)
    return replace(outcome, status="scored" if file.error is None else "failed", error=file.error)


def _with_ranking(result: BatchResult) -> BatchResult:
    board = Leaderboard.read(result.results)
    notes, warnings = tuple(board.notes), tuple(board.warnings)
    return replace(result, ranking=tuple(board.ranking), notes=notes, warnings=warnings)


def _outcome_so_far(batch: Config, job: Job) -> Outcome:
    path = files.job_path(batch.results, job.method, job.scene)
    stored = files.load(path, JobFile)
    is_done = stored is not None and stored.error is None and stored.fingerprint == job.fingerprint
    return Outcome(
        method=job.method,
        scene=job.scene,
        status="unchanged" if is_done else "planned",
        path=str(path),
        inputs=(*job.inputs, *job.other_inputs.values()),
    )


def _shard(jobs: list[Job], shard: str) -> list[Job]:
    """Dealt in the config's order, so that every machine cuts the same parts at any time."""
    match = re.fullmatch(r"(\d+)/(\d+)", str(shard).strip())
    if match is None or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"shard = {shard!r}: expected I/N, with I from 1 to N")
    return jobs[int(match[1]) - 1 :: int(match[2])]


def _manifest(batch: Config, jobs: list[Job]) -> Manifest:
    entries: dict[str, dict[str, Entry]] = {method: {} for method in batch.methods}
    for job in jobs:
        try:
            cost = stated_cost(runtime_file(batch, job.method, job.scene))
        except InputError:
            if batch.methods[job.method].runtime:
                raise
            cost = Cost()  # a text file that only happens to lie beside the estimate
        entries[job.method][job.scene] = Entry(
            job.fingerprint, cost, batch.own_rules(job.method, job.scene)
        )
    return Manifest(
        protocol=batch.protocol_name,
        scenes=batch.scenes,
        groups=batch.groups,
        baseline=batch.file.baseline,
        min_coverage=batch.file.min_coverage,
        jobs=entries,
    )


def _execute(
    batch: Config,
    jobs: list[Job],
    memory: Memory,
    threads: int | None,
    scratch: FilePath | None,
    may_leave: bool,
) -> Generator[JobFile, None, None]:
    memory, threads, folder = batch.limits(memory, threads, scratch)
    if batch.cluster and may_leave:
        from streameval.batch.cluster import run_on_cluster

        yield from run_on_cluster(jobs, batch.cluster, folder)
    else:
        from streameval.batch.local import run_locally

        yield from run_locally(jobs, memory, threads, folder)


def _announce(file: JobFile, said: set[str]) -> None:
    log, job = logging.getLogger("streameval"), f"{file.method} on {file.scene}"
    if file.error is not None:
        log.error(f"{job}: {file.error}")
        return
    for warning in msgspec.json.decode(file.result, type=_Warnings).warnings:
        if warning not in said:
            said.add(warning)
            log.warning(f"{job}: {warning}")
