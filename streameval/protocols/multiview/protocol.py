"""`multiview` in batches and reports."""

from streameval.protocols.declaration import AS_SUBMITTED, Protocol
from streameval.protocols.multiview.evaluate import evaluate_multiview, files_read
from streameval.protocols.multiview.packing import PACKER
from streameval.protocols.multiview.result import MultiviewResult
from streameval.protocols.multiview.settings import MultiviewSettings

MULTIVIEW = Protocol(
    evaluate=evaluate_multiview,
    files_read=files_read,
    settings=MultiviewSettings,
    result=MultiviewResult,
    streams=True,
    prepares_truth=True,
    runtime_files=AS_SUBMITTED,
    packer=PACKER,
)
