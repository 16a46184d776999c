"""`pointmap` in batches and reports."""

from streameval.protocols.declaration import Protocol
from streameval.protocols.pointmap.evaluate import evaluate_pointmap, files_read
from streameval.protocols.pointmap.result import PointmapResult
from streameval.protocols.pointmap.settings import PointmapSettings

POINTMAP = Protocol(
    evaluate=evaluate_pointmap,
    files_read=files_read,
    settings=PointmapSettings,
    result=PointmapResult,
    streams=True,
    scene_inputs=("truth_cameras",),
)
