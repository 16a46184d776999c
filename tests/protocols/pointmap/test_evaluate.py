import json

import numpy as np
import pytest
from click.testing import CliRunner

from streameval import InputError, evaluate_pointmap, run_batch
from streameval.cli.main import streameval as cli
from streameval.datasets.presets import DATASETS
from streameval.formats.cameras.opening import read_trajectory
from streameval.geometry.rotations import quaternions_from_matrices
from streameval.geometry.transforms import transformed, umeyama
from tests.support import CONFIGS
from tests.support.point_scenes import matrix, model_poses, predicted, scene, write_png
from tests.support.registering import brute_icp, lumpy, similarity


def brute_scores(prediction, truth):
    """After ICP: the means and medians of Acc, of Comp, and of each one's NC."""
    prediction = transformed(brute_icp(prediction, truth, 0.1)[0], prediction)

    def apart(a, b):
        return np.linalg.norm(a[:, None] - b, axis=2)

    def normals(points):
        near = points[np.argsort(apart(points, points))[:, :30]]
        return np.linalg.svd(near - near.mean(1, keepdims=True), full_matrices=False)[2][:, 2]

    found = []
    for a, b in (prediction, truth), (truth, prediction):
        cosines = np.abs((normals(a) * normals(b)[apart(a, b).argmin(1)]).sum(1))
        found += [f(v) for v in (apart(a, b).min(1), cosines) for f in (np.mean, np.median)]
    return found


def figures(result):
    ways = result.reconstruction_to_truth, result.truth_to_reconstruction
    names = "mean", "median", "normal_consistency", "normal_consistency_median"
    return [getattr(way, name) for way in ways for name in names]


def small():
    _, points, poses = scene(2, (18, 24), matrix(24, 18, 20))
    points += np.random.default_rng(1).normal(0, 1e-3, points.shape)
    points[0, :3] = np.nan
    return points, poses, np.isfinite(points[..., 0])


def test_pi3s_rules_against_brute_force():
    truth, _, known = small()
    prediction = predicted(np.nan_to_num(truth, nan=9.0), 0.02)
    placed = transformed(umeyama(prediction[known], truth[known], True), prediction[known])
    result = evaluate_pointmap(prediction, truth)
    assert figures(result) == pytest.approx(brute_scores(placed, truth[known]), rel=1e-8)
    assert result.coverage == 1 and not result.warnings
    assert result.chamfer == pytest.approx((figures(result)[0] + figures(result)[4]) / 2)


def test_cut3rs_rules_against_brute_force():
    truth, poses, known = small()
    truth, poses, known = truth[::-1], poses[::-1], known[::-1]
    local = transformed(np.linalg.inv(poses[0]), truth)
    prediction = 3 * (local + np.random.default_rng(0).normal(0, 0.02, truth.shape))

    def middle(points):
        centre = np.quantile(points, 0.5, axis=0, method="lower")
        radius = np.quantile(np.linalg.norm(points - centre, axis=1), 0.5, method="lower")
        return centre * [0, 0, 1], radius

    (shift, radius), (true_shift, true_radius) = middle(prediction[known]), middle(local[known])
    placed = transformed(poses[0], (prediction[known] - shift) * true_radius / radius + true_shift)
    result = evaluate_pointmap(prediction, truth, truth_cameras=poses, protocol="cut3r")
    assert figures(result) == pytest.approx(brute_scores(placed, truth[known]), rel=1e-8)
    turned = evaluate_pointmap(predicted(truth), truth, truth_cameras=poses, protocol="cut3r")
    assert "is turned by" in turned.warnings[0]
    with pytest.raises(InputError, match="--truth-cameras"):
        evaluate_pointmap(prediction, truth, protocol="cut3r")


