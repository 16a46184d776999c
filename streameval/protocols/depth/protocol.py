"""`depth` in batches and reports."""

from streameval.protocols.declaration import Protocol
from streameval.protocols.depth.evaluate import evaluate_depth, files_read
from streameval.protocols.depth.result import DepthResult
from streameval.protocols.depth.settings import DepthSettings

DEPTH = Protocol(
    evaluate=evaluate_depth,
    files_read=files_read,
    settings=DepthSettings,
    result=DepthResult,
    streams=True,
    method_inputs=("confidence",),
)
