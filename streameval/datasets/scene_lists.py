"""Other projects' lists of scenes and frames."""

import io
import pickle
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias

import msgspec

from streameval.errors import blaming
from streameval.formats.files import read_bytes, read_text, suffix

SceneSettings: TypeAlias = dict[str, dict[str, Any]]  # by scene


def read_scene_list(path: Path) -> SceneSettings:
    """robustmvd's pickle, a JSON object of each scene's frames, or a scene's name to a line."""
    if suffix(path) == ".pickle":
        with blaming(path, "is not one of robustmvd's sample lists", Exception):
            frames = _key_views(read_bytes(path))
    elif suffix(path) == ".json":
        with blaming(path, "is not an object of each scene's frames", msgspec.DecodeError):
            frames = msgspec.json.decode(read_text(path), type=dict[str, list[Any]])
    else:
        names = (line.partition("#")[0].strip() for line in read_text(path).splitlines())
        return {name: {} for name in names if name}
    return {scene: {"frames": chosen} for scene, chosen in frames.items()}


def _key_views(content: bytes) -> dict[str, list[Any]]:
    views = defaultdict(list)
    for sample in _InertUnpickler(io.BytesIO(content)).load():
        depth = PurePosixPath(sample.state["data"]["depth"].state["path"])
        # KITTI's samples have no base, but <drive>/proj_depth/groundtruth/<camera>/<frame>.
        views[sample.state.get("base") or depth.parts[-5]].append(depth.name)
    return views


class _Inert:
    """Stands in for every class and function that a pickle names, so that none of them runs."""

    def __init__(self, *arguments: Any) -> None:
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_Inert]:
        return _Inert
