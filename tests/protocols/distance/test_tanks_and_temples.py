"""The whole benchmark on a small scene, against its definition in numpy."""

import json
import shutil

import numpy as np
import pytest

from streameval import InputError, UsageError, evaluate_distance, run_batch
from streameval.datasets.synthetic import write_cloud
from streameval.geometry.transforms import transformed, umeyama
from streameval.protocols.distance import tanks_and_temples
from streameval.protocols.distance.evaluate import files_read
from tests.support import CONFIGS, writers
from tests.support.batches import in_this_process  # noqa: F401
from tests.support.commands import call
from tests.support.data_sets import SPLITS
from tests.support.registering import (
    NO_FACES,
    above_and_below,
    brute_icp,
    lumpy,
    similarity,
    write_log,
)

TAU, SIZE, IMAGES = 0.01, 0.1, 30
SCAN_FROM_USER, SCAN_FROM_SFM = similarity(1.1, [3, 1, -2], 2.7), similarity(-2, [1, 5, 0], 0.4)
DRIFT = similarity(0.02, [0.003, -0.002, 0.004], 1.01)
TRUTH, OURS = (SIZE * lumpy(1, 1200)).astype("f4"), SIZE * lumpy(2, 1500)
CENTRES = 4 * lumpy(3, IMAGES)


def user_frame(points):
    return transformed(np.linalg.inv(DRIFT @ SCAN_FROM_USER), points)


@pytest.fixture
def scene(tmp_path):
    folder = tmp_path / "Barn"
    folder.mkdir()
    writers.write_any(tmp_path / "cloud.binary.ply", TRUTH)
    (tmp_path / "cloud.binary.ply").rename(folder / "Barn.ply")
    polygon = [[-1, -1, 0], [1.05, -1, 0], [-1, 1.05, 0]]
    volume = {"orthogonal_axis": "Z", "axis_min": -0.08, "axis_max": 1, "bounding_polygon": polygon}
    (folder / "Barn.json").write_text(json.dumps(volume))
    np.savetxt(folder / "Barn_trans.txt", SCAN_FROM_SFM)
    write_log(folder / "Barn_COLMAP_SfM.log", transformed(np.linalg.inv(SCAN_FROM_SFM), CENTRES))
    return folder


def score(truth, ours=None, **options):
    ours = transformed(np.linalg.inv(SCAN_FROM_USER), OURS) if ours is None else ours
    return evaluate_distance(ours, truth, protocol="tanks-and-temples", **options)


def cropped(points):
    return points[(points[:, 0] + points[:, 1] < 0.05) & (points[:, 2] >= -0.08)].astype(float)


def thinned(points, size):
    cells = np.floor((points - (points.min(axis=0) - size / 2)) / size)
    voxel = np.unique(cells, axis=0, return_inverse=True)[1].ravel()
    return np.c_[*(np.bincount(voxel, column) for column in points.T)] / np.bincount(voxel)[:, None]


def by_definition(matrix, about):
    ours = transformed(np.linalg.inv(SCAN_FROM_USER), OURS)
    stages = [
        (80, lambda points: thinned(points, TAU)),
        (20, lambda points: thinned(points, TAU / 2)),
        (2, lambda points: points[:: max(1, round(len(points) / about))]),
    ]
    for taus, thin in stages:
        sides = thin(cropped(transformed(matrix, ours))), thin(cropped(TRUTH))
        matrix = brute_icp(*sides, taus * TAU, with_scale=True, rmse_change=20)[0] @ matrix
    a, b = (thinned(cropped(points), TAU / 2) for points in (transformed(matrix, ours), TRUTH))
    near = np.linalg.norm(a[:, None] - b, axis=2) < TAU
    return matrix, near.any(axis=1).mean(), near.any(axis=0).mean()


