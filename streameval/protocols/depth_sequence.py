"""Fitting the frames of one depth sequence to their truth, and summing their errors."""

import os
import queue
from functools import partial
from typing import NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.engine.session import Session
from streameval.engine.spool import Block, Spool
from streameval.lanes import LANES
from streameval.protocols import depth_kernels as kernels
from streameval.protocols.depth_fits import Fit, Pixels, fit_pixels
from streameval.protocols.depth_frames import View
from streameval.protocols.depth_reader import FrameReader
from streameval.protocols.depth_settings import DepthSettings
from streameval.protocols.previews import error_map, thumbnail_step
from streameval.results import (
    Preview,
)

_DELTAS = ("delta_1_03", "delta_1_25", "delta_1_25_2", "delta_1_25_3")
ERRORS = ("abs_rel", "sq_rel", "rmse", *_DELTAS, "log_rmse")  # in the order of their sums


class FrameSums(NamedTuple):
    known: int  # pixels with truth
    paired: int
    sums: Array  # for each of `ERRORS`
    fit: Fit


class SequenceScorer:
    def __init__(self, session: Session, settings: DepthSettings, frames: list[View]) -> None:
        self._session, self._settings, self._views = session, settings, frames
        self._inverse = settings.align == "least-squares-inverse"
        self._range = np.float32(settings.min_depth or 0), np.float32(settings.max_depth or np.inf)

    def frames(self) -> list[FrameSums]:
        whole = self._settings.align_per == "sequence" and self._settings.align != "none"
        return self._with_one_fit() if whole else self._with_a_fit_each()

    def _with_a_fit_each(self) -> list[FrameSums]:
        session, spools = self._session, queue.SimpleQueue[Spool]()
        for waiting in range(min(session.plan.threads, len(self._views)), 0, -1):
            spools.put(session.spool(share=1 / waiting))

        def score(view: View) -> FrameSums:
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

    def _with_one_fit(self) -> list[FrameSums]:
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
        low = -np.inf if settings.clip_min is None else settings.clip_min
        high = settings.clip_max or 1e30
        # A negative inverse depth ends far away in MiDaS, and at the near limit in robustmvd.
        least = -np.inf if settings.protocol == "sparse-view" else 1 / high
        depths = np.empty_like(values)
        with np.errstate(over="ignore"):
            parameters = np.array([fit.scale, fit.shift, least, low, high], np.float32)
            kernels.align(values, parameters, self._inverse, depths)
        return depths

    def _errors(self, pixels: Pixels, known: int, fit: Fit) -> FrameSums:
        def visit(x: Array, g: Array, count: int) -> Array:
            sums, ratios = np.zeros((len(ERRORS), LANES)), np.empty_like(x)
            kernels.errors(self._aligned(x, fit), g, count, ratios, sums)
            logarithms = np.log(ratios[:count], out=ratios[:count])
            sums[-1, 0] = np.square(logarithms, out=logarithms).sum()
            return sums

        return FrameSums(known, pixels.count, np.sum(pixels.each(visit), axis=(0, 2)), fit)

    def preview(self, view: View, frame: FrameSums) -> Preview:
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
