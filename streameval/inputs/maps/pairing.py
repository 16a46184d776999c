"""The frames of one sequence, each prediction with its truth."""

import os
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, chain, islice
from typing import NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.errors import InputError
from streameval.formats.cameras.tables import read_times
from streameval.formats.maps.arrays import CONFIDENCE_NAMES, MAP_NAMES, MASK_NAMES
from streameval.formats.maps.opening import as_mask, open_maps
from streameval.formats.maps.stack import Frame, Stack
from streameval.inputs.frames.clocks import nearest
from streameval.inputs.frames.listing import Listing
from streameval.inputs.frames.pairing import SHIFTS, Pairing, pair_frames, says_nothing_of
from streameval.inputs.items import is_folder, name_list
from streameval.inputs.maps.decoding import decoded
from streameval.inputs.maps.sequences import MapSide, SequenceInputs
from streameval.inputs.maps.settings import FrameSettings
from streameval.inputs.maps.windows import aspect_warning
from streameval.inputs.options import PairBy
from streameval.settings import as_slice

_SAME_STAMP = 1e-5  # seconds: what rounding a time in a name may change


class Layer(NamedTuple):
    """One of the predictions whose weighted mean is a frame's."""

    prediction: Frame
    confidence: Frame | None


class FramePair(NamedTuple):
    layers: list[Layer]
    truth: Frame


class Maps:
    """The frames of one side, through all of its stacks."""

    def __init__(self, side: MapSide, settings: FrameSettings, names: tuple[str, ...]) -> None:
        self.name, self._paths = side.name, side.paths
        self.stacks = [
            open_maps(member, side.name, settings.truth_shape, names) for member in side.members
        ]
        self._starts = [0, *accumulate(stack.count for stack in self.stacks)]
        if not len(self):
            raise InputError(side.name, "holds no depth maps")

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, row: int) -> Frame:
        place = bisect_right(self._starts, row) - 1
        return Frame(self.stacks[place], int(row) - self._starts[place])

    def mask(self, masks: dict[int, Frame]) -> None:
        """From now on, these rows' frames have values only where their masks are true."""
        for place, (stack, start) in enumerate(zip(self.stacks, self._starts, strict=False)):
            own = tuple(masks.get(start + number) for number in range(stack.count))
            for mask in filter(None, own):
                if mask.stack.shape != stack.shape:
                    cause = f"has shape {mask.stack.shape}, but {stack.name} has {stack.shape}"
                    raise InputError(mask.name, cause)
            held = max((mask.stack.opening_bytes for mask in own if mask), default=0)
            stack = replace(stack, masks=own, opening_bytes=stack.opening_bytes + held)
            # The user has said which pixels count, so the archive's own mask is no longer a doubt.
            if stack.bare_mask:
                stack = replace(stack, bare_mask=None, warnings=())
            self.stacks[place] = stack

    def listing(self, numbered: bool = False) -> Listing:
        """Frames have names if they are in several files, or each in its own.

        If `numbered`, those without a name have their positions for numbers.
        """
        names = [os.path.basename(path) for path in self._paths]
        if len(names) > 1 and set(names) == {"depth.exr"}:  # MoGe's, in folders named by image
            names = [f"{os.path.basename(os.path.dirname(path))}.exr" for path in self._paths]
        are_named = len(set(names)) == len(self.stacks)
        if are_named and len(names) == len(self):
            return Listing(self.name, len(self), names)
        if are_named and len(names) > 1:
            stems = [os.path.splitext(name)[0] for name in names]
            files = zip(stems, self.stacks, strict=True)
            names = [f"{stem}[{n:09}]" for stem, stack in files for n in range(stack.count)]
            return Listing(self.name, len(self), names)
        numbers = np.arange(len(self)) if numbered else None
        return Listing(self.name, len(self), stated_numbers=numbers)


@dataclass(frozen=True)
class _LayerMaps:
    prediction: Maps
    confidence: Maps | None
    rows: Array  # for each true frame that is scored


