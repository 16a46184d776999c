"""For a dry run: how each of a job's inputs was found, and which files it led to."""

from pathlib import Path

from streameval.batch.benchmark import Benchmark
from streameval.batch.jobs import Job
from streameval.batch.runtimes import cost_of, runtime_file
from streameval.report.paths import relative_path
from streameval.results import Record


class Found(Record, frozen=True, kw_only=True):
    """Paths are relative to the config."""

    role: str
    by: str
    files: tuple[str, ...]


def found_inputs(benchmark: Benchmark, job: Job) -> tuple[Found, ...]:
    origins = benchmark.origins(job.method, job.scene)
    rules = {role: f"{origin.key}: {origin.template}" for role, origin in origins.items()}
    places = job.inputs | benchmark.protocol.settings.paths_among(job.options)
    files: dict[str, list[str]] = {role: [] for role in places}
    for name in job.files:
        holders = [role for role, place in places.items() if _holds(place, name)]
        nearest = max(holders, key=lambda role: len(places[role]), default="other")
        files.setdefault(nearest, []).append(name)
    rules["other"] = "the layout around the inputs"
    if cost_of(benchmark, job.method, job.scene).seconds is not None:
        files["runtime"] = [str(runtime_file(benchmark, job.method, job.scene))]
        stated = benchmark.methods[job.method].runtime
        rules["runtime"] = f"methods: {stated}" if stated else "its place by the output"
    return tuple(
        Found(
            role=role,
            by=rules.get(role, "settings"),
            files=tuple(relative_path(name, job.folder) for name in names or [places[role]]),
        )
        for role, names in files.items()
    )


def _holds(place: str, file: str) -> bool:
    """A place is a file, a folder, or a glob of tiles."""
    return Path(file).is_relative_to(place) or Path(file).match(place)
