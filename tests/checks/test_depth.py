"""Files that could be read otherwise stop the run with advice that works; bad ones are scored."""

import re
import subprocess
import sys

import numpy as np
import pytest

from streameval import InputError, evaluate_depth, evaluate_twoview
from tests.support.depth_scenes import VIDEO, camera_points, room, world_points, write

LARGE = room(240, 320)
AS_TEXT = sorted(range(12), key=str)


def following_advice(prediction, truth, **options):
    """The result with the first option that the refusal says to give."""
    with pytest.raises(InputError) as refusal:
        evaluate_depth(prediction, truth, **options)
    name, value = re.search(r"give --([a-z-]+) ([\w:-]+)", str(refusal.value)).groups()
    return evaluate_depth(prediction, truth, **options, **{name.replace("-", "_"): value})


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize(
    ("prediction", "truth", "options"),
    [
        (10 / VIDEO, VIDEO, {}),
        (10 / VIDEO - 1, VIDEO, {"protocol": "midas"}),
        (room(224, 224, across=(0.125, 0.875)), LARGE, {}),
        (1 / room(224, 224, across=(0.125, 0.875)), LARGE, {"prediction_kind": "inverse-depth"}),
        (np.pad(room(120, 160), ((20, 20), (0, 0)), "edge"), LARGE, {"protocol": "video"}),
        (np.pad(room(120, 160), ((20, 20), (0, 0))), LARGE, {}),
        (VIDEO, 1000 * VIDEO, {}),
        (1000 * VIDEO, VIDEO, {"align": "none"}),
        (VIDEO, 1000 * VIDEO, {"align": "none", "protocol": "video"}),
    ],
)
def test_advice_on_what_the_values_show(prediction, truth, options, noise):
    noisy = prediction * np.random.default_rng(0).normal(1, noise, prediction.shape)
    assert following_advice(noisy, truth, **options).abs_rel < 0.003 + 2 * noise


def test_advice_on_which_frame_is_which(tmp_path):
    whole = write(tmp_path / "whole", "{}.npy", VIDEO)
    later = write(tmp_path / "later", "{}.npy", VIDEO[5:10], range(5, 10))
    counted = write(tmp_path / "counted", "frame_{:04}.npy", VIDEO[AS_TEXT])
    some = write(tmp_path / "some", "{}.npy", VIDEO[2:9:3], range(2, 9, 3))
    for pair in (VIDEO[AS_TEXT], whole), (counted, whole), (VIDEO, later), (some, whole):
        assert following_advice(*pair).abs_rel == 0
    with pytest.raises(InputError, match=r"no prediction for 0\.npy, 1\.npy, 3\.npy"):
        evaluate_depth(some, whole, sparse=True)
    assert evaluate_depth(VIDEO[AS_TEXT], whole, pairing="index").abs_rel > 0.03


def test_an_explicit_option_is_obeyed():
    crop = room(224, 224, across=(0.125, 0.875))
    assert evaluate_depth(crop, LARGE, prediction_window="whole").abs_rel > 0.03
    assert evaluate_depth(1 / VIDEO, VIDEO, prediction_kind="depth").abs_rel > 0.3
    assert evaluate_depth(200 * VIDEO, 200 * VIDEO, clip_max=2000).abs_rel == 0


def test_what_a_crop_leaves_out_lowers_its_coverage():
    result = evaluate_depth(LARGE[60:180], LARGE, prediction_window="crop", preview=True)
    assert (result.abs_rel, result.coverage, result.penalises_gaps()) == (0, 0.5, False)


def test_world_points_are_no_depth():
    points, _ = world_points(VIDEO)
    with pytest.raises(InputError, match="world's frame"):
        evaluate_depth(points, VIDEO)
    assert evaluate_depth(points, VIDEO, prediction_kind="depth").abs_rel > 0.01


def test_stray_points_are_no_sign_of_another_frame():
    random = np.random.default_rng(0)
    for _ in range(20):
        points = camera_points(VIDEO[0] * (random.random((48, 64)) > 0.3))
        assert evaluate_depth(points + random.normal(0, 0.02, points.shape), VIDEO[0]).abs_rel > 0.1


