"""`distance` in batches and reports."""

from streameval.protocols.declaration import Protocol
from streameval.protocols.distance.evaluate import evaluate_distance, files_read
from streameval.protocols.distance.result import DistanceResult
from streameval.protocols.distance.settings import DistanceSettings

DISTANCE = Protocol(
    evaluate=evaluate_distance,
    files_read=files_read,
    settings=DistanceSettings,
    result=DistanceResult,
    streams=True,
    prepares_truth=True,
)