@pytest.mark.parametrize(("about", "arena"), [(4_000_000, 1 << 24), (300, 0)])
def test_the_stages_follow_the_definition(scene, resize, monkeypatch, about, arena):
    monkeypatch.setattr(tanks_and_temples, "_LAST_STAGE_POINTS", about)
    resize(chunk_points=100, tile_points=256, arena_bytes=arena)
    matrix, precision, recall = by_definition(DRIFT @ SCAN_FROM_USER, about)
    log = write_log(scene / "own.log", user_frame(CENTRES))
    for start in {"cameras": log}, {"transform": DRIFT @ SCAN_FROM_USER, "icp": "scale"}:
        result = score(scene, **start)
        np.testing.assert_allclose(result.alignment.matrix, matrix, atol=1e-9)
        assert (result.precision, result.recall) == ((precision,), (recall,))
        assert len(result.warnings) == (not result.alignment.steps[-1].converged)


@pytest.mark.windows
def test_a_transform_alone_is_not_refined(scene):
    result = score(scene / "Barn.ply", transform=DRIFT @ SCAN_FROM_USER)
    assert result.alignment.matrix == (DRIFT @ SCAN_FROM_USER).tolist()


def test_the_order_of_points_changes_no_bit_of_the_voxel_means(scene, resize):
    resize(chunk_points=100)
    points = np.random.default_rng(0).normal(0, 0.005, (3000, 3))
    means = {score(scene, it).reconstruction_to_truth for it in (points, points[::-1])}
    assert len(means) == 1


def test_wrong_and_absent_poses_do_not_move_the_fit(scene):
    centres = user_frame(CENTRES + np.random.default_rng(0).normal(0, 0.01, CENTRES.shape))
    centres[[3, 11]] += 1
    write_log(
        scene / "Barn_COLMAP_SfM.log", transformed(np.linalg.inv(SCAN_FROM_SFM), CENTRES), [29]
    )
    step = score(scene, cameras=write_log(scene / "own.log", centres, [0, 7])).alignment.steps[0]
    good = np.delete(np.arange(IMAGES), [0, 3, 7, 11, 29])
    errors = transformed(umeyama(centres[good], CENTRES[good], True), centres[good]) - CENTRES[good]
    assert (step.used, step.offered) == (25, 27)
    assert step.residual == pytest.approx(np.sqrt(3 * np.mean(errors**2)))


def test_poses_are_paired_by_their_order_or_their_images(scene):
    def fitted(cameras, **options):
        step = score(scene, cameras=cameras, **options).alignment.steps[0]
        return step.used, step.residual < 1e-9

    centres, model = user_frame(CENTRES), scene.parent / "images.txt"
    assert fitted(write_log(scene / "own.log", centres, first=1)) == (IMAGES, True)
    true_log = write_log(scene / "true.log", CENTRES)
    for given in true_log, shutil.copytree(scene, scene.parent / "copy") / "Barn_COLMAP_SfM.log":
        assert fitted(write_log(scene / "own.log", centres), truth_cameras=given) == (IMAGES, True)
    rows = [
        f"{n} 1 0 0 0 {-x} {-y} {-z} 1 {n + 1:06}.jpg\n\n" for n, (x, y, z) in enumerate(centres)
    ]
    model.write_text("".join(rows[2:]))
    assert fitted(model) == (IMAGES - 2, True)
    model.write_text("".join(rows[2:]).replace(".jpg", "0.jpg"))
    with pytest.raises(InputError, match="28 poses, which cannot be matched to the 30 images"):
        fitted(model)


