"""Other readings of paired poses: quaternion order, direction, axes, and the order of frames."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, combinations, product
from typing import NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.checks.readings import AmbiguousInput, Margin, Reading, refuse_rivals
from streameval.errors import InputError, refuse_ambiguous
from streameval.formats.cameras.trajectory import Convention, Trajectory
from streameval.geometry.rotations import degrees_apart, degrees_of, nearest_rotation
from streameval.geometry.transforms import lengths, median, rms, transformed, umeyama
from streameval.inputs.cameras import PairedPoses, listing_of
from streameval.inputs.frames.pairing import SHIFTS, Pairing, pair_frames
from streameval.inputs.options import CameraSettings, PairingSettings

_SAMPLE_POSES = 16
_ENOUGH_POSES = 5  # with fewer, rotations alone fit by chance too often
_BAD_DEGREES, _BAD_PERCENT = 2.0, 10.0
_OTHER_SENSOR_DEGREES = 10.0
_LEAST_STRETCH = 0.01  # percent; above any rounding
_NOISE_DEGREES = 0.02  # of any truth
_PLAUSIBLE_TURN, _PLAUSIBLE_MOVE = 10.0, 40.0  # degrees; a rival that is further off is no cure
_LONG_ODDS = 3000
_CAUTION = 10  # longer still for a rare mistake, and for the five numbers that two views have
_FAR_BETTER = 5
_ANGLES = Margin(_BAD_DEGREES, _FAR_BETTER, "°")
_SHAPES = Margin(_BAD_DEGREES, 4 * _FAR_BETTER, " % of the path's size")
_STRETCHES = Margin(_LEAST_STRETCH, _FAR_BETTER, " % in the distances between cameras")
_MOST_STRIDES = 40
_OTHER_AXES = 45  # degrees
_ROBOT_AXES = "ros", "ned"
_CHOICES = {
    "quaternion": ("xyzw", "wxyz"),
    "direction": ("camera-to-world", "world-to-camera"),
    "axes": ("opencv", "opengl", *_ROBOT_AXES),
}


class Poses(NamedTuple):
    """As stored, under one reading."""

    estimate: Trajectory
    truth: Trajectory
    is_common: bool = True  # one mistake, and a usual one


Rival = Reading[Poses]


class _Motions(NamedTuple):
    """From each pose to each later one, in the frame of the earlier."""

    turns: Array
    moves: Array

    @classmethod
    def of(cls, poses: Trajectory) -> "_Motions":
        first, later = np.triu_indices(len(poses), 1)
        rotations = poses.matrices
        back, steps = (
            rotations[first].swapaxes(1, 2),
            poses.positions[later] - poses.positions[first],
        )
        return cls(back @ rotations[later], np.einsum("nij,nj->ni", back, steps))

    def axes(self) -> Array:
        """Of the turns, as long as twice the sines of their angles."""
        return (self.turns - self.turns.swapaxes(1, 2))[:, [2, 0, 1], [1, 2, 0]]


def spread_over(count: int) -> Array:
    return np.linspace(0, count - 1, min(count, _SAMPLE_POSES)).round().astype(np.int64)


def check_poses(paired: PairedPoses, settings: PairingSettings) -> None:
    """Stop if a convention or a pairing that `settings` leave open fits far better."""
    (estimate, truth), pairing = paired.stored, paired.pairing
    some = spread_over(len(pairing.truth_rows))
    sample = estimate[pairing.estimate_rows[some]], truth[pairing.truth_rows[some]]
    check_sample(*sample, settings, _other_pairings(estimate, truth, pairing, settings))


def check_sample(
    estimate: Trajectory,
    truth: Trajectory,
    settings: CameraSettings,
    other_pairings: Iterable[Rival] = (),
) -> None:
    """Stop if a sample of paired poses, as stored, fits far better when read another way."""
    if len(estimate) < 2:
        return
    turn, move = _errors(estimate, truth)
    has_turns = estimate.has_rotations and truth.has_rotations
    if turn + move > (_BAD_DEGREES if has_turns else _BAD_PERCENT):
        other_pairings = list(other_pairings)
        _refuse_misreadings(estimate, truth, settings, other_pairings, (turn, move))
    _refuse_neighbours(estimate, truth, other_pairings)


def _refuse_misreadings(
    estimate: Trajectory,
    truth: Trajectory,
    settings: CameraSettings,
    other_pairings: list[Rival],
    errors: tuple[float, float],
) -> None:
    turn, move = errors
    rivals = [*other_conventions(estimate, truth, settings), *other_pairings]
    judged = [(rival, *_errors(*rival.value[:2])) for rival in rivals]
    if not estimate.has_rotations or not truth.has_rotations:
        shapes = [(rival, shape) for rival, _, shape in judged]
        _refuse(estimate.name, move, shapes, _SHAPES)
        return
    if len(estimate) >= _ENOUGH_POSES:
        # On a straight path, some reading fits any direction by chance. Rotations are evidence.
        explaining = [(r, t, m) for r, t, m in judged if _explains(turn, t) and m < move + 10]
        _refuse(estimate.name, turn + move, [(r, t + m) for r, t, m in explaining], _ANGLES)
        _refuse(estimate.name, turn, [(r, t) for r, t, _ in explaining], _ANGLES)
    views = len(estimate)
    unlikely_by_chance = [
        (r, t + m) for r, t, m in judged if _odds(r, errors, (t, m), views) > _LONG_ODDS
    ]
    _refuse(estimate.name, turn + move, unlikely_by_chance, _ANGLES._replace(factor=1))
    if len(estimate) >= _ENOUGH_POSES and not settings.estimate_axes and not settings.truth_axes:
        _refuse_other_sensor(estimate, truth, turn, move)


def _refuse_neighbours(estimate: Trajectory, truth: Trajectory, pairings: Iterable[Rival]) -> None:
    """On an orbit, taking each frame for its neighbour turns the path and hardly changes its shape.

    A rival must beat the default's best pairs too, or it may only have missed a few stray poses.
    """
    best, usual = _stretches(estimate, truth)
    if usual > _LEAST_STRETCH:
        judged = [(rival, _stretches(*rival.value[:2])[1]) for rival in pairings]
        _refuse(estimate.name, usual, judged, _STRETCHES._replace(close=best))


def _stretches(estimate: Trajectory, truth: Trajectory) -> tuple[float, float]:
    """The first octile and the median of the errors in distances, in percent, scale aside."""
    if len(estimate) < 2 * _ENOUGH_POSES:
        return np.nan, np.nan
    first, later = np.triu_indices(len(estimate), 1)
    centres = estimate.standard().positions, truth.standard().positions
    with np.errstate(all="ignore"):
        own, true = (np.log(lengths(it[later] - it[first])) for it in centres)
        errors = np.sort(100 * np.abs(own - true - median(own - true)))
    return float(errors[len(errors) // 8]), median(errors)


def _explains(turn_error: float, rival_turn_error: float) -> bool:
    return turn_error > max(_BAD_DEGREES / 2, _FAR_BETTER * rival_turn_error)


def _odds(
    rival: Rival, errors: tuple[float, float], rival_errors: tuple[float, float], views: int
) -> float:
    """Against a rival fitting so much better by chance, from errors of rotation and of direction.

    Chance cuts an error of d dimensions to 1/k once in kᵈ times. A direction has two, since the
    path may be straight. A rotation has three, and further views add a little, being much alike.
    """
    if not (rival_errors[0] < _PLAUSIBLE_TURN and rival_errors[1] < _PLAUSIBLE_MOVE):
        return 0.0
    turn_gain, move_gain = np.add(errors, _NOISE_DEGREES) / np.add(rival_errors, _NOISE_DEGREES)
    odds = turn_gain ** min(views + 1, 5) / (_CAUTION if views == 2 else 1)
    if rival.value.is_common:
        return float(odds * move_gain**2)
    # With both sides inverted, cameras that hardly move get their directions from their rotations.
    return float(odds * min(move_gain, 1) ** 2 / _CAUTION)


def _refuse(source: str, error: float, judged: list[tuple[Rival, float]], margin: Margin) -> None:
    """For errors that are known, since several rules share them."""
    rivals = [Reading(it.description, it.option, found, it.default_option) for it, found in judged]
    refuse_rivals(source, Reading("as it stands", "", error), rivals, float, margin)


def _errors(estimate: Trajectory, truth: Trajectory) -> tuple[float, float]:
    """Median degrees between relative rotations, and between directions of travel.

    Without rotations: zero, and the error after a Sim(3) fit in percent of the path's size.
    """
    estimate, truth = estimate.standard(), truth.standard()
    with np.errstate(all="ignore"):
        if not estimate.has_rotations or not truth.has_rotations:
            return 0.0, _shape_error(estimate.positions, truth.positions)
        motions, true_motions = _Motions.of(estimate), _Motions.of(truth)
        turns = degrees_of(motions.turns.swapaxes(1, 2) @ true_motions.turns)
        return median(turns), median(degrees_apart(motions.moves, true_motions.moves))


def _shape_error(positions: Array, true_positions: Array) -> float:
    if len(positions) < 2 * _ENOUGH_POSES or not np.ptp(positions, axis=0).any():
        return np.nan
    aligned = transformed(umeyama(positions, true_positions, True), positions)
    size = rms(lengths(true_positions - true_positions.mean(axis=0)))
    return 100 * rms(lengths(aligned - true_positions)) / size if size else np.nan


def other_conventions(
    estimate: Trajectory | None, truth: Trajectory | None, settings: CameraSettings
) -> Iterator[Rival]:
    """For the estimate, for the truth, and for both. What an option sets is left alone.

    A side that is None has no poses in any rival.
    """
    sides = {"estimate": estimate, "truth": truth}
    poses = {role: it for role, it in sides.items() if it is not None}
    first = next(iter(poses))  # whose option insists on the default
    unchanged = dict.fromkeys(sides, poses[first][:0]) | poses
    free = [aspect for aspect in _CHOICES if not getattr(settings, f"{first}_{aspect}")]
    for roles in chain(combinations(poses, 1), combinations(poses, 2)):
        aspects = [
            aspect
            for aspect in free
            if not any(getattr(settings, f"{role}_{aspect}") for role in roles)
            and all(poses[role].depends_on(aspect) for role in roles)
            and not (aspect == "axes" and len(roles) == 2)
        ]
        for changes in _changes(poses[roles[0]].convention, aspects):
            changed = unchanged | {role: poses[role].read_as(**changes) for role in roles}
            words = " and ".join(f"{aspect} {value}" for aspect, value in changes.items())
            is_common = len(roles) == len(changes) == 1 and changes.get("axes") not in _ROBOT_AXES
            yield Reading(
                f"with the {' and '.join(roles)}'s {words}",
                " ".join(f"--{r}-{a} {value}" for r in roles for a, value in changes.items()),
                Poses(changed["estimate"], changed["truth"], is_common),
                " ".join(f"--{first}-{a} {getattr(poses[first].convention, a)}" for a in changes),
            )


def _changes(convention: Convention, aspects: list[str]) -> list[dict[str, str]]:
    """Every combination of other values, the smallest first. A robot's axes come alone."""
    choices = [dict.fromkeys([getattr(convention, a), *_CHOICES[a]]) for a in aspects]
    changes = (
        {
            a: value
            for a, value in zip(aspects, values, strict=True)
            if value != getattr(convention, a)
        }
        for values in product(*choices)
    )
    kept = (c for c in changes if len(c) == 1 or (c and c.get("axes") not in _ROBOT_AXES))
    return sorted(kept, key=len)


