"""The distances between two clouds, and the shares within each tolerance."""

from streameval.engine.runtime.session import Resources
from streameval.inputs.clouds.alignment import Alignment
from streameval.inputs.clouds.placing import CloudSummary
from streameval.protocols.distance.measure import Distances
from streameval.protocols.distance.settings import DistanceSettings
from streameval.results import Metric, Result


class DistanceResult(Result, frozen=True, kw_only=True, tag="distance"):
    METRICS = (
        Metric("fscore", "F-score", True, True),
        Metric("precision", "Precision", True, True),
        Metric("recall", "Recall", True, True),
        Metric("chamfer", "Chamfer (m)"),
        Metric("hausdorff", "Hausdorff (m)"),
        Metric("normal_consistency", "Normal consistency", False, True),
    )

    tolerances: tuple[float, ...]
    precision: tuple[float, ...]
    recall: tuple[float, ...]
    fscore: tuple[float, ...]
    reconstruction_to_truth: Distances
    truth_to_reconstruction: Distances
    chamfer: float | None  # the mean of the two means
    hausdorff: float | None
    normal_consistency: float | None
    reconstruction: CloudSummary
    truth: CloudSummary
    alignment: Alignment | None
    settings: DistanceSettings
    resources: Resources
