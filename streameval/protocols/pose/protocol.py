"""`pose` in batches and reports."""

from streameval.protocols.declaration import Protocol
from streameval.protocols.pose.evaluate import evaluate_pose, files_read
from streameval.protocols.pose.result import PoseResult
from streameval.protocols.pose.settings import PoseSettings

POSE = Protocol(
    evaluate=evaluate_pose,
    files_read=files_read,
    settings=PoseSettings,
    result=PoseResult,
)
