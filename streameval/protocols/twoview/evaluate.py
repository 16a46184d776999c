"""ETH3D's two-view protocol: disparity errors on all and on non-occluded pixels."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import msgspec
import numpy as np

from streameval.aliases import Array, Data, FilePath
from streameval.checks.disparities import check_disparity
from streameval.datasets.eth3d import VISIBLE
from streameval.engine.runtime.workers import Workers
from streameval.formats.maps.rasters import pfm_bytes
from streameval.formats.outputs import Outputs
from streameval.inputs.items import (
    name_list,
    paths_among,
)
from streameval.pictures.disparities import THRESHOLDS, write_pictures
from streameval.pictures.previews import error_map, thumbnail_step
from streameval.protocols.averaging import score_items
from streameval.protocols.batches import Batching, axes_before_maps
from streameval.protocols.registry import AS_SUBMITTED, Packer, Protocol
from streameval.protocols.twoview.pairs import (
    ARRAY_NAMES,
    StereoPair,
    find_pairs,
    read_estimate,
    read_pair,
)
from streameval.protocols.twoview.result import Errors, TwoviewResult
from streameval.protocols.twoview.settings import TwoviewSettings
from streameval.results import Preview, Scores, name_of
from streameval.settings import takes

if TYPE_CHECKING:
    from streameval.engine.runtime.budget import Plan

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
@Batching(("estimate", "truth", "mask"), axes_before_maps, ARRAY_NAMES, has_frames=False)
def evaluate_twoview(call: TwoviewCall, settings: TwoviewSettings) -> TwoviewResult:
    """Score a disparity map, or a folder of them.

    Maps are PFM, npy, KITTI's 16-bit PNG, or arrays. `mask` is 255 (or True) where both cameras
    see a pixel, and defaults to the `mask0nocc.png` beside the truth. `pictures` is a folder for
    the official pictures.
    """
    pairs = find_pairs(call.estimate, call.truth, call.mask, settings)
    files = paths_among(pairs)
    roles = {"estimate": call.estimate, "truth": call.truth}

    def score(name: str, pair: StereoPair) -> TwoviewResult:
        folder = Path(call.pictures or "", name)
        draw = partial(write_pictures, outputs, folder, call.error_pictures)
        return _score(pair, settings, draw if call.pictures else None, call.preview)

    average = partial(_average, names=list(pairs.by_name))
    with Outputs(files) as outputs:
        result = score_items(roles, pairs, files, score, average, partial(_each, call.threads))
    return result.announced()


def files_read(estimate: Any, truth: Any, settings: TwoviewSettings, mask: Any = None) -> list[str]:
    return paths_among(find_pairs(estimate, truth, mask, settings))


def _each(
    threads: int | None, score: Callable[[str], TwoviewResult], names: list[str]
) -> list[TwoviewResult]:
    from streameval.engine.runtime.limits import thread_count

    context = copy_context()  # which says whether a doubt stops the run
    with closing(Workers(thread_count(threads))) as workers:
        return workers.each(lambda name: context.copy().run(score, name), names)


def _average(results: list[TwoviewResult], names: Sequence[str] = ()) -> dict[str, Any]:
    names = names or [f"pair {number}" for number in range(len(results))]
    means = TwoviewResult.mean(results)
    short = [name for name, result in zip(names, results, strict=True) if result.falls_short()]
    no_mean = f"there is no mean, because of too little coverage in {name_list(short)}"
    return {
        "warnings": [no_mean] if short else [],
        "non_occluded": _region(means, "non_occluded"),
        "all": _region(means, "all"),
        "settings": results[0].settings,
    }


def _score(
    pair: StereoPair,
    settings: TwoviewSettings,
    draw: Callable[..., None] | None,
    preview: bool,
) -> TwoviewResult:
    estimate, truth, mask = read_pair(pair, settings)
    name = name_of(pair.estimate, "estimate")
    check_disparity(name, estimate, truth, settings.estimate_scale, settings.estimate_rows)
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.where(
            np.abs(estimate) <= estimate.shape[1], estimate - truth, np.float32(np.nan)
        )
    if draw:
        draw(estimate, truth, mask, errors)
    known, picture = np.isfinite(truth), None
    if preview:
        thin = (slice(None, None, thumbnail_step(known.shape)),) * 2
        picture = Preview(
            caption="",
            maps=(error_map(np.abs(errors[thin]), known[thin], "Error of disparity", "px"),),
        )
    roles = pair._asdict().items()
    return TwoviewResult(
        inputs={role: name_of(source, role) for role, source in roles if source is not None},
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


def _check(path: Path, options: Mapping[str, Any], plan: "Plan") -> None:
    read_estimate(path, TwoviewSettings.resolve(options))


def _write(
    inputs: Sequence[Path], options: Mapping[str, Any], plan: "Plan", file: IO[bytes]
) -> None:
    file.write(pfm_bytes(read_estimate(inputs[0], TwoviewSettings.resolve(options))))


PACKER = Packer(".pfm", ".zip", _check, _write)


TWOVIEW = Protocol(
    evaluate=evaluate_twoview,
    files_read=files_read,
    settings=TwoviewSettings,
    result=TwoviewResult,
    average=_average,
    scene_inputs=("mask",),
    runtime_files=AS_SUBMITTED,
    packer=PACKER,
)
