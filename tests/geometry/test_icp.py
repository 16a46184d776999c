"""ICP arrives from afar, makes no motion that the surfaces do not show, and says if it settled."""

import numpy as np
import pytest

from streameval import evaluate_distance
from streameval.geometry.icp import icp
from streameval.geometry.rotations import about_axis
from streameval.geometry.transforms import lengths, transformed, translation
from tests.support.lidar import OPEN, PILLARS, sweep
from tests.support.registering import lumpy

STILL = np.eye(4)
SIXTEEN = {"beams": 16, "elevations": (-15, 15)}
YARD = {"low": (-OPEN, -OPEN, -1.8), "high": (OPEN, OPEN, OPEN)}


def pose(shift, yaw=0, roll=0, scale=1):
    matrix = translation(np.array(shift, float))
    matrix[:3, :3] = scale * about_axis(2, yaw) @ about_axis(0, roll)
    return matrix


def error(source, target, right, with_scale=False):
    fit = icp(source, target, with_scale)
    assert fit.converged
    return np.median(lengths(transformed(fit.target_from_source - right, source)))


STEP = pose([0.49, 0.12, 0])


@pytest.mark.parametrize(
    ("scene", "motion", "with_scale"),
    [
        ({"pillars": PILLARS}, STEP, False),
        ({"pillars": PILLARS}, STEP, True),
        ({"pillars": PILLARS}, pose([1.5, -0.3, 0.03], yaw=3, roll=1), False),
        ({"pillars": PILLARS, "noise": 0.02, **SIXTEEN}, STEP, False),
        ({"pillars": PILLARS, **YARD}, STEP, False),
        ({"low": (-12, -1, -1), "high": (15, 1.2, 1.5)}, STEP, False),
        (
            {"low": (-17, -7, -0.6), "high": (9, 9, 1.3), "noise": 0, **SIXTEEN},
            pose([1, 0, 0]),
            False,
        ),
    ],
    ids=["hall", "with scale", "far and turned", "16 beams", "yard", "corridor", "no noise"],
)
def test_rings_do_not_stick_to_their_twins(scene, motion, with_scale):
    random = np.random.default_rng(0)
    source, target = sweep(random, motion, **scene), sweep(random, STILL, **scene)
    assert error(source, target, motion, with_scale) < 0.02


@pytest.mark.parametrize(
    "scene",
    [
        {**YARD, "noise": 0.03, "steps": 2000},
        {"low": (-OPEN, -3, -1.8), "high": (OPEN, OPEN, OPEN), **SIXTEEN},
        {"low": (-OPEN, -2, -1.8), "high": (OPEN, 3, 2)},
        {"low": (-OPEN, -2.5, -1), "high": (OPEN, 8, 1), "steps": 2000, **SIXTEEN},
        {"low": (-OPEN, -6.3, -0.63), "high": (OPEN, 3.6, 1.04), "steps": 1024, **SIXTEEN},
    ],
    ids=["floor", "wall", "tunnel", "low ceiling", "arcs of floor and ceiling in line"],
)
def test_aligned_sweeps_do_not_slide_to_where_their_rings_meet(scene):
    random = np.random.default_rng(0)
    source, target = transformed(STEP, sweep(random, STEP, **scene)), sweep(random, STILL, **scene)
    assert error(source, target, STILL, with_scale=True) < 0.015


def test_a_shell_of_missed_returns_does_not_drag_an_aligned_scan_back():
    random = np.random.default_rng(0)

    def scan(motion):
        rays = np.c_[np.ones(1200), random.uniform(-0.15, 0.15, (1200, 2))]
        shell = 32 * rays / lengths(rays)[:, None]
        ground = np.c_[random.uniform(-5, 5, (12_000, 2)), random.normal(-1, 0.003, 12_000)]
        ground[:, 2] += 0.1 * np.sin(3 * ground[:, 0]) + 0.1 * np.sin(3 * ground[:, 1])
        return random.permutation(np.r_[ground, transformed(motion, shell)])

    source = transformed(pose([0.03, 0, 0]), scan(pose([1, 0, 0])))
    assert error(source, scan(STILL), pose([-0.03, 0, 0])) < 0.005


@pytest.mark.parametrize("seed", range(4))
def test_a_long_tunnel_is_rolled_back_but_not_slid(seed):
    random = np.random.default_rng(seed)

    def tunnel():
        around = random.uniform(0, 2 * np.pi, 20_000)
        points = np.c_[random.uniform(-100, 100, 20_000), 3 * np.cos(around), 2 * np.sin(around)]
        return points + random.normal(0, 0.005, points.shape)

    off = pose([0, 0.2, -0.1], yaw=0.1, roll=3)
    assert error(transformed(off, tunnel()), tunnel(), np.linalg.inv(off)) < 0.01


def test_a_noisy_slope_is_aligned_by_its_gentle_waves():
    random = np.random.default_rng(0)

    def slope():
        x, y = random.uniform(0, 60, (2, 20_000))
        waves = 0.5 * np.sin(x / 6) * np.sin(y / 7)
        return np.c_[x, y, random.normal(0.3 * x + waves, 0.02)]

    assert error(slope() + np.array([0.8, 0.6, 0.2]), slope(), pose([-0.8, -0.6, -0.2])) < 0.03


def test_a_closed_object_comes_back_from_fifteen_degrees_and_a_twentieth_of_its_size():
    off = pose([0.1, -0.05, 0.1], yaw=15, scale=1.05)
    source = transformed(off, lumpy(1, 5000))
    assert error(source, lumpy(2, 5000), np.linalg.inv(off), with_scale=True) < 0.001


def test_it_has_not_converged_if_its_rounds_end_on_the_way(monkeypatch):
    monkeypatch.setattr("streameval.geometry.icp._MOST_ROUNDS", 1)
    monkeypatch.setattr("streameval.geometry.icp._MOST_STAGES", 1)
    source = transformed(pose([0, 0, 0], yaw=15), lumpy(1, 5000))
    assert not icp(source, lumpy(2, 5000), False).converged


def test_order_and_threads_change_no_bit():
    random = np.random.default_rng(0)
    clouds = [sweep(random, motion, pillars=PILLARS, steps=300) for motion in (STEP, STILL)]
    one = evaluate_distance(*clouds, icp="rigid", threads=1).alignment
    other = evaluate_distance(*map(random.permutation, clouds), icp="rigid", threads=2).alignment
    assert one == other and np.array(one.matrix) == pytest.approx(STEP, abs=0.02)


@pytest.mark.parametrize("axes", [[1, 0, 0], [1, 1, 0], [1, 1, 1]], ids=["line", "square", "cube"])
@pytest.mark.parametrize("count", [20, 2000])
def test_a_copy_stays_whatever_its_shape(axes, count):
    points = np.random.default_rng(0).random((count, 3)) * axes
    assert error(points, points, STILL, with_scale=True) < 1e-12
