"""Depth and disparity maps by their files' endings, and the formats that are plain float32."""

import os
import re
import struct
from functools import partial

import numpy as np

from streameval.aliases import Array, FilePath
from streameval.errors import InputError
from streameval.formats.binary import RowFile, open_npy
from streameval.formats.files import file_size, read_bytes, suffix
from streameval.formats.maps.arrays import MAP_NAMES, stack_of_archive, stack_of_array
from streameval.formats.maps.exr import open_exr
from streameval.formats.maps.png import png_size, read_png
from streameval.formats.maps.stack import Frame, Map, Stack
from streameval.formats.poses.folders import SINTEL_TAG

SUFFIXES = (".npy", ".npz", ".pfm", ".exr", ".dpt", ".bin", ".raw", ".png", ".jpg")
ETH3D_SHAPE = 4032, 6048
_FLOAT = np.dtype("<f4")


def open_stack(
    path: FilePath, raw_shape: tuple[int, int] | None = None, names: tuple[str, ...] = MAP_NAMES
) -> Stack:
    """`raw_shape` is for files without a header, and `names` are looked for in an archive."""
    name, kind = os.fspath(path), suffix(path)
    file_size(path)
    if kind not in SUFFIXES:
        raise InputError(path, f"is not a known kind of map; expected {', '.join(SUFFIXES)}")
    if kind == ".npy":
        return stack_of_array(name, open_npy(name))
    if kind == ".npz":
        return stack_of_archive(name, names)
    if kind == ".exr":
        return open_exr(name)
    if kind == ".png":
        shape, held = png_size(name)
        return Stack(name, shape, lambda _: Map(name, read_png(name)), opening_bytes=held)
    readers = {".pfm": _open_pfm, ".dpt": _open_sintel, ".bin": _open_colmap}
    on_disk = readers.get(kind, partial(_open_raw, shape=raw_shape))(name)
    return Stack(name, on_disk.shape, lambda _: on_disk)


def frames_of_file(path: FilePath) -> list[Frame]:
    stack = open_stack(path)
    return [Frame(stack, number) for number in range(stack.count)]


def open_map(path: FilePath) -> Map:
    return only_map(open_stack(path))


def only_map(stack: Stack) -> Map:
    if stack.count != 1:
        raise InputError(stack.name, f"holds {stack.count} maps; expected one")
    return stack.open(0)


def pfm_bytes(values: Array) -> bytes:
    height, width = values.shape
    return f"Pf\n{width} {height}\n-1\n".encode() + values[::-1].astype(_FLOAT).tobytes()


def _open_pfm(path: str) -> Map:
    """The scale's sign gives the byte order; its size is ignored, as ETH3D and Middlebury do."""
    pattern = rb"P([fF])\s+(?:#.*\s+)*(\d{1,9})\s+(\d{1,9})\s+(-?)[\d.eE+-]+[ \t]*(\r\n|\n|\r)"
    header = re.match(pattern, read_bytes(path, 512))
    if header is None:
        raise InputError(path, "is not a PFM file: expected Pf, a width, a height and a scale")
    shape = (int(header[3]), int(header[2]), *[3] * (header[1] == b"F"))
    dtype = np.dtype("<f4" if header[4] else ">f4")
    return Map(path, RowFile(path, header.end(), shape, dtype), upside_down=True)


def _open_sintel(path: str) -> Map:
    tag, width, height = struct.unpack("<4sii", read_bytes(path, 12).ljust(12))
    if tag != SINTEL_TAG:
        raise InputError(path, "is not a Sintel depth map: its tag is wrong")
    return Map(path, RowFile(path, 12, (height, width), _FLOAT))


def _open_colmap(path: str) -> Map:
    header = re.match(rb"(\d{1,9})&(\d{1,9})&(\d)&", read_bytes(path, 32))
    if header is None:
        raise InputError(path, "is not a COLMAP map: expected width&height&channels&")
    if header[3] != b"1":
        raise InputError(
            path, f"has {int(header[3])} channels: it is a normal map, not a depth map"
        )
    return Map(path, RowFile(path, header.end(), (int(header[2]), int(header[1])), _FLOAT))


def _open_raw(path: str, shape: tuple[int, int] | None) -> Map:
    """ETH3D's depth maps have no header, and the names of their images."""
    height, width = shape or ETH3D_SHAPE
    if file_size(path) != 4 * height * width:
        if read_bytes(path, 3) == b"\xff\xd8\xff":
            raise InputError(path, "is a JPEG picture, not a depth map")
        raise InputError(
            path, f"is not raw float32 of {height}×{width}; give its size with --truth-shape"
        )
    return Map(path, RowFile(path, 0, (height, width), _FLOAT))
