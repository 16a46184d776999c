import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pykdtree.kdtree import KDTree

from streameval import InputError, UsageError, evaluate_distance, evaluate_multiview
from streameval.engine.statistics.selection import select
from streameval.geometry.rotations import about_axis
from streameval.geometry.sampling import surface_samples
from streameval.geometry.transforms import transformed
from tests.support import writers
from tests.support.random_scenes import plans, scenes


def nearest(points, others):
    return KDTree(np.array(others, float)).query(np.array(points, float))[0]


def assert_statistics(found, distances):
    expected = [
        distances.mean(),
        np.sqrt(np.mean(distances**2)),
        *np.quantile(distances, [0.5, 0.9, 0.99, 1]),
    ]
    assert [found.mean, found.rmse, found.median, found.p90, found.p99, found.max] == pytest.approx(
        expected, 1e-12
    )


@given(scenes, plans)
def test_distances_are_exact(resize, scene, plan):
    resize(**plan)
    ours, theirs = scene[0], scene[1][0][0]
    result = evaluate_distance(ours, theirs, tolerances=[0.125, 0.5])
    there, back = nearest(ours, theirs), nearest(theirs, ours)
    assert_statistics(result.reconstruction_to_truth, there)
    assert_statistics(result.truth_to_reconstruction, back)
    assert (result.precision[0], result.recall[1]) == (
        np.mean(there <= 0.125),
        np.mean(back <= 0.5),
    )
    assert result.chamfer == pytest.approx((there.mean() + back.mean()) / 2)


def test_a_large_scene_far_from_the_origin_with_its_export(office, tmp_path):
    ours = office.points + np.array([5e5, 5e6, 0])
    theirs = np.vstack([transformed(pose, scan) for scan, pose in office.scans]) + np.array(
        [5e5, 5e6, 0]
    )
    result = evaluate_distance(ours, theirs, truth_distances=tmp_path / "a.ply")
    assert_statistics(result.truth_to_reconstruction, back := nearest(theirs, ours))
    body = (tmp_path / "a.ply").read_bytes().split(b"float scalar_distance\nend_header\n")[1]
    written = np.frombuffer(body, [("p", "<f8", 3), ("distance", "<f4")])
    assert (written["p"] == theirs).all() and np.allclose(written["distance"], back, 1e-6, 0)


@given(
    st.sampled_from([np.float32, np.float64]), st.integers(0, 99), st.sampled_from([1, 9, 600_000])
)
def test_selection(dtype, seed, count):
    random = np.random.default_rng(seed)
    values = random.normal(seed % 3, 10.0 ** -(seed % 7), count).round(seed % 12).astype(dtype)
    ranks = random.integers(0, count, 3).tolist()
    found = select(lambda visit: list(map(visit, np.array_split(values, 3))), dtype, count, ranks)
    assert found == np.sort(values)[ranks].tolist()


def test_tanks_and_temples(room, resize, tmp_path):
    def thinned(points):
        points = points[(points[:, 0] + points[:, 1] < 1) & (np.abs(points[:, 2]) <= 1)]
        cells = np.floor((points - (points.min(axis=0) - 0.025)) / 0.05)
        voxel = np.unique(cells, axis=0, return_inverse=True)[1].ravel()
        return (
            np.c_[*(np.bincount(voxel, column) for column in points.T)]
            / np.bincount(voxel)[:, None]
        )

    resize(chunk_points=3000, arena_bytes=1 << 16)
    ours, theirs = room.points.astype(float), transformed(room.scans[0][1], room.scans[0][0])
    np.save(tmp_path / "Barn.npy", theirs)
    polygon = [[101, -100, 0], [-100, 101, 0], [-100, -100, 0]]
    volume = {"orthogonal_axis": "Z", "axis_min": -1, "axis_max": 1, "bounding_polygon": polygon}
    (tmp_path / "Barn.json").write_text(json.dumps(volume))
    options = {"protocol": "tanks-and-temples", "transform": np.diag([0.5, 0.5, 0.5, 1])}
    result = evaluate_distance(2 * ours, tmp_path / "Barn.npy", tau=0.1, **options)
    a, b = thinned(ours), thinned(theirs)
    assert (result.precision, result.recall) == (
        (np.mean(nearest(a, b) < 0.1),),
        (np.mean(nearest(b, a) < 0.1),),
    )
    assert evaluate_distance(ours, tmp_path / "Barn.npy", **options).tolerances == (0.01,)
    assert evaluate_distance([[0, 0, 0]], [[0.5, 0, 0]], tau=0.5, **options).fscore == (0,)
    with pytest.raises(UsageError, match="--tau"):
        evaluate_distance(ours, theirs, **options)


