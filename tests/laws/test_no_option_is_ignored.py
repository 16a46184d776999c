"""Law 4: each option is used or refused, and it is there in the command, in Python and in TOML."""

import inspect
import json
import re
import shutil
import zlib
from functools import cache, partial
from pathlib import Path

import msgspec
import numpy as np
import pytest
from PIL import Image

from streameval import InputError, UsageError, run_batch
from streameval.batch.schema import RunTable
from streameval.cli.main import COMMANDS, streameval
from streameval.datasets.synthetic import write_cloud
from streameval.geometry.transforms import translation
from streameval.protocols.registry import PROTOCOLS, protocol_named
from tests.laws import stored
from tests.laws.camera_uses import ASPECTS, CAMERA_USES, SHAKEN, in_other_convention, with_override
from tests.laws.examples import (
    CAMERAS,
    DEPTHS,
    FACES,
    NAMES,
    POINT_MAPS,
    POINTS,
    SETTINGS,
    SHAPE,
    example,
    function_of,
    write_log,
    write_model,
)
from tests.support import writers

pytestmark = pytest.mark.usefixtures("few_samples")

# A trial is a value that must matter to the example as it is. Or it is a function of the example
# that gives `score` its arguments: the option, others that it needs, and inputs that it concerns.
# A switch or a choice needs no trial, since each of its values is tried.


def _points(case):
    return case.honest[0] if case.kind == "mesh" else case.honest


def _scale(case):
    """DTU's example is ten times as large, in millimetres."""
    return 10 if case.options.get("protocol") == "dtu" else 1


def _mesh(case, **options):
    if case.kind == "prediction":  # which is fused to one
        return options
    writers.write_mesh(path := case.new_path(".ply"), _points(case), FACES)
    spacing = {"sample_spacing": 0.1} if case.command == "multiview" else {}
    return {"estimate": path} | spacing | options


def _cloud_of(side, case, path):
    """Arguments that put a cloud in the place of one side."""
    if side == "reconstruction":
        return {"estimate": path}
    if case.truth.suffix == ".mlp":
        project = case.truth.with_name(case.new_path(".mlp").name)
        project.write_text(re.sub(r"scan.\.ply", path.as_posix(), case.truth.read_text()))
        return {"truth": project} | ({"estimate": CAMERAS[:2]} if case.kind == "cameras" else {})
    return {"truth": shutil.move(path, case.truth.with_suffix(path.suffix))}


def _columns(side, case):
    np.savetxt(path := case.new_path(".xyz"), _scale(case) * np.c_[POINTS + 0.004, POINTS])
    return _cloud_of(side, case, path) | {f"{side}_columns": "a,b,c,x,y,z"}


def _classes(side, case):
    classes = 1 + np.arange(len(POINTS)) % 2
    writers.write_las(path := case.new_path(".las"), _scale(case) * POINTS, classification=classes)
    return _cloud_of(side, case, path) | {f"{side}_classes": 2}


def _aligned(case, **options):
    models = (write_model(case.new_path(), poses) for poses in (SHAKEN, CAMERAS))
    return dict(zip(("cameras", "truth_cameras"), models, strict=True)) | options


def _frames_of_cameras(case):
    own = write_log(case.new_path(".log"), SHAKEN[::2])
    return _aligned(case, cameras=own, frames="::2")


def _confident(case, **options):
    points = _scale(case) * POINTS[:1600].reshape(1, 40, 40, 3)
    confidence = np.random.default_rng(0).uniform(1, 3, points.shape[:3])
    np.savez(path := case.new_path(".npz"), world_points=points, world_points_conf=confidence)
    return {"estimate": path} | options


def _drifted(case):
    points = 1.02 * (case.perfect[0] if case.kind == "mesh" else case.perfect)
    return {"estimate": (points, FACES) if case.kind == "mesh" else points}


