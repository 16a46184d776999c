"""A SLAM comparison's charts and clouds, under the official program's file names."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.formats.clouds.ply_writer import ply_bytes
from streameval.formats.outputs import Outputs

_VIEWS = {"top": (0, 1), "front": (0, 2), "side": (1, 2)}
_GREEN, _RED = (0, 200, 0), (200, 0, 0)


class ErrorCurves(NamedTuple):
    """For each stretch of one length: when it begins, and its errors per metre."""

    times: Array
    translation: Array
    rotation_deg: Array


def write_estimate(outputs: Outputs, folder: Path, mode: str, positions: Array) -> None:
    cloud = ply_bytes(positions, np.tile(_RED, (len(positions), 1)))
    outputs.write(folder / f"{mode}_estimated_trajectory.ply", cloud)


def write_plots(
    outputs: Outputs,
    folder: Path,
    mode: str,
    truth: Array,
    estimate: Array,
    relative: dict[float, ErrorCurves],
) -> None:
    """`relative` is by the stretches' length."""
    from streameval.pictures.charts import line_chart

    write_estimate(outputs, folder, mode, estimate)
    paths = {"truth": truth, "estimate": estimate}
    colours = np.repeat([_GREEN, _RED], len(truth), axis=0)
    outputs.write(
        folder / f"{mode}_trajectories.ply", ply_bytes(np.vstack([*paths.values()]), colours)
    )
    for view, (u, v) in _VIEWS.items():
        lines = {name: (path[:, u], path[:, v]) for name, path in paths.items()}
        chart = line_chart(lines, f"{'xyz'[u]} (m)", f"{'xyz'[v]} (m)", to_scale=True)
        outputs.write(folder / f"{mode}_trajectories_{view}.svg", chart)
    for distance, curves in relative.items():
        if not len(curves.times):
            continue
        seconds = curves.times - curves.times[0]
        errors = (
            ("translation", 100 * curves.translation, "%"),
            ("rotation", curves.rotation_deg, "°/m"),
        )
        for kind, values, unit in errors:
            label = f"{kind} error over {distance:g} m ({unit})"
            chart = line_chart({kind: (seconds, values)}, "time (s)", label, legend=False)
            outputs.write(folder / f"{mode}_relative_{kind}_error_{distance:g}M.svg", chart)
