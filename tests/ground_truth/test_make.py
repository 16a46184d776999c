import re
import shlex
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from streameval import InputError, evaluate_depth, evaluate_twoview, make_ground_truth
from streameval.datasets.synthetic import write_cloud
from streameval.formats.clouds.opening import open_clouds
from streameval.formats.maps.opening import open_map
from streameval.geometry.transforms import transformed, translation
from streameval.pictures.previews import BAD, GOOD
from tests.support import ROOT, plates, writers
from tests.support.commands import assert_refused, call, call_json
from tests.support.plates import HEIGHT, POSES, WIDTH, pose, write_model

POINTS = plates.surface_points()
SCANS = [(POINTS, np.eye(4))]


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "sparse", ties=POINTS[::500])


def kept_points(result):
    clouds = open_clouds(result.project)
    return np.vstack([transformed(it.world_from_cloud, it.read(0, it.count)) for it in clouds])


def files(folder):
    return {it.relative_to(folder): it.read_bytes() for it in folder.rglob("*") if it.is_file()}


def is_among(points, others):
    return np.isin(points.astype("f4").view("V12"), others.astype("f4").view("V12"))[:, 0]


@pytest.mark.parametrize("least", [1, 2, 3])
def test_keeps_the_points_that_enough_images_see_in_their_order(tmp_path, model, least):
    result = make_ground_truth(SCANS, model, tmp_path / "out", min_images=least, points_only=True)
    seen, is_sure = np.array([plates.ray_cast(POINTS, it) for it in plates.cameras()]).swapaxes(
        0, 1
    )
    is_kept, is_sure = is_among(POINTS, kept_points(result)), is_sure.all(axis=0)
    assert np.array_equal(is_kept[is_sure], seen.sum(axis=0)[is_sure] >= least)
    assert np.array_equal(kept_points(result), POINTS[is_kept])
    assert (result.points, result.kept) == (len(POINTS), is_kept.sum())
    assert result.scans[0].share == is_kept.mean()
    assert not (tmp_path / "out/depth").exists()


def test_a_map_has_the_nearest_kept_point_of_each_pixel(tmp_path, model):
    result = make_ground_truth(SCANS, model, tmp_path / "out", min_images=3)
    pixels, depths = plates.cameras()[0].project(kept_points(result))
    expected = np.full((HEIGHT, WIDTH), np.inf, "f4")
    np.minimum.at(expected, tuple(pixels.astype(int).T[::-1]), depths)
    assert np.array_equal(np.load(tmp_path / "out/depth/0.npy"), expected)
    flat = np.full((3, HEIGHT, WIDTH), 4.0)
    assert not result.warnings
    assert 0 < evaluate_depth(flat, tmp_path / "out/depth").abs_rel < 0.2


@pytest.mark.parametrize("is_official", [False, True])
@pytest.mark.parametrize("has_mesh", [False, True])
def test_budget_threads_and_order_change_nothing(tmp_path, resize, has_mesh, is_official):
    model = write_model(tmp_path / "sparse", "THIN_PRISM_FISHEYE")
    options = {"occlusion_mesh": plates.write_plates(tmp_path / "mesh.ply")} if has_mesh else {}
    options["official_arithmetic"] = is_official
    plain = make_ground_truth(SCANS, model, tmp_path / "plain", threads=1, **options)
    resize(chunk_points=1 << 11, tile_points=1 << 13, arena_bytes=1 << 12)
    points = np.random.default_rng(0).permutation(np.r_[POINTS, np.full((99, 3), np.nan, "f4")])
    cut = make_ground_truth([(points, np.eye(4))], model, tmp_path / "cut", threads=3, **options)
    assert cut.resources.spilled and (cut.images, cut.points) == (plain.images, plain.points)
    assert np.array_equal(kept_points(cut), points[is_among(points, kept_points(plain))])
    assert files(tmp_path / "cut/depth") == files(tmp_path / "plain/depth")


def test_a_georeferenced_scan_keeps_its_precision(tmp_path, model):
    far = translation([512_345.678, 5_412_345.678, 321.5]) @ pose([0, 0, 0], 90)
    near = make_ground_truth(SCANS, model, tmp_path / "near", points_only=True)
    scans = [(transformed(far, POINTS), far[:3, 3])]
    result = make_ground_truth(scans, model, tmp_path / "far", transform=far, points_only=True)
    assert np.abs(kept_points(result) - transformed(far, kept_points(near))).max() < 1e-6


