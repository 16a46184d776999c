import numpy as np
import pytest

from streameval.engine.runtime.budget import Plan
from streameval.engine.runtime.session import Session
from streameval.engine.search.forest import Forest
from streameval.engine.storage.sources import surveyed
from streameval.engine.surfaces.normals import Normals
from streameval.geometry.planes import plane_normals
from tests.support.registering import lumpy


def normals_of(points, tile_points):
    """In the order of x, y and z."""
    plan = Plan(1 << 30, 1, 1 << 26, tile_points=tile_points)
    with Session(plan) as session, session.storage(0.5) as storage:
        source = surveyed(session, len(points), lambda start, stop: points[start:stop])
        forest = Forest(session, storage, [source])
        rows = np.vstack([forest.tree(n).rows() for n in range(len(forest))])
        fitted = Normals(session, forest)
        found = [fitted.of(number).copy() for number in range(len(forest))]
    return np.vstack(found)[np.lexsort(rows.T[::-1])]


def lattice():
    x, y = np.indices((30, 30)).reshape(2, -1)
    return np.c_[x, y, x * y % 3].astype(float)


SHAPES = {
    "surface": lumpy(0, 1500) + 1e6,
    "ties": lattice(),
    "copies": np.vstack([lumpy(1, 900), lumpy(1, 900)[:200], np.ones((90, 3))]),
    "strays": np.vstack([lumpy(2, 900), 1e4 * lumpy(3, 5)]),
    "tiny": 1e-20 * lumpy(4, 300),
    "few": lumpy(5, 7),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_normals_are_those_of_the_listed_neighbours(shape):
    points = SHAPES[shape][np.lexsort(SHAPES[shape].T[::-1])]
    squares = sum(np.square(points[:, None, axis] - points[:, axis]) for axis in range(3))
    expected = plane_normals(points[np.argsort(squares, kind="stable")[:, :30]])
    found = normals_of(points, 1 << 17)
    assert np.abs((found * expected).sum(axis=1)) == pytest.approx(1, abs=1e-9)
    assert np.array_equal(normals_of(np.random.default_rng(0).permutation(points), 256), found)