def test_cut3r_scores_the_centre_alone():
    _, truth, poses = scene(1, (230, 300), matrix(300, 230, 250))
    prediction = truth.copy()
    prediction[0, :, :38, 2] += 1e-3 * (truth[0, :, :38, 2] > 2.1)
    result = evaluate_pointmap(prediction, truth, truth_cameras=poses, protocol="cut3r")
    assert result.reconstruction_to_truth.points == 224**2
    assert result.reconstruction_to_truth.max < 2e-4


def test_pi3s_intrinsics_only_on_request():
    """At half the height and a third of the width, each pixel is one of the truth's."""
    depths, _, poses = scene(2, (48, 96), matrix(96, 48, 80))
    k, chosen = matrix(96, 48, 80), depths[:, ::2, ::3]

    def points(x, y):
        v, u = np.indices(chosen.shape[1:]) + 0.5
        rays = np.dstack([(u / x - 48.5) / 80, (v / y - 24.5) / 80, 1 + 0 * u])
        return np.array(
            [transformed(p, rays * d[..., None]) for p, d in zip(poses, chosen, strict=True)]
        )

    def error(prediction, **options):
        truth = {"truth_cameras": poses, "intrinsics": k, "prediction_window": "whole"}
        return evaluate_pointmap(prediction, depths, **truth, **options).chamfer

    right, narrow = points(1 / 3, 1 / 2), points(1 / 2, 1 / 2)
    assert error(right) < 1e-6 < 0.01 < error(narrow)
    assert error(narrow, official_arithmetic=True) < 1e-5 < error(right, official_arithmetic=True)


@pytest.mark.parametrize("model", ["vggt", "pi3", "local", "mapanything", "da3", "cut3r"])
def test_what_models_write(tmp_path, model):
    depths, truth, true_poses = scene()
    poses, points, depths = model_poses(true_poses), predicted(truth, 0), 0.4 * depths
    ks, inverse, path = np.tile(matrix(), (3, 1, 1)), np.linalg.inv(poses), tmp_path / "out.npz"
    local = np.array([transformed(*pair) for pair in zip(inverse, points, strict=True)])
    if model == "vggt":
        np.savez(path, depth=depths[..., None], extrinsic=inverse[:, :3], intrinsic=ks)
    elif model == "pi3":
        np.savez(path, points=points[None], local_points=local[None], camera_poses=poses[None])
    elif model == "local":
        np.savez(path, local_points=local[None], camera_poses=poses[None])
    elif model == "mapanything":
        np.savez(
            path, depth=depths[..., None], extrinsic=poses, intrinsic=ks, final_mask=depths > 0
        )
    elif model == "da3":
        (path := tmp_path).joinpath("exports/npz").mkdir(parents=True)
        arrays = {"depth": depths, "extrinsics": inverse[:, :3], "intrinsics": ks}
        np.savez_compressed(path / "exports/npz/results.npz", **arrays)
    else:
        for name in "depth", "camera":
            (path := tmp_path).joinpath(name).mkdir()
        for n in range(3):
            np.save(path / f"depth/{n:06}.npy", depths[n])
            np.savez(path / f"camera/{n:06}.npz", pose=poses[n], intrinsics=ks[n])
    result = evaluate_pointmap(path, truth)
    assert result.chamfer < 1e-9 and result.alignment.scale == pytest.approx(2.5)


