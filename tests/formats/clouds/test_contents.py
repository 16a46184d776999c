"""Files that hold more, or less, than a cloud."""

import numpy as np
import pytest
import trimesh

from streameval import InputError, evaluate_distance
from streameval.formats.clouds.colmap import ColmapPoints
from streameval.inputs.contents import describe

POINTS = np.random.default_rng(0).random((400, 3)).astype("<f4")
ROWS = "".join(f"{n} {x} {y} {z} 9 9 9 0.5 1 20 2 30\n" for n, (x, y, z) in enumerate(POINTS))
COUNTED = "# Number of points: 400, mean track length: 2\n"
POSE = np.array([[0.6, -0.8, 0, 1], [0.8, 0.6, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]])


@pytest.mark.parametrize(
    "text",
    [COUNTED + ROWS[: ROWS.index("\n200 ") + 1], COUNTED + ROWS[:-24], ROWS[:-24], ROWS[:-4]],
    ids=["at a line's end", "in a coordinate", "without a header", "in a track"],
)
def test_points3d_that_is_cut_short(tmp_path, text):
    (tmp_path / "points3D.txt").write_text(text)
    with pytest.raises(InputError, match="truncated"):
        describe(str(tmp_path / "points3D.txt"))


@pytest.mark.parametrize("header", [COUNTED, "", "# Number of points: 0\n"])
def test_points3d_that_is_whole(tmp_path, header):
    (tmp_path / "points3D.txt").write_text(header + ROWS.strip())
    assert describe(str(tmp_path / "points3D.txt"))["points"] == 400


def test_a_model_may_have_no_points(tmp_path):
    (tmp_path / "points3D.txt").touch()
    assert not list(ColmapPoints(str(tmp_path / "points3D.txt")).chunks(9))


@pytest.mark.parametrize("name", ["frame-00{}.pose.txt", "{}.txt", "{}.npy", "traj.txt"])
def test_poses_are_no_tiles(tmp_path, name):
    save = np.save if name.endswith(".npy") else np.savetxt
    for number in range(3):
        save(tmp_path / name.format(number), POSE if "{" in name else [POSE.ravel()] * 3)
    with pytest.raises(InputError, match="holds camera poses"):
        evaluate_distance(POINTS, tmp_path)


def test_info_knows_stacked_and_archived_poses(tmp_path):
    np.savetxt(tmp_path / "poses.txt", np.tile(POSE, (20, 1)))
    np.savez(tmp_path / "poses.npz", extrinsic=[POSE] * 20, intrinsic=[np.eye(3)] * 20)
    for name in "poses.txt", "poses.npz":
        assert describe(str(tmp_path / name))["kind"] == "trajectory"


def test_text_tiles_of_four_columns_are_tiles(tmp_path):
    for number, tile in enumerate(np.split(np.c_[POINTS, np.ones(400)], [4, 200])):
        np.savetxt(tmp_path / f"{number}.txt", tile)
    assert evaluate_distance(POINTS, tmp_path).hausdorff < 1e-6


@pytest.mark.parametrize("opacities", [[4, 4, 4, -7], [0.9, 0.9, 0.9, 0.01]])
def test_splats_get_a_word_about_their_opacity(tmp_path, opacities):
    properties = "".join(f"property float {name}\n" for name in [*"xyz", "opacity", "scale_0"])
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex 400\n{properties}end_header\n"
    rows = np.c_[POINTS, np.tile(opacities, 100), np.zeros(400)].astype("<f4")
    (tmp_path / "a.ply").write_bytes(header.encode() + rows.tobytes())
    (warning,) = evaluate_distance(tmp_path / "a.ply", POINTS).warnings
    assert "opacity" in warning and "25 %" in warning


def test_a_glb_that_draws_cameras_is_its_points(tmp_path):
    cameras = [trimesh.creation.cone(0.1, 0.1, 4, transform=POSE) for _ in range(60)]
    trimesh.Scene([*cameras, trimesh.PointCloud(POINTS)]).export(tmp_path / "a.glb")
    result = evaluate_distance(tmp_path / "a.glb", POINTS)
    assert result.hausdorff < 1e-6 and "cameras" in result.warnings[0]
    trimesh.Scene([trimesh.creation.icosphere(), trimesh.PointCloud(POINTS)]).export(
        tmp_path / "a.glb"
    )
    with pytest.raises(InputError, match="both points and meshes"):
        evaluate_distance(tmp_path / "a.glb", POINTS)


def test_a_glb_mesh_loses_the_pyramids_of_its_cameras(tmp_path):
    corners = np.random.default_rng(1).permuted(np.tile(np.arange(14), (48, 1)), axis=1)[:, :3]
    pyramid, ball = trimesh.Trimesh(POINTS[:14] + 5, corners), trimesh.creation.icosphere(1)
    trimesh.Scene([pyramid, ball]).export(tmp_path / "a.glb")
    result = evaluate_distance(tmp_path / "a.glb", ball.vertices, mesh="vertices")
    assert result.hausdorff < 1e-6 and "cameras (1)" in result.warnings[0]

    photograph = trimesh.Trimesh(POINTS[:4] + 5, [[0, 1, 2], [0, 2, 3], [2, 1, 0], [3, 2, 0]])
    trimesh.Scene([ball, photograph, pyramid]).export(tmp_path / "b.glb")
    assert evaluate_distance(tmp_path / "b.glb", ball.vertices, mesh="vertices").hausdorff < 1e-6
    trimesh.Scene([ball, photograph]).export(tmp_path / "c.glb")
    assert evaluate_distance(tmp_path / "c.glb", ball.vertices, mesh="vertices").hausdorff > 1
