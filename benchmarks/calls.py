"""Small calls from Python, warm, beside plain code: python -m benchmarks.calls [SEED]"""

import statistics
import sys
import time
from functools import partial

import numpy as np
from pykdtree.kdtree import KDTree

import streameval
from tests.support import point_scenes

random = np.random.default_rng(int(sys.argv[1]) if sys.argv[1:] else 5)


def sphere(count: int) -> np.ndarray:
    rays = random.normal(size=(count, 3))
    return rays / np.linalg.norm(rays, axis=1, keepdims=True) + random.normal(0, 0.005, rays.shape)


def plain_chamfer(a: np.ndarray, b: np.ndarray) -> float:
    return (KDTree(b).query(a)[0].mean() + KDTree(a).query(b)[0].mean()) / 2


def depth_maps(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    truth = random.uniform(1, 9, shape).astype(np.float32)
    prediction = truth * random.uniform(0.45, 0.55, shape).astype(np.float32)
    return prediction, np.where(random.random(shape) < 0.1, np.float32(0), truth)


def plain_abs_rel(predictions: np.ndarray, truths: np.ndarray) -> float:
    """It works out four of the eight figures."""
    figures = []
    for prediction, truth in zip(predictions, truths, strict=True):
        x, g = prediction[truth > 0], truth[truth > 0]
        x = x * (np.median(g) / np.median(x))
        ratios, errors = np.maximum(x / g, g / x), np.abs(x - g)
        inliers = (ratios < 1.03).mean(), (ratios < 1.25).mean()
        figures.append([(errors / g).mean(), np.sqrt(np.square(errors).mean()), *inliers])
    return np.mean(figures, axis=0)[0]


def milliseconds(call) -> float:
    times = []
    for _ in range(41):
        start = time.perf_counter()
        call()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def compare(name: str, call, figure: str = "", plain=None) -> None:
    result, line = call(), f"{name:<36}{milliseconds(call):8.2f} ms"
    if plain:
        if not np.isclose(getattr(result, figure), plain(), rtol=1e-5):
            sys.exit(f"{name}: scored {getattr(result, figure)}, expected {plain()}")
        line += f"{milliseconds(plain):8.2f} ms plain"
        time.sleep(0.3)  # pykdtree's threads spin for a while
    print(line)


for count in 4096, 32768:
    clouds = sphere(count), sphere(count)
    distance = partial(streameval.evaluate_distance, *clouds)
    compare(f"distance, {count:,} points", distance, "chamfer", partial(plain_chamfer, *clouds))
for option in {"normals": True}, {"voxel_size": 0.02}, {"signed": True}, {"icp": "rigid"}:
    compare(f"  with {option}", partial(distance, **option))
for shape in (32, 96, 128), (8, 392, 518):
    maps = depth_maps(shape)
    depth = partial(streameval.evaluate_depth, *maps, align="median")
    compare(f"depth, {shape}", depth, "abs_rel", partial(plain_abs_rel, *maps))
_, points, poses = point_scenes.scene(4, (96, 128))
predicted = point_scenes.predicted(points, 0.004)
compare("pointmap, (4, 96, 128)", partial(streameval.evaluate_pointmap, predicted, points))
compare("pose, 4 views", partial(streameval.evaluate_pose, point_scenes.model_poses(poses), poses))
