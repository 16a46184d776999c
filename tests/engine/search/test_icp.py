"""The benchmarks' ICP, against its definition by brute force."""

import numpy as np
import pytest

from streameval.engine.runtime.budget import Plan
from streameval.engine.runtime.session import Session
from streameval.engine.search import k_nearest
from streameval.engine.search.forest import Forest
from streameval.engine.search.icp import point_to_point
from streameval.engine.storage.sources import surveyed
from tests.support.registering import brute_icp, lumpy, similarity


def registered(moving, fixed, limit, threads=2, arena=1 << 24, **rules):
    plan = Plan(1 << 30, threads, arena, tile_points=300)
    with Session(plan) as session, session.storage(0.5) as storage:

        def forest(points):
            source = surveyed(session, len(points), lambda start, stop: points[start:stop])
            return Forest(session, storage, [source])

        return point_to_point(session, forest(moving), forest(fixed), limit, **rules)


def pair(offset=0.0):
    change = similarity(0.05, [0.02, -0.01, 0.03], 1.02)
    moving = lumpy(1, 1003) @ change[:3, :3].T + change[:3, 3]
    moving[::20] *= 1.7
    return moving + offset, lumpy(2, 900) + offset


@pytest.mark.parametrize("limit", [0.1, np.inf])
@pytest.mark.parametrize(
    "rules", [{}, {"with_scale": True}, {"rmse_change": 20}, {"most_iterations": 2}]
)
def test_it_follows_the_definition(rules, limit):
    matrix, matched, rmse, iterations = brute_icp(*pair(), limit, **rules)
    found = registered(*pair(), limit, **rules)
    assert (found.matched, found.iterations) == (matched, iterations)
    assert (found.rmse, found.fitness) == pytest.approx((rmse, matched / 1003), rel=1e-10)
    np.testing.assert_allclose(found.fixed_from_moving, matrix, atol=1e-12)


def test_threads_and_budget_change_no_bit():
    found = [registered(*pair(), 0.1, *sizes) for sizes in [(1, 1 << 24), (3, 0)]]
    assert found[0].fixed_from_moving.tolist() == found[1].fixed_from_moving.tolist()


def test_map_coordinates_and_a_stray_point_cost_no_accuracy():
    moving, fixed = pair(4e6)
    far, near = registered(moving, np.r_[fixed, [[0, 0, 0]]], 0.1), registered(*pair(), 0.1)
    assert (far.matched, far.rmse) == pytest.approx((near.matched, near.rmse), rel=1e-6)


def test_a_long_search_finds_the_same_partners(monkeypatch):
    moving, fixed = lumpy(1, 3000) * 0.01, lumpy(2, 3000)
    usual = registered(moving, fixed, 5.0, most_iterations=1)
    search = k_nearest._search_tree

    def by_discs(found, group, tile, _, *others):
        return search(found, group, tile, tile.tree.discs(), *others)

    monkeypatch.setattr(k_nearest, "_search_tree", by_discs)
    assert registered(moving, fixed, 5.0, most_iterations=1).rmse == usual.rmse


def test_identical_clouds_stay_and_the_limit_is_exclusive():
    points = lumpy(1, 500)
    same = registered(points, points, 0.1, with_scale=True)
    assert (same.fitness, same.iterations) == (1, 1) and same.rmse < 1e-14
    apart = registered(np.zeros((1, 3)), np.array([[0.5, 0, 0]]), 0.5)
    assert (apart.matched, apart.fixed_from_moving.tolist()) == (0, np.eye(4).tolist())


def test_one_pair_or_none_gives_a_finite_matrix():
    one = registered(np.zeros((1, 3)), np.array([[0.5, 0, 0]]), 1.0, with_scale=True)
    assert one.fixed_from_moving[:3].tolist() == [[1, 0, 0, 0.5], [0, 1, 0, 0], [0, 0, 1, 0]]
    assert registered(np.empty((0, 3)), lumpy(1, 20), 1.0).matched == 0


@pytest.mark.parametrize(
    ("angle", "rules", "converged"),
    [
        (0.02, {}, True),
        (0.02, {"rmse_change": 0, "most_iterations": 20}, True),
        (0.3, {"most_iterations": 5}, False),
        (0.3, {"rmse_change": 20, "fitness_change": 1}, False),
    ],
)
def test_it_has_converged_only_if_it_has_arrived(angle, rules, converged):
    points, off = lumpy(1, 3000), similarity(angle, [0, 0, 0], 1)
    found = registered(points @ off[:3, :3].T, lumpy(2, 6000), 0.1, **rules)
    assert found.converged is converged
    assert (np.abs(found.fixed_from_moving @ off - np.eye(4)).max() < 0.02) == converged


def test_a_copy_that_lacks_only_its_last_small_step_has_converged():
    points = lumpy(1, 500)
    assert registered(points + 0.005, points, 0.1, most_iterations=0).converged
    assert registered(points, points, 0.1, with_scale=True).converged
    assert not registered(points + 9, points, 0.1).converged
