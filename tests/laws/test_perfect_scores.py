"""Law 1: the truth scores perfectly against itself, also when it is stored as real files are."""

import re
import shutil

import numpy as np
import pytest

from streameval import (
    InputError,
    UsageError,
    evaluate_depth,
    evaluate_multiview,
    evaluate_pointmap,
    evaluate_pose,
    evaluate_slam,
    run_batch,
)
from streameval.batch.schema import located
from streameval.datasets.presets import DATASETS, preset
from tests.laws import stored
from tests.laws.downloads import ONE_FILE, VGA, WITHOUT_INTRINSICS, Sequence, write_download
from tests.laws.examples import CAMERAS, NAMES, SCORED, example, write_config
from tests.laws.layouts import LAYOUTS, write_layout
from tests.support import rooms, writers
from tests.support.batches import in_this_process  # noqa: F401

_SHARES = ("f1", "fscore", "precision", "recall", "ratio", "coverage", "delta", "rra", "rta", "auc")
# Replica draws other samples from each side, and these lie some millimetres apart.
_SAMPLING = {"distance/replica": 0.04, "distance/scannet": 0.04, "distance/depth-anything-3": 0.08}
_DEPTH_STEP = 0.008  # metres: half a step of the coarsest PNGs
_ROOMS = {
    "eth3d": rooms.write_eth3d,
    "7-scenes": rooms.write_seven_scenes,
    "scannetpp": rooms.write_scannetpp,
    "hiroom": rooms.write_hiroom,
}


def assert_perfect(result, error):
    """Shares are whole, and no error is above `error`, or 100 times that in degrees."""
    higher = {metric.name for metric in result.metrics() if metric.higher_is_better}
    scores = {name: value for name, value in result.scores().items() if value is not None}
    assert result.metrics()[0].name in scores
    for name, value in scores.items():
        if name.startswith("normal_consistency"):
            assert value == pytest.approx(1, abs=10 * error), name
        elif name in higher or set(name.split("_")) & set(_SHARES):
            assert np.min(value) == 1, name
        else:
            assert np.max(value) <= error * (100 if "deg" in name or "rotation" in name else 1), (
                name
            )


def rounded(estimate):
    """Only times keep more digits than float32 has."""
    if isinstance(estimate, tuple):
        return rounded(estimate[0]), estimate[1]
    return (
        np.round(estimate, 6) if estimate.shape[1:] == (8,) else np.round(estimate, 6).astype("f4")
    )


def has(dataset, truth):
    try:
        preset(dataset, truth)
    except UsageError:
        return False
    return True


@pytest.mark.parametrize("name", SCORED)
def test_every_command_and_recipe(name, tmp_path):
    case = example(name, tmp_path)
    assert_perfect(case.score(case.perfect), _SAMPLING.get(name, 1e-6))
    assert_perfect(case.score(rounded(case.perfect)), _SAMPLING.get(name, 1e-4))
    with pytest.raises(AssertionError):
        assert_perfect(case.score(case.honest), _SAMPLING.get(name, 1e-4))


@pytest.mark.parametrize("name", ["distance/plain", "distance/replica"])
def test_a_concave_face_against_its_triangles(name, tmp_path):
    case = example(name, tmp_path)
    outline = [[1, 0], [1, 0.3], [0.3, 0.3], [0.3, 1], [0, 1], [0, 0]]  # an L, from one tip
    vertices = np.c_[outline, np.full(6, 2.0)]
    truth = case.truth.with_suffix(".obj")
    truth.write_bytes(writers.as_text(vertices, "v %g %g %g") + b"f 1 2 3 4 5 6\n")
    triangles = np.array([[0, 1, 2], [0, 2, 5], [2, 4, 5], [2, 3, 4]])
    writers.write_mesh(estimate := case.new_path(".ply"), vertices, triangles)
    assert_perfect(case.score(estimate, truth), _SAMPLING.get(name, 1e-6))


def test_a_truth_that_is_made_here(tmp_path):
    case = example("ground-truth", tmp_path)
    made = case.score(stored.worn(case.perfect))
    assert made.kept > 100
    assert_perfect(evaluate_multiview(made.project, made.project), 0)
    depth = next(tmp_path.glob("*/depth"))
    assert_perfect(evaluate_depth(depth, depth), 1e-6)


@pytest.mark.parametrize("kind", stored.CAMERA_FORMATS)
def test_rotations_that_are_not_quite_rotations(kind, tmp_path):
    path = stored.write_cameras(kind, tmp_path, stored.worn(CAMERAS))
    named = kind if kind in stored.UNMARKED_FORMATS else None
    assert_perfect(evaluate_pose(path, path, estimate_format=named, truth_format=named), 1e-6)
    assert_perfect(evaluate_pose(CAMERAS, path, truth_format=named, align="none"), 5e-4)
    if kind in stored.TIMED_FORMATS:
        assert_perfect(evaluate_slam(path, path, stored.times(len(CAMERAS))), 1e-6)


