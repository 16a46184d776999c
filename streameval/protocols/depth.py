"""Depth errors as E3D-Bench reports them, under robustmvd's, CUT3R's or MiDaS's rules."""

import math
import os
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

from msgspec.structs import replace

from streameval.aliases import FilePath
from streameval.datasets.folders import SINGLE, listing
from streameval.engine.budget import Memory, make_plan
from streameval.engine.session import Resources, Session
from streameval.errors import InputError
from streameval.protocols.depth_frames import Sources, View, sequences, views
from streameval.protocols.depth_sequence import ERRORS, FrameSums, SequenceScorer
from streameval.protocols.depth_settings import DepthSettings
from streameval.results import (
    Metric,
    Progress,
    Record,
    Result,
    Scores,
    mean_scores,
    name_of,
)


class FrameErrors(Record, frozen=True, kw_only=True):
    name: str
    pixels: int
    coverage: float | None
    abs_rel: float | None
    delta_1_03: float | None
    delta_1_25: float | None
    rmse: float | None
    scale: float
    shift: float

    def scores(self) -> Scores:
        return {metric.name: getattr(self, metric.name) for metric in DepthResult.METRICS}


class DepthResult(Result, frozen=True, kw_only=True, tag="depth"):
    """Errors cover the pixels that have a prediction. For a folder of sequences, see `items`."""

    METRICS = (
        Metric("abs_rel", "AbsRel"),
        Metric("delta_1_03", "δ<1.03", True, True),
        Metric("delta_1_25", "δ<1.25", True, True),
        Metric("rmse", "RMSE (m)"),
        Metric("coverage", "Coverage", True, True),
    )

    abs_rel: float | None
    sq_rel: float | None
    rmse: float | None
    log_rmse: float | None
    delta_1_03: float | None
    delta_1_25: float | None
    delta_1_25_2: float | None
    delta_1_25_3: float | None
    coverage: float
    pixels: int  # with truth and prediction
    truth_pixels: int
    scored_frames: int
    settings: DepthSettings
    frames: tuple[FrameErrors, ...] = ()
    items: dict[str, "DepthResult"] = {}
    resources: Resources | None = None

    def scores(self) -> Scores:
        return {name: getattr(self, name) for name in (*ERRORS, "coverage")}

    @classmethod
    def mean(cls, results: Sequence[Self]) -> Scores:
        """Sequences weigh by their frames or by their pixels, as `average` says."""
        by_frames = results[0].settings.average == "frames"
        weights = [result.scored_frames if by_frames else result.pixels for result in results]
        coverage = sum(r.pixels for r in results) / sum(r.truth_pixels for r in results)
        means = mean_scores([result.scores() for result in results], weights)
        return means | {"coverage": coverage}


def evaluate_depth(
    prediction: Any,
    truth: Any,
    confidence: Any = None,
    *,
    memory: Memory = None,
    threads: int | None = None,
    scratch: FilePath | None = None,
    preview: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> DepthResult:
    """Score depth maps.

    Each input is a map, a stack or list of maps, a folder of them, or a folder of such folders.
    A map is a file, (height, width) depths or (height, width, 3) points in the camera's frame.
    If `confidence` is a list, `prediction` is a list of as many, and their weighted mean is
    scored. `options` are the fields of `DepthSettings`.
    """
    settings = DepthSettings.resolve(options)
    room = make_plan(memory, 1, scratch).arena_bytes // 2
    found, warnings = sequences(prediction, truth, confidence, settings)
    items = {}
    for number, (name, sources) in enumerate(found.items()):
        frames = views(sources, settings, room)
        plan = make_plan(memory, threads, scratch, max(view.opening_bytes for view in frames))
        with Session(plan, progress and partial(_overall, progress, number, len(found))) as session:
            result = _score(session, settings, sources, frames, preview)
        items[name] = replace(result, resources=session.resources())
    if SINGLE in items:
        return items[SINGLE].announced()
    results = list(items.values())
    means: Any = DepthResult.mean(results)
    return DepthResult(
        inputs={"prediction": name_of(prediction, "prediction"), "truth": os.fspath(truth)},
        warnings=warnings + tuple(text for result in results for text in result.warnings),
        pixels=sum(result.pixels for result in results),
        truth_pixels=sum(result.truth_pixels for result in results),
        scored_frames=sum(result.scored_frames for result in results),
        settings=settings,
        items=items,
        **means,
    ).announced()


def files_read(
    prediction: Any, truth: Any, settings: DepthSettings, confidence: Any = None
) -> list[str]:
    found = sequences(prediction, truth, confidence, settings)[0].values()
    return [name for sources in found for name in sources.files(settings)]


def _overall(progress: Progress, number: int, count: int, phase: str, share: float) -> None:
    progress(phase, (number + share) / count)


def _score(
    session: Session, settings: DepthSettings, sources: Sources, shown: list[View], preview: bool
) -> DepthResult:
    name, truth = name_of(sources.predictions[0], "prediction"), name_of(sources.truth, "truth")
    scorer = SequenceScorer(session, settings, shown)
    frames = scorer.frames()
    known, paired = sum(f.known for f in frames), sum(f.paired for f in frames)
    if not known:
        raise InputError(truth, "has no depth in the range that is scored")
    scored = [frame for frame in frames if frame.paired]
    if scored and all(frame.fit.correlation < -0.5 for frame in scored):
        cause = f"falls where the truth rises, so it is not {settings.prediction_kind}"
        raise InputError(name, f"{cause}; set --prediction-kind")
    means: Any = _figures(sum(frame.sums for frame in frames), paired)
    if scored and settings.average == "frames":
        means = mean_scores([_figures(frame.sums, frame.paired) for frame in scored])
    labelled = list(zip(shown, frames, strict=True))
    empty = [view.layers[0][0].name for view, f in labelled if f.known and not f.paired]
    fullest = max(labelled, key=lambda pair: pair[1].known)
    return DepthResult(
        inputs={"prediction": name, "truth": truth},
        warnings=(f"no prediction where there is truth in {listing(empty)}",) if empty else (),
        preview=scorer.preview(*fullest) if preview else None,
        coverage=paired / known,
        pixels=paired,
        truth_pixels=known,
        scored_frames=len(scored),
        settings=settings,
        frames=tuple(_frame_errors(view.truth.name, frame) for view, frame in labelled),
        **means,
    )


def _figures(sums: Any, count: int) -> Scores:
    if not count:
        return dict.fromkeys(ERRORS)
    means = zip(ERRORS, (sums / count).tolist(), strict=True)
    return {name: math.sqrt(mean) if name.endswith("rmse") else mean for name, mean in means}


def _frame_errors(name: str, frame: FrameSums) -> FrameErrors:
    figures: Any = _figures(frame.sums, frame.paired)
    return FrameErrors(
        name=name,
        pixels=frame.paired,
        coverage=frame.paired / frame.known if frame.known else None,
        scale=frame.fit.scale,
        shift=frame.fit.shift,
        **{name: figures[name] for name in ("abs_rel", "delta_1_03", "delta_1_25", "rmse")},
    )
