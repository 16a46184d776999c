"""Folders of items: pairs, sequences or scenes, matched by name."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from streameval.aliases import FilePath
from streameval.errors import InputError
from streameval.formats.files import members, suffix


def items_in(
    folder: FilePath, suffixes: Collection[str], inside: Callable[[Path], Path | None]
) -> dict[str, Path]:
    """Files by their stems, and what `inside` finds in subfolders by the subfolders' names."""
    found: dict[str, Path] = {}
    for path in members(folder):
        is_folder = path.is_dir()
        item = inside(path) if is_folder else path if suffix(path) in suffixes else None
        name = path.name if is_folder else path.stem
        if item and found.setdefault(name, item) is not item:
            raise InputError(folder, f"holds both {found[name].name} and {item.name} for {name}")
    return found


def first_match(folder: Path, patterns: Sequence[str]) -> Path | None:
    return next((path for pattern in patterns for path in sorted(folder.glob(pattern))), None)


def matched(
    folder: FilePath, estimates: dict[str, Path], truths: dict[str, Path], subset: bool
) -> tuple[dict[str, tuple[Path, Path]], tuple[str, ...]]:
    """Each name's estimate and truth, and warnings. A mean must not hide a missing estimate."""
    pairs = {name: (estimates[name], truth) for name, truth in truths.items() if name in estimates}
    missing = [name for name in truths if name not in estimates]
    if missing and not (subset and pairs):
        advice = "; --subset scores the others" if pairs else ""
        raise InputError(folder, f"has no estimate for {listing(missing)}{advice}")
    extra = [name for name in estimates if name not in truths]
    return pairs, (f"{folder}: there is no truth for {listing(extra)}",) if extra else ()


def listing(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
