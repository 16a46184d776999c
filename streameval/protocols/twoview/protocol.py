"""`twoview` in batches and reports."""

from streameval.protocols.declaration import AS_SUBMITTED, Protocol
from streameval.protocols.twoview.evaluate import evaluate_twoview, files_read
from streameval.protocols.twoview.packing import PACKER
from streameval.protocols.twoview.result import TwoviewResult
from streameval.protocols.twoview.settings import TwoviewSettings

TWOVIEW = Protocol(
    evaluate=evaluate_twoview,
    files_read=files_read,
    settings=TwoviewSettings,
    result=TwoviewResult,
    scene_inputs=("mask",),
    runtime_files=AS_SUBMITTED,
    packer=PACKER,
)