def write_truth(folder, dataset, count=3):
    """Returns the true points."""
    focal = {"7-scenes": 525, "nrgbd": 554.2562584220408}.get(dataset)
    k, shape = (matrix(640, 480, focal), (480, 640)) if focal else (matrix(), (48, 64))
    if dataset == "tum-dynamics":
        k, shape = np.array([[535.4, 0, 320.1], [0, 539.2, 247.6], [0, 0, 1]]), (480, 640)
    depths, points, poses = scene(count, shape, k)

    def text(name, values):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(folder / name, values, "%.12g")

    for n, (depth, pose) in enumerate(zip(depths, poses, strict=True)):
        if dataset == "7-scenes":
            write_png(folder / f"frame-{n:06}.depth.proj.png", 1000 * depth)
            write_png(folder / f"frame-{n:06}.depth.png", 500 * depth)
            text(f"frame-{n:06}.pose.txt", pose)
        elif dataset == "nrgbd":
            write_png(folder / f"depth/depth{n}.png", 1000 * depth)
            text("poses.txt", (poses * [1, -1, -1, 1]).reshape(-1, 4))
        elif dataset == "scannet":
            write_png(folder / f"depth/{n}.png", 1000 * depth)
            text(f"pose/{n}.txt", pose)
            text("intrinsic/intrinsic_depth.txt", np.pad(k, (0, 1)) + np.diag([0, 0, 0, 1]))
        elif dataset == "tum-dynamics":
            write_png(folder / f"depth/{1341846313.5 + n:.6f}.png", 5000 * depth)
            rows = np.c_[poses[:, :3, 3], quaternions_from_matrices(poses[:, :3, :3])].repeat(2, 0)
            rows[1::2, :3] += 1  # halfway between the frames
            text("groundtruth.txt", np.c_[1341846313.5 + np.arange(2 * count) / 2, rows])
        elif dataset == "dtu":
            write_png(folder / f"binary_masks/{n:08}.png", 255 * (np.indices(shape)[1] > 9), "u1")
            (folder / "depths").mkdir(exist_ok=True)
            np.save(folder / f"depths/{n:08}.npy", 1000 * depth.astype("f4"))
            inverse = np.linalg.inv(pose)
            inverse[:3, 3] *= 1000
            words = ["extrinsic", *inverse.ravel(), "intrinsic", *k.ravel(), 425, 2.5]
            (folder / "cams").mkdir(exist_ok=True)
            (folder / f"cams/{n:08}_cam.txt").write_text("\n".join(map(str, words)))
        else:
            for name in "ground_truth_depth/custom_undistorted", "custom_undistorted_cam":
                (folder / name).mkdir(parents=True, exist_ok=True)
            depth.astype("f4").tofile(folder / f"ground_truth_depth/custom_undistorted/DSC_{n}.JPG")
            camera = {"intrinsics": k, "extrinsics": np.linalg.inv(pose)}
            np.savez(folder / f"custom_undistorted_cam/DSC_{n}.npz", **camera)
    return points


@pytest.mark.parametrize(
    "dataset", ["7-scenes", "nrgbd", "scannet", "tum-dynamics", "dtu", "eth3d"]
)
def test_data_sets(tmp_path, dataset):
    points = write_truth(tmp_path, dataset, 2)
    options = {"truth_shape": (48, 64)} if dataset == "eth3d" else {}
    chosen = predicted(points, 0)
    if points.shape[1] > 48:  # at a tenth of the size, true depth is that of each cell's corner
        chosen = (chosen[:, 4::10, 4::10] + chosen[:, 5::10, 5::10]) / 2
    result = evaluate_pointmap(chosen, tmp_path, dataset=dataset, **options)
    assert result.alignment.steps[0].residual < (0.008 if points.shape[1] > 48 else 5e-4)
    assert result.alignment.scale == pytest.approx(2.5, rel=0.003)
    columns = 64 - 10 - 5 if dataset == "dtu" else 64  # its mask, eroded
    assert result.truth_to_reconstruction.points == 2 * 48 * columns
    assert result.metrics()[0].unit.symbol == ("mm" if dataset == "dtu" else "m")


