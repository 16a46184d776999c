"""Camera pose scores."""

from collections.abc import Sequence
from typing import Self

from streameval.inputs.options import PairBy
from streameval.metrics import DEGREES, Metric, Unit, share
from streameval.protocols.pose.errors import FIGURES, PAIRWISE
from streameval.protocols.pose.settings import PoseSettings
from streameval.results import Result, Scores, mean_scores

_TRUTHS_UNITS = Unit("GT units")


class PoseResult(Result, frozen=True, kw_only=True, tag="pose"):
    """Lengths are in the truth's units. For a folder, `items` has each sequence."""

    METRICS = (
        Metric("ate_rmse", "ATE", _TRUTHS_UNITS),
        Metric("rpe_trans_rmse", "RPE-trans", _TRUTHS_UNITS),
        Metric("rpe_rot_rmse_deg", "RPE-rot", DEGREES, 3),
        share("rra_15", "RRA@15", is_detail=True),
        share("rta_15", "RTA@15", is_detail=True),
        share("auc_30", "AUC@30", is_detail=True),
        share("coverage", "Coverage", is_detail=True),
    )

    pairs: int
    pairing: PairBy | None = None  # how the poses were paired
    coverage: float | None = None  # None in results of version 1
    ate_rmse: float | None
    ate_mean: float | None
    ate_median: float | None
    rpe_trans_rmse: float | None
    rpe_trans_mean: float | None
    rpe_trans_median: float | None
    rpe_rot_rmse_deg: float | None
    rpe_rot_mean_deg: float | None
    rpe_rot_median_deg: float | None
    step_error_mean: float | None  # between steps in the world frame
    heading_error_mean_deg: float | None
    rra_5: float | None
    rra_15: float | None
    rra_30: float | None
    rta_5: float | None
    rta_15: float | None
    rta_30: float | None
    auc_5: float | None
    auc_15: float | None
    auc_30: float | None
    pairwise_pairs: int
    scale: float | None = None  # of the alignment, if there is just one
    alignments: dict[str, list[list[float]]] = {}  # by group
    settings: PoseSettings
    items: dict[str, "PoseResult"] = {}

    def scores(self) -> Scores:
        return {name: getattr(self, name) for name in (*FIGURES, "coverage")}

    def covered(self) -> float:
        return 1.0 if self.coverage is None else self.coverage

    def unrecorded_coverage(self) -> int | None:
        return self.pairs if self.coverage is None else None

    def penalises_gaps(self) -> bool:
        return False

    @classmethod
    def mean(cls, results: Sequence[Self]) -> Scores:
        """Errors are averaged over sequences; the pairwise shares are pooled over all pairs."""
        rows = [result.scores() for result in results]
        pooled = mean_scores(rows, [result.pairwise_pairs or 1 for result in results])
        return mean_scores(rows) | {name: pooled[name] for name in PAIRWISE}
