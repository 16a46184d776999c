"""Binary glTF, through trimesh: every mesh of the scene, where its nodes put it."""

import io
import struct
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from trimesh.exchange.gltf import load_glb
from trimesh.scene.transforms import SceneGraph

from streameval.aliases import Array
from streameval.errors import InputError, blaming
from streameval.formats.clouds.cloud import Chunk, Cloud, Polygons, Selection, as_polygons
from streameval.formats.files import file_size, read_bytes
from streameval.geometry.transforms import transformed

_HEADER = struct.Struct("<4sIII4s")  # mark, version, length, and the first chunk's length and kind
_POINTS, _TRIANGLES, _STRIP, _FAN = 0, 4, 5, 6
_HELD_PER_BYTE = 8
_MOST_DRAWN = 300  # vertices of a drawn camera
_PACKINGS = ("KHR_draco", "KHR_mesh", "EXT_mesh")  # compression, quantisation and instancing


class _Primitive(msgspec.Struct):
    attributes: dict[str, int] = {}
    indices: int = -1
    mode: int = _TRIANGLES


class _Mesh(msgspec.Struct):
    primitives: list[_Primitive]


class _Accessor(msgspec.Struct, rename="camel"):
    count: int = 0
    buffer_view: int | None = None
    sparse: Any = None


class _Contents(msgspec.Struct, rename="camel"):
    meshes: list[_Mesh] = []
    accessors: list[_Accessor] = []
    extensions_required: list[str] = []


def open_glb(path: str, _: Selection) -> list[Cloud]:
    return [GlbCloud(path)]


class GlbCloud(Cloud):
    """It is loaded whole, and anew for each pass, so that tiles are not all held at once."""

    def __init__(self, path: str) -> None:
        contents = _contents(path)
        modes = {primitive.mode for mesh in contents.meshes for primitive in mesh.primitives}
        self.name, self.held_bytes = path, _HELD_PER_BYTE * file_size(path)
        self.faces = bool(modes & {_TRIANGLES, _STRIP}) and _POINTS not in modes
        # trimesh would leave these out, or give zeros for them, and say nothing.
        unread = [name for name in contents.extensions_required if name.startswith(_PACKINGS)]
        if any(it.sparse or it.buffer_view is None for it in contents.accessors):
            unread.append("sparse accessors")
        if unread := unread + ["triangle fans"] * (_FAN in modes):
            raise InputError(path, f"uses {unread[0]}; export it without, or as PLY")
        self._cameras = _drawn_cameras(path, contents)
        if self._cameras:
            self.warnings = (f"{path}: left out the meshes that draw cameras ({self._cameras:,})",)

    def chunks(self, size: int) -> Iterator[Chunk]:
        for world_from_mesh, vertices, _ in self._placed():
            for first in range(0, len(vertices), size):
                with np.errstate(invalid="ignore", over="ignore"):
                    points = transformed(world_from_mesh, vertices[first : first + size])
                yield points.view

    def polygons(self, size: int) -> Iterator[Polygons]:
        earlier = 0
        for _, vertices, faces in self._placed():
            if len(faces) and not 0 <= faces.min() <= faces.max() < len(vertices):
                raise InputError(self.name, f"a face names a vertex beyond its {len(vertices):,}")
            for first in range(0, len(faces), size):
                yield as_polygons(earlier + faces[first : first + size].astype(np.int64))
            earlier += len(vertices)

    def _placed(self) -> list[tuple[Array, Array, Array]]:
        """For each node with points or triangles: its matrix, vertices and faces."""
        placed = []
        with blaming(self.name, "is not a readable GLB file", Exception), np.errstate(all="ignore"):
            # Without a resolver, trimesh opens no other file.
            scene = load_glb(io.BytesIO(read_bytes(self.name)), skip_materials=True)
            graph = SceneGraph(scene["base_frame"], repair_rigid=None)
            for edge in scene["graph"]:
                graph.update(**edge)
            for node in graph.nodes_geometry:
                matrix, name = graph[node]
                mesh = scene["geometry"][name]
                if "entities" in mesh or ("faces" in mesh) != self.faces:  # lines, or cameras
                    continue
                vertices = np.reshape(mesh["vertices"], (-1, 3))
                faces = np.reshape(mesh.get("faces", np.empty(0, int)), (-1, 3))
                if not (self._cameras and _is_of_camera(len(vertices), len(faces))):
                    placed.append((matrix, vertices, faces))
        return placed


def _drawn_cameras(path: str, contents: _Contents) -> int:
    """How many meshes only draw a camera: all beside points, and else the models' pyramids."""
    counts = dict(enumerate(accessor.count for accessor in contents.accessors))
    points, meshes = 0, []
    for primitive in (it for mesh in contents.meshes for it in mesh.primitives):
        vertices = counts.get(primitive.attributes.get("POSITION", -1), 0)
        points += vertices * (primitive.mode == _POINTS)
        if primitive.mode in (_TRIANGLES, _STRIP):
            meshes.append((vertices, counts.get(primitive.indices, 0) // 3))
    if not points:
        drawn = sum(_is_of_camera(*size) for size in meshes)
        return drawn if drawn < len(meshes) and any(_is_pyramid(*size) for size in meshes) else 0
    if any(vertices > _MOST_DRAWN or vertices >= points for vertices, _ in meshes):
        cause = "has both points and meshes that are too large to be drawn cameras"
        raise InputError(path, f"{cause}; export only what is to be scored")
    return len(meshes)


def _is_pyramid(vertices: int, triangles: int) -> bool:
    """As the demos of DUSt3R, VGGT and MapAnything draw it: too many faces for a plain surface."""
    return triangles == 48 and vertices <= 18


def _is_of_camera(vertices: int, triangles: int) -> bool:
    """DUSt3R also puts the photograph in each pyramid, on a rectangle with two sides."""
    return _is_pyramid(vertices, triangles) or vertices == triangles == 4


def _contents(path: str) -> _Contents:
    with blaming(path, "is not a GLB file", struct.error, ValueError, msgspec.DecodeError):
        mark, version, length, json_bytes, kind = _HEADER.unpack(read_bytes(path, _HEADER.size))
        if (mark, version, kind) != (b"glTF", 2, b"JSON"):
            raise InputError(path, "is not a GLB file of glTF 2")
        if max(length, json_bytes) > file_size(path):
            raise InputError(path, f"is truncated: the header promises {length:,} bytes")
        return msgspec.json.decode(read_bytes(path, json_bytes, _HEADER.size), type=_Contents)