class PairedFrames:
    """In the truth's order, or that of `frames`. Each is made when it is asked for."""

    def __init__(
        self, inputs: SequenceInputs, settings: FrameSettings, names: tuple[str, ...] = MAP_NAMES
    ) -> None:
        """`names` are looked for in archives."""
        self._settings, self._layers = settings, list[_LayerMaps]()
        self._pictures = inputs.pictures(settings)
        self.truth = Maps(inputs.truth, settings, names)
        data = settings.preset()
        self.truth.stacks = [decoded(stack, data) for stack in self.truth.stacks]
        self._truth_rows = np.zeros(1, np.int64)
        self.paired_by: PairBy = "index"
        for position, side in enumerate(inputs.predictions):
            trusted = inputs.confidences[position : position + 1]
            confidence = Maps(trusted[0], settings, CONFIDENCE_NAMES) if trusted else None
            self._add(Maps(side, settings, names), confidence)
        self.prediction = self._layers[0].prediction
        self.inputs = {"prediction": self.prediction.name, "truth": self.truth.name}
        if inputs.mask:
            self.inputs["mask"] = inputs.mask.name
            self._apply(inputs.mask)

    def __len__(self) -> int:
        return len(self._truth_rows)

    def __getitem__(self, number: int) -> FramePair:
        layers = []
        for layer in self._layers:
            row = layer.rows[number]
            confidence = layer.confidence[row] if layer.confidence else None
            layers.append(Layer(layer.prediction[row], confidence))
        return FramePair(layers, self.truth[self._truth_rows[number]])

    def rows_of(self, number: int) -> tuple[int, int]:
        """A pair's places among the frames of `prediction` and of `truth`."""
        return int(self._layers[0].rows[number]), int(self._truth_rows[number])

    def sides(self) -> Iterator[Maps]:
        """Those of which a pair opens one frame each."""
        yield self.truth
        for layer in self._layers:
            yield from filter(None, (layer.prediction, layer.confidence))

    def opening_bytes(self) -> int:
        """The most that one pair's files hold while they are open."""
        return sum(max(stack.opening_bytes for stack in side.stacks) for side in self.sides())

    def warnings(self) -> tuple[str, ...]:
        """What the files' headers give cause to say: one warning of each kind for each side."""
        of_files = (
            next((stack.warnings for stack in side.stacks if stack.warnings), ())
            for side in (self.prediction, self.truth)
        )
        pairs = (self[n] for n in range(len(self)) if self._settings.prediction_window is None)
        of_shapes = (aspect_warning(pair.layers[0].prediction, pair.truth) for pair in pairs)
        return tuple(dict.fromkeys(chain(*of_files, islice(filter(None, of_shapes), 1))))

    def nothing_to_score(self) -> InputError:
        where = f" and within {self.inputs['mask']}" if "mask" in self.inputs else ""
        return InputError(self.truth.name, f"has no depth in the range that is scored{where}")

    def replace_stacks(self, change: Callable[[Stack], Stack]) -> None:
        for side in dict.fromkeys(self.sides()):
            side.stacks = list(map(change, side.stacks))

    def moved_by_text_order(self) -> dict[int, int]:
        """If the model may have listed its images as text sorts them: for each pair whose
        prediction would then belong to another, that other pair.
        """
        estimate, truth = self.prediction.listing(), self.truth.listing()
        is_open = self._settings.pairing is None and self.paired_by in ("index", *SHIFTS)
        if not is_open or truth.text_order() is None or not says_nothing_of(estimate, truth):
            return {}
        try:
            rows = self._rows(self._pairing(estimate, truth, "text-order"))
        except InputError:
            return {}
        owners = {row: number for number, row in enumerate(rows.tolist())}
        return {
            number: owners[row]
            for number, row in enumerate(self._layers[0].rows.tolist())
            if owners.get(row, number) != number
        }

    def _add(self, prediction: Maps, confidence: Maps | None) -> None:
        if confidence and len(confidence) != len(prediction):
            cause = f"has {len(prediction)} frames, but {len(confidence)} confidence maps"
            raise InputError(prediction.name, cause)
        if confidence and len(self.truth) == 1:  # a stack of predictions of the one frame
            rows = np.arange(len(prediction))[:, None]
            self._layers += [_LayerMaps(prediction, confidence, row) for row in rows]
            return
        by = self._settings.pairing
        estimate, truth = prediction.listing(by == "number"), self.truth.listing()
        _refuse_unnumbered(estimate, truth, self._settings)
        pairing = self._through_pictures(estimate, truth) or self._pairing(estimate, truth, by)
        if len(pairing.missing):
            names = [os.path.basename(self.truth[row].name) for row in pairing.missing]
            advice = _advice(pairing, estimate.count == len(pairing.asked))
            raise InputError(prediction.name, f"has no prediction for {name_list(names)}; {advice}")
        self._truth_rows, self.paired_by = pairing.asked, pairing.by
        self._layers.append(_LayerMaps(prediction, confidence, self._rows(pairing)))

    def _apply(self, side: MapSide) -> None:
        """Masks pair with the truth as predictions do. A single one serves every frame."""
        masks, rows = Maps(side, self._settings, MASK_NAMES), self._truth_rows.tolist()
        masks.stacks = list(map(as_mask, masks.stacks))
        if len(masks) == 1 and not is_folder(side.source):
            self.truth.mask(dict.fromkeys(rows, masks[0]))
            return
        pairing = pair_frames(masks.listing(), self.truth.listing(), self._settings.frames)
        found = dict(zip(pairing.truth_rows.tolist(), pairing.estimate_rows.tolist(), strict=True))
        if names := [os.path.basename(self.truth[row].name) for row in rows if row not in found]:
            raise InputError(side.name, f"has no mask for {name_list(names)}")
        self.truth.mask({row: masks[found[row]] for row in rows})

    def _pairing(self, estimate: Listing, truth: Listing, by: PairBy | None) -> Pairing:
        frames, padded, data = self._settings.frames, self._settings.padded, self._settings.preset()
        return pair_frames(estimate, truth, frames, by, padded=padded, by_number=data.by_number)

    def _through_pictures(self, estimate: Listing, truth: Listing) -> Pairing | None:
        """For a prediction of the pictures, where the depth has its own times and its own gaps.

        A slice of frames then counts pictures, and only depth that has a picture is asked for.
        """
        if self._pictures is None or truth.stamps is None:
            return None
        times, frames = read_times(str(self._pictures)), self._settings.frames
        span = as_slice(frames) if isinstance(frames, str) else None
        every = np.arange(len(times))
        chosen = every[span or slice(None)]
        if estimate.stamps is not None:
            shown = nearest(times, estimate.stamps)
            if np.abs(times[shown] - estimate.stamps).max() > _SAME_STAMP:
                return None
        else:
            shown = every if estimate.count == len(every) else chosen
        if len(shown) != estimate.count:
            return None
        pictures = Listing(str(self._pictures), len(times), times=times)
        whole = pair_frames(pictures, truth, None if span else frames, "time")
        counts = np.isin(whole.estimate_rows, chosen)
        if not counts.any():
            raise InputError(truth.source, "has no depth for the pictures among --frames")
        own = np.full(len(times), -1)
        own[shown] = np.arange(len(shown))
        rows, true_rows = own[whole.estimate_rows[counts]], whole.truth_rows[counts]
        asked = whole.asked[np.isin(whole.asked, true_rows)]
        return Pairing("time", rows[rows >= 0], true_rows[rows >= 0], asked)

    def _rows(self, pairing: Pairing) -> Array:
        rows = np.zeros(len(self.truth), np.int64)
        rows[pairing.truth_rows] = pairing.estimate_rows
        return rows[pairing.asked]


def _refuse_unnumbered(estimate: Listing, truth: Listing, settings: FrameSettings) -> None:
    """A stack that is longer than its truth, as on KITTI, whose truth starts at frame 5."""
    if estimate.names or settings.pairing or settings.padded or settings.frames is not None:
        return
    if truth.numbers is None or truth.numbers.min() <= 1:
        return
    if estimate.count > truth.numbers.max():
        raise InputError(
            estimate.source,
            f"has {estimate.count:,} frames, and {truth.source} has {truth.count:,} from number "
            f"{truth.numbers.min()}; if the prediction starts at number 0, give --pairing number",
        )


def _advice(pairing: Pairing, is_as_long: bool) -> str:
    rows = np.unique(pairing.truth_rows)
    steps = set(np.diff(rows).tolist()) or {1}
    chosen = f"{rows[0]}:{rows[-1] + 1}" + f":{min(steps)}" * (steps != {1})
    advice = "to score only the others, " + (
        f"give --frames {chosen}" if len(steps) == 1 else "list them in --frames"
    )
    return advice + "; or if its frames are the truth's, one for one, --pairing index" * is_as_long
