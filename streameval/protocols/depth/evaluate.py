"""Depth errors as E3D-Bench reports them, under robustmvd's, CUT3R's or MiDaS's rules."""

import dataclasses
import math
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from streameval.aliases import Data, FilePath
from streameval.checks.depth import RivalCheck
from streameval.engine.runtime.budget import Memory, make_plan
from streameval.engine.runtime.session import Session
from streameval.errors import InputError, UsageError
from streameval.formats.maps.arrays import MAP_NAMES
from streameval.inputs.items import Items, name_list
from streameval.inputs.maps.pairing import PairedFrames
from streameval.inputs.maps.sequences import SequenceInputs, find_sequences
from streameval.protocols.averaging import overall, score_items
from streameval.protocols.batches import Batching, axes_before_maps
from streameval.protocols.depth.result import DepthResult, FrameErrors
from streameval.protocols.depth.sequence import ERRORS, Counts, FrameSums, SequenceScorer
from streameval.protocols.depth.settings import DEPTH_PROTOCOLS, DepthSettings
from streameval.protocols.registry import Protocol
from streameval.results import Progress, Scores
from streameval.settings import takes
from streameval.sides.depth_maps import frame_bytes, regrouped

__all__ = ["DepthResult", "evaluate_depth", "files_read"]

# What is held to the end, however small the maps: for a file's header, and a frame's figures.
_FILE_BYTES, _FRAME_BYTES = 1536, 1024
_SPARE_BYTES = 8 << 20  # of a thread's share of the budget, which bands leave unused
_SMALL = 40_000  # pixels: on smaller maps, threads mostly queue for the interpreter


class DepthCall(DepthSettings, frozen=True):
    prediction: Data
    truth: Data
    confidence: Data | None = None
    also: Data | None = None
    mask: Data | None = None
    memory: Memory = None
    threads: int | None = None
    scratch: FilePath | None = None
    preview: bool = False
    progress: Progress | None = None


@takes(DepthCall)
@Batching(("prediction", "truth", "confidence", "also", "mask"), axes_before_maps, MAP_NAMES)
def evaluate_depth(call: DepthCall, settings: DepthSettings) -> DepthResult:
    """Score depth maps.

    Each input is a map, a stack or list of maps, a folder of them, or a folder of such folders.
    A map is a file, (height, width) depths or (height, width, 3) points in the camera's frame.
    `also` is another prediction of the same frames, or a list of others. `confidence` is then a
    list with one for each, and their weighted mean is scored.
    `mask` has the true pixels that count.
    """
    prediction = _with_others(call.prediction, call.also, call.confidence)
    sequences = find_sequences(prediction, call.truth, call.confidence, settings, call.mask)
    files = _files_of(sequences, settings)
    numbers = {name: number for number, name in enumerate(sequences.by_name)}
    held = _FILE_BYTES * len(files) - _SPARE_BYTES
    plan_holding = partial(make_plan, call.memory, call.threads, call.scratch)
    plan_holding(max(held, 0))  # refuses too many files before they are opened

    def score(name: str, inputs: SequenceInputs) -> DepthResult:
        nonlocal held
        pairs = PairedFrames(inputs, settings)
        if inputs.confidences and len(pairs[0].layers) == 1:
            raise UsageError("confidence needs also: it weighs several predictions of each frame")
        held += _FRAME_BYTES * len(pairs)
        report = call.progress and partial(overall, call.progress, numbers[name], len(numbers))
        plan = plan_holding(max(held, 0) + frame_bytes(pairs))
        if max(math.prod(stack.shape) for side in pairs.sides() for stack in side.stacks) < _SMALL:
            plan = dataclasses.replace(plan, threads=1)
        with Session(plan, report) as session:
            result = _score(session, inputs.with_truth_scale(settings), pairs, call.preview)
        return replace(result, resources=session.resources())

    roles = {"prediction": prediction, "truth": call.truth, "mask": call.mask}
    return score_items(roles, sequences, files, score, _average).announced()


def _with_others(prediction: Any, also: Any, confidence: Any) -> Any:
    others = also if isinstance(also, list | tuple) else [also]
    if also is None or not len(others):
        return prediction
    if not isinstance(confidence, list | tuple) or len(confidence) != 1 + len(others):
        raise UsageError("with --also, give one --confidence for each prediction")
    return [prediction, *others]


def files_read(
    prediction: Any,
    truth: Any,
    settings: DepthSettings,
    confidence: Any = None,
    also: Any = None,
    mask: Any = None,
) -> list[str]:
    prediction = _with_others(prediction, also, confidence)
    return _files_of(find_sequences(prediction, truth, confidence, settings, mask), settings)


