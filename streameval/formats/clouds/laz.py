"""The chunks of a LAZ file: how many points they hold, and what decoding them costs."""

import struct
from dataclasses import dataclass
from typing import Any

import lazrs  # type: ignore[import-untyped]

from streameval.errors import InputError
from streameval.formats.files import file_size, read_bytes

_POINTWISE, _LAYERED = 1, 3  # compressors
_LAYERS_READ = 4  # x and y, z, class, flags
_LARGEST_PARALLEL_CHUNK = 4 << 20  # bytes, once decoded
_SPARE_BYTES = 8 << 20  # of a thread's own share, which is mostly idle while reading


@dataclass(frozen=True)
class LazChunks:
    fewest_points: int = 0  # that the file can hold
    parallel: bool = False  # the parallel decoder holds whole chunks, so they must be small
    held_bytes: int = 0  # by the serial decoder, beyond what any reader may hold


def survey_chunks(path: str, header: Any) -> LazChunks:
    codec = header.vlrs.get("LasZipVlr")[0].record_data
    compressor = int.from_bytes(codec[:2], "little")
    if compressor == _POINTWISE:
        raise InputError(path, "was compressed by LASzip 1.x; recompress it with laszip")
    record, start = header.point_format.size, header.offset_to_point_data
    table = _chunk_table(path, start, lazrs.LazVlr(codec))
    # Of the last chunk, the table may give only the most points that it could have.
    counts, held, start = [], 0, start + 8
    for count, size in table:
        if size > record and compressor == _LAYERED:
            head = read_bytes(path, 4 + 4 * _LAYERS_READ, start + record)
            count, *layers = struct.unpack(f"<{1 + _LAYERS_READ}I", head)
            held = max(held, sum(layers))
        counts += [count] * (size > record)
        start += size
    if counts and compressor != _LAYERED:
        counts[-1] = 1
    largest = max((count for count, _ in table), default=0) * record
    if 0 < largest <= _LARGEST_PARALLEL_CHUNK:
        return LazChunks(sum(counts), parallel=True)
    return LazChunks(sum(counts), held_bytes=max(held - _SPARE_BYTES, 0))


def _chunk_table(path: str, start: int, codec: Any) -> list[tuple[int, int]]:
    """Points and bytes per chunk. A file whose writer was stopped has no table."""
    place = int.from_bytes(read_bytes(path, 8, start), "little", signed=True)
    size = file_size(path)
    if place == -1:  # written to a pipe, so the place follows the table
        place = int.from_bytes(read_bytes(path, 8, size - 8), "little", signed=True)
    # lazrs reserves room for as many chunks as the table claims, and aborts if it cannot.
    if not start < place < size or int.from_bytes(read_bytes(path, 4, place + 4), "little") > size:
        raise InputError(path, "is truncated or damaged: its table of chunks is missing")
    with open(path, "rb") as file:
        file.seek(start)
        return lazrs.read_chunk_table(file, codec)
