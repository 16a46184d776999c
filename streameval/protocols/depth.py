"""Depth errors as E3D-Bench reports them, under robustmvd's, CUT3R's or MiDaS's rules."""

import math
import os
import queue
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from streameval.aliases import Array, FilePath
from streameval.datasets.folders import SINGLE, listing
from streameval.engine.budget import Memory, make_plan
from streameval.engine.session import Resources, Session
from streameval.engine.spool import Block, Spool
from streameval.errors import InputError
from streameval.lanes import LANES
from streameval.protocols import depth_kernels as kernels
from streameval.protocols.depth_fits import Fit, Pixels, fit_pixels
from streameval.protocols.depth_frames import Sources, View, sequences, views
from streameval.protocols.depth_reader import FrameReader
from streameval.protocols.previews import error_map, thumbnail_step
from streameval.protocols.settings import DepthSettings
from streameval.results import (
    Metric,
    Preview,
    Progress,
    Record,
    Result,
    Scores,
    mean_scores,
    name_of,
)

_DELTAS = ("delta_1_03", "delta_1_25", "delta_1_25_2", "delta_1_25_3")
_ERRORS = ("abs_rel", "sq_rel", "rmse", *_DELTAS, "log_rmse")  # in the order of their sums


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
        return {name: getattr(self, name) for name in (*_ERRORS, "coverage")}

    @classmethod
    def mean(cls, results: Sequence[Self]) -> Scores:
        """Sequences weigh by their frames or by their pixels, as `average` says."""
        by_frames = results[0].settings.average == "frames"
        weights = [result.scored_frames if by_frames else result.pixels for result in results]
        coverage = sum(r.pixels for r in results) / sum(r.truth_pixels for r in results)
        return mean_scores([result.scores() for result in results], weights) | {
            "coverage": coverage
        }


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
            result = _Sequence(session, settings, frames).result(sources, preview)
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


class _Frame(NamedTuple):
    known: int  # pixels with truth
    paired: int
    sums: Array  # for each of `_ERRORS`
    fit: Fit