def _crop(case):
    polygon = np.array([[0, 0, 0], [9, 0, 0], [0, 9, 0]])
    volume = {"orthogonal_axis": "Z", "axis_min": 0, "axis_max": 99}
    path = case.new_path(".json")
    path.write_text(json.dumps(volume | {"bounding_polygon": polygon.tolist()}))
    return {"crop": path}


def _seen(case, **options):
    return {"seen_by": write_model(case.new_path(), CAMERAS[:3])} | options


def _in_two_layers(case):
    write_cloud(path := case.new_path(".ply"), [POINTS, 1.5 * POINTS])
    return _seen(case, estimate=path, occlusion=EACH)


def _without_sizes(case):
    path = stored.write_cameras("tables", case.new_path(), CAMERAS)
    return {"estimate" if case.kind == "cameras" else "seen_by": path, "image_shape": SHAPE}


def _masks(case, **options):
    """DTU's are seen from above, at 10 pixels to a millimetre."""
    (folder := case.new_path() / "mask").mkdir(parents=True)
    if case.kind == "cameras":
        Image.new("L", SHAPE[::-1]).save(folder / "000000.jpg.png")
    else:
        projection = [[10, 0, 0, 800], [0, 10, 0, 600], [0, 0, 0, 1], [0, 0, 0, 1]]
        np.savez(folder.with_name("cameras.npz"), world_mat_0=projection, scale_mat_0=np.eye(4))
        Image.fromarray(np.indices((1200, 1600))[1] > 800).save(folder / "000.png")
    return {"masks": folder} | options


def _occluded(case, **options):
    """By a mesh that lies before half of the surface."""
    nearer = POINTS - np.outer(POINTS[:, 0] > 0, [0, 0, 0.2])
    writers.write_mesh(path := case.new_path(".ply"), nearer, FACES)
    return {"occlusion_mesh": path, "image_shape": (240, 320)} | options


def _splats(case):
    vertices, faces = writers.grid_mesh(1, 0.4)
    writers.write_mesh(path := case.new_path(".ply"), vertices + np.array([0, 0, 1]), faces)
    return _occluded(case, occlusion_splats=path)


def _one_of_two(case, estimate=None):
    """Folders of items, of which the estimate lacks one."""
    ours, truth = case.new_path(), case.new_path()
    ours.mkdir()
    shutil.copy(
        path := case.file(case.honest if estimate is None else estimate), ours / f"a{path.suffix}"
    )
    source = case.truth if case.truth.is_dir() else case.truth.parent
    for name in "ab":
        shutil.copytree(source, truth / name, ignore=shutil.ignore_patterns("made*"))
        if case.command == "pointmap":
            stored.write_matrices(truth / name / "pose", CAMERAS)
    alone = {"truth_cameras": None} if case.command == "pointmap" else {}
    return {"estimate": ours, "truth": truth, "subset": True} | alone


def _saved(case, array):
    np.save(path := case.new_path(".npy"), array)
    return path


def _of_two_lengths(case):
    folders = {"estimate": case.new_path(), "truth": case.new_path()}
    for folder, rows in zip(folders.values(), (case.honest, case.perfect), strict=True):
        folder.mkdir()
        np.savetxt(folder / "a.txt", rows[:30])
        np.savetxt(folder / "b.txt", rows)
    return folders | {"pool_pairs": EACH}


def _stored_truth(case, suffix, maps=DEPTHS, **options):
    (truth := case.new_path()).mkdir()
    for number, depth in enumerate(maps):
        stored.MAP_FILES[suffix](truth / f"{number:06}{suffix}", depth.astype("f4"))
    return {"truth": truth} | options


def _pairing(case):
    if case.kind in ("cloud", "mesh"):
        names = [f"{number + 1:06}.jpg" for number in range(len(CAMERAS))]
        return _aligned(case, cameras=write_model(case.new_path(), SHAKEN, names), pairing="index")
    if case.kind == "trajectory":
        return {"estimate": case.honest + 0.03 * np.eye(8)[0], "pairing": "index"}
    (ours := case.new_path()).mkdir()
    for number, values in enumerate(case.honest, 1):
        np.save(ours / f"{number:06}.npy", values)
    return {"estimate": ours, "pairing": "index"}


