"""Writing the scans, their project and the depth maps."""

from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from streameval.aliases import Array
from streameval.engine.runtime.session import Session
from streameval.engine.storage.sources import Source, spans
from streameval.engine.storage.spooled_rows import SpooledRows
from streameval.engine.visibility.bands import ImageBand
from streameval.formats.clouds.ply_writer import PlyWriter, vertex_rows, vertex_type
from streameval.geometry.camera import Camera

_VERTEX = vertex_type("f4")  # all that the official program reads


def write_scan(session: Session, path: Path, scan: Source, flags: SpooledRows) -> int:
    """The flagged points, in their order. Returns their number."""
    runs = spans(scan.count, session.plan.run_points)
    firsts = np.cumsum([0] + [np.count_nonzero(flags.read(*run)) for run in runs]).tolist()
    writer = PlyWriter(path, _VERTEX, firsts[-1])

    def write(number: int) -> None:
        kept = scan.read(*runs[number]).compress(flags.read(*runs[number])[:, 0], axis=0)
        writer.write(firsts[number], vertex_rows(_VERTEX, kept))

    session.each(write, range(len(runs)))
    return firsts[-1]


def project_bytes(poses: dict[str, Array]) -> bytes:
    """A MeshLab project with all digits, which a georeferenced pose needs."""
    project = ElementTree.Element("MeshLabProject")
    group = ElementTree.SubElement(project, "MeshGroup")
    for name, pose in poses.items():
        mesh = ElementTree.SubElement(group, "MLMesh", label=name, filename=name)
        rows = "".join(" ".join(map(repr, row)) + " \n" for row in pose.tolist())
        ElementTree.SubElement(mesh, "MLMatrix44").text = f"\n{rows}"
    ElementTree.indent(project, " ")
    return b"<!DOCTYPE MeshLabDocument>\n" + ElementTree.tostring(project) + b"\n"


def write_depth(path: Path, camera: Camera, bands: Iterable[tuple[ImageBand, Array]]) -> None:
    header = {"descr": "<f4", "fortran_order": False, "shape": (camera.height, camera.width)}
    with open(path, "wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for _, depth in bands:
            file.write(np.ascontiguousarray(depth, "<f4").data)