def test_normal_consistency_across_tiles(room, resize):
    def normals(points):
        around = points[KDTree(points).query(points, 30)[1]]
        return np.linalg.svd(around - around.mean(axis=1, keepdims=True), False)[2][:, 2]

    resize(tile_points=700)
    a, b = room.points[::4].astype(float), room.points[1::4].astype(float)
    expected = np.abs((normals(a) * normals(b)[KDTree(b).query(a)[1]]).sum(axis=1)).mean()
    result = evaluate_distance(a, b, normals=True)
    assert result.reconstruction_to_truth.normal_consistency == pytest.approx(expected, 1e-6)


@pytest.mark.parametrize("count", [3, 17, 5000])
def test_normals_of_two_planes_at_an_angle(count):
    u, v = np.random.default_rng(0).random((2, count))
    far = np.array([5e5, 4e6, 300])
    flat, tilted = np.c_[u, v, 0 * u] + far, np.c_[0.8 * u, v, 0.6 * u] + far
    assert evaluate_distance(flat, tilted, normals=True).normal_consistency == pytest.approx(0.8)


def test_copies_of_one_point_face_up():
    u, v = np.random.default_rng(0).random((2, 100))
    result = evaluate_distance(np.ones((300_000, 3)), np.c_[0.8 * u, v, 0.6 * u], normals=True)
    assert result.normal_consistency == pytest.approx(0.8)


def test_an_empty_side():
    result = evaluate_distance(np.empty((0, 3)), np.eye(3), normals=True)
    assert result.fscore == (0,) * 6 and result.chamfer is None and result.warnings
    with pytest.raises(InputError, match="no finite points"):
        evaluate_distance(np.eye(3), np.empty((0, 3)))


@pytest.mark.parametrize("turn", [(0, 0), (45, 0), (35, 45), (90, 13)])
def test_samples_are_uniform_whatever_the_tessellation(turn):
    def sampled(cells, size):
        vertices, faces = writers.grid_mesh(cells, 1.0)
        return (
            np.vstack(list(surface_samples((vertices @ rotation.T)[faces], 0.005, 0, size)))
            @ rotation
        )

    rotation = about_axis(0, turn[0]) @ about_axis(1, turn[1])
    coarse, fine = sampled(1, 999), sampled(301, 10**5)
    assert len(coarse) == len(fine) == pytest.approx(40_000, 0.01)
    assert nearest(coarse, fine).max() < 1e-9 and np.abs(coarse[:, 2]).max() < 1e-12
    assert np.histogram2d(*coarse.T[:2], 5, [[0, 1]] * 2)[0] == pytest.approx(1600, 0.05)


def test_a_mesh_is_sampled_by_default(tmp_path, resize):
    resize(arena_bytes=1 << 16, chunk_points=5000)
    scans = [(writers.grid_mesh(150, 1.0)[0] - [0.5, 0.5, 2], np.eye(4))]
    results = []
    for name, cells in ("a.ply", 1), ("b.obj", 90):
        vertices, faces = writers.grid_mesh(cells, 1.0)
        writers.write_mesh(tmp_path / name, vertices - [0.5, 0.5, 1.992], faces)
        results.append(evaluate_multiview(tmp_path / name, scans))
    assert results[0].f1 == pytest.approx(results[1].f1, abs=1e-4) and results[0].f1[0] > 0.99
    assert results[0].reconstruction.sample_spacing == 0.005
    assert evaluate_multiview(tmp_path / "a.ply", scans, mesh="vertices").reconstruction.points == 4


def test_absurd_and_broken_meshes_are_refused(tmp_path):
    vertices, faces = writers.grid_mesh(1, 5000.0)
    for corners, cause in (faces, "samples at a spacing"), (faces + 1, "beyond its 4"):
        writers.write_mesh(tmp_path / "a.ply", vertices, corners)
        with pytest.raises(InputError, match=cause):
            evaluate_distance(tmp_path / "a.ply", np.eye(3), mesh="sample")