def _gaps(case, **options):
    return {"estimate": np.where(np.indices(SHAPE)[1] < 8, np.inf, case.honest)} | options


def _negative_fit(case):
    depths = np.broadcast_to(np.geomspace(0.5, 20, SHAPE[1]), DEPTHS.shape)
    inverse = 1 / depths
    inverse[:, 0, -1] = -0.5
    options = {
        "align": "least-squares-inverse",
        "prediction_kind": "inverse-depth",
        "clip_min": 0.1,
    }
    return _stored_truth(case, ".npy", depths, estimate=inverse, negative_fit=EACH, **options)


def _overriding(side, aspect, case):
    uses = [it for it in CAMERA_USES if it.name == case.name and it.side == side]
    if uses:
        return with_override(aspect, case, uses[0])
    (maps := case.new_path() / "depth").mkdir(parents=True)  # a model's, beside its own cameras
    np.save(maps / "depths.npy", DEPTHS)
    return in_other_convention(aspect, side, maps.parent, SHAKEN)[1] | {"estimate": maps.parent}


EACH = object()  # stands for all values of a switch or a choice
_SIDES = "reconstruction", "truth"
_IN_TWO_FOLDERS = [f"{'ab'[n % 2]}/{n}.jpg" for n in range(len(CAMERAS))]
# By an option's name, after a command's where they differ.
TRIALS = {
    "tolerances": [0.0005, 0.015],
    "units": "cm",
    "reconstruction_units": "cm",
    "truth_units": "ft",
    **{f"{side}_columns": partial(_columns, side) for side in _SIDES},
    **{f"{side}_classes": partial(_classes, side) for side in _SIDES},
    **{f"{s}_{it}": partial(_overriding, s, it) for s in ("estimate", "truth") for it in ASPECTS},
    "transform": lambda case: {"transform": translation([0.02, 0, 0]), "cameras": None},
    "cameras": _aligned,
    "truth_cameras": lambda case: _aligned(
        case, truth_cameras=write_model(case.new_path(), SHAKEN)
    ),
    "frames": _frames_of_cameras,
    "min_confidence": partial(_confident, min_confidence=2),
    "confidence_percentile": partial(_confident, confidence_percentile=50),
    "icp": lambda case: _drifted(case) | {"icp": EACH},
    "crop": _crop,
    "crop_box": [0, 0, 0, 9, 9, 99],
    "mesh": partial(_mesh, mesh=EACH, sample_spacing=None),
    "sample_spacing": partial(_mesh, sample_spacing=0.07),
    "seed": lambda case: _mesh(
        case, seed=1, **{"sample_spacing": 0.1} if "tanks" in case.name else {}
    ),
    "voxel_size": 0.3,
    "beam_start_radius_meters": 0.02,
    "beam_divergence_halfangle_deg": 0.5,
    "tau": 0.02,
    "fusion_voxel_size": 0.03,
    "pose_step": 5,
    "max_distance": 0.03,
    "seen_by": _seen,
    "cull": partial(_seen, cull=EACH),
    "occlusion": _in_two_layers,
    "image_shape": _without_sizes,
    "masks": _masks,
    "mask_dilation": partial(_masks, mask_dilation=60),
    "subset": _one_of_two,
    "min_coverage": lambda case: (
        _one_of_two(case, _gaps(case)["estimate"]) | {"min_coverage": "dense"}
    ),
    "max_interpolation_timespan": 0.001,
    "dataset": partial(_stored_truth, suffix=".png", dataset="kitti"),
    "pose dataset": lambda case: (
        _overriding("truth", "format", case) | {"truth_format": None, "dataset": "bonn"}
    ),
    **dict.fromkeys(["depth frames", "pointmap frames", "pose frames"], "::2"),
    "pairing": _pairing,
    "min_depth": 1.9,
    "max_depth": 2.1,
    "truth_scale": 2,
    "estimate_scale": 2,
    "truth_shape": partial(_stored_truth, suffix=".raw", truth_shape=SHAPE),
    "prediction_window": lambda case: {
        "estimate": case.honest[:, :, 4:-4],
        "prediction_window": "crop",
    },
    "padded": lambda case: {"estimate": np.r_[case.honest, case.honest[:2]], "padded": True},
    "sparse": partial(_gaps, sparse=True),
    "resize": lambda case: {"estimate": case.honest[:, ::2, ::2], "resize": EACH},
    "prediction_scale": lambda case: {"prediction_scale": 2, "align": "none"},
    "prediction_kind": lambda case: {
        "estimate": 1 / case.honest,
        "prediction_kind": "inverse-depth",
    },
    "middle": lambda case: {"middle": EACH, "align": "median"},
    "negative_fit": _negative_fit,
    "clip_min": 1.9,
    "clip_max": 2.15,
    "average": lambda case: {"average": EACH, "max_depth": 2.1},
    "max_time_difference": lambda case: {
        "estimate": case.honest[::9] + np.c_[np.arange(0, 1500, 9) % 2 / 250, np.zeros((167, 7))],
        "max_time_difference": 0.001,
    },
    "group_by": lambda case: {
        "estimate": write_model(case.new_path(), SHAKEN, _IN_TWO_FOLDERS),
        "truth": write_model(case.new_path(), CAMERAS, _IN_TWO_FOLDERS),
        "group_by": "^.",
    },
    "groups": [0] * 700 + [1] * 800,
    "pairwise_frames": 20,
    "pool_pairs": _of_two_lengths,
    "truth_sequence": lambda case: {
        "estimate": case.file(case.honest[:2, 1:]),
        "truth": _saved(case, CAMERAS.reshape(-1, 2, 4, 4)),
        "truth_sequence": "3",
    },
    "intrinsics": [31, 31, 15.5, 11.5],
    "width": 56,
    "camera_frames": [1, 0, *range(2, len(CAMERAS))],
    "pointmap official_arithmetic": lambda case: {"official_arithmetic": True, "width": 70},
    "icp_distance": 0,
    "min_images": 5,
    "occlusion_mesh": _occluded,
    "occlusion_splats": _splats,
    "stereo": lambda case: {
        "estimate": np.array([translation([x, 0, 0]) for x in (0, 0.2)]),
        "stereo": "000000.jpg,000001.jpg",
    },
    "ground-truth transform": translation([0.3, 0, 0]),
}