def _files_of(sequences: Items[SequenceInputs], settings: DepthSettings) -> list[str]:
    return [path for inputs in sequences.by_name.values() for path in inputs.files(settings)]


def _score(
    session: Session, stated: DepthSettings, pairs: PairedFrames, preview: bool
) -> DepthResult:
    kind = "inverse-depth" if pairs.prediction.stacks[0].is_inverse else "depth"
    settings = stated.with_defaults(prediction_kind=kind)
    rivals = RivalCheck(pairs, stated, settings.prediction_kind == "inverse-depth")
    pairs.replace_stacks(partial(regrouped, session=session))
    scorer = SequenceScorer(session, settings, pairs, rivals)
    frames = scorer.frames()
    total = Counts(*map(sum, zip(*(frame.counts for frame in frames), strict=True)))
    if not total.known:
        raise pairs.nothing_to_score()
    _refuse_truth_past_the_clip(pairs.truth.name, rivals.typical_truth(), settings)
    warnings = rivals.refuse_rivals(is_metric=settings.align == "none")
    warnings += pairs.warnings() + _gap_warnings(pairs, frames, total)
    scored = [frame for frame in frames if frame.counts.scored]
    means: Any = _figures(sum(frame.sums for frame in frames), total.scored)
    if scored and settings.average == "frames":
        means = _mean_of_frames(scored)
    return DepthResult(
        inputs=pairs.inputs,
        warnings=warnings,
        preview=scorer.preview(frames) if preview else None,
        coverage=total.predicted / total.known,
        pixels=total.predicted,
        truth_pixels=total.known,
        scored_pixels=total.scored,
        scored_frames=len(scored),
        paired_frames=len(frames),
        pairing=pairs.paired_by,
        settings=settings,
        frames=tuple(_frame_errors(pairs[n].truth.name, frame) for n, frame in enumerate(frames)),
        **means,
    )


def _refuse_truth_past_the_clip(name: str, typical: float, settings: DepthSettings) -> None:
    """No prediction could score, and nobody has said that this is meant."""
    limit = DEPTH_PROTOCOLS[settings.protocol].get("clip_max")
    if settings.truth_scale is not None or limit is None or settings.clip_max != limit:
        return
    if typical > limit:
        raise InputError(
            name,
            f"has depths around {typical:.4g}, but predictions are clipped at {limit:g} m; "
            "if it is in millimetres, give --truth-scale 1000; if in metres, raise --clip-max",
        )


def _gap_warnings(pairs: PairedFrames, frames: list[FrameSums], total: Counts) -> tuple[str, ...]:
    empty = [
        n for n, frame in enumerate(frames) if frame.counts.known and not frame.counts.predicted
    ]
    names = [pairs[number].layers[0].prediction.name for number in empty]
    warnings = [f"no prediction where there is truth in {name_list(names)}"] * bool(names)
    if gaps := total.scored - total.predicted:
        warnings.append(
            f"{pairs.prediction.name}: {gaps:,} of {total.scored:,} pixels have no prediction and "
            "are scored as 0; --sparse leaves them out"
        )
    return tuple(warnings)


def _average(results: list[DepthResult]) -> dict[str, Any]:
    counts = "pixels", "truth_pixels", "scored_pixels", "scored_frames", "paired_frames"
    totals = {count: sum(getattr(result, count) for result in results) for count in counts}
    return {**DepthResult.mean(results), **totals, "settings": results[0].settings}


def _mean_of_frames(frames: list[FrameSums]) -> Scores:
    means = np.array([frame.sums for frame in frames]) / [[f.counts.scored] for f in frames]
    return {
        name: math.fsum(np.sqrt(column) if name.endswith("rmse") else column) / len(frames)
        for name, column in zip(ERRORS, means.T, strict=True)
    }


def _figures(sums: Any, count: int) -> Scores:
    if not count:
        return dict.fromkeys(ERRORS)
    means = zip(ERRORS, (sums / count).tolist(), strict=True)
    return {name: math.sqrt(mean) if name.endswith("rmse") else mean for name, mean in means}


def _frame_errors(name: str, frame: FrameSums) -> FrameErrors:
    figures: Any = _figures(frame.sums, frame.counts.scored)
    known, predicted, _ = frame.counts
    return FrameErrors(
        name=name,
        pixels=predicted,
        coverage=predicted / known if known else None,
        scale=frame.fit.scale,
        shift=frame.fit.shift,
        **{name: figures[name] for name in ("abs_rel", "delta_1_03", "delta_1_25", "rmse")},
    )


DEPTH = Protocol(
    evaluate=evaluate_depth,
    files_read=files_read,
    settings=DepthSettings,
    result=DepthResult,
    streams=True,
    average=_average,
    scene_inputs=("mask",),
    method_inputs=("confidence", "also"),
)
