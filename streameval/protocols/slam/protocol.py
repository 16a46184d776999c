"""`slam` in batches and reports."""

from streameval.protocols.declaration import Protocol
from streameval.protocols.slam.evaluate import evaluate_slam, files_read
from streameval.protocols.slam.result import SlamResult
from streameval.protocols.slam.settings import SlamSettings

SLAM = Protocol(
    evaluate=evaluate_slam,
    files_read=files_read,
    settings=SlamSettings,
    result=SlamResult,
    scene_inputs=("image_list",),
)
