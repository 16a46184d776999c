"""The points of a reconstruction as `multiview` scores them, for a submission."""

from typing import IO, Any

import numpy as np

from streameval.engine.runtime.budget import Plan
from streameval.engine.runtime.session import Session
from streameval.engine.storage.sources import are_finite, count_finite, runs_of
from streameval.errors import InputError
from streameval.formats.clouds.ply_writer import ply_header, vertex_type
from streameval.inputs.clouds.alignment import load_aligned
from streameval.inputs.clouds.placing import Crop, Input, load, plan_reading
from streameval.protocols.multiview.settings import MultiviewSettings

_FAR = 10_000  # metres; beyond, float32 moves points by a millimetre


def count_non_finite(reconstruction: Any, settings: MultiviewSettings, plan: Plan) -> int:
    given = Input.open(reconstruction, "reconstruction", settings)
    with _session(plan, given) as session:
        stored = load(session, given).sources
        return sum(source.count for source in stored) - count_finite(session, stored)


def write_scored_points(
    reconstruction: Any, truth: Any, settings: MultiviewSettings, plan: Plan, file: IO[bytes]
) -> None:
    """A float32 PLY of the points after sampling, units, alignment and crop."""
    given = Input.open(reconstruction, "reconstruction", settings)
    needs_truth = settings.cameras or settings.icp
    true = Input.open(truth, "truth", settings) if needs_truth else Input("", [])
    with _session(plan, given, true) as session:
        theirs = load(session, true) if settings.icp else None
        ours, _ = load_aligned(session, given, true, theirs, settings)
        sources = Crop(settings).applied(ours.in_world(np.float32))
        sample = np.abs(np.vstack([source.sample for source in sources])).max(axis=1)
        if len(sample) > 1 and np.mean(sample > _FAR) > 0.5:
            cause = "lies too far from the origin for float32; is it in ETH3D's frame?"
            raise InputError(given.name, cause)
        file.write(ply_header(vertex_type("f4"), count_finite(session, sources)))
        for run in runs_of(sources, plan.run_points):
            points = run.read()
            file.write(points.compress(are_finite(points), axis=0).astype("<f4").data)


def _session(plan: Plan, *inputs: Input) -> Session:
    return Session(plan_reading(inputs, plan.memory, plan.threads, plan.scratch))