def test_tanks_and_temples_against_the_current_folder(room, monkeypatch):
    options = {"protocol": "tanks-and-temples", "tau": 0.05}
    expected = evaluate_distance(room.cloud, room.folder, **options).fscore
    monkeypatch.chdir(room.folder)
    assert evaluate_distance(room.cloud, ".", **options).fscore == expected


def test_every_figure_worked_out_by_hand():
    """The distances are 0, 1, ..., 100 one way, and 0 and 300 the other."""
    ours = np.outer(np.arange(101), [1, 0, 0])
    result = evaluate_distance(ours, [[0, 0, 0], [0, 300, 0]], tolerances=[9, 300])
    there, back = result.reconstruction_to_truth, result.truth_to_reconstruction
    assert (there.points, there.within, back.points, back.within) == (101, (10, 101), 2, (1, 2))
    for found, expected in [
        (there, [50, 50, 3350**0.5, 90, 95, 99, 100]),
        (back, [150, 150, 45_000**0.5, 270, 285, 297, 300]),
    ]:
        figures = [found.mean, found.median, found.rmse, found.p90, found.p95, found.p99, found.max]
        assert figures == pytest.approx(expected, 1e-14)
    assert (result.precision, result.recall) == ((10 / 101, 1), (0.5, 1))
    assert result.fscore == pytest.approx((20 / 121, 1), 1e-14)
    assert (result.chamfer, result.hausdorff, result.normal_consistency) == (100, 300, None)
    assert evaluate_distance([[0, 0, 0], [0, 300, 0]], ours).hausdorff == 300


def test_normal_consistency_is_the_mean_of_both_directions():
    """The truth has the same floor, and as many points on a far wall."""
    u, v = np.random.default_rng(0).random((2, 100))
    floor, wall = np.c_[u, v, 0 * u], np.c_[0 * u + 50, u, v]
    result = evaluate_distance(floor, np.r_[floor, wall], normals=True)
    assert result.reconstruction_to_truth.normal_consistency == pytest.approx(1)
    assert result.truth_to_reconstruction.normal_consistency == pytest.approx(0.5)
    assert result.normal_consistency == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("scene", "tau"),
    [
        ("Barn", 0.01),
        ("Caterpillar", 0.005),
        ("Church", 0.025),
        ("Courthouse", 0.025),
        ("Ignatius", 0.003),
        ("Meetingroom", 0.01),
        ("Truck", 0.005),
    ],
)
def test_each_tanks_and_temples_scene_has_its_threshold(scene, tau, tmp_path):
    np.save(tmp_path / f"{scene}.npy", [[0.0, 0, 0], [1, 0, 0], [2, 0, 0], [3, 0, 0]])
    ours = [[0, 0, 0.99 * tau], [1, 0, 1.01 * tau]]
    options = {"protocol": "tanks-and-temples", "crop_box": "-9,-9,-9,9,9,9"}
    result = evaluate_distance(ours, tmp_path / f"{scene}.npy", **options)
    assert (result.tolerances, result.precision, result.recall) == ((tau,), (0.5,), (0.25,))


def test_each_distance_score_is_of_its_own_direction():
    """The distances are 1, 2 and 6 one way, and 1, 2, 6, 10 and 21 the other."""
    truth = np.outer([0, 100, 200, 216, 227], [1, 0, 0])
    result = evaluate_distance(np.outer([1, 102, 206], [1, 0, 0]), truth, tolerances=[2])
    expected = {"accuracy_mean": 3, "accuracy_median": 2, "chamfer": 5.5, "hausdorff": 21}
    expected |= {"completeness_mean": 8, "completeness_median": 6}
    expected |= {"precision": (2 / 3,), "recall": (2 / 5,), "fscore": pytest.approx((0.5,))}
    assert {name: result.scores()[name] for name in expected} == expected


def test_every_point_that_was_read_is_scored_dropped_or_cropped():
    points = np.outer([0, 1, 2, 3, 8, 9, np.nan], [1, 1, 1])
    cloud = evaluate_distance(points, [[0, 0, 0]], crop_box=[0, 0, 0, 3, 3, 3]).reconstruction
    assert (cloud.read, cloud.points, cloud.cropped, cloud.dropped) == (7, 4, 2, 1)
