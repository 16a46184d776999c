"""COLMAP's lens models, as cases of one formula."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.lanes import LANES
from streameval.geometry import lens_kernels
from streameval.geometry.lens_kernels import DIVISION, FISHEYE, PERSPECTIVE, UNIFIED

# In the order of COLMAP's model ids: the mapping, and the fields of `Lens` that the parameters set.
MODELS = {
    "SIMPLE_PINHOLE": (PERSPECTIVE, "f cx cy"),
    "PINHOLE": (PERSPECTIVE, "fx fy cx cy"),
    "SIMPLE_RADIAL": (PERSPECTIVE, "f cx cy k1"),
    "RADIAL": (PERSPECTIVE, "f cx cy k1 k2"),
    "OPENCV": (PERSPECTIVE, "fx fy cx cy k1 k2 p1 p2"),
    "OPENCV_FISHEYE": (FISHEYE, "fx fy cx cy k1 k2 k3 k4"),
    "FULL_OPENCV": (PERSPECTIVE, "fx fy cx cy k1 k2 p1 p2 k3 d1 d2 d3"),
    "FOV": (FISHEYE, "fx fy cx cy omega"),
    "SIMPLE_RADIAL_FISHEYE": (FISHEYE, "f cx cy k1"),
    "RADIAL_FISHEYE": (FISHEYE, "f cx cy k1 k2"),
    "THIN_PRISM_FISHEYE": (FISHEYE, "fx fy cx cy k1 k2 p1 p2 k3 k4 sx1 sy1"),
    "RAD_TAN_THIN_PRISM_FISHEYE": (FISHEYE, "fx fy cx cy k1 k2 k3 k4 k5 k6 p2 p1 sx1 sx2 sy1 sy2"),
    "SIMPLE_DIVISION": (DIVISION, "f cx cy alpha"),
    "DIVISION": (DIVISION, "fx fy cx cy alpha"),
    "SIMPLE_FISHEYE": (FISHEYE, "f cx cy"),
    "FISHEYE": (FISHEYE, "fx fy cx cy"),
    "EUCM": (UNIFIED, "fx fy cx cy alpha beta"),
}
_WIDEST = 1e6  # as a tangent
_AZIMUTHS, _ANGLES = 32, 1024


class Lens(NamedTuple):
    """From the camera's frame to pixel coordinates. Kernels take it as it is."""

    fx: float
    fy: float
    cx: float
    cy: float
    mapping: int = PERSPECTIVE
    alpha: float = 1.0  # these two shape the mapping
    beta: float = 1.0
    reach: float = _WIDEST  # the tangent of the angle at which the image starts to fold back
    distorts: bool = False  # whether any of the following is set
    radial_first: bool = False  # the other terms then act on the radially distorted point
    k1: float = 0.0  # radial
    k2: float = 0.0
    k3: float = 0.0
    k4: float = 0.0
    k5: float = 0.0
    k6: float = 0.0
    d1: float = 0.0  # radial, in the denominator
    d2: float = 0.0
    d3: float = 0.0
    p1: float = 0.0  # tangential
    p2: float = 0.0
    sx1: float = 0.0  # thin prism
    sx2: float = 0.0
    sy1: float = 0.0
    sy2: float = 0.0

    @property
    def is_pinhole(self) -> bool:
        return self.mapping == PERSPECTIVE and not self.distorts

    def project(self, points: Array) -> Array:
        """From (..., 3) to (..., 2); NaN behind the camera and outside the reach."""
        if not self.is_pinhole:
            return self.applied(lens_kernels.project_columns, points)
        depths = np.where(points[..., 2:] > 0, points[..., 2:], np.nan)
        return points[..., :2] / depths * [self.fx, self.fy] + [self.cx, self.cy]

    def unproject(self, pixels: Array) -> Array:
        """From (..., 2) to x and y at z = 1; NaN for a pixel that no ray reaches."""
        if not self.is_pinhole:
            return self.applied(lens_kernels.unproject_columns, pixels)
        return (pixels - np.array([self.cx, self.cy])) / [self.fx, self.fy]

    def applied(self, kernel: Callable[["Lens", Array, Array], None], values: Array) -> Array:
        """Run a kernel that turns padded columns into two, on (..., 2) or (..., 3) values."""
        rows = values.reshape(-1, values.shape[-1])
        columns = np.ones((rows.shape[1], len(rows) + -len(rows) % LANES))
        columns[:, : len(rows)] = rows.T
        results = np.empty((2, columns.shape[1]))
        kernel(self, columns, results)
        return results.T[: len(rows)].reshape(*values.shape[:-1], 2)


def lens_of(model: str, parameters: Sequence[float]) -> Lens:
    """From COLMAP's name and parameters. Raises `ValueError` with the cause."""
    if model not in MODELS:
        raise ValueError(f"the lens model {model} is not one of {', '.join(MODELS)}")
    names = MODELS[model][1].split()
    if len(parameters) != len(names):
        raise ValueError(f"{model} has {len(names)} parameters; found {len(parameters)}")
    values = tuple(map(float, parameters))
    if not all(map(math.isfinite, values)) or min(values[: names.index("cx")]) <= 0:
        raise ValueError("lens parameters must be finite, and focal lengths positive")
    return _lens(model, values)


@lru_cache(256)
def _lens(model: str, values: tuple[float, ...]) -> Lens:
    mapping, names = MODELS[model]
    fields = dict(zip(names.split(), values, strict=True))
    if "f" in fields:
        fields["fx"] = fields["fy"] = fields.pop("f")
    if omega := abs(fields.pop("omega", 0)):
        fields |= {"alpha": omega, "beta": 2 * math.tan(omega / 2)}
    elif model == "FOV":
        mapping = PERSPECTIVE
    distorts = any(value for name, value in fields.items() if name[0] in "kdps")
    flags = {"distorts": distorts, "radial_first": model.startswith("RAD_TAN"), "mapping": mapping}
    lens = Lens._make((Lens._field_defaults | fields | flags)[name] for name in Lens._fields)
    return lens if lens.is_pinhole else lens._replace(reach=_reach(lens))


def _reach(lens: Lens) -> float:
    """Follows rays outwards from the axis until the first of them turns back in the image."""
    azimuths = np.linspace(0, 2 * np.pi, _AZIMUTHS, endpoint=False)
    outwards = np.c_[np.cos(azimuths), np.sin(azimuths)]
    tangents = np.tan(np.linspace(0, math.atan(_WIDEST / 2), _ANGLES))
    rays = np.ones((_ANGLES, _AZIMUTHS, 3))
    rays[..., :2] = tangents[:, None, None] * outwards
    unit = lens._replace(fx=1.0, fy=1.0, cx=0.0, cy=0.0)
    radii = np.einsum("nai,ai->na", unit.project(rays), outwards)
    grows = (np.diff(radii, axis=0) > 0).all(axis=1)
    return _WIDEST if grows.all() else float(tangents[grows.argmin()])
