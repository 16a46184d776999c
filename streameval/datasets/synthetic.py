"""Synthetic scenes in ETH3D's layout, for the demo, the tests and the benchmarks.

Scans are ray-cast column by column. A reconstruction is cast from cameras, and has depth noise,
slow drift, holes and floaters. The same arguments give the same points.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel
from streameval.formats.clouds.ply_writer import COLOURS, ply_header, vertex_rows, vertex_type
from streameval.geometry.rotations import about_axis

_RAYS_PER_BATCH = 2_000_000
_SCANNER_RANGE, _CAMERA_RANGE = 120.0, 45.0
SCAN_VERTEX = vertex_type("f4")
FUSED_VERTEX = vertex_type("f4", [("nx", "f4"), ("ny", "f4"), ("nz", "f4"), *COLOURS])  # COLMAP's


@dataclass(frozen=True)
class SiteLayout:
    size: tuple[float, float, float]
    roofed: bool
    boxes: int
    bushes: int
    scans: int
    scan_columns: int  # at density 1
    cameras: int
    camera_width: int


LAYOUTS = {
    "office": SiteLayout((11, 8, 3), True, 30, 2, 2, 5800, 26, 900),
    "courtyard": SiteLayout((38, 26, 14), False, 36, 10, 3, 7000, 38, 1200),
    "campus": SiteLayout((110, 80, 20), False, 60, 24, 16, 8200, 200, 1400),
}


class Site:
    """Boxes and bushes, turned and shifted so that no wall lies along the voxel grid."""

    def __init__(self, layout: SiteLayout, density: float = 1.0, seed: int = 0) -> None:
        self._layout, self._resolution = layout, density**0.5
        self._random = random = np.random.default_rng(seed)
        x, y, z = layout.size
        self._extent = np.array([x, y])
        shell = [
            [-1, -1, -1, x + 1, y + 1, 0],
            [-1, -1, 0, 0, y + 1, z],
            [x, -1, 0, x + 1, y + 1, z],
            [-1, -1, 0, x + 1, 0, z],
            [-1, y, 0, x + 1, y + 1, z],
        ] + [[-1, -1, z, x + 1, y + 1, z + 1]] * layout.roofed
        corner = np.c_[random.uniform(0, self._extent, (layout.boxes, 2)), np.zeros(layout.boxes)]
        size = random.uniform(0.15, 1, (layout.boxes, 3)) * [0.12 * x, 0.12 * y, 0.55 * z]
        size[::4, :2] = 0.05  # poles
        self._boxes = np.vstack([shell, np.c_[corner, corner + size]])
        radius = random.uniform(0.07, 0.16, layout.bushes) * z
        self._bushes = np.c_[
            random.uniform(0, self._extent, (layout.bushes, 2)), 1.3 * radius, radius
        ]
        self._turn = _rotation(0.43, 0.004, -0.003)
        self._shift = -self._turn @ [0.4 * x, 0.45 * y, 1.5]
        self._waves = (
            random.normal(0, 1, (2, 3, 6)) * np.array([9 / min(x, 25), 1.1])[:, None, None]
        )

    def scans(self) -> Iterator[tuple[Iterator[Array], Array]]:
        """Each scan's points in batches, which must be used up in turn, and `world_from_scan`."""
        for _ in range(self._layout.scans):
            origin, pose = self._free_spot(), np.eye(4)
            turn = _rotation(self._random.uniform(0, 2 * np.pi), *self._random.normal(0, 0.01, 2))
            pose[:3, :3], pose[:3, 3] = self._turn @ turn, self._turn @ origin + self._shift
            yield self._scan(origin, turn), pose

    def reconstruction(self, error: float = 1.0, least_texture: float = -0.65) -> Iterator[Array]:
        """`error` scales noise and drift; surfaces with less than `least_texture` are holes."""
        random, width = self._random, int(self._layout.camera_width * self._resolution)
        u, v = np.meshgrid(np.linspace(-0.9, 0.9, width), np.linspace(-0.6, 0.6, width * 2 // 3))
        pixels = np.c_[np.ones(u.size), u.ravel(), v.ravel()]
        pixels /= np.linalg.norm(pixels, axis=1, keepdims=True)
        for _ in range(self._layout.cameras):
            origin = self._free_spot()
            rays = pixels @ _rotation(random.uniform(0, 2 * np.pi), random.normal(-0.1, 0.2), 0).T
            ranges = self._ranges(origin, rays)
            rays, ranges = rays[ranges < _CAMERA_RANGE], ranges[ranges < _CAMERA_RANGE]
            surface = origin + rays * ranges[:, None]
            drift = error * (0.004 + 0.0006 * ranges) * self._field(1, surface + 3 * origin)
            noise = error * (0.001 + 0.0005 * ranges) * random.standard_t(4, len(rays))
            floaters = np.where(
                random.random(len(rays)) < 0.001, random.uniform(0.2, 1.6, len(rays)), 1
            )
            points = origin + rays * ((ranges + drift + noise) * floaters)[:, None]
            yield points[self._field(0, surface) > least_texture] @ self._turn.T + self._shift

    def _scan(self, origin: Array, turn: Array) -> Iterator[Array]:
        columns = int(self._layout.scan_columns * self._resolution)
        step = 2 * np.pi / columns
        elevation = np.arange(np.radians(-60), np.radians(90), step)
        for azimuth in np.array_split(
            np.arange(columns) * step, 1 + columns**2 // 2 // _RAYS_PER_BATCH
        ):
            a, e = (grid.ravel() for grid in np.meshgrid(azimuth, elevation, indexing="ij"))
            rays = np.c_[np.cos(e) * np.cos(a), np.cos(e) * np.sin(a), np.sin(e)]
            ranges = self._ranges(origin, rays @ turn.T) + self._random.normal(0, 0.0007, len(rays))
            yield rays[ranges < _SCANNER_RANGE] * ranges[ranges < _SCANNER_RANGE, None]

    def _free_spot(self) -> Array:
        while True:
            spot = np.r_[
                self._random.uniform(0.1, 0.9, 2) * self._extent, self._random.uniform(1.3, 1.8)
            ]
            in_box = (spot > self._boxes[:, :3] - 0.7) & (spot < self._boxes[:, 3:] + 0.7)
            to_bush = np.linalg.norm(spot - self._bushes[:, :3], axis=1) - self._bushes[:, 3]
            if not in_box.all(axis=1).any() and to_bush.min() > 0.7:
                return spot

    def _ranges(self, origin: Array, rays: Array) -> Array:
        ranges = np.empty(len(rays))
        _cast(origin, rays, self._boxes, self._bushes, int(self._random.integers(1 << 50)), ranges)
        return ranges

    def _field(self, which: int, points: Array) -> Array:
        """A smooth function of position with about unit variance."""
        return np.sin(points @ self._waves[which] + np.arange(6)).sum(axis=1) / np.sqrt(3)


def write_cloud(
    path: Path,
    batches: Iterable[Array],
    vertex: np.dtype[np.void] = SCAN_VERTEX,
    shuffle: bool = False,
) -> None:
    parts = [points.astype(vertex["x"]) for points in batches]
    if shuffle:
        parts = [np.random.default_rng(0).permutation(np.vstack(parts))]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(ply_header(vertex, sum(map(len, parts))))
        for points in parts:
            vertex_rows(vertex, points).tofile(file)


def write_scans(
    folder: Path, scans: Iterable[tuple[Iterable[Array], Array]], shuffle: bool = False
) -> Path:
    """`scan1.ply` and so on, and the project, whose path is returned."""
    layers = ""
    for number, (batches, pose) in enumerate(scans, 1):
        write_cloud(folder / f"scan{number}.ply", batches, shuffle=shuffle)
        rotation = [" ".join(f"{value:.6g}" for value in row[:3]) for row in pose]
        digits = 6 if np.abs(pose).max() < 1000 else 15  # MeshLab writes six
        matrix = "".join(
            f"{row} {value:.{digits}g}\n" for row, value in zip(rotation, pose[:, 3], strict=True)
        )
        layers += f'<MLMesh label="scan{number}.ply" filename="scan{number}.ply">\n'
        layers += f"<MLMatrix44>\n{matrix}</MLMatrix44>\n</MLMesh>\n"
    project = folder / "scan_alignment.mlp"
    project.write_text(f"<MeshLabProject>\n<MeshGroup>\n{layers}</MeshGroup>\n</MeshLabProject>\n")
    return project


def _rotation(yaw: float, pitch: float, roll: float) -> Array:
    return (
        about_axis(2, np.degrees(yaw))
        @ about_axis(1, np.degrees(pitch))
        @ about_axis(0, np.degrees(roll))
    )


@kernel
def _cast(origin: Array, rays: Array, boxes: Array, bushes: Array, key: int, ranges: Array) -> None:
    """The distance to each ray's first hit. A bush stops a ray at a random depth, or not."""
    for ray in range(len(rays)):
        best, inverse = np.inf, (1 / rays[ray, 0], 1 / rays[ray, 1], 1 / rays[ray, 2])
        for box in range(len(boxes)):
            near, far = -np.inf, np.inf
            for axis in range(3):
                a = (boxes[box, axis] - origin[axis]) * inverse[axis]
                b = (boxes[box, 3 + axis] - origin[axis]) * inverse[axis]
                near, far = max(near, min(a, b)), min(far, max(a, b))
            if 0 < near <= far and near < best:
                best = near
        for bush in range(len(bushes)):
            x, y, z = (
                bushes[bush, 0] - origin[0],
                bushes[bush, 1] - origin[1],
                bushes[bush, 2] - origin[2],
            )
            along = x * rays[ray, 0] + y * rays[ray, 1] + z * rays[ray, 2]
            chord = bushes[bush, 3] ** 2 - (x * x + y * y + z * z - along * along)
            if along > 0 and chord > 0:
                depth = -0.3 * bushes[bush, 3] * np.log(_uniform((key + ray) * 64 + bush))
                hit = along - np.sqrt(chord) + depth
                if depth < 2 * np.sqrt(chord) and 0 < hit < best:
                    best = hit
        ranges[ray] = best


@inlined
def _uniform(key: int) -> float:
    """A splitmix64 draw in (0, 1)."""
    z = np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (float((z ^ (z >> np.uint64(31))) >> np.uint64(11)) + 0.5) / 2.0**53