class _Sequence:
    def __init__(self, session: Session, settings: DepthSettings, frames: list[View]) -> None:
        self._session, self._settings, self._views = session, settings, frames
        self._inverse = settings.align == "least-squares-inverse"
        self._range = np.float32(settings.min_depth or 0), np.float32(settings.max_depth or np.inf)

    def result(self, sources: Sources, preview: bool) -> DepthResult:
        name, truth = name_of(sources.predictions[0], "prediction"), name_of(sources.truth, "truth")
        whole = self._settings.align_per == "sequence" and self._settings.align != "none"
        frames = self._with_one_fit() if whole else self._with_a_fit_each()
        known, paired = sum(f.known for f in frames), sum(f.paired for f in frames)
        if not known:
            raise InputError(truth, "has no depth in the range that is scored")
        scored = [frame for frame in frames if frame.paired]
        if scored and all(frame.fit.correlation < -0.5 for frame in scored):
            cause = f"falls where the truth rises, so it is not {self._settings.prediction_kind}"
            raise InputError(name, f"{cause}; set --prediction-kind")
        means: Any = _figures(sum(frame.sums for frame in frames), paired)
        if scored and self._settings.average == "frames":
            means = mean_scores([_figures(frame.sums, frame.paired) for frame in scored])
        labelled = list(zip(self._views, frames, strict=True))
        empty = [
            view.layers[0][0].name for view, frame in labelled if frame.known and not frame.paired
        ]
        return DepthResult(
            inputs={"prediction": name, "truth": truth},
            warnings=(f"no prediction where there is truth in {listing(empty)}",) if empty else (),
            preview=self._preview(*max(labelled, key=lambda pair: pair[1].known))
            if preview
            else None,
            coverage=paired / known,
            pixels=paired,
            truth_pixels=known,
            scored_frames=len(scored),
            settings=self._settings,
            frames=tuple(_frame_errors(view.truth.name, frame) for view, frame in labelled),
            **means,
        )

    def _with_a_fit_each(self) -> list[_Frame]:
        session, spools = self._session, queue.SimpleQueue[Spool]()
        for waiting in range(min(session.plan.threads, len(self._views)), 0, -1):
            spools.put(session.spool(share=1 / waiting))

        def score(view: View) -> _Frame:
            spool = spools.get()
            try:
                spool.clear()
                pixels, known = self._pixels(spool, view)
                return self._errors(pixels, known, fit_pixels(pixels, self._settings))
            finally:
                spools.put(spool)

        session.expect(1)
        with session.phase("scoring"):
            return session.each(score, self._views, 1)

    def _with_one_fit(self) -> list[_Frame]:
        session, spool = self._session, self._session.spool()
        session.expect(1)
        with session.phase("reading"):
            frames = session.each(partial(self._pixels, spool), self._views, 0.6)
        with session.phase("fitting"):
            blocks = [block for pixels, _ in frames for block in pixels.blocks]
            fit = fit_pixels(Pixels(session, spool, blocks), self._settings)
        with session.phase("scoring"):
            return session.each(lambda frame: self._errors(*frame, fit), frames, 0.4)

    def _pixels(self, spool: Spool, view: View) -> tuple[Pixels, int]:
        """A frame's pixel pairs, and its number of pixels with truth."""
        reader = FrameReader(view, self._settings)

        def pair_up(rows: tuple[int, int]) -> tuple[Block, int]:
            ours, theirs = reader.read(rows)
            pairs = np.empty((2, len(theirs) + LANES), np.float32)
            paired, known = kernels.pair_up(ours, theirs, *self._range, self._inverts, *pairs)
            return spool.append(pairs[:, : paired + LANES]), known

        blocks, known = zip(*self._session.each(pair_up, reader.bands), strict=True)
        return Pixels(self._session, spool, list(blocks)), sum(known)

    @property
    def _inverts(self) -> bool:
        """Whether the prediction has to be inverted to be in the space of the fit."""
        return self._inverse != (self._settings.prediction_kind == "inverse-depth")

    def _aligned(self, values: Array, fit: Fit) -> Array:
        settings = self._settings
        low, high = (
            -np.inf if settings.clip_min is None else settings.clip_min,
            settings.clip_max or 1e30,
        )
        # A negative inverse depth ends far away in MiDaS, and at the near limit in robustmvd.
        least = -np.inf if settings.protocol == "sparse-view" else 1 / high
        depths = np.empty_like(values)
        with np.errstate(over="ignore"):
            kernels.align(
                values,
                np.array([fit.scale, fit.shift, least, low, high], np.float32),
                self._inverse,
                depths,
            )
        return depths

    def _errors(self, pixels: Pixels, known: int, fit: Fit) -> _Frame:
        def visit(x: Array, g: Array, count: int) -> Array:
            sums, ratios = np.zeros((len(_ERRORS), LANES)), np.empty_like(x)
            kernels.errors(self._aligned(x, fit), g, count, ratios, sums)
            logarithms = np.log(ratios[:count], out=ratios[:count])
            sums[-1, 0] = np.square(logarithms, out=logarithms).sum()
            return sums

        return _Frame(known, pixels.count, np.sum(pixels.each(visit), axis=(0, 2)), fit)

    def _preview(self, view: View, frame: _Frame) -> Preview:
        reader = FrameReader(view, self._settings)
        step, parts = thumbnail_step(reader.shape), []
        for rows in reader.bands:
            both = np.reshape(reader.read(rows), (2, -1, reader.shape[1]))
            parts.append(both[:, -rows[0] % step :: step, ::step].copy())
        ours, theirs = np.concatenate(parts, axis=1)
        with np.errstate(all="ignore"):
            depths = self._aligned((1 / ours if self._inverts else ours).ravel(), frame.fit)
            error = np.abs(depths.reshape(theirs.shape) / theirs - 1)
        caption = f"Relative error of {os.path.basename(view.truth.name)}, 0 to 10 %"
        return error_map(10 * error, (theirs > self._range[0]) & (theirs < self._range[1]), caption)


def _figures(sums: Any, count: int) -> Scores:
    if not count:
        return dict.fromkeys(_ERRORS)
    means = zip(_ERRORS, (sums / count).tolist(), strict=True)
    return {name: math.sqrt(mean) if name.endswith("rmse") else mean for name, mean in means}


def _frame_errors(name: str, frame: _Frame) -> FrameErrors:
    figures: Any = _figures(frame.sums, frame.paired)
    return FrameErrors(
        name=name,
        pixels=frame.paired,
        coverage=frame.paired / frame.known if frame.known else None,
        scale=frame.fit.scale,
        shift=frame.fit.shift,
        **{name: figures[name] for name in ("abs_rel", "delta_1_03", "delta_1_25", "rmse")},
    )
