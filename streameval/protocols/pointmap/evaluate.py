"""E3D-Bench's reconstruction table, under Pi3's or CUT3R's rules."""

import math
from functools import partial
from typing import Any

from msgspec.structs import asdict, replace

from streameval.aliases import Data, FilePath
from streameval.checks.point_maps import check_point_maps
from streameval.compiled.ahead import compile_ahead
from streameval.engine.runtime.budget import Memory, make_plan
from streameval.engine.runtime.session import Session
from streameval.errors import UsageError
from streameval.formats.cameras.opening import trajectory_files
from streameval.formats.maps.arrays import POINT_NAMES
from streameval.inputs.items import SINGLE, Items
from streameval.inputs.maps.model_outputs import own_cameras, true_cameras
from streameval.inputs.maps.sequences import SequenceInputs, find_sequences
from streameval.inputs.options import CameraSettings
from streameval.protocols.averaging import overall, score_items
from streameval.protocols.batches import Batching, axes_before_maps
from streameval.protocols.pointmap.definition import score_scene
from streameval.protocols.pointmap.result import OneWay, PointmapResult
from streameval.protocols.pointmap.settings import PointmapSettings
from streameval.protocols.registry import Protocol
from streameval.results import Progress, is_path, mean_scores
from streameval.settings import takes
from streameval.sides.point_maps import PairedViews, paired_views


class PointmapCall(PointmapSettings, frozen=True):
    prediction: Data
    truth: Data
    truth_cameras: Data | None = None
    mask: Data | None = None
    memory: Memory = None
    threads: int | None = None
    scratch: FilePath | None = None
    preview: bool = False
    progress: Progress | None = None


def _undefined(**fields: Any) -> PointmapResult:
    nothing = OneWay(points=0, within=())
    return PointmapResult(**_both_ways(nothing, nothing), coverage=0.0, paired_frames=0, **fields)


@takes(PointmapCall)
@Batching(
    ("prediction", "truth", "truth_cameras", "mask"), axes_before_maps, POINT_NAMES, _undefined
)
def evaluate_pointmap(call: PointmapCall, settings: PointmapSettings) -> PointmapResult:
    """Score point maps by Acc, Comp and NC, after aligning them with the truth.

    Each input is (frames, height, width, 3) points in one world frame, a file or folder of such
    maps, depth maps that are stored with their cameras, or a folder of scenes. True depth may also
    come with `truth_cameras`, which are camera-to-world poses, and `intrinsics`. `mask` has the
    true pixels that count.
    """
    scenes = find_sequences(call.prediction, call.truth, None, settings, call.mask)
    if call.truth_cameras is not None and SINGLE not in scenes.by_name:
        raise UsageError("truth_cameras is for one scene; in a folder, each scene has its own")
    numbers = {name: number for number, name in enumerate(scenes.by_name)}
    reading = CameraSettings.among(settings)

    def score(name: str, inputs: SequenceInputs) -> PointmapResult:
        scaled = inputs.with_truth_scale(settings)
        views = paired_views(inputs, call.truth_cameras, scaled, reading)
        plan = make_plan(call.memory, call.threads, call.scratch, views.frames.opening_bytes())
        check_point_maps(views, scaled, reading)
        compile_ahead("pointmap", plan.helpers)
        report = call.progress and partial(overall, call.progress, numbers[name], len(numbers))
        with Session(plan, report) as session:
            result = _score(session, views, scaled, call.preview)
        return replace(result, resources=session.resources())

    roles = {"prediction": call.prediction, "truth": call.truth, "mask": call.mask}
    files = _files_of(scenes, call.truth_cameras, settings)
    return score_items(roles, scenes, files, score, _average).announced()


def files_read(
    prediction: Any,
    truth: Any,
    settings: PointmapSettings,
    truth_cameras: Any = None,
    mask: Any = None,
) -> list[str]:
    scenes = find_sequences(prediction, truth, None, settings, mask)
    return _files_of(scenes, truth_cameras, settings)


def _files_of(scenes: Items[SequenceInputs], cameras: Any, settings: PointmapSettings) -> list[str]:
    files = []
    for inputs in scenes.by_name.values():
        files += inputs.files(settings)
        poses = own_cameras(inputs.predictions[0]), true_cameras(inputs.truth, cameras, settings)
        files += [name for source in poses if is_path(source) for name in trajectory_files(source)]
    return list(dict.fromkeys(files))


def _score(
    session: Session, views: PairedViews, settings: PointmapSettings, preview: bool
) -> PointmapResult:
    pixels, alignment, warnings, measured = score_scene(session, views, settings, preview)
    name = views.frames.prediction.name
    warnings += alignment.warnings(name)
    if pixels.is_coarse:
        warnings += (
            f"{name}: its maps have too few pixels to stand for the truth, so they get no rank; "
            "--width scores every method at one size",
        )
    elif pixels.coverage < 1:
        warnings += (
            f"{name}: {100 * (1 - pixels.coverage):.3g} % of the true pixels have no predicted "
            "point, which may flatter Acc and NC; such a result gets no rank",
        )
    return PointmapResult(
        inputs=views.frames.inputs,
        warnings=views.warnings + warnings,
        preview=measured.preview,
        **_both_ways(measured.accuracy, measured.completeness),
        coverage=pixels.coverage,
        paired_frames=len(views.pairs),
        pairing=views.frames.paired_by,
        shape=pixels.shape,
        alignment=alignment,
        settings=settings,
    )


def _both_ways(accuracy: OneWay, completeness: OneWay) -> dict[str, Any]:
    def both(name: str) -> float | None:
        figures = getattr(accuracy, name), getattr(completeness, name)
        return None if None in figures else float(sum(figures)) / 2

    return {
        "reconstruction_to_truth": accuracy,
        "truth_to_reconstruction": completeness,
        "chamfer": both("mean"),
        "normal_consistency": both("normal_consistency"),
        "normal_consistency_median": both("normal_consistency_median"),
    }


def _average(results: list[PointmapResult]) -> dict[str, Any]:
    def mean(ways: list[OneWay]) -> OneWay:
        means: Any = mean_scores([asdict(way) for way in ways])
        return OneWay(**means | {"points": sum(way.points for way in ways), "discarded": 0})

    return {
        **_both_ways(
            mean([result.reconstruction_to_truth for result in results]),
            mean([result.truth_to_reconstruction for result in results]),
        ),
        "coverage": math.fsum(result.coverage for result in results) / len(results),
        "paired_frames": sum(result.paired_frames for result in results),
        "settings": results[0].settings,
    }


POINTMAP = Protocol(
    evaluate=evaluate_pointmap,
    files_read=files_read,
    settings=PointmapSettings,
    result=PointmapResult,
    streams=True,
    average=_average,
    scene_inputs=("truth_cameras", "mask"),
)