def test_a_videos_poses_are_chosen_by_the_mapping_file(scene):
    video, frames = lumpy(4, 1700), 1 + 55 * np.arange(IMAGES)
    video[frames - 1] = user_frame(CENTRES)
    log, mapping = write_log(scene / "own.log", video, [1]), scene / "Barn_mapping_reference.txt"
    with pytest.raises(InputError, match=r"Barn_mapping_reference\.txt: is missing"):
        score(scene, cameras=log)
    mapping.write_text(f"{IMAGES}\n1700\n" + "".join(f"{n} {f}\n" for n, f in enumerate(frames)))
    result = score(scene, cameras=log)
    assert (result.alignment.steps[0].used, result.alignment.steps[0].residual < 1e-9) == (30, True)
    assert set(map(str, scene.iterdir())) == set(files_read(OURS, scene, result.settings))
    mapping.write_text("2\n1700\n0 1\n1 56\n")
    with pytest.raises(InputError, match="then 30 images with their frames"):
        score(scene, cameras=log)


def test_cameras_that_do_not_fit_are_named(scene):
    centres = user_frame(CENTRES)
    centres[10:] = centres[:9:-1].copy()
    assert "only 10 of 30" in score(scene, cameras=write_log(scene / "a.log", centres)).warnings[0]
    with pytest.raises(InputError, match="a fit needs 3, not on one line"):
        score(scene, cameras=write_log(scene / "a.log", centres * [1, 0, 0]))
    with pytest.raises(InputError, match="60 poses, which cannot be matched"):
        score(scene, cameras=write_log(scene / "a.log", np.r_[centres, centres]))


def test_a_scene_needs_its_crop(scene):
    expected = score(scene, OURS).fscore
    (scene / "Barn.json").rename(scene / "BARN.JSON")
    scene = scene.rename(scene.parent / "truth")
    assert score(scene, OURS).fscore == expected
    crop = (scene / "BARN.JSON").rename(scene / "crop.json")
    with pytest.raises(InputError, match=r"Barn\.json: is missing"):
        score(scene, OURS)
    assert score(scene, OURS, crop=crop).fscore == expected
    own = (scene / "Barn.ply").rename(scene / "shed.ply")
    assert "nothing is cropped" in score(own, OURS, tau=TAU).warnings[0]


def test_each_rule_for_meshes(scene, resize):
    resize(chunk_points=2)
    square = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 0, -0.0], [1, 1, 0], [0, 1, 0]])
    vertices = np.r_[square, [[0.5, 0.5, 0.5]]] * -0.1
    mesh = scene.parent / "mesh.ply"
    writers.write_mesh(mesh, vertices, np.arange(6).reshape(2, 3))

    def points(**options):
        return score(scene, mesh, **options).reconstruction.points

    assert (points(), points(mesh="centroids")) == (7, 4 + 2)
    assert points(mesh="sample") == pytest.approx(400, rel=0.1)
    assert points(sample_spacing=0.001) == pytest.approx(10_000, rel=0.05)
    for options in {"mesh": "surface"}, {"mesh": "vertices", "sample_spacing": 0.1}:
        with pytest.raises(UsageError, match="mesh"):
            points(**options)
    done = call("distance", mesh, scene, "--protocol", "tanks-and-temples", "--mesh", "centroids")
    assert "a mesh's vertices and face centres" in done.stdout


@pytest.mark.parametrize(
    ("config", "root", "outputs"),
    [("tanks-and-temples", "", ""), ("mvs-paper", "data", "tanks-and-temples")],
)
def test_the_shipped_configs(scene, tmp_path, config, root, outputs):
    for name in SPLITS["tanks-and-temples"].scenes:
        (folder := tmp_path / root / "tanks-and-temples" / name).mkdir(parents=True)
        for file in scene.iterdir():
            shutil.copy(file, folder / file.name.replace("Barn", name))
        for method, points in ("ours", TRUTH), ("colmap", TRUTH[:300]):
            cloud = tmp_path / "outputs" / method / outputs / f"{name}.ply"
            write_cloud(cloud, [user_frame(points)])
            write_log(cloud.with_suffix(".log"), user_frame(CENTRES))
    batch = run_batch(shutil.copy(CONFIGS / f"{config}.toml", tmp_path))
    assert (len(batch.jobs), batch.ranking) == (14, ("ours", "colmap"))


