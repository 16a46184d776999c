"""The folder of a ground truth, whose files appear together or not at all."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from streameval.aliases import FilePath
from streameval.errors import InputError, blaming
from streameval.formats.outputs import Outputs
from streameval.geometry.camera import Camera

SCANS, DEPTH, STEREO = "scan_eval", "depth", "stereo"
PROJECT, PICTURE = f"{SCANS}/scan_alignment.mlp", "dropped.png"
STEREO_FILES = f"{STEREO}/disp0GT.pfm", f"{STEREO}/mask0nocc.png"


def scan_name(number: int) -> str:
    return f"scan{number + 1}.ply"


def depth_names(cameras: Sequence[Camera], source: FilePath) -> list[str]:
    """The images' paths with `.npy`, without the folders that all share or that lead outside."""
    paths = [[it for it in re.split(r"[/\\:]", one.name) if it.strip(".")] for one in cameras]
    while all(parts[1:] and parts[0] == paths[0][0] for parts in paths):
        paths = [parts[1:] for parts in paths]
    names = [re.sub(r"\.[a-zA-Z]\w*$", "", "/".join(parts)) + ".npy" for parts in paths]
    owners: dict[str, Camera] = {}
    for name, camera in zip(names, cameras, strict=True):
        if (other := owners.setdefault(name.lower(), camera)) is not camera:
            raise InputError(source, f"{other.name} and {camera.name} would share the map {name}")
    return names


@contextmanager
def drafted(out: Path, names: Sequence[str], inputs: Sequence[str]) -> Iterator[dict[str, Path]]:
    """For each name, the file to write in its place."""
    _refuse_leftovers(out, {out / name for name in names})
    new = {folder for name in names for folder in (out / name).parents if not folder.exists()}
    try:
        with blaming(out), Outputs(inputs) as outputs:
            yield {name: outputs.draft(out / name) for name in names}
    finally:
        for folder in sorted(new, reverse=True):
            with suppress(OSError):  # unless it is empty
                folder.rmdir()


def _refuse_leftovers(out: Path, own: set[Path]) -> None:
    """A map of an earlier run would be scored as part of this truth."""
    for folder in SCANS, DEPTH, STEREO:
        for path in (out / folder).rglob("[!.]*"):
            if path.is_file() and path not in own:
                raise InputError(path, "is not part of this run; remove it, or choose another OUT")
