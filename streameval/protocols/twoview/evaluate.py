"""ETH3D's two-view protocol: disparity errors on all and on non-occluded pixels."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streameval.aliases import Array, Data, FilePath
from streameval.calls import takes
from streameval.datasets.eth3d import VISIBLE
from streameval.engine.runtime.workers import Workers
from streameval.formats.files import unchanged
from streameval.formats.outputs import Outputs
from streameval.inputs.items import (
    SINGLE,
    name_list,
    paths_among,
)
from streameval.pictures.disparities import THRESHOLDS, write_pictures
from streameval.pictures.previews import error_map, thumbnail_step
from streameval.protocols.twoview.pairs import find_pairs, read_pair
from streameval.protocols.twoview.result import Errors, TwoviewResult
from streameval.protocols.twoview.rivals import misreadings
from streameval.protocols.twoview.settings import TwoviewSettings
from streameval.results import Scores, name_of

_QUANTILES = {"a50": 0.5, "a90": 0.9, "a95": 0.95, "a99": 0.99}


class TwoviewCall(TwoviewSettings, frozen=True):
    estimate: Data
    truth: Data
    mask: Data | None = None
    pictures: FilePath | None = None
    error_pictures: bool = True
    threads: int | None = None
    preview: bool = False


@takes(TwoviewCall)
def evaluate_twoview(call: TwoviewCall, settings: TwoviewSettings) -> TwoviewResult:
    """Score a disparity map, or a folder of them.

    Maps are PFM, npy, KITTI's 16-bit PNG, or arrays. `mask` is 255 (or True) where both cameras
    see a pixel, and defaults to the `mask0nocc.png` beside the truth. `pictures` is a folder for
    the official pictures.
    """
    pairs, warnings = find_pairs(call.estimate, call.truth, call.mask, settings)

    def score(name: str) -> TwoviewResult:
        draw = partial(
            write_pictures, outputs, Path(call.pictures or "", name), call.error_pictures
        )
        return _score(pairs[name], settings, draw if call.pictures else None, call.preview)

    files = paths_among(pairs.values())
    with Outputs(files) as outputs, unchanged(files):
        if SINGLE in pairs:
            return score(SINGLE).announced()
        from streameval.engine.runtime.limits import thread_count

        with closing(Workers(thread_count(call.threads))) as workers:
            items = dict(zip(pairs, workers.each(score, pairs), strict=True))
    warnings += tuple(text for item in items.values() for text in item.warnings)
    if short := [name for name, item in items.items() if item.falls_short()]:
        warnings += (f"there is no mean, because of too little coverage in {name_list(short)}",)
    means = TwoviewResult.mean(list(items.values()))
    return TwoviewResult(
        inputs={
            "estimate": name_of(call.estimate, "estimate"),
            "truth": name_of(call.truth, "truth"),
        },
        warnings=warnings,
        non_occluded=_region(means, "non_occluded"),
        all=_region(means, "all"),
        settings=settings,
        items=items,
    ).announced()


def files_read(estimate: Any, truth: Any, settings: TwoviewSettings, mask: Any = None) -> list[str]:
    return paths_among(find_pairs(estimate, truth, mask, settings)[0].values())


def _score(
    inputs: tuple[Any, Any, Any],
    settings: TwoviewSettings,
    draw: Callable[..., None] | None,
    preview: bool,
) -> TwoviewResult:
    ours, theirs, mask = read_pair(*inputs)
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.where(np.abs(ours) <= ours.shape[1], ours - theirs, np.float32(np.nan))
    if draw:
        draw(ours, theirs, mask, errors)
    known, picture = np.isfinite(theirs), None
    if preview:
        thin = (slice(None, None, thumbnail_step(known.shape)),) * 2
        picture = error_map(np.abs(errors[thin]) / 2, known[thin], "Error, 0 to 2 px")
    roles = zip(("estimate", "truth", "mask"), inputs, strict=True)
    return TwoviewResult(
        inputs={role: name_of(source, role) for role, source in roles if source is not None},
        warnings=misreadings(name_of(inputs[0], "estimate"), ours, theirs),
        preview=picture,
        non_occluded=None if mask is None else _errors(errors[known & (mask == VISIBLE)]),
        all=_errors(errors[known]),
        settings=settings,
    )


def _errors(signed: Array) -> Errors:
    errors = np.sort(np.abs(signed[~np.isnan(signed)]))
    count = len(errors)
    figures: dict[str, Any] = dict.fromkeys(Errors.__struct_fields__)
    figures |= dict.fromkeys(THRESHOLDS, 1.0)
    figures["coverage"] = count / len(signed) if len(signed) else 1.0
    if count:
        wide = errors.astype(np.float64)
        figures |= {"avgerr": float(wide.mean()), "rms": float(np.sqrt(np.square(wide).mean()))}
        for name, size in THRESHOLDS.items():
            figures[name] = (count - int(wide.searchsorted(size, "right"))) / count
        for name, share in _QUANTILES.items():  # the official index is a float32 product
            figures[name] = float(errors[int(np.float32(count) * np.float32(share))])
    return Errors(**figures)


def _region(means: Scores, region: str) -> Errors | None:
    figures = {name: means[f"{region}_{name}"] for name in Errors.__struct_fields__}
    return None if figures["coverage"] is None else msgspec.convert(figures, Errors)