def smooth(random, shape):
    y, x = np.indices(shape) / np.reshape(shape, (2, 1, 1))
    return sum(np.sin(a * x + b * y + c) for a, b, c in random.uniform(-9, 9, (4, 3))) / 4


HONEST = (
    lambda random, g: g * random.lognormal(0, random.uniform(0.01, 1), g.shape),
    lambda random, g: g * np.exp(random.uniform(0.05, 1) * smooth(random, g.shape)),
    lambda random, g: g ** random.uniform(0.2, 2) + random.uniform(0, 5),
    lambda random, g: np.full(g.shape, random.uniform(0.5, 9)),
    lambda random, g: random.uniform(1, 9, g.shape),
    lambda random, g: 4 + 3 * smooth(random, g.shape),
    lambda random, g: np.where(smooth(random, g.shape) > 0.2, random.choice([0, 0.1, 50]), g),
    lambda random, g: np.roll(g, random.integers(1, 9), 1),
    lambda random, g: room(*g.shape, time=random.integers(12)),
    lambda random, g: (
        camera_points(g * (1 + smooth(random, g.shape) / 3)) + random.normal(0, 0.05, (*g.shape, 3))
    ),
)


def test_no_honest_prediction_of_a_thousand_is_stopped(tmp_path):
    random, folder = np.random.default_rng(0), write(tmp_path, "{}.npy", VIDEO[:11])
    for trial in range(1000):
        fault, is_video = HONEST[trial % len(HONEST)], trial % 11 == 0
        shape = [(48, 64), (32, 32), (24, 56)][random.integers(3)]
        times = range(11) if is_video else [random.integers(12)]
        prediction = [fault(random, room(*shape, time)) for time in times]
        truth = folder if is_video else VIDEO[times]
        align = random.choice(["none", "median"])
        result = evaluate_depth(prediction, truth, align=align, threads=1)
        assert result.scored_frames == len(times)


DISPARITY = 30 / VIDEO[0]


@pytest.mark.parametrize(
    ("estimate", "options"),
    [
        (-DISPARITY, {"estimate_scale": -1}),
        (DISPARITY[::-1], {"estimate_rows": "upside-down"}),
        (16 * DISPARITY, {"estimate_scale": 16}),
        (-DISPARITY[::-1] / 4, {"estimate_rows": "upside-down", "estimate_scale": -0.25}),
    ],
)
def test_two_view_stops_at_a_misreading_and_names_its_options(estimate, options):
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in options.items())
    with pytest.raises(InputError, match=f"give {flags}"):
        evaluate_twoview(estimate, DISPARITY)
    assert evaluate_twoview(estimate, DISPARITY, **options).all.avgerr == 0
    plain = {"estimate_scale": 1, "estimate_rows": "upright"}
    insisted = evaluate_twoview(estimate, DISPARITY, **{name: plain[name] for name in options})
    assert insisted.all.bad_1_0 > 0.5 and not insisted.warnings


def test_a_disparity_that_is_too_high_everywhere_gets_its_bad_score():
    flat = 4 + DISPARITY / DISPARITY.max()
    assert evaluate_twoview(flat + 2, flat).all.avgerr == pytest.approx(2)


def test_the_official_two_view_program_only_warns(tmp_path):
    np.save(tmp_path / "e.npy", -DISPARITY)
    np.save(tmp_path / "g.npy", DISPARITY)
    np.save(tmp_path / "m.npy", np.full(DISPARITY.shape, 255, np.uint8))
    command = "from streameval.cli.official_twoview import main; main()"
    files = [tmp_path / f"{name}.npy" for name in "egm"]
    done = subprocess.run([sys.executable, "-c", command, *files], capture_output=True, text=True)
    assert done.returncode == 0 and "bad_4_0: 1" in done.stdout and "sign" in done.stderr


def test_two_view_does_not_warn_of_honest_estimates():
    random = np.random.default_rng(0)
    for fault in (*HONEST[:2], *HONEST[3:8]) * 30:
        assert not evaluate_twoview(fault(random, DISPARITY), DISPARITY).warnings