def _choices(command, option):
    (field,) = (it for it in msgspec.structs.fields(SETTINGS[command]) if it.name == option)
    if field.default is False:
        return [False, True]
    schema = msgspec.json.schema(field.type)
    lists = [it["enum"] for it in schema.get("anyOf", [schema]) if "enum" in it]
    assert lists, f"{command}'s option {option} needs a trial in {__name__}"
    return lists[0]


def _trial(case, option):
    trial = TRIALS.get(f"{case.command} {option}", TRIALS.get(option, EACH))
    return trial(case) if callable(trial) else {option: trial}


def _outcome(case, arguments):
    """All that a call gives, less what merely repeats its arguments; or else its error."""
    try:
        result = case.score(**arguments)
    except (UsageError, InputError) as error:
        return error
    if case.kind == "cameras":
        written = sorted(filter(Path.is_file, Path(result.project).parents[1].rglob("*")))
        return str([zlib.crc32(path.read_bytes()) for path in written])
    repeated = {"settings", "inputs", "resources", "warnings", "name"}
    return json.dumps(_without(msgspec.to_builtins(result), repeated))


def _without(value, keys):
    if isinstance(value, dict):
        return {key: _without(inner, keys) for key, inner in value.items() if key not in keys}
    return [_without(inner, keys) for inner in value] if isinstance(value, list | tuple) else value


