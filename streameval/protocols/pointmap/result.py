"""What `pointmap` reports."""

from streameval.engine.runtime.session import Resources
from streameval.inputs.options import PairBy
from streameval.protocols.pointmap.settings import PointmapSettings
from streameval.results import METRES, MILLIMETRES, Metric, Result, Scores, Unit, share
from streameval.sides.measuring import Distances
from streameval.sides.side import Alignment


def _metrics(unit: Unit) -> tuple[Metric, ...]:
    """Acc alone cannot rank: a prediction that shrinks to one point of the truth has Acc 0."""
    return (
        Metric("chamfer", "Overall", unit, 3),
        Metric("accuracy_mean", "Acc", unit, 3),
        Metric("accuracy_median", "Acc median", unit, 3),
        Metric("completeness_mean", "Comp", unit, 3),
        Metric("completeness_median", "Comp median", unit, 3),
        Metric("normal_consistency", "NC", digits=3, higher_is_better=True),
        Metric("normal_consistency_median", "NC median", digits=3, higher_is_better=True),
        share("coverage", "Coverage", is_detail=True),
    )


class OneWay(Distances, frozen=True, kw_only=True):
    normal_consistency_median: float | None = None


class PointmapResult(Result, frozen=True, kw_only=True, tag="pointmap"):
    """For a folder of scenes, `items` has each, and the figures are their unweighted mean."""

    METRICS = _metrics(METRES)

    reconstruction_to_truth: OneWay  # Acc
    truth_to_reconstruction: OneWay  # Comp
    chamfer: float | None  # the mean of the two means
    normal_consistency: float | None
    normal_consistency_median: float | None
    coverage: float  # the share of the true pixels that have a predicted point
    paired_frames: int
    pairing: PairBy | None = None
    shape: tuple[int, int] | None = None  # the height and width at which frames were scored
    alignment: Alignment | None = None
    settings: PointmapSettings
    items: dict[str, "PointmapResult"] = {}
    resources: Resources | None = None

    @classmethod
    def metrics_under(cls, settings: PointmapSettings) -> tuple[Metric, ...]:
        return _metrics(MILLIMETRES) if settings.preset().in_millimetres else cls.METRICS

    def scores(self) -> Scores:
        return {
            "chamfer": self.chamfer,
            "accuracy_mean": self.reconstruction_to_truth.mean,
            "accuracy_median": self.reconstruction_to_truth.median,
            "completeness_mean": self.truth_to_reconstruction.mean,
            "completeness_median": self.truth_to_reconstruction.median,
            "normal_consistency": self.normal_consistency,
            "normal_consistency_median": self.normal_consistency_median,
            "coverage": self.coverage,
        }

    def covered(self) -> float:
        return self.coverage

    def own_grid(self) -> tuple[int, int] | None:
        first = next(iter(self.items.values()), self)
        return None if self.settings.width else first.shape

    def penalises_gaps(self) -> bool:
        return False

    def least_coverage(self) -> float:
        """Acc has no cap, so leaving out even a few stray points can lower it by any amount."""
        return 1.0