@pytest.mark.parametrize(("distance", "share"), [(0.5, 0), (0.4999, 1)])
def test_tanks_and_temples_is_strict_in_both_directions(distance, share):
    options = {"protocol": "tanks-and-temples", "tau": 0.5}
    result = evaluate_distance(np.zeros((3, 3)), [[distance, 0, 0]], **options)
    assert result.precision == result.recall == (share,)
    assert (result.reconstruction.points, result.reconstruction_to_truth.points) == (3, 1)


def test_tanks_and_temples_counts_a_distance_of_exactly_tau_in_neither_direction():
    truth = np.array([[0, 0, 0], [8, 0, 0.0]])
    ours = np.array([[0, 0, 0.25], [8, 0, 0.125]])
    result = evaluate_distance(ours, truth, protocol="tanks-and-temples", tau=0.25)
    assert (*result.precision, *result.recall) == (0.5, 0.5)


def test_a_scene_of_tanks_and_temples_is_not_scored_without_its_crop(tmp_path):
    floor, _ = writers.grid_mesh(2, 1)
    writers.write_mesh(tmp_path / "Barn.ply", floor, NO_FACES)
    with pytest.raises(InputError, match=r"Barn\.json: is missing"):
        evaluate_distance(floor, tmp_path / "Barn.ply", protocol="tanks-and-temples")


def test_tanks_and_temples_pairs_within_80_then_20_then_2_tau():
    tau, (floor, _) = 0.01, writers.grid_mesh(8, 4)
    probes = above_and_below(floor[40], tau * np.array([1.9, 2.1, 19.9, 20.1, 79.9, 80.1]))
    probes[:, :2] = np.repeat(floor[10:16, :2], 2, axis=0)  # so that no two share a voxel
    result = evaluate_distance(
        np.r_[floor, probes], floor, protocol="tanks-and-temples", tau=tau, icp="rigid"
    )
    assert [step.used - len(floor) for step in result.alignment.steps] == [10, 6, 2]


def test_tanks_and_temples_fits_the_cameras_that_agree_within_20_centimetres(tmp_path):
    true = np.tile(np.eye(4), (60, 1, 1))
    true[:, :3, 3] = np.random.default_rng(0).uniform(-5, 5, (60, 3))
    own, six_ways = true.copy(), np.r_[np.eye(3), -np.eye(3)]
    own[:18, :3, 3] += np.r_[0.19 * six_ways, 0.19 * six_ways, 0.28 * six_ways]
    for name, poses in ("own", own), ("true", true):
        np.savetxt(tmp_path / f"{name}.txt", poses.reshape(-1, 16))
    floor, _ = writers.grid_mesh(8, 4)
    cameras = {"cameras": tmp_path / "own.txt", "truth_cameras": tmp_path / "true.txt"}
    result = evaluate_distance(floor, floor, protocol="tanks-and-temples", tau=0.01, **cameras)
    assert result.alignment.steps[0].used == 54


@pytest.mark.parametrize(("count", "is_doubted"), [(26, True), (27, False)])
def test_a_tenth_of_the_cameras_may_lack_without_a_word(scene, count, is_doubted):
    result = score(scene, cameras=write_log(scene / "a.log", user_frame(CENTRES)[:count]))
    assert any(f"has {count} of the 30 cameras" in it for it in result.warnings) == is_doubted


def test_fewer_images_that_were_numbered_anew_stop_the_run(scene):
    kept = np.delete(np.arange(IMAGES), [6, 11, 15, 19, 22, 27])
    log = write_log(scene / "a.log", user_frame(CENTRES)[kept])
    with pytest.raises(InputError, match=r"only 6 of 24 fit.*numbered anew.*--pairing number$"):
        score(scene, cameras=log)
    assert "only 6 of 24" in score(scene, cameras=log, pairing="number").warnings[0]