def _refuse_other_sensor(
    stored: Trajectory, stored_truth: Trajectory, turn: float, move: float
) -> None:
    """Two sensors on one body see the same motions, turned by the rotation between them."""
    estimate, truth = stored.standard(), stored_truth.standard()
    motions, true_motions = _Motions.of(estimate), _Motions.of(truth)
    moves, true_moves = (
        m.moves / (lengths(m.moves)[:, None] + 1e-300) for m in (motions, true_motions)
    )
    sensor = nearest_rotation(motions.axes().T @ true_motions.axes() + 0.1 * moves.T @ true_moves)
    angle = float(degrees_of(sensor))
    turned = _errors(replace(estimate, rotations=estimate.matrices @ sensor), truth)
    error = turn + move
    if (
        angle > _OTHER_SENSOR_DEGREES
        and _explains(turn, turned[0])
        and _FAR_BETTER * sum(turned) < error
    ):
        doubt = AmbiguousInput(
            estimate.name,
            f"is off by {error:.3g}°, but by {sum(turned):.3g}° once each pose is turned by the "
            f"same {angle:.0f}°: it has the axes of another sensor than the truth's; apply the "
            "calibration between the two, or insist with --estimate-axes "
            f"{stored.convention.axes}, if the two are in one place and you need only ATE",
        )
        refuse_ambiguous(doubt)


