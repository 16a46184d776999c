"""Files that place other files: MeshLab projects and scan lists."""

import os
from xml.etree import ElementTree

import msgspec
import numpy as np

from streameval.aliases import Array, FilePath
from streameval.errors import InputError, UsageError, blaming
from streameval.formats.cloud import Cloud
from streameval.formats.clouds import PROJECTS, open_clouds
from streameval.formats.files import file_size, read_toml, suffix
from streameval.geometry.transforms import affine_matrix
from streameval.settings import checked


class _Scan(msgspec.Struct):
    path: str
    station: tuple[float, float, float]


class _ScanList(msgspec.Struct):
    scans: list[dict[str, object]]


def meshlab_layers(path: FilePath) -> list[tuple[str, Array | None]]:
    """Each layer's path and, if it has one, its `world_from_scan`."""
    file_size(path)
    with blaming(path, "not a MeshLab project", ElementTree.ParseError, ValueError, LookupError):
        group = ElementTree.parse(path).getroot().find("MeshGroup")
    layers: list[tuple[str, Array | None]] = []
    for mesh in [] if group is None else group.findall("MLMesh"):
        name, text = mesh.get("filename"), mesh.findtext("MLMatrix44")
        if not name:
            raise InputError(path, f"layer {len(layers) + 1} has no filename")
        # MeshLab writes decimal commas under some locales.
        words = None if text is None else text.replace(",", ".").split()
        pose = None if words is None else affine_matrix(words, f"{path}: the matrix of {name}")
        layers.append((_beside(path, name), pose))
    if not layers:
        raise InputError(path, "lists no scans (no MLMesh in a MeshGroup)")
    return layers


def open_meshlab_project(path: str) -> list[Cloud]:
    scans = []
    for name, pose in meshlab_layers(path):
        for cloud in _open_member(name):
            inner = cloud.world_from_cloud
            if pose is not None:
                cloud.placed(pose if inner is None else pose @ inner)
            scans.append(cloud)
    return scans


def scan_list_entries(path: FilePath) -> list[tuple[str, Array]]:
    """Each scan's path and station."""
    try:
        tables = checked(_ScanList, read_toml(path)).scans
        scans = [checked(_Scan, table, f"scan {n}: ") for n, table in enumerate(tables, 1)]
    except UsageError as error:
        raise InputError(path, f"{error}; each [[scans]] needs a path and a station") from error
    if not scans or not np.isfinite([scan.station for scan in scans]).all():
        raise InputError(path, "needs at least one [[scans]] table, each with a finite station")
    return [(_beside(path, scan.path), np.array(scan.station)) for scan in scans]


def open_scan_list(path: str) -> list[Cloud]:
    scans = []
    for name, station in scan_list_entries(path):
        for cloud in _open_member(name):
            cloud.station = station
            scans.append(cloud)
    return scans


def _open_member(name: str) -> list[Cloud]:
    if suffix(name) in PROJECTS:
        raise InputError(name, "is a project; a project can list only clouds")
    return open_clouds(name, assumed=".ply")


def _beside(project: FilePath, name: str) -> str:
    """Not normalised, because the official program prints it so."""
    if "\0" in name:
        raise InputError(project, f"{name!r} is not a file name")
    return os.path.join(os.path.dirname(project), name.replace("\\", "/"))
