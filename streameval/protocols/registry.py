"""The protocols by name, for batches and reports. Each module is imported on first use."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from streameval.protocols import settings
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
        return getattr(import_module(f"{__package__}.{self.name}"), name)


PROTOCOLS = {
    protocol.name: protocol
    for protocol in [
        Protocol("multiview", settings.MultiviewSettings, True),
        Protocol("distance", settings.DistanceSettings, True),
        Protocol("twoview", settings.TwoviewSettings, False, "mask"),
        Protocol("slam", settings.SlamSettings, False, "image_list"),
        Protocol("depth", settings.DepthSettings, True, "confidence"),
        Protocol("pose", settings.PoseSettings, False),
    ]
}
