"""From files, folders and arrays to the frames of depth sequences."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from streameval.datasets.folders import SINGLE, Finder, first_match, is_folder, paired_items
from streameval.datasets.presets import preset
from streameval.errors import InputError, UsageError
from streameval.formats import co3d
from streameval.formats.files import files_in, suffix
from streameval.formats.images import read_png
from streameval.formats.maps import (
    SUFFIXES,
    Frame,
    Map,
    frames_of_array,
    frames_of_file,
    npz_bytes,
    open_map,
)
from streameval.protocols.depth_settings import DepthSettings
from streameval.results import is_path, name_of

Layer = tuple[Frame, Frame | None]  # a prediction, and its confidence


@dataclass(frozen=True)
class Sources:
    """One sequence, as given: one or more predictions, their confidences, and the truth."""

    predictions: list[Any]
    confidences: list[Any]
    truth: Any

    def files(self, settings: DepthSettings) -> list[str]:
        given = [*self.predictions, *self.confidences, self.truth]
        paths = [path for source in given for path in _members(source) if is_path(path)]
        if preset(settings.dataset, "depth").half_float and is_path(self.truth):
            paths += [
                extra for path in _members(self.truth) for extra in _co3d_details(path)[1:] if extra
            ]
        return list(dict.fromkeys(os.fspath(path) for path in paths))


@dataclass(frozen=True)
class View:
    """One frame."""

    layers: list[Layer]
    truth: Frame

    @property
    def opening_bytes(self) -> int:
        frames = [self.truth, *(frame for layer in self.layers for frame in layer if frame)]
        return sum(frame.opening_bytes for frame in frames)


def sequences(
    prediction: Any, truth: Any, confidence: Any, settings: DepthSettings
) -> tuple[dict[str, Sources], tuple[str, ...]]:
    """By name."""
    several = isinstance(confidence, list | tuple)
    ours = list(prediction) if several and not is_path(prediction) else [prediction]
    weights = list(confidence) if several else [] if confidence is None else [confidence]
    if weights and len(weights) != len(ours):
        raise UsageError(f"{len(ours)} predictions need as many confidences, not {len(weights)}")

    def inside(folder: Path) -> Path | None:
        found = first_match(folder, preset(settings.dataset, "depth").depth or ())
        return found if found and found.is_dir() else folder if files_in(folder, SUFFIXES) else None

    finders = Finder((".npy", ".npz"), inside), Finder((), inside)
    pairs, warnings = paired_items(ours[0], truth, *finders, settings.subset, "depth maps")
    if SINGLE in pairs:
        return {SINGLE: Sources(ours, weights, pairs[SINGLE][1])}, ()

    def same_in(folders: list[Any], first: Path) -> list[Path]:
        return [Path(folder, first.relative_to(ours[0])) for folder in folders]

    named = {n: Sources(same_in(ours, a), same_in(weights, a), b) for n, (a, b) in pairs.items()}
    return named, warnings


def views(sources: Sources, settings: DepthSettings, most_bytes: int) -> list[View]:
    """Frames pair up in the natural order of their names."""
    frames = partial(_frames, raw_shape=settings.truth_shape, most_bytes=most_bytes)
    truths = frames(sources.truth, "truth")
    if preset(settings.dataset, "depth").half_float:
        truths = [Frame(f.name, partial(_co3d_depth, f), 2 * f.opening_bytes) for f in truths]
    layers: list[Sequence[Layer]] = []
    for position, prediction in enumerate(sources.predictions):
        name, ours = name_of(prediction, "prediction"), frames(prediction, "prediction")
        weights = frames(sources.confidences[position], "confidence") if sources.confidences else []
        if weights and len(weights) != len(ours):
            raise InputError(name, f"has {len(ours)} frames, but {len(weights)} confidence maps")
        layer: list[Layer] = list(zip_longest(ours, weights))
        if weights and len(truths) == 1:  # a stack of predictions of the one frame
            layers += [[member] for member in layer]
        elif len(ours) == len(truths) or (settings.padded and len(ours) > len(truths)):
            layers.append(layer)
        else:
            cause = f"has {len(ours)} frames, but the truth has {len(truths)}"
            advice = "; if the video was padded at its end, add --padded"
            raise InputError(name, cause + advice if len(ours) > len(truths) else cause)
    return [View([layer[n] for layer in layers], truth) for n, truth in enumerate(truths)]


def _members(source: Any) -> list[Any]:
    if isinstance(source, list | tuple) and all(is_path(s) or np.ndim(s) >= 2 for s in source):
        return list(source)
    if not is_folder(source):
        return [source]
    files = files_in(source, SUFFIXES)
    kinds = {suffix(path) for path in files}
    # Pictures beside real maps are previews or photographs.
    kinds = kinds - {".png", ".jpg"} or kinds - {".jpg"} or kinds
    if len(kinds) > 1:
        raise InputError(
            source, f"mixes {' and '.join(sorted(kinds))} files; keep one kind to a folder"
        )
    return [path for path in files if suffix(path) in kinds]


def _frames(
    source: Any, role: str, raw_shape: tuple[int, int] | None, most_bytes: int
) -> list[Frame]:
    members, frames = _members(source), list[Frame]()
    for member in members:
        if not is_path(member):
            frames += frames_of_array(name_of(member, role), member)
        elif len(members) > 1 and suffix(member) == ".npz":  # not to unpack them all at once
            frames.append(Frame(os.fspath(member), partial(open_map, member), npz_bytes(member)))
        else:
            frames += frames_of_file(member, raw_shape, most_bytes)
    if not frames:
        raise InputError(name_of(source, role), "holds no depth maps")
    return frames


def _co3d_details(path: Any) -> tuple[float, Path | None, Path | None]:
    """A depth map's scale, annotations and mask, if it lies in CO3D's layout."""
    sequence = Path(path).absolute().parent.parent
    annotations = co3d.annotations_of(sequence)
    for frame in co3d.sequence_frames(sequence) if annotations.is_file() else ():
        if frame.depth and Path(frame.depth.path).name == Path(path).name:
            mask = frame.depth.mask_path and sequence.parent.parent / frame.depth.mask_path
            return frame.depth.scale_adjustment, annotations, mask or None
    return 1.0, None, None


def _co3d_depth(frame: Frame) -> Map:
    stored = frame.open().rows()
    if stored.dtype != np.uint16:
        raise InputError(frame.name, "is not CO3D's 16-bit PNG")
    scale, _, mask = _co3d_details(frame.name)
    depth = stored.view(np.float16) * np.float32(scale)
    if mask:
        valid = read_png(mask)
        if valid.shape != depth.shape:
            raise InputError(mask, f"differs in size from {frame.name}")
        depth[valid == 0] = 0
    return Map(frame.name, depth)
