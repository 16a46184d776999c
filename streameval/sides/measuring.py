"""The distances from each point of one side to the nearest of another, and their statistics."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.engine.runtime import shares
from streameval.engine.runtime.session import Session
from streameval.engine.search.tree import Tree
from streameval.engine.statistics.tiles import TileStatistics
from streameval.engine.surfaces.normals import Normals
from streameval.results import Record
from streameval.sides.indexing import IndexedSide

# For (n, 3) points, which of them are chosen. It is called on any thread, and may meet NaN.
Mask = Callable[[Array], Array]
# Is shown each tile's number, its points and their distances, on any thread.
Visit = Callable[[int, Tree, Array], None]
SEARCH_WORK = 6  # of one point, in units of sorting a point into its tile


class Distances(Record, frozen=True, kw_only=True):
    """From each point of one cloud to the nearest of the other, in metres."""

    points: int
    within: tuple[int, ...]  # per tolerance
    mean: float | None = None
    median: float | None = None
    rmse: float | None = None
    p90: float | None = None
    p95: float | None = None
    p99: float | None = None
    max: float | None = None
    normal_consistency: float | None = None
    discarded: int = 0  # of `points`: too far to be in any statistic, or within any tolerance
    beyond: float | None = None  # the share past the maximum distance, which count as that far


def measure(
    session: Session,
    asking: IndexedSide,
    answering: IndexedSide,
    limits: Array,
    *,
    asks: Mask | None = None,
    discard_from: float | None = None,
    max_distance: float | None = None,
    visit: Visit | None = None,
    wants_all: bool = False,
    known: Callable[[int], Array] | None = None,
) -> Distances:
    """From each point of `asking`, or each that `asks`, to the nearest of `answering`.

    Distances of `discard_from` or more are left out, and not searched for unless `visit`
    `wants_all`. Those past `max_distance` count as that far, so that no score gains by them.
    `known` gives a tile's distances, if another search has found them already.
    """
    forest, reach = asking.forest, math.inf if max_distance is None else max_distance
    searched = min(reach, discard_from) if discard_from and not wants_all else reach
    counts = [np.zeros(2 + len(limits), np.int64)]

    def ask(number: int) -> Array:
        tree = forest.tree(number)
        mask = asks(tree.rows()) if asks else None
        found = known(number) if known else answering.distances(tree, searched, mask)
        if visit:
            visit(number, tree, found)
        asked = found[~np.isnan(found)] if asks else found
        kept = asked if discard_from is None else asked[asked < discard_from]
        beyond = np.count_nonzero(kept > reach)
        within = [np.count_nonzero(kept <= limit) for limit in limits]
        counts.append(np.array([len(asked), beyond, *within]))
        return np.minimum(kept, reach) if beyond else kept

    with session.scope():
        with session.phase("distances"):
            spool = session.spool(share=shares.DISTANCES if wants_all else 1)
            kept = TileStatistics(session, spool, forest, ask, SEARCH_WORK * forest.count)
        asked, beyond, *within = np.sum(counts, axis=0).tolist()
        figures: dict[str, Any] = {}
        if kept.count and (answering.forest.count or max_distance is not None):
            with session.phase("percentiles"):
                median, p90, p95, p99 = kept.quantiles(0.5, 0.9, 0.95, 0.99)
            figures = {"mean": kept.mean(), "rmse": kept.rms(), "max": kept.max}
            figures |= {"median": median, "p90": p90, "p95": p95, "p99": p99}
    if max_distance is not None and asked:
        figures["beyond"] = beyond / asked
    return Distances(points=asked, within=tuple(within), discarded=asked - kept.count, **figures)


def normal_consistencies(
    session: Session, reconstruction: IndexedSide, truth: IndexedSide
) -> list[float]:
    """To the truth and from it: the mean `|cosine|` between nearest normals."""
    with session.scope(), session.phase("normals"):
        own, true = Normals(session, reconstruction.forest), Normals(session, truth.forest)
        answers = true if truth.answering is truth.forest else Normals(session, truth.answering)
        means = []
        for asking, answering in (own, answers), (true, own):
            with session.scope():
                means.append(asking.matched_with(answering)[1].mean())
        return means
