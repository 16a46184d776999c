"""Paths as a config writes them: relative to it, with names to fill in."""

import glob
import re
from pathlib import Path

from streameval.errors import UsageError, suggestion

_STAR = "\0"  # stands for the template's own `*`, which no name or folder can hold


def located(folder: Path, template: str, **names: str) -> Path:
    if digits := re.search(r"[0-9]+$", names.get("scene", "")):
        names["number"] = digits[0].zfill(3)

    def fill(match: re.Match[str]) -> str:
        if match[1] not in names:
            raise UsageError(f"{template!r}: {match[0]} is unknown; {suggestion(match[1], names)}")
        return names[match[1]]

    # A name such as "/x" or "~" must not take the path elsewhere: the template alone decides.
    anchored = (folder / Path(template.replace("\\", "/")).expanduser()).as_posix()
    start = len(folder.as_posix()) if anchored.startswith(f"{folder.as_posix()}/") else 0
    return Path(anchored[:start] + re.sub(r"\{(\w*)\}", fill, anchored[start:]))


def star_matches(folder: Path, template: str, **names: str) -> list[str]:
    """What `*` stands for in the paths that exist. Several must stand for the same."""
    parts = located(folder, template.replace("*", _STAR), **names).as_posix().split(_STAR)
    first, *others = map(re.escape, parts)
    pattern = re.compile(first + "([^/]+)" + r"(?:\1)".join(others))
    paths = glob.glob("*".join(map(glob.escape, parts)))
    matches = (pattern.fullmatch(Path(path).as_posix()) for path in paths)
    return [match[1] for match in matches if match]


def has_match(path: Path) -> bool:
    """An input may be a glob of tiles."""
    return path.exists() or any(glob.iglob(str(path)))
