"""Opening any cloud, mesh or set of scans by its extension."""

import os
import re
from importlib import import_module

from streameval.aliases import FilePath
from streameval.errors import InputError
from streameval.formats.cloud import Cloud
from streameval.formats.files import file_size, suffix

# Imported on demand: several of them load a large library.
READERS = {
    ".ply": "ply.open_ply",
    ".obj": "obj.open_obj",
    ".las": "las.open_las",
    ".laz": "las.open_las",
    ".e57": "e57.open_e57",
    ".ptx": "ptx.open_ptx",
    ".pcd": "pcd.open_pcd",
    ".npy": "cloud.open_npy_cloud",
    ".bin": "cloud.open_kitti",
    ".mlp": "projects.open_meshlab_project",
    ".toml": "projects.open_scan_list",
    **dict.fromkeys([".xyz", ".pts", ".csv", ".tsv", ".txt", ".asc", ".3d"], "xyz.open_xyz"),
}
PROJECTS = (".mlp", ".toml")


def open_clouds(path: FilePath, assumed: str | None = None) -> list[Cloud]:
    """The clouds in a file: one, or one per station. `assumed` replaces an unknown extension."""
    file_size(path)
    if re.fullmatch(r"(cameras|images|points3D|frames|rigs)\.(bin|txt)", os.path.basename(path)):
        raise InputError(path, "is part of a COLMAP model, not a cloud; convert the model to PLY")
    reader = READERS.get(suffix(path)) or READERS.get(assumed or "")
    if reader is None:
        raise InputError(path, f"is not a known kind of cloud; expected {', '.join(READERS)}")
    module, function = reader.split(".")
    return getattr(import_module(f"{__package__}.{module}"), function)(os.fspath(path))


def cloud_files(path: FilePath) -> list[str]:
    """A file, and the scans that it names if it is a project."""
    from streameval.formats.projects import meshlab_layers, scan_list_entries

    if suffix(path) not in PROJECTS or not os.path.exists(path):
        return [os.fspath(path)]
    entries = meshlab_layers(path) if suffix(path) == ".mlp" else scan_list_entries(path)
    return [os.fspath(path), *(name for name, _ in entries)]
