"""Depth and disparity maps: PNG, PFM, npy, npz, Sintel, COLMAP, raw float32 and EXR."""

import os
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from streameval.aliases import Array, FilePath
from streameval.errors import InputError, blaming, needing
from streameval.formats.binary import RowFile, npz_member, numeric, open_npy, read_npz
from streameval.formats.files import file_size, read_bytes, suffix
from streameval.formats.images import png_pixels, read_png
from streameval.formats.pose_folders import SINTEL_TAG

SUFFIXES = (".npy", ".npz", ".pfm", ".exr", ".dpt", ".bin", ".raw", ".png", ".jpg")
ETH3D_SHAPE = 4032, 6048
_ARRAY_NAMES = ("depth", "depths", "disparity", "pts3d", "points", "arr_0")
_FLOAT = np.dtype("<f4")
_EXR_CHANNELS = ("Z", "depth", "Depth", "depth.Z", "Y")


@dataclass(frozen=True)
class Map:
    """One channel. `values` is an array in memory or on disk; of a point map, it has all three."""

    name: str
    values: Any
    upside_down: bool = False

    def __post_init__(self) -> None:
        shape = numeric(self.values, self.name).shape
        if len(shape) < 2 or shape[2:] not in ((), (1,), (3,)) or not all(shape):
            raise InputError(self.name, f"has shape {shape}; expected (height, width)")
        if self.has_points and _are_unit_vectors(self.values[shape[0] // 2 : shape[0] // 2 + 1]):
            raise InputError(self.name, "is a normal map, not a depth map")

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[:2]

    @property
    def has_points(self) -> bool:
        return self.values.shape[2:] == (3,)

    @property
    def is_integer(self) -> bool:
        return self.values.dtype.kind != "f"

    def rows(self, start: int = 0, stop: int | None = None) -> Array:
        """As stored, from the top."""
        height = self.shape[0]
        stop = height if stop is None else stop
        if self.upside_down:
            rows = self.values[height - stop : height - start][::-1]
        else:
            rows = self.values[start:stop]
        return rows[..., -1] if rows.ndim == 3 else rows


@dataclass(frozen=True)
class Frame:
    """A map that is not open yet, and the memory that opening it takes."""

    name: str
    open: Callable[[], Map]
    opening_bytes: int = 0


def frames_of_array(name: str, values: Any) -> list[Frame]:
    """One map, or a stack of them along the first axis."""
    values = numeric(values, name)
    if len(values.shape) < 3 or (len(values.shape) == 3 and values.shape[2] in (1, 3)):
        return [Frame(name, partial(Map, name, values))]

    def plane(number: int) -> Map:
        found = values.plane(number) if isinstance(values, RowFile) else values[number]
        if len(found.shape) == 3 and found.shape[0] == 1 and found.shape[2] not in (1, 3):
            found = found[:1][0]  # PyTorch's channel axis
        return Map(f"{name}[{number}]", found)

    return [Frame(f"{name}[{number}]", partial(plane, number)) for number in range(len(values))]


def frames_of_file(
    path: FilePath, raw_shape: tuple[int, int] | None = None, most_bytes: float = np.inf
) -> list[Frame]:
    """`most_bytes` limits an .npz that has to be unpacked to see whether it is a stack."""
    name, kind = os.fspath(path), suffix(path)
    file_size(path)
    if kind == ".npy":
        return frames_of_array(name, open_npy(path))
    if kind == ".npz":
        member, size = npz_member(path, _ARRAY_NAMES)
        if size > most_bytes:
            raise InputError(
                path, f"unpacks to {size >> 20:,} MiB at once; save it as .npy, or raise --memory"
            )
        return [Frame(f.name, f.open, size) for f in frames_of_array(name, read_npz(path, member))]
    if kind == ".png":  # Pillow's image, its bytes in pieces, and those joined
        return [Frame(name, lambda: Map(name, read_png(path)), 6 * png_pixels(path))]
    if kind == ".exr":
        return [Frame(name, partial(_read_exr, name), _exr_bytes(name))]
    readers = {".pfm": _open_pfm, ".dpt": _open_sintel, ".bin": _open_colmap}
    if kind not in SUFFIXES:
        raise InputError(path, f"is not a known kind of map; expected {', '.join(SUFFIXES)}")
    return [Frame(name, partial(readers.get(kind, partial(_open_raw, shape=raw_shape)), name))]


def npz_bytes(path: FilePath) -> int:
    return npz_member(path, _ARRAY_NAMES)[1]


def open_map(path: FilePath, raw_shape: tuple[int, int] | None = None) -> Map:
    frames = frames_of_file(path, raw_shape)
    if len(frames) != 1:
        raise InputError(path, f"holds {len(frames)} maps; expected one")
    return frames[0].open()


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


def _open_exr(path: str, header_only: bool) -> Any:
    with needing("exr"):
        import OpenEXR
    if read_bytes(path, 4) != b"\x76\x2f\x31\x01":
        raise InputError(path, "is not an EXR file")
    return OpenEXR.File(path, separate_channels=True, header_only=header_only)


def _exr_bytes(path: str) -> int:
    with blaming(path, "not a readable EXR file", Exception):
        header = _open_exr(path, header_only=True).header()
        windows = header["dataWindow"], header["displayWindow"]
        pixels = max(np.prod(high - low + 1.0) for low, high in windows)
        return int(4 * pixels * (len(header["channels"]) + 1))


def _read_exr(path: str) -> Map:
    """The display window; what the data window leaves out of it is missing."""
    with blaming(path, "not a readable EXR file", Exception):
        file = _open_exr(path, header_only=False)
        channels = {name: channel.pixels for name, channel in file.channels().items()}
        (data_corner, _), (low, high) = map(file.header().get, ("dataWindow", "displayWindow"))
    grey = "R" in channels and all(
        np.array_equal(channels["R"], channels.get(c, channels["R"]), True) for c in "GB"
    )
    names = [name for name in _EXR_CHANNELS if name in channels]
    names += ["R"] if grey else [*channels] if len(channels) == 1 else []
    if not names:
        raise InputError(path, f"has no depth channel such as Z; it has {', '.join(channels)}")
    values = np.full((high - low + 1)[::-1], np.nan, np.float32)
    left, top = data_corner - low
    visible = channels[names[0]][max(-top, 0) :, max(-left, 0) :]
    target = values[max(top, 0) :, max(left, 0) :][: len(visible), : visible.shape[1]]
    target[:] = visible[: len(target), : target.shape[1]]
    return Map(path, values)


def _are_unit_vectors(points: Array) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        lengths = np.linalg.norm(points.astype(np.float64), axis=-1)
    lengths = lengths[np.isfinite(lengths) & (lengths > 0)]
    return len(lengths) > 3 and bool((np.abs(lengths - 1) < 1e-3).all())