def test_cameras_and_meshes_share_the_unit_of_the_scans(tmp_path, model):
    mesh = plates.write_plates(tmp_path / "m.ply")
    metres = make_ground_truth(SCANS, model, tmp_path / "m", occlusion_mesh=mesh)
    poses = np.array(POSES)
    poses[:, :3, 3] *= 100
    result = make_ground_truth(
        [(POINTS * 100, np.eye(4))],
        write_model(tmp_path / "centimetres", poses=poses, ties=100 * POINTS[::500]),
        tmp_path / "cm",
        truth_units="cm",
        occlusion_mesh=plates.write_plates(tmp_path / "cm.ply", plates.PLATES * 100),
    )
    assert result.kept == pytest.approx(metres.kept, abs=20)


def test_splats_hide_what_is_behind_them_but_not_their_own_rim(tmp_path, model):
    wall = plates.write_plates(tmp_path / "wall.ply", plates.PLATES[:1])
    small = plates.write_plates(tmp_path / "plates.ply", plates.PLATES[1:])
    options = {"occlusion_mesh": wall, "min_images": 1, "points_only": True}
    options["official_arithmetic"] = True
    bare = make_ground_truth(SCANS, model, tmp_path / "a", **options)
    result = make_ground_truth(SCANS, model, tmp_path / "b", occlusion_splats=small, **options)
    assert result.kept < bare.kept - 1000
    assert is_among(POINTS[POINTS[:, 2] == 2], kept_points(result)).all()


@pytest.mark.parametrize(("name", "hides", "shows"), [("0.png", 2, 1), ("0.jpg.png", 0, 255)])
def test_masks_of_eth3d_and_colmap(tmp_path, model, name, hides, shows):
    folder = tmp_path / "masks_for_images/photos"
    folder.mkdir(parents=True)
    mask = np.where(np.arange(WIDTH) < 500, hides, shows).astype("u1")
    Image.fromarray(np.tile(mask, (HEIGHT, 1))).save(folder / name)
    result = make_ground_truth(SCANS, model, tmp_path / "out")
    columns = np.flatnonzero(np.isfinite(np.load(tmp_path / "out/depth/0.npy")).any(axis=0))
    assert 500 <= columns[0] < 505 and [it.masked for it in result.images] == [True, False, False]


@pytest.mark.parametrize(
    ("name", "size", "cause"),
    [
        ("0.png", (WIDTH, HEIGHT), "0.jpg.png"),
        ("0.png", (9, 9), "9×9"),
        ("x.png", (9, 9), "no mask"),
    ],
)
def test_masks_that_would_do_nothing_are_refused(tmp_path, model, name, size, cause):
    Image.new("L", size, 255).save(tmp_path / name)
    with pytest.raises(InputError, match=cause):
        make_ground_truth(SCANS, model, tmp_path / "out", masks=tmp_path)
    assert not (tmp_path / "out").exists()


def test_a_rectified_pair_gets_what_twoview_reads(tmp_path, resize):
    resize(tile_points=1 << 14)
    model = write_model(tmp_path / "sparse", poses=[pose([0, 0, 0]), pose([0.5, 0, 0])])
    make_ground_truth(SCANS, model, tmp_path / "out", stereo="0.jpg,1.jpg", min_images=1)
    truth = tmp_path / "out/stereo/disp0GT.pfm"
    disparity, mask = open_map(truth).rows(), np.array(Image.open(truth.with_name("mask0nocc.png")))
    depth = np.load(tmp_path / "out/depth/0.npy")
    assert np.array_equal(disparity, np.where(mask > 0, 800 * 0.5 / depth, np.inf))
    # The right camera sees neither the left margin, nor the wall just left of the front plate.
    wall = mask[400:500]
    assert [set(wall[:, a:b].flat) for a, b in [(0, 95), (110, 230), (260, 330)]] == [
        {0, 128},
        {0, 255},
        {0, 128},
    ]
    assert evaluate_twoview(np.where(mask > 0, disparity, 0), truth).scores()["all_avgerr"] == 0
    with pytest.raises(InputError, match="not straight to the right"):
        make_ground_truth(SCANS, model, tmp_path / "out", stereo="1,0")


