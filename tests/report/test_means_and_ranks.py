"""Which way each score is better, how scores are averaged, and what a gain is called."""

import re
from statistics import fmean

import numpy as np
import pytest

from streameval import evaluate_depth, evaluate_pose
from streameval.protocols.distance.settings import BENCHMARKS
from streameval.protocols.registry import PROTOCOLS, protocol_named
from streameval.report.gains import Gain, gain, interval
from streameval.report.ranking import Entrant, gaps, other_rules, ranks
from streameval.results import Metric, harmonic_mean, headline, mean_scores
from tests.support.batches import in_this_process  # noqa: F401
from tests.support.scores import DEPTH, GRID
from tests.support.writers import trajectory_pair

HIGHER_IS_BETTER = re.compile(
    r"f1|fscore|accuracy|completeness|precision|recall|normal_consistency.*|.*coverage"
    r"|(delta|rra|rta|auc)_.*|completion_ratio"
)


def test_shares_of_success_are_better_higher_and_errors_lower():
    metrics = [metric for name in PROTOCOLS for metric in protocol_named(name).result.METRICS]
    metrics += [metric for recipe in BENCHMARKS.values() for metric in recipe.METRICS]
    metrics += evaluate_depth(DEPTH, DEPTH).metrics()
    for metric in metrics:
        assert metric.higher_is_better == bool(HIGHER_IS_BETTER.fullmatch(metric.name)), metric


def test_equal_scores_share_a_rank_and_the_next_is_skipped():
    scores = {"a": 0.5, "b": 0.7, "c": 0.5, "d": 0.1}
    assert list(ranks(scores, True).items()) == [("b", 1), ("a", 2), ("c", 2), ("d", 4)]
    assert list(ranks(scores, False).items()) == [("d", 1), ("a", 2), ("c", 2), ("b", 4)]


def test_means_by_hand():
    rows = [{"a": 1, "b": (1, 2), "c": 1}, {"a": 5, "b": (3, 8), "c": None}]
    assert mean_scores(rows) == {"a": 3, "b": (2, 5), "c": None}
    assert mean_scores(rows, [3, 1]) == {"a": 2, "b": (1.5, 3.5), "c": None}
    assert mean_scores(rows, [3, 0]) == rows[0]
    assert [harmonic_mean(*pair) for pair in [(3, 6), (0.5, 0.5), (0, 1), (0, 0)]] == [4, 0.5, 0, 0]


def test_the_headline_tolerance_is_the_nearest_to_two_centimetres():
    assert (headline([0.01, 0.02, 0.05]), headline([0.001, 0.03, 1])) == (1, 1)


@pytest.mark.parametrize("plain", [None, False])
def test_a_majority_that_sets_an_option_does_not_make_it_the_rule(plain):
    rules = {"honest": plain, "easy": True, "too": True}
    result = evaluate_depth(DEPTH, DEPTH)
    entrants = {method: Entrant(result, {"sparse": rule}) for method, rule in rules.items()}
    stated = {method: [] for method in rules}
    assert other_rules(entrants, stated) == {"easy": ["sparse"], "too": ["sparse"]}


def test_items_that_are_left_out_are_not_paid_for_as_pixels_are(tmp_path):
    entrants = {}
    for name, items in ("truth", "xy"), ("honest", "xy"), ("picky", "x"):
        for item in items:
            (tmp_path / name / item).mkdir(parents=True)
            depth = DEPTH if name == "truth" else DEPTH * (DEPTH < 2)
            np.save(tmp_path / name / item / "0.npy", depth)
        result = evaluate_depth(tmp_path / name, tmp_path / "truth", subset=True)
        entrants[name] = Entrant(result, {})
    found = gaps(entrants, [], None)
    assert {name: (gap.coverage, gap.disqualifies) for name, gap in found.items()} == {
        "honest": (0.5, False),
        "picky": (0.25, True),
    }


def test_a_coverage_of_nine_tenths_is_just_enough():
    truth = trajectory_pair(2000)[0][::100]
    numbered = np.c_[range(20), truth[:, 1:]]
    entrants = {n: Entrant(evaluate_pose(numbered[-n:], numbered), {}) for n in (17, 18, 20)}
    found = gaps(entrants, [], None)
    assert {count: gap.disqualifies for count, gap in found.items()} == {17: True, 18: False}


def test_the_ranking_is_by_the_main_metrics_mean_over_all_scenes(score):
    """Precision, and scene b alone, would each give another order."""
    half = GRID[GRID[:, 0] < 0]
    methods = {
        "clean": half,  # F-score 2/3
        "uneven": {"a": GRID[:100], "b": GRID},  # 0.4 and 1
        "noisy": np.r_[GRID, GRID[:100] + 1],  # 8/9
    }
    board = score("distance", GRID, methods, 'baseline = "noisy"')
    assert board.ranking == ["noisy", "uneven", "clean"]
    overall, fscore, chamfer = board.rows[-1], board.metric("fscore"), board.metric("chamfer")
    found = gain(board, "uneven", overall, fscore, board.key(fscore))
    assert found[:5] == (pytest.approx(0.7 - 8 / 9), None, 1, 0, 1)
    assert gain(board, "clean", overall, fscore, board.key(fscore))[2:5] == (0, 0, 2)
    assert gain(board, "uneven", board.rows[1], chamfer, board.key(chamfer))[2:5] == (1, 0, 0)
    recall = board.metric("recall")
    assert gain(board, "uneven", overall, recall, board.key(recall))[2:5] == (0, 1, 1)
    assert gain(board, "noisy", overall, fscore, board.key(fscore)) is None


def test_scenes_under_different_settings_have_no_mean(score):
    board = score("depth", DEPTH, {"ours": DEPTH}, tables='[overrides.a]\nalign = "none"')
    assert [board.value("ours", row, ("abs_rel", None)) for row in board.rows] == [0, 0, None]
    assert board.ranking == [] and "differ in align" in board.notes[0]


@pytest.mark.parametrize(
    ("bounds", "verdicts"),
    [
        ((0.1, 0.2), ["better", "worse"]),
        ((-0.2, -0.1), ["worse", "better"]),
        ((0, 0.1), ["unclear"] * 2),
        ((-0.1, 0), ["unclear"] * 2),
        (None, ["too few scenes"] * 2),
    ],
)
def test_a_verdict_needs_an_interval_clear_of_zero(bounds, verdicts):
    metrics = [Metric("score", "Score", higher_is_better=higher) for higher in (True, False)]
    assert [Gain(0, bounds, 0, 0, 0).verdict(metric) for metric in metrics] == verdicts


def test_a_skewed_sample_lengthens_the_interval_by_halls_cubic():
    """The mean is 2, the variance 20, and the third moment 96. Student's quantile is 2.776445."""
    error, skew = 2, 96 / 20**1.5 / 5**0.5
    roots = np.roots([skew**2 / 27, skew / 3, 1, skew / 6 + 2.776445])
    (statistic,) = roots[np.isreal(roots)].real
    low, high = 2 - 2.776445 * error, 2 - statistic * error
    assert interval([0, 0, 0, 0, 10], fmean) == pytest.approx((low, high), 1e-5)
    assert interval([0, 0, 0, 0, -10], fmean) == pytest.approx((-high, -low), 1e-5)