def test_seven_scenes_own_depth_is_projected_into_the_colour_camera(tmp_path):
    """A slanted wall, as each of the two cameras sees it."""

    def wall(focal, colour_from_camera):
        rays = np.dstack([*np.meshgrid(np.arange(640) - 319.5, np.arange(480) - 239.5)]) / focal
        rays, normal = np.dstack([rays, np.ones((480, 640))]), np.array([0.5, 0.3, 1])
        turned = rays @ colour_from_camera[:, :3].T
        return rays * ((2 - colour_from_camera[:, 3] @ normal) / (turned @ normal))[..., None]

    raw = wall(585, np.array(DATASETS["7-scenes"].for_point_maps["sensor"].colour_from_sensor))
    stored = 1000 * raw[..., 2]
    stored[:40] = 65535
    write_png(tmp_path / "frame-000000.depth.png", stored)
    np.savetxt(tmp_path / "frame-000000.pose.txt", np.eye(4))
    options = {"dataset": "7-scenes", "metric": True, "icp_distance": 0}
    seen = wall(525, np.eye(4)[:3])
    result = evaluate_pointmap(seen, tmp_path, **options)
    assert result.alignment.steps[0].residual < 0.002 and not result.warnings
    shown = result.truth_to_reconstruction.points / (480 * 640)
    assert shown == pytest.approx((525 / 585) ** 2 * 440 / 480, abs=0.01)
    own = evaluate_pointmap(raw[2::4, 2::4], tmp_path, intrinsics=(585, 585, 320, 240), **options)
    assert own.truth_to_reconstruction.points == 110 * 160 and own.chamfer < 0.005


def test_frames_and_lost_poses(tmp_path):
    points = predicted(write_truth(tmp_path, "scannet", 5), 0)
    with pytest.raises(InputError, match="--frames"):
        evaluate_pointmap(points[::2], tmp_path, dataset="scannet")
    np.savetxt(tmp_path / "pose/2.txt", np.full((4, 4), -np.inf))
    result = evaluate_pointmap(points[::2], tmp_path, dataset="scannet", frames="::2")
    assert result.paired_frames == 2 and result.chamfer < 5e-4
    assert "left out 2.png" in result.warnings[0]


def test_text_order_is_noticed(tmp_path):
    points = predicted(write_truth(tmp_path, "scannet", 12), 0.002)
    listed = points[sorted(range(12), key=str)]
    with pytest.raises(InputError, match="--pairing text-order"):
        evaluate_pointmap(listed, tmp_path, dataset="scannet")
    assert (
        evaluate_pointmap(listed, tmp_path, dataset="scannet", pairing="text-order").chamfer < 0.01
    )


def test_windows():
    depths, truth, poses = scene()
    cameras = {"truth_cameras": poses, "intrinsics": matrix()}
    cropped = predicted(truth, 0)[:, :, 8:56]
    padded = np.pad(predicted(truth, 0), [(0, 0), (8, 8), (0, 0), (0, 0)], "edge")
    for window, prediction, coverage in ("crop", cropped, 0.75), ("pad", padded, 1):
        with pytest.raises(InputError, match=f"give --prediction-window {window}"):
            evaluate_pointmap(prediction, depths, **cameras)
        result = evaluate_pointmap(prediction, depths, **cameras, prediction_window=window)
        assert result.chamfer < 1e-6 and result.coverage == pytest.approx(coverage)