def downloaded(dataset, folder, sequence):
    path = folder / ("scene.txt" if dataset in ONE_FILE else "category/scene")
    return path, {"dataset": dataset} | write_download(dataset, path, sequence)


@pytest.mark.parametrize("dataset", [it for it in DATASETS if has(it, "poses")])
def test_every_data_sets_poses(dataset, tmp_path):
    sequence = Sequence.of(dataset, 12)
    truth, _ = downloaded(dataset, tmp_path, sequence)
    result = evaluate_pose(sequence.poses, truth, dataset=dataset)
    assert_perfect(result, 0.5 if dataset == "dtu" else 5e-4)  # its poses are in millimetres
    assert result.scale == pytest.approx(1000 if dataset == "dtu" else 1, rel=1e-3)


@pytest.mark.parametrize("dataset", [it for it in DATASETS if has(it, "depth")])
def test_every_data_sets_depth(dataset, tmp_path):
    sequence = Sequence.of(dataset, 3)
    truth, options = downloaded(dataset, tmp_path, sequence)
    for protocol in (name.removeprefix("depth/") for name in NAMES if name.startswith("depth/")):
        assert_perfect(
            evaluate_depth(sequence.depths(), truth, protocol=protocol, **options), _DEPTH_STEP
        )
    assert_perfect(evaluate_depth(sequence.depths(), truth, align="none", **options), _DEPTH_STEP)


@pytest.mark.parametrize("dataset", [it for it in DATASETS if has(it, "depth") and it != "dtu"])
def test_a_data_sets_depth_as_a_loader_returns_it(dataset):
    """In metres, which only DTU's floats are not."""
    depths = Sequence.of(dataset, 3).depths()
    assert_perfect(evaluate_depth(depths, depths, dataset=dataset, align="none"), 1e-6)


@pytest.mark.parametrize(
    "dataset", [it for it in DATASETS if has(it, "depth") and has(it, "poses")]
)
def test_every_data_sets_point_maps(dataset, tmp_path):
    sequence = Sequence.of(dataset, 2, (436, 1024) if dataset == "sintel" else VGA)
    truth, options = downloaded(dataset, tmp_path, sequence)
    options |= {"intrinsics": sequence.lens} if dataset in WITHOUT_INTRINSICS else {}
    prediction = sequence.point_maps(slice(None), sequence.shape)
    if dataset == "adt":  # its own poses are not a camera's
        with pytest.raises(InputError, match="--truth-cameras"):
            evaluate_pointmap(prediction, truth, **options)
        options |= {"truth_cameras": sequence.poses}
    assert_perfect(evaluate_pointmap(prediction, truth, metric=True, **options), _DEPTH_STEP)


def _from_layout(split, layout, truth, folder):
    """A perfect output for the split's frames, the settings that it needs, and its error."""
    output, settings = write_layout(split, layout, truth)
    np.save(folder / "ours.npy", output)
    return folder / "ours.npy", settings, 5e-4 if split.protocol == "pose" else _DEPTH_STEP


def _from_example(split, _layout, truth, folder):
    """The example's files, under the names that the split gives them."""
    name = "/".join(filter(None, [split.protocol, split.settings.get("protocol")]))
    case = example(name, folder / "example")
    if not truth.suffix:
        shutil.copytree(case.truth if case.truth.is_dir() else case.truth.parent, truth)
    elif case.kind == "disparity":
        shutil.copytree(case.truth.parent, truth.parent)
    else:
        depth = len(case.truth.relative_to(case.folder).parts)
        shutil.copytree(case.folder, truth.parents[depth - 1], dirs_exist_ok=True)
    return case.file(case.perfect), case.options, _SAMPLING.get(name, 1e-6)


def _as_fused(split, _layout, truth, folder):
    room = rooms.Room(1, 6, (24, 32))
    write = _ROOMS[split.settings["dataset"]]
    shutil.copytree(write(folder / "download", room, np.ones(room.shape, bool)), truth)
    np.save(folder / "ours.npy", room.poses)
    return folder / "ours.npy", {}, 5e-4


@pytest.mark.parametrize("case", LAYOUTS)
def test_every_layout_of_every_split(case, tmp_path):
    paper, name, split, number = LAYOUTS[case]
    layout = split.layouts[number]
    scene = next((it for it in ("scan24", "room0", "Barn", "pipes") if it in split.scenes), None)
    scene = scene or next(iter(split.scenes), "a/a" if split.annotations else split.scene_glob)
    scene = re.sub(r"\[.*\]|[*?]", "a", scene)
    truth = located(tmp_path / "root", layout.truth[0], scene=scene)
    write = _from_layout if "dataset" in split.settings else _from_example
    output, settings, error = (_as_fused if layout.as_fused else write)(
        split, layout, truth, tmp_path
    )
    config = {"paper": paper or "unset", "split": name, "root": "root", "scenes": [scene]}
    config |= {"scene_list": "unset", "methods.ours": output}
    config |= {f"settings.{key}": value for key, value in settings.items()}
    batch = run_batch(write_config(tmp_path / "config.toml", config))
    assert_perfect(batch.result("ours", scene), error)
    assert batch.ranking == ("ours",)