def _tried(case, option, arguments):
    """What each value gives that is not refused, and what the call gives without the option."""
    unset = _outcome(case, {name: it for name, it in arguments.items() if name != option})
    values = _choices(case.command, option) if arguments[option] is EACH else [arguments[option]]

    def is_refusal(outcome):
        if not isinstance(outcome, Exception) or str(outcome) == str(unset):
            return False
        return isinstance(outcome, UsageError) or option.replace("_", "-") in str(outcome)

    outcomes = (_outcome(case, arguments | {option: value}) for value in values)
    return [it for it in outcomes if not is_refusal(it)], unset


OPTIONS = [
    (name, option)
    for name in NAMES
    for option in SETTINGS[name.partition("/")[0]].__struct_fields__
    if option != "protocol"
]


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    return cache(lambda name: example(name, tmp_path_factory.mktemp("example")))


@pytest.mark.parametrize(("name", "option"), OPTIONS)
def test_an_option_is_used_or_refused(name, option, examples):
    case = examples(name)
    arguments = _trial(case, option)
    arguments["estimate"] = case.file(arguments.get("estimate", case.honest))
    outcomes, unset = _tried(case, option, arguments)
    if any(isinstance(it, Exception) for it in outcomes):
        # The recipe cannot take what the option concerns, so nothing is left but to refuse it.
        assert not _tried(case, option, {option: arguments[option]})[0], outcomes
    else:
        outcomes += [unset] * (arguments[option] is not EACH)
        assert len(set(outcomes)) == len(outcomes), "it changes nothing"


@pytest.mark.parametrize("name", [it for it in NAMES if it.startswith(("multiview", "distance"))])
def test_an_option_for_what_is_not_read_is_refused(name, examples):
    case = examples(name)
    idle = [{"frames": "::2"}, {"min_confidence": 2}, {"reconstruction_classes": 2}]
    idle += [{"reconstruction_columns": "z,y,x"}]
    idle += [{"estimate_axes": "opengl"}] * (case.kind != "prediction")
    idle += [_mesh(case, mesh="vertices", sample_spacing=0.1)]
    idle += [{"truth_axes": "opengl"}] * (name not in ("distance/replica", "distance/scannet"))
    taken = [it for it in idle if isinstance(_outcome(case, {"cameras": None} | it), str)]
    assert not taken


@pytest.mark.parametrize("option", ["min_depth", "max_depth", "intrinsics"])
def test_an_option_for_true_depth_is_not_lost_on_true_points(option, examples):
    case = examples("pointmap/pi3")
    inputs = {"truth": case.file(POINT_MAPS), "truth_cameras": None, "intrinsics": None}
    arguments = inputs | _trial(case, option)
    unset = _outcome(case, inputs)
    assert isinstance(unset, str) and _outcome(case, arguments) != unset


def _flags(command):
    """What the command line takes, less its choice of how to print."""
    parameters = streameval.get_command(None, command).params
    return {it.name: it for it in parameters if it.name != "as_json"}


@pytest.mark.parametrize("command", [*SETTINGS, "run"])
def test_every_flag_is_a_keyword_and_every_setting_a_flag(command):
    function = run_batch if command == "run" else function_of(command)
    assert set(_flags(command)) <= set(inspect.signature(function).parameters)
    assert command == "run" or set(SETTINGS[command].__struct_fields__) <= set(_flags(command))


@pytest.mark.parametrize("command", PROTOCOLS)
def test_every_flag_is_a_key_of_a_config(command):
    """Besides the two inputs, and the files that a command writes."""
    protocol, flags = protocol_named(command), list(_flags(command).values())[2:]
    keys = {*protocol.settings.__struct_fields__, *RunTable.__struct_fields__}
    keys |= {*protocol.scene_inputs, *protocol.method_inputs}
    assert {it.name for it in flags if it.metavar not in ("FILE", "DIR", "PREFIX")} <= keys


def test_every_command_is_known_to_the_laws():
    assert set(COMMANDS) - set(SETTINGS) == {"demo", "info", "run", "report", "pack", "compile"}