def test_bad_predictions_get_their_scores():
    _, truth, _ = scene(2)
    for seed in range(12):
        stretched = truth[:, :, np.arange(48) * 64 // 48]
        prediction = predicted(stretched, 10.0 ** (seed / 3 - 3), seed)
        assert evaluate_pointmap(prediction, truth, icp_distance=0).chamfer > 0


@pytest.mark.parametrize("protocol", ["pi3", "cut3r"])
def test_metric_keeps_the_scale(protocol):
    _, truth, poses = scene(2)
    options = {"truth_cameras": poses, "protocol": protocol, "metric": True}
    assert evaluate_pointmap(truth, truth, **options).chamfer < 1e-9
    large = evaluate_pointmap(1.2 * truth, truth, **options)
    assert large.alignment.scale == pytest.approx(1) and large.chamfer > 0.02


def test_one_width_for_all():
    _, truth, _ = scene(2, (84, 112), matrix(112, 84, 90))
    result = evaluate_pointmap(predicted(truth, 0), truth, width=56)
    assert result.shape == (42, 56) and result.alignment.steps[0].residual < 0.005


def test_faults_are_named(tmp_path):
    depths, truth, poses = scene()
    for prediction, cause in [
        (depths, "holds depth maps, but no cameras"),
        (truth * np.nan, "no finite point"),
        (np.ones_like(truth), "cannot be aligned"),
    ]:
        np.save(path := tmp_path / "prediction.npy", prediction)
        with pytest.raises(InputError, match=cause):
            evaluate_pointmap(path, truth)
    with pytest.raises(InputError, match="--intrinsics"):
        evaluate_pointmap(truth, depths, truth_cameras=poses)
    with pytest.raises(InputError, match="another size"):
        evaluate_pointmap(truth, depths, truth_cameras=poses, intrinsics=(525, 525, 320, 240))
    local = np.array([transformed(np.linalg.inv(p), t) for p, t in zip(poses, truth, strict=True)])
    assert "local_points" in evaluate_pointmap(local, truth).warnings[0]


def test_threads_change_nothing():
    _, truth, _ = scene(4)
    one, two = (evaluate_pointmap(predicted(truth), truth, threads=n) for n in (1, 2))
    assert figures(one) == figures(two)


@pytest.mark.windows
def test_folders_batches_and_gaps(tmp_path):
    for name, count in ("a", 2), ("b", 4):
        truth = scene(count)[1]
        whole = predicted(truth, 0.005 * count)
        whole[0, 0, :9] += 1
        gappy = whole.copy()
        gappy[0, 0, :9] = [[np.nan], [np.inf], [0]] * 3
        for folder, points in ("truth", truth), ("whole", whole), ("gappy", gappy):
            (tmp_path / folder / name).mkdir(parents=True)
            np.save(tmp_path / folder / name / "points.npy", points)
    result = evaluate_pointmap(tmp_path / "whole", tmp_path / "truth")
    each = [figures(item) for item in result.items.values()]
    assert figures(result) == pytest.approx(np.mean(each, axis=0))
    gappy = evaluate_pointmap(tmp_path / "gappy/a", tmp_path / "truth/a")
    assert gappy.coverage == 1 - 9 / (2 * 48 * 64)
    assert gappy.truth_to_reconstruction.points == 2 * 48 * 64
    assert gappy.chamfer < result.items["a"].chamfer

    config = tmp_path / "batch.toml"
    config.write_text(
        'protocol = "pointmap"\nscenes = ["a", "b"]\ntruth = "truth/{scene}"\n'
        '[methods]\nwhole = "whole/{scene}"\ngappy = "gappy/{scene}"\n'
    )
    assert figures(run_batch(config).result("whole", "b")) == each[1]
    report = CliRunner().invoke(cli, ["report", str(tmp_path / "results"), "--json"])
    assert report.exception is None
    assert json.loads(report.stdout)["ranking"] == ["whole"]
    table = CliRunner().invoke(cli, ["pointmap", str(tmp_path / "whole"), str(tmp_path / "truth")])
    assert "NC median" in table.stdout and "6 frames" in table.stdout


def test_the_shipped_configs(tmp_path):
    """At a small width, on one sequence."""
    points = write_truth(tmp_path / "7scenes/chess/seq-03", "7-scenes", 1)[:, 5::10, 5::10]
    (tmp_path / "ours/chess").mkdir(parents=True)
    np.save(tmp_path / "ours/chess/seq-03.npy", predicted(points, 0))
    configs, config = CONFIGS, tmp_path / "batch.toml"
    text = (configs / "pointmap.toml").read_text()
    config.write_text(
        text.replace("[settings]", 'scenes = ["chess/seq-03"]\n[settings]\nwidth = 56')
    )
    result = run_batch(config).result("ours", "chess/seq-03")
    assert result.chamfer < 0.02 and result.settings.frames == "::200"


def test_eth3d_as_published_has_a_lens(tmp_path):
    lens = "52.5 52.5 32.5 24.5 0.2 0.05 0.001 0.001 0 0 0.002 0.001"
    for name in "dslr_calibration_jpg", "ground_truth_depth/dslr_images":
        (tmp_path / name).mkdir(parents=True)
    model = tmp_path / "dslr_calibration_jpg"
    (model / "cameras.txt").write_text(f"0 THIN_PRISM_FISHEYE 64 48 {lens}\n")
    lines = [f"{n} 1 0 0 0 {n} 0 0 0 dslr_images/DSC_{n}.JPG\n\n" for n in range(2)]
    (model / "images.txt").write_text("".join(lines))
    depths, points = scene(2)[0].astype("f4"), []
    for n, camera in enumerate(read_trajectory(model).cameras()):
        points.append(camera.unproject(camera.pixel_centres(), depths[n]))
        depths[n, 0] = np.inf
        depths[n].tofile(tmp_path / f"ground_truth_depth/dslr_images/DSC_{n}.JPG")
    result = evaluate_pointmap(points, tmp_path, dataset="eth3d", truth_shape=(48, 64))
    assert result.chamfer < 1e-9 and result.truth_to_reconstruction.points == 2 * 47 * 64


@pytest.mark.parametrize(("dataset", "unit"), [(None, 1), ("dtu", 1e-3)])
def test_icp_ends_at_a_millionth_of_the_unit_that_the_papers_compute_in(dataset, unit):
    """The object is so small that ICP's RMSE changes by under a micrometre in each step."""
    truth = 1e-5 * lumpy(1, 900)
    prediction = 1e-5 * (lumpy(1, 900) + np.random.default_rng(0).normal(0, 0.2, truth.shape))
    coarse = umeyama(prediction, truth, True)
    fine, *_ = brute_icp(transformed(coarse, prediction), truth, 0.1, rmse_change=1e-6 * unit)
    maps = prediction.reshape(1, 30, 30, 3), truth.reshape(1, 30, 30, 3) / unit
    result = evaluate_pointmap(*maps, dataset=dataset)
    assert np.array(result.alignment.matrix) == pytest.approx(fine @ coarse, abs=1e-7)


def test_a_coarse_grid_covers_its_share_of_the_smallest_that_counts():
    """For a truth of 48×64, that is a quarter of each side."""
    truth = scene(2)[1]
    assert evaluate_pointmap(truth[:, ::4, ::4], truth).coverage == 1
    assert evaluate_pointmap(truth[:, ::8, ::8], truth).coverage == pytest.approx(1 / 4)


def test_the_coverage_of_several_scenes_is_their_mean(tmp_path):
    truth = scene(1)[1]
    for name, rows in ("a", 12), ("b", 24):
        gappy = truth.copy()
        gappy[0, :rows] = np.nan
        for folder, points in ("truth", truth), ("ours", gappy):
            (tmp_path / folder / name).mkdir(parents=True)
            np.save(tmp_path / folder / name / "points.npy", points)
    assert evaluate_pointmap(tmp_path / "ours", tmp_path / "truth").coverage == (0.75 + 0.5) / 2


def test_cut3r_starts_from_the_predictions_own_first_camera(tmp_path):
    _, truth, poses = scene()
    np.savez(tmp_path / "out.npz", points=predicted(truth, 0), camera_poses=model_poses(poses))
    result = evaluate_pointmap(tmp_path / "out.npz", truth, truth_cameras=poses, protocol="cut3r")
    assert result.chamfer < 1e-9 and not result.warnings


@pytest.mark.parametrize("size", [0.01, 100])
@pytest.mark.parametrize("degrees", [19, 21, 130])
def test_cut3r_names_a_turn_of_over_twenty_degrees(degrees, size):
    _, truth, poses = scene(1)
    prediction = transformed(similarity(np.radians(degrees), [0, 0, 0], 3), truth)
    prediction += np.random.default_rng(0).normal(0, 0.01, truth.shape)
    result = evaluate_pointmap(prediction, size * truth, truth_cameras=poses, protocol="cut3r")
    assert any(f"is turned by {degrees}°" in it for it in result.warnings) == (degrees > 20)
