"""ETH3D's two-view protocol: disparity errors on all and on non-occluded pixels."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from streameval.aliases import Array, FilePath
from streameval.datasets.folders import (
    SINGLE,
    Finder,
    first_match,
    listing,
    paired_items,
)
from streameval.errors import InputError
from streameval.formats.binary import numeric
from streameval.formats.files import files_in, suffix
from streameval.formats.images import read_png
from streameval.formats.maps import Map, open_map
from streameval.formats.outputs import Outputs
from streameval.protocols.previews import error_map, thumbnail_step
from streameval.protocols.settings import TwoviewSettings
from streameval.protocols.twoview_pictures import THRESHOLDS, VISIBLE, write_pictures
from streameval.results import Metric, Record, Result, Scores, is_path, mean_scores, name_of

_SUFFIXES = (".pfm", ".npy", ".npz", ".png")
_QUANTILES = {"a50": 0.5, "a90": 0.9, "a95": 0.95, "a99": 0.99}
_LEAST_COVERAGE = {"any": 0, "dense": 1, "90": 0.9, "80": 0.8, "50": 0.5}
_KITTI_SCALE = 256


class Errors(Record, frozen=True, kw_only=True):
    """Over the pixels that have an estimate; errors are in pixels, and None if there is none."""

    coverage: float
    bad_0_5: float | None
    bad_1_0: float | None
    bad_2_0: float | None
    bad_4_0: float | None
    avgerr: float | None
    rms: float | None
    a50: float | None
    a90: float | None
    a95: float | None
    a99: float | None


class TwoviewResult(Result, frozen=True, kw_only=True, tag="twoview"):
    """`non_occluded` needs a mask. For a folder, `items` has each pair, and these their means."""

    METRICS = (
        *(
            Metric(f"non_occluded_{name}", f"Bad {size:g}", True)
            for name, size in THRESHOLDS.items()
        ),
        Metric("non_occluded_avgerr", "Mean error (px)"),
        Metric("non_occluded_coverage", "Coverage", True, True),
        Metric("all_bad_1_0", "Bad 1, all pixels", True),
        Metric("all_avgerr", "Mean error, all pixels (px)"),
        Metric("all_coverage", "Coverage, all pixels", True, True),
    )

    non_occluded: Errors | None
    all: Errors | None
    settings: TwoviewSettings
    items: dict[str, "TwoviewResult"] = {}

    def scores(self) -> Scores:
        return {
            f"{region}_{name}": getattr(getattr(self, region), name, None)
            for region in ("non_occluded", "all")
            for name in Errors.__struct_fields__
        }

    def falls_short(self) -> bool:
        return self.all is None or self.all.coverage < _LEAST_COVERAGE[self.settings.min_coverage]

    @classmethod
    def mean(cls, results: Sequence[Self]) -> Scores:
        """Over pairs; as on the site, none unless every pair has the coverage asked for."""
        means = mean_scores([result.scores() for result in results])
        return dict.fromkeys(means) if any(map(cls.falls_short, results)) else means


def evaluate_twoview(
    estimate: Any,
    truth: Any,
    mask: Any = None,
    *,
    pictures: FilePath | None = None,
    error_pictures: bool = True,
    threads: int | None = None,
    preview: bool = False,
    **options: Any,
) -> TwoviewResult:
    """Score a disparity map, or a folder of them.

    Maps are PFM, npy, KITTI's 16-bit PNG, or arrays. `mask` is 255 (or True) where both cameras
    see a pixel, and defaults to the `mask0nocc.png` beside the truth. `pictures` is a folder for
    the official pictures. `options` are the fields of `TwoviewSettings`.
    """
    settings = TwoviewSettings.resolve(options)
    pairs, warnings = _pairs(estimate, truth, mask, settings)

    def score(name: str) -> TwoviewResult:
        ours, theirs, visibility = _read(*pairs[name])
        with np.errstate(invalid="ignore", over="ignore"):
            errors = np.where(np.abs(ours) <= ours.shape[1], ours - theirs, np.float32(np.nan))
        known = np.isfinite(theirs)
        if pictures:
            write_pictures(
                outputs,
                Path(pictures, name),
                ours,
                theirs,
                visibility,
                errors if error_pictures else None,
            )
        thin = (slice(None, None, thumbnail_step(known.shape)),) * 2
        roles = zip(("estimate", "truth", "mask"), pairs[name], strict=True)
        return TwoviewResult(
            inputs={role: name_of(source, role) for role, source in roles if source is not None},
            preview=error_map(np.abs(errors[thin]) / 2, known[thin], "Error, 0 to 2 px")
            if preview
            else None,
            non_occluded=None
            if visibility is None
            else _errors(errors[known & (visibility == VISIBLE)]),
            all=_errors(errors[known]),
            settings=settings,
        )

    with Outputs(files_read(estimate, truth, settings, mask)) as outputs:
        if SINGLE in pairs:
            return score(SINGLE).announced()
        from streameval.engine.limits import thread_count

        with ThreadPoolExecutor(thread_count(threads)) as pool:
            items = dict(zip(pairs, pool.map(score, pairs), strict=True))
    if short := [name for name, item in items.items() if item.falls_short()]:
        warnings += (f"there is no mean, because of too little coverage in {listing(short)}",)
    means = TwoviewResult.mean(list(items.values()))
    return TwoviewResult(
        inputs={"estimate": os.fspath(estimate), "truth": os.fspath(truth)},
        warnings=warnings,
        non_occluded=_region(means, "non_occluded"),
        all=_region(means, "all"),
        settings=settings,
        items=items,
    ).announced()


def files_read(estimate: Any, truth: Any, settings: TwoviewSettings, mask: Any = None) -> list[str]:
    pairs = _pairs(estimate, truth, mask, settings)[0].values()
    return [os.fspath(path) for pair in pairs for path in pair if is_path(path)]


def read_disparity(source: Any, role: str) -> Array:
    """float32, and not finite where there is no value."""
    name = name_of(source, role)
    stored = open_map(source) if is_path(source) else Map(name, numeric(source, name))
    if stored.has_points:
        raise InputError(name, "has three channels; a disparity map has one")
    values = stored.rows()
    if is_path(source) and suffix(source) == ".png":
        if values.itemsize != 2:
            raise InputError(
                name, "is an 8-bit PNG, such as a mask; disparity needs 16 bits or a PFM"
            )
        return np.where(values > 0, values / np.float32(_KITTI_SCALE), np.float32(np.inf))
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def _errors(signed: Array) -> Errors:
    errors = np.sort(np.abs(signed[~np.isnan(signed)]))
    count = len(errors)
    figures: dict[str, Any] = dict.fromkeys(Errors.__struct_fields__) | dict.fromkeys(
        THRESHOLDS, 1.0
    )
    figures["coverage"] = count / len(signed) if len(signed) else 1.0
    if count:
        wide = errors.astype(np.float64)
        figures |= {"avgerr": float(wide.mean()), "rms": float(np.sqrt(np.square(wide).mean()))}
        for name, size in THRESHOLDS.items():
            figures[name] = (count - int(wide.searchsorted(size, "right"))) / count
        for name, share in _QUANTILES.items():  # the official index is a float32 product
            figures[name] = float(errors[int(np.float32(count) * np.float32(share))])
    return Errors(**figures)


def _read(estimate: Any, truth: Any, mask: Any) -> tuple[Array, Array, Array | None]:
    ours, theirs = read_disparity(estimate, "estimate"), read_disparity(truth, "truth")
    if not np.isfinite(theirs).any():
        raise InputError(name_of(truth, "truth"), "has no finite disparity")
    visibility = None if mask is None else _read_mask(mask)
    for source, role, values in (estimate, "estimate", ours), (mask, "mask", visibility):
        if values is not None and values.shape != theirs.shape:
            sizes = ["×".join(map(str, shape[::-1])) for shape in (values.shape, theirs.shape)]
            raise InputError(
                name_of(source, role), f"is {sizes[0]} pixels, but the truth is {sizes[1]}"
            )
    if visibility is not None and (visibility == 0).any():
        # The mask is 0 exactly where the truth has no value.
        fits = [np.array_equal(np.isfinite(values), visibility > 0) for values in (ours, theirs)]
        if fits[0] and not fits[1] and np.isfinite(theirs[visibility == 0]).any():
            cause = (
                "fits the mask and the truth does not; are they swapped? The estimate comes first"
            )
            raise InputError(name_of(estimate, "estimate"), cause)
    return ours, theirs, visibility


def _read_mask(mask: Any) -> Array:
    name = name_of(mask, "mask")
    if is_path(mask):
        values = read_png(mask) if suffix(mask) != ".npy" else open_map(mask).rows()
    else:
        values = numeric(mask, name)
    if values.dtype == bool:
        return np.where(values, VISIBLE, 128)
    if values.size and (values.max() > VISIBLE or values.max() not in (0, 128, VISIBLE)):
        raise InputError(name, "is not a mask: expected 255 visible, 128 occluded and 0 no truth")
    return values


def _pairs(
    estimate: Any, truth: Any, mask: Any, settings: TwoviewSettings
) -> tuple[dict[str, tuple[Any, Any, Any]], tuple[str, ...]]:
    """Estimate, truth and mask by name."""

    def inside(folder: Path) -> Path | None:
        return first_match(folder, ["disp0GT.pfm"])

    def estimate_inside(folder: Path) -> Path | None:
        found = [path for path in files_in(folder, (".pfm", ".npy")) if path != inside(folder)]
        return found[0] if len(found) == 1 else None

    def mask_of(name: str, theirs: Any) -> Any:
        if mask is not None:
            return mask if name == SINGLE else Path(mask, f"{name}.png")
        return first_match(Path(theirs).parent, ["mask0nocc.png"]) if is_path(theirs) else None

    finders = Finder(_SUFFIXES, estimate_inside), Finder(_SUFFIXES, inside)
    pairs, warnings = paired_items(estimate, truth, *finders, settings.subset, "disparity maps")
    return {name: (*pair, mask_of(name, pair[1])) for name, pair in pairs.items()}, warnings


def _region(means: Scores, region: str) -> Errors | None:
    figures = {name: means[f"{region}_{name}"] for name in Errors.__struct_fields__}
    return None if figures["coverage"] is None else msgspec.convert(figures, Errors)