def _other_pairings(
    estimate: Trajectory,
    truth: Trajectory,
    pairing: Pairing,
    settings: PairingSettings,
) -> Iterator[Rival]:
    """An estimate may follow a plain sort, every k-th frame, or numbers with another start."""
    if settings.pairing or pairing.by == "time":
        return

    def rival(description: str, option: str, rows: Array, true_rows: Array) -> Rival:
        usable = np.flatnonzero(valid[0][rows] & valid[1][true_rows])
        some = usable[spread_over(len(usable))]
        insist = f"--pairing {pairing.by}"
        return Reading(
            description, option, Poses(estimate[rows[some]], truth[true_rows[some]]), insist
        )

    valid = estimate.is_valid(), truth.is_valid()
    listings = listing_of(estimate), listing_of(truth)
    is_counted = listings[0].counts_from(0)
    is_in_order = pairing.by == "index" or (is_counted and len(estimate) == len(truth))
    if is_in_order and listings[1].text_order() is not None:
        other = pair_frames(*listings, settings.frames, "text-order")
        description = "in the order in which the true names sort as text"
        yield rival(description, "--pairing text-order", other.estimate_rows, other.truth_rows)
    for by, shift in SHIFTS.items():
        if pairing.by in SHIFTS and by != pairing.by:
            with suppress(InputError):  # so shifted, no frame is left
                other = pair_frames(*listings, settings.frames, by)
                description = f"with its frame n as the true frame n{shift:+}".removesuffix("+0")
                yield rival(description, f"--pairing {by}", other.estimate_rows, other.truth_rows)
    numbers = listings[1].numbers
    if is_counted and pairing.by == "index" and numbers is not None:
        true_rows = pairing.asked[numbers[pairing.asked] < len(estimate)]
        if len(true_rows) > 2:
            yield rival("by its frame numbers", "--pairing number", numbers[true_rows], true_rows)
    if is_counted and settings.frames is None and len(estimate) > 2:
        rows = np.arange(len(estimate))
        for stride in range(2, min((len(truth) - 1) // rows[-1], _MOST_STRIDES) + 1):
            option = f"--frames :{stride * rows[-1] + 1}:{stride}"
            yield rival(f"as one true frame in {stride}", option, rows, stride * rows)


def differ_in_axes(paired: PairedPoses, true_from_own: Array) -> bool:
    """Whether one large turn takes each aligned camera to its true one."""
    turned = nearest_rotation(true_from_own[:3, :3]) @ paired.estimate.matrices
    true = paired.truth.matrices
    offsets = turned.swapaxes(1, 2) @ true
    offset, usual = (nearest_rotation(it.mean(axis=0)) for it in (offsets, true))
    scatter, spread = (median(degrees_of(m.T @ it)) for m, it in ((offset, offsets), (usual, true)))
    return bool(degrees_of(offset) > _OTHER_AXES and scatter < spread / 4)
