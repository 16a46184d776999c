"""A benchmark's published choice of scenes and frames."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from streameval.formats.files import natural_key


@dataclass(frozen=True)
class Split:
    """Its scenes are its `sequences` and `groups`, or a `list_file`'s, or else those on disk."""

    protocol: str
    truths: tuple[str, ...]  # where the truth may lie under the root; the first that exists is used
    groups: dict[str, list[str]] = field(default_factory=dict)
    archive_folder: str | None = None
    test_scenes: list[str] = field(default_factory=list)  # whose truth is not public
    sequences: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    list_file: str | None = None  # whose it is, and where that project keeps it
    scene_glob: str = "*"
    marker: str = ""  # a glob that tells a scene's folder from others

    @property
    def scenes(self) -> list[str]:
        grouped = {scene for scenes in self.groups.values() for scene in scenes}
        return self.sequences or sorted(grouped)

    def scenes_under(self, root: Path) -> list[str]:
        found = set()
        for template in self.truths:
            before, _, after = template.partition("{scene}")
            for path in root.glob(before + self.scene_glob + after):
                name = path.relative_to(root).as_posix().removeprefix(before).removesuffix(after)
                if not name.startswith(".") and (not self.marker or any(path.glob(self.marker))):
                    found.add(name)
        return sorted(found, key=natural_key)