@pytest.mark.parametrize(
    ("change", "has_ties", "cause"),
    [
        (translation([5e5, 5e6, 0]), False, "nearest camera is 5,0"),
        (pose([0, 0, 0], 90), False, "no image sees"),
        (np.diag([0.6, 0.6, 0.6, 1]), True, "tie points"),
        (pose([0.3, 0, -0.4], 10), True, "tie points"),
    ],
)
def test_cameras_in_another_frame_stop_the_run(tmp_path, model, change, has_ties, cause):
    poses = [camera.moved(change).world_from_camera for camera in plates.cameras()]
    ties = transformed(change, POINTS[::500]) if has_ties else ()
    other = write_model(tmp_path / "other", poses=poses, ties=ties)
    with pytest.raises(InputError, match=f"{cause}.*--transform"):
        make_ground_truth(SCANS, other, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    mended = make_ground_truth(SCANS, other, tmp_path / "out", transform=np.linalg.inv(change))
    right = make_ground_truth(SCANS, model, tmp_path / "right")
    assert (mended.kept, mended.warnings) == (right.kept, right.warnings)


def test_a_matrix_given_the_wrong_way_stops_the_run_and_only_the_identity_insists(tmp_path):
    change = np.diag([0.8, 0.8, 0.8, 1])
    poses = [camera.moved(change).world_from_camera for camera in plates.cameras()]
    other = write_model(tmp_path / "other", poses=poses, ties=transformed(change, POINTS[::500]))
    with pytest.raises(InputError, match=r"tie points.*not the other way"):
        make_ground_truth(SCANS, other, tmp_path / "out", transform=change)
    assert not (tmp_path / "out").exists()
    insisted = make_ground_truth(SCANS, other, tmp_path / "out", transform=np.eye(4))
    assert "tie points" in insisted.warnings[0]


def test_cameras_that_would_see_with_other_axes_stop_the_run(tmp_path, model):
    other = write_model(tmp_path / "other", poses=[it @ np.diag([1, -1, -1, 1]) for it in POSES])
    with pytest.raises(InputError, match="--truth-axes opengl"):
        make_ground_truth(SCANS, other, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    mended = make_ground_truth(SCANS, other, tmp_path / "out", truth_axes="opengl")
    assert mended.kept == make_ground_truth(SCANS, model, tmp_path / "right").kept


def test_disparities_allow_for_another_principal_point(tmp_path):
    model = write_model(tmp_path / "sparse", poses=[pose([0, 0, 0]), pose([0.5, 0, 0])])
    lens, images = (model / "cameras.txt").read_text(), (model / "images.txt").read_text()
    (model / "cameras.txt").write_text(lens + "2" + lens[1:].replace(" 590 ", " 620 "))
    (model / "images.txt").write_text(images.replace("1 photos/1", "2 photos/1"))
    make_ground_truth(SCANS, model, tmp_path / "out", stereo="0.jpg,1.jpg", points_only=True)
    disparity = open_map(tmp_path / "out/stereo/disp0GT.pfm").rows()
    left, right = (800 * (1 - x) / np.array([2, 3, 4]) + cx for x, cx in [(0, 590), (0.5, 620)])
    assert np.unique(disparity)[-2::-1] == pytest.approx(left - right)


def test_maps_stay_inside_the_folder_and_apart(tmp_path):
    model = write_model(tmp_path / "a", names=["../../x.jpg", "/cam 1/1.25.JPG", "cam2\\1.25"])
    result = make_ground_truth(SCANS, model, tmp_path / "out")
    assert {it.depth for it in result.images} == {"x.npy", "cam 1/1.25.npy", "cam2/1.25.npy"}
    with pytest.raises(InputError, match="would share"):
        make_ground_truth(SCANS, write_model(model, names=["a.jpg", "A.png", "b.jpg"]), tmp_path)


def test_an_earlier_truth_is_replaced_whole_or_left_alone(tmp_path, model):
    out = tmp_path / "out"
    make_ground_truth(SCANS, model, out, min_images=1)
    result = make_ground_truth(SCANS, model, out)
    before = files(out)
    with pytest.raises(InputError, match="is an input"):
        make_ground_truth(result.project, model, out)
    with pytest.raises(InputError, match="not part of this run"):
        make_ground_truth(SCANS, write_model(tmp_path / "two", poses=POSES[:2]), out)
    assert files(out) == before


def test_a_scan_that_no_image_sees_is_left_out(tmp_path, model):
    scans = [(POINTS[:999], pose([0, 0, 0], 180)), *SCANS]
    result = make_ground_truth(scans, model, tmp_path / "out", points_only=True)
    assert [Path(it.name).name for it in open_clouds(result.project)] == ["scan2.ply"]
    assert result.scans[0].share == 0 and "nothing is kept" in result.warnings[-1]


def test_the_manual_leads_from_an_e57_to_an_f1(tmp_path):
    stations = [pose([0, 0, 1], 20), pose([1, 0, 0], -70)]
    parts = [transformed(np.linalg.inv(it), POINTS[n::2]) for n, it in enumerate(stations)]
    writers.write_e57(tmp_path / "survey.e57", list(zip(parts, stations, strict=True)))
    own_from_scans = pose([3, 1, 2], 40) @ np.diag([0.3, 0.3, 0.3, 1])
    poses = [camera.moved(own_from_scans).world_from_camera for camera in plates.cameras()]
    write_model(tmp_path / "sparse/0", poses=poses, ties=transformed(own_from_scans, POINTS[::500]))
    np.savetxt(tmp_path / "scans_from_model.txt", np.linalg.inv(own_from_scans))
    seen = sum(plates.ray_cast(POINTS, camera)[0] for camera in plates.cameras()) >= 2
    write_cloud(tmp_path / "fused.ply", [transformed(own_from_scans, POINTS[seen])])

    page = (ROOT / "docs/ground-truth.md").read_text(encoding="utf-8")
    make, score = (shlex.split(it) for it in re.findall(r"^streameval (.*)", page, re.M)[:2])
    assert_refused(call(*make[:4], cwd=tmp_path), 1, "sparse/0", "--transform")
    assert re.search(r"all +129,\d+ +\d\d,\d+", call(*make, cwd=tmp_path).stdout)
    assert Image.open(tmp_path / "truth/dropped.png").width > 100
    assert min(call_json(*score, cwd=tmp_path)["f1"]) > 0.99
    assert max(call_json(*score[:2], "survey.e57", *score[3:], cwd=tmp_path)["f1"][:3]) < 0.7


def test_the_picture_shows_where_points_were_kept_and_where_dropped(tmp_path):
    """Of a wall, the camera sees x within ±2.4 m and y within ±1.8 m."""
    x, y = np.mgrid[-1.5:5.5:0.02, -1:3:0.02].reshape(2, -1)
    wall = np.c_[x, y, np.full(len(x), 3.2)].astype("f4")
    model = write_model(tmp_path / "sparse", poses=[pose([0, 0, 0])])
    make_ground_truth([(wall, np.eye(4))], model, tmp_path / "out", min_images=1, points_only=True)
    picture = np.array(Image.open(tmp_path / "out/dropped.png").convert("RGB"))
    left, right = np.hsplit(picture, 2)
    kept, dropped = (left == GOOD).all(axis=2), (right == BAD).all(axis=2)
    rows, columns = np.nonzero(kept | dropped)
    is_kept = kept[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    assert len(rows) == is_kept.size and is_kept[-1, 0]
    assert is_kept.shape[1] / is_kept.shape[0] == pytest.approx(7 / 4, rel=0.03)
    assert is_kept[-1].mean() == pytest.approx(3.9 / 7, abs=0.02)
    assert is_kept[:, 0].mean() == pytest.approx(2.8 / 4, abs=0.02)
    assert np.count_nonzero(kept & dropped) <= sum(is_kept.shape)


@pytest.mark.parametrize("diagonal", [(-1, 1, 1, 1), (1.01, 1, 1, 1)])
def test_a_transform_that_mirrors_or_stretches_is_refused(tmp_path, model, diagonal):
    with pytest.raises(InputError, match="shears or mirrors"):
        make_ground_truth(SCANS, model, tmp_path / "out", transform=np.diag(diagonal))


@pytest.mark.parametrize(("on_the_scans", "is_refused"), [(15, True), (25, False)])
def test_a_fifth_of_the_tie_points_must_lie_on_the_scans(tmp_path, on_the_scans, is_refused):
    ties = POINTS[POINTS[:, 2] == 4][::200][:100].copy()
    ties[on_the_scans:, 2] = 3.5
    model = write_model(tmp_path / "sparse", ties=ties)
    refusal = pytest.raises(InputError, match=f"only {on_the_scans} of 100 sampled tie points")
    with refusal if is_refused else nullcontext():
        make_ground_truth(SCANS, model, tmp_path / "out", points_only=True)
