"""The k nearest points, against a full sort, where float32 cannot tell them apart."""

import numpy as np
import pytest

from streameval.engine.runtime.budget import Plan
from streameval.engine.runtime.session import Session
from streameval.engine.search import k_nearest
from streameval.engine.search.forest import Forest
from streameval.engine.search.tree import Tree
from streameval.engine.storage.sources import surveyed
from tests.support.registering import lumpy


def noise(seed, count):
    return np.random.default_rng(seed).normal(size=(count, 3))


def sphere(count):
    return noise(5, count) / np.linalg.norm(noise(5, count), axis=1, keepdims=True)


LATTICE = np.indices((11, 11, 11)).reshape(3, -1).T * 0.1
QUERIES_AND_POINTS = {
    "surfaces": (lumpy(0, 700), lumpy(1, 1500)),
    "map coordinates": (lumpy(0, 300) + 4e6, lumpy(1, 900) + 4e6),
    "ties": (np.r_[LATTICE[::5], LATTICE[::7] + 0.05], LATTICE),
    "near ties": (LATTICE[::5], LATTICE + 1e-9 * noise(2, len(LATTICE))),
    "copies": (np.r_[np.ones((600, 3)), noise(1, 99)], np.r_[np.ones((900, 3)), noise(2, 300)]),
    "around copies": (sphere(300), np.zeros((1500, 3))),
    "the centre of a sphere": (1e-9 * noise(1, 40), sphere(1500)),
    "far apart": (lumpy(0, 200) + 1e7, lumpy(1, 1200)),
    "two specks": tuple(np.r_[1e-6 * noise(n, 400), 1e3 + 1e-6 * noise(n, 400)] for n in (1, 2)),
    "tiny": (1e-25 * lumpy(0, 100), 1e-25 * lumpy(1, 700)),
    "past float32": tuple(
        np.r_[noise(n, 300), 1e25 * noise(n, 20), 1e60 * noise(n, 20)] for n in (1, 2)
    ),
    "few": (noise(1, 3), noise(2, 30)),
}


@pytest.mark.parametrize("by_discs", [False, True])
@pytest.mark.parametrize("shape", QUERIES_AND_POINTS)
def test_neighbours_are_those_of_a_full_sort(shape, by_discs, monkeypatch):
    queries, points = QUERIES_AND_POINTS[shape]
    tree, points = Tree.build(queries.copy())[0], points[np.lexsort(points.T[::-1])]
    squares = sum(np.square(tree.rows()[:, None, axis] - points[:, axis]) for axis in range(3))
    nearest, search = np.argsort(squares, kind="stable"), k_nearest._search_tree

    def long_search(found, group, tile, _, *others):
        return search(found, group, tile, tile.tree.discs(), *others)

    if by_discs:
        monkeypatch.setattr(k_nearest, "_search_tree", long_search)
    for tile_points in 1 << 17, 200:
        plan = Plan(1 << 30, 1, 1 << 26, tile_points=tile_points)
        with Session(plan) as session, session.storage(0.5) as storage:
            source = surveyed(session, len(points), lambda start, stop: points[start:stop])
            forest = Forest(session, storage, [source], labelled=True)
            for k in 1, 2, 30:
                batches = list(k_nearest.k_nearest(tree, forest, k))
                found = np.concatenate([batch.points() for batch in batches])
                assert np.array_equal(found, points[nearest[:, :k]])
                bounds = np.concatenate([batch.bounds for batch in batches])[: tree.size]
                assert np.array_equal(bounds, np.sort(squares)[:, k - 1])
                labels = [rows for _, rows in k_nearest.nearest_rows(tree, forest, k)]
                assert np.array_equal(np.concatenate(labels), found)


@pytest.mark.parametrize("seed", range(6))
def test_copies_among_the_queries_whose_groups_meet_the_tiles_in_different_orders(seed):
    points, counts = noise(seed, 600), np.random.default_rng(seed).choice([1, 1, 40, 300, 700], 40)
    tree = Tree.build(noise(100 + seed, 40).repeat(counts, axis=0))[0]
    squares = sum(np.square(tree.rows()[:, None, axis] - points[:, axis]) for axis in range(3))
    plan = Plan(1 << 30, 1, 1 << 26, tile_points=12)
    with Session(plan) as session, session.storage(0.5) as storage:
        source = surveyed(session, len(points), lambda start, stop: points[start:stop])
        forest = Forest(session, storage, [source])
        for k in 1, 5:
            found = np.concatenate([it.bounds for it in k_nearest.k_nearest(tree, forest, k)])
            assert np.array_equal(found[: tree.size], np.partition(squares, k - 1)[:, k - 1])
