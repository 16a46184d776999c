"""Files that place other files: MeshLab projects and scan lists."""

import os
from dataclasses import dataclass
from xml.etree import ElementTree

import msgspec
import numpy as np

from streameval.aliases import Array, FilePath
from streameval.errors import InputError, UsageError, blaming
from streameval.formats.clouds.cloud import Cloud
from streameval.formats.files import file_size, read_toml, suffix
from streameval.geometry.transforms import affine_matrix
from streameval.settings import checked

PROJECTS = (".mlp", ".toml")


@dataclass(frozen=True)
class ProjectLayer:
    path: str
    world_from_layer: Array | None = None
    station: Array | None = None
    number: int | None = None  # MeshLab's `idInFile`: a scan of the file, or -1 for its only one

    def chosen(self, clouds: list[Cloud]) -> list[Cloud]:
        """Which of the file's clouds this layer shows."""
        if self.number is None or self.number < 0 or suffix(self.path) not in (".e57", ".ptx"):
            return clouds
        if self.number >= len(clouds):
            cause = f"has {len(clouds)} scans, but its project asks for idInFile {self.number}"
            raise InputError(self.path, cause)
        return [clouds[self.number]]

    def applied_to(self, cloud: Cloud) -> Cloud:
        outer, inner = self.world_from_layer, cloud.world_from_cloud
        if self.station is not None:
            cloud.station = self.station
        if outer is None:
            return cloud
        # MeshLab loads an E57 pose as the layer's matrix, so a matrix that it saved includes it.
        if inner is None or (suffix(self.path) == ".e57" and self.number is not None):
            return cloud.placed(outer)
        assert cloud.station is not None
        station = outer[:3, :3] @ cloud.station + outer[:3, 3]
        cloud.world_from_cloud, cloud.station = outer @ inner, station
        return cloud


def project_layers(path: FilePath) -> list[ProjectLayer]:
    file_size(path)
    return _meshlab_layers(path) if suffix(path) == ".mlp" else _listed_scans(path)


def _meshlab_layers(path: FilePath) -> list[ProjectLayer]:
    with blaming(path, "not a MeshLab project", ElementTree.ParseError, ValueError, LookupError):
        group = ElementTree.parse(path).getroot().find("MeshGroup")
    layers: list[ProjectLayer] = []
    for mesh in [] if group is None else group.findall("MLMesh"):
        name, text = mesh.get("filename"), mesh.findtext("MLMatrix44")
        if not name:
            raise InputError(path, f"layer {len(layers) + 1} has no filename")
        # MeshLab writes decimal commas under some locales.
        words = None if text is None else text.replace(",", ".").split()
        pose = None if words is None else affine_matrix(words, f"{path}: the matrix of {name}")
        with blaming(path, f"the idInFile of {name} is no whole number", ValueError):
            number = int(mesh.attrib["idInFile"]) if "idInFile" in mesh.attrib else None
        layers.append(ProjectLayer(_beside(path, name), pose, number=number))
    if not layers:
        raise InputError(path, "lists no scans (no MLMesh in a MeshGroup)")
    return layers


class _Scan(msgspec.Struct):
    path: str
    station: tuple[float, float, float]


class _ScanList(msgspec.Struct):
    scans: list[dict[str, object]]


def _listed_scans(path: FilePath) -> list[ProjectLayer]:
    try:
        tables = checked(_ScanList, read_toml(path)).scans
        scans = [checked(_Scan, table, f"scan {n}: ") for n, table in enumerate(tables, 1)]
    except UsageError as error:
        raise InputError(path, f"{error}; each [[scans]] needs a path and a station") from error
    if not scans or not np.isfinite([scan.station for scan in scans]).all():
        raise InputError(path, "needs at least one [[scans]] table, each with a finite station")
    return [
        ProjectLayer(_beside(path, scan.path), station=np.array(scan.station)) for scan in scans
    ]


def _beside(project: FilePath, name: str) -> str:
    """Not normalised, because the official program prints it so."""
    if "\0" in name:
        raise InputError(project, f"{name!r} is not a file name")
    return os.path.join(os.path.dirname(project), name.replace("\\", "/"))
