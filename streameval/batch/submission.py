"""An archive to upload to ETH3D: `<benchmark>/<scene>.ply` or `.pfm`, and `<scene>.txt`."""

import io
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import copyfileobj
from typing import IO, Any

import numpy as np
import py7zr

from streameval.aliases import FilePath
from streameval.batch.config import Config
from streameval.batch.jobs import problem_list, runtime_file, stated_cost
from streameval.datasets.eth3d import SPLITS, Split
from streameval.engine.runtime.budget import Memory, Plan, make_plan
from streameval.engine.runtime.limits import MIB, default_scratch
from streameval.engine.runtime.session import Session
from streameval.engine.storage.sources import are_finite, count_finite, runs_of
from streameval.errors import InputError, UsageError, suggestion
from streameval.formats.clouds.ply_writer import ply_header, vertex_type
from streameval.formats.files import suffix
from streameval.formats.maps.pfm import pfm_bytes
from streameval.formats.outputs import Outputs
from streameval.inputs.clouds.alignment import load_aligned
from streameval.inputs.clouds.placing import Crop, Input, load, plan_reading
from streameval.protocols.multiview.settings import MultiviewSettings
from streameval.protocols.twoview.pairs import read_disparity

_COMPRESSOR_BYTES = 32 * MIB
_FAR = 10_000  # metres; beyond, float32 moves points by a millimetre


def pack(
    config: FilePath,
    output: FilePath | None = None,
    method: str | None = None,
    memory: Memory = None,
    threads: int | None = None,
    scratch: FilePath | None = None,
) -> tuple[Path, list[str]]:
    """Check one method's files, then write its archive. Returns the archive and its scenes."""
    batch = Config.read(config)
    if batch.split is None or batch.split.archive_folder is None:
        known = ", ".join(name for name, split in SPLITS.items() if split.archive_folder)
        raise InputError(config, f"a submission needs a split: {known}")
    method = _chosen(batch, method)
    is_cloud, folder = batch.split.protocol == "multiview", batch.split.archive_folder
    archive = Path(output or f"{folder}.{'7z' if is_cloud else 'zip'}")
    if suffix(archive) not in (".7z", ".zip"):
        raise UsageError(f"{archive}: expected a name ending in .7z or .zip")
    plan = make_plan(*batch.limits(memory, threads, scratch), _COMPRESSOR_BYTES)

    paths = _checked_paths(batch, batch.split, plan, method)
    with (
        Outputs(paths.values()) as outputs,
        outputs.writing(archive) as draft,
        _archive(draft, suffix(archive)) as add,
    ):
        for scene, path in paths.items():
            if is_cloud:
                with tempfile.TemporaryFile(dir=plan.scratch or default_scratch()) as cloud:
                    _write_scored_points(batch, plan, method, scene, cloud)
                    cloud.seek(0)
                    add(cloud, f"{folder}/{scene}.ply")
            else:
                disparity = pfm_bytes(read_disparity(path, "estimate"))
                add(io.BytesIO(disparity), f"{folder}/{scene}.pfm")
            seconds = stated_cost(runtime_file(batch, method, scene)).seconds
            add(io.BytesIO(f"runtime {seconds}\n".encode()), f"{folder}/{scene}.txt")
    return archive, list(paths)


def _chosen(batch: Config, method: str | None) -> str:
    if method is None and len(batch.methods) > 1:
        raise UsageError(f"choose one of {', '.join(batch.methods)} with --method")
    if method is not None and method not in batch.methods:
        raise UsageError(f"no method is named {method!r}; {suggestion(method, batch.methods)}")
    return method or next(iter(batch.methods))


def _checked_paths(batch: Config, split: Split, plan: Plan, method: str) -> dict[str, Path]:
    """By scene. The test scenes are all there, or none is."""
    paths = {
        scene: batch.located(batch.methods[method].path, method=method, scene=scene)
        for scene in split.scenes + split.test_scenes
    }
    if not any(paths[scene].exists() for scene in split.test_scenes):
        paths = {scene: paths[scene] for scene in split.scenes}
    problems = [
        text for s, path in paths.items() for text in _problems(batch, plan, method, s, path)
    ]
    if problems:
        raise InputError(batch.path, problem_list(f"{method} cannot be packed", problems))
    return paths


def _problems(batch: Config, plan: Plan, method: str, scene: str, path: Path) -> Iterator[str]:
    runtime = runtime_file(batch, method, scene)
    try:
        if not runtime.is_file():
            yield f"{runtime}: the runtime of {scene} is missing"
        if batch.protocol.name == "twoview":
            read_disparity(path, "estimate")
        else:
            settings = MultiviewSettings.resolve(batch.options(method, scene))
            given = Input.open(path, "reconstruction", settings)
            with _session(plan, given) as session:
                stored = load(session, given).sources
                if bad := sum(source.count for source in stored) - count_finite(session, stored):
                    yield f"{path}: has {bad:,} non-finite points"
        stated_cost(runtime)
    except InputError as error:
        yield str(error)


def _write_scored_points(
    batch: Config, plan: Plan, method: str, scene: str, file: IO[bytes]
) -> None:
    """The points after sampling, units, alignment and crop."""
    settings = MultiviewSettings.resolve(batch.options(method, scene))
    path, truth = batch.inputs(method, scene)
    given = Input.open(path, "reconstruction", settings)
    needs_truth = settings.cameras or settings.icp
    true = Input.open(truth, "truth", settings) if needs_truth else Input("", [])
    with _session(plan, given, true) as session:
        theirs = load(session, true) if settings.icp else None
        ours, _ = load_aligned(session, given, true, theirs, settings)
        sources = Crop(settings).applied(ours.in_world(np.float32))
        sample = np.abs(np.vstack([source.sample for source in sources])).max(axis=1)
        if len(sample) > 1 and np.mean(sample > _FAR) > 0.5:
            raise InputError(
                path, "lies too far from the origin for float32; is it in ETH3D's frame?"
            )
        file.write(ply_header(vertex_type("f4"), count_finite(session, sources)))
        for run in runs_of(sources, plan.run_points):
            points = run.read()
            file.write(points.compress(are_finite(points), axis=0).astype("<f4").data)


def _session(plan: Plan, *inputs: Input) -> Session:
    """Within the plan's limits, with room for the inputs' decoders. The compressor is idle then."""
    return Session(plan_reading(inputs, plan.memory, plan.threads, plan.scratch))


@contextmanager
def _archive(path: Path, kind: str) -> Iterator[Callable[[Any, str], None]]:
    """Yields a function that adds a file under a name. A 7z is stored: floats barely shrink."""
    if kind == ".7z":
        with py7zr.SevenZipFile(path, "w", filters=[{"id": py7zr.FILTER_COPY}]) as seven:
            yield seven.writef
        return
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:

        def add(file: IO[bytes], name: str) -> None:
            with archive.open(name, "w", force_zip64=name.endswith(".ply")) as member:
                copyfileobj(file, member)

        yield add
