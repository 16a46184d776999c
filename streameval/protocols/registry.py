"""The protocols by name, for batches and reports. Each module is imported on first use."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from streameval.protocols.depth.settings import DepthSettings
from streameval.protocols.distance.settings import DistanceSettings
from streameval.protocols.multiview.settings import MultiviewSettings
from streameval.protocols.pose.settings import PoseSettings
from streameval.protocols.slam.settings import SlamSettings
from streameval.protocols.twoview.settings import TwoviewSettings
from streameval.results import Result
from streameval.settings import Settings


@dataclass(frozen=True)
class Protocol:
    name: str
    settings: type[Settings]
    streams: bool  # takes a memory budget, threads and a scratch folder
    third_input: str | None = None

    @property
    def evaluate(self) -> Callable[..., Result]:
        return self._member(f"evaluate_{self.name}")

    @property
    def result(self) -> type[Result]:
        return self._member(f"{self.name.title()}Result")

    @property
    def files_read(self) -> Callable[..., list[str]]:
        """Of the thing scored, the truth, the settings and any third input."""
        return self._member("files_read")

    def _member(self, name: str) -> Any:
        return getattr(import_module(f"{__package__}.{self.name}.evaluate"), name)


PROTOCOLS = {
    protocol.name: protocol
    for protocol in [
        Protocol("multiview", MultiviewSettings, True),
        Protocol("distance", DistanceSettings, True),
        Protocol("twoview", TwoviewSettings, False, "mask"),
        Protocol("slam", SlamSettings, False, "image_list"),
        Protocol("depth", DepthSettings, True, "confidence"),
        Protocol("pose", PoseSettings, False),
    ]
}
