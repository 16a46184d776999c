"""Score 3D reconstructions against ground truth."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from streameval.errors import InputError, StreamevalError, UsageError
from streameval.version import __version__

if TYPE_CHECKING:
    from streameval.batch.run import run_batch
    from streameval.protocols.depth.evaluate import evaluate_depth
    from streameval.protocols.distance.evaluate import evaluate_distance
    from streameval.protocols.multiview.evaluate import evaluate_multiview
    from streameval.protocols.pose.evaluate import evaluate_pose
    from streameval.protocols.slam.evaluate import evaluate_slam
    from streameval.protocols.twoview.evaluate import evaluate_twoview

__all__ = [
    "InputError",
    "StreamevalError",
    "UsageError",
    "__version__",
    "evaluate_depth",
    "evaluate_distance",
    "evaluate_multiview",
    "evaluate_pose",
    "evaluate_slam",
    "evaluate_twoview",
    "run_batch",
]


def __getattr__(name: str) -> Any:
    """Import a function on first use, so that scoring a trajectory loads no compiler."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    protocol = name.removeprefix("evaluate_")
    module = "batch.run" if name == "run_batch" else f"protocols.{protocol}.evaluate"
    return getattr(import_module(f"{__name__}.{module}"), name)


def __dir__() -> list[str]:
    return __all__
