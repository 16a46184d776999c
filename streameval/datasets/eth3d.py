"""ETH3D's folders and splits."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from streameval.aliases import FilePath
from streameval.datasets.description import Preset
from streameval.errors import InputError
from streameval.formats.clouds.opening import READERS
from streameval.formats.files import files_in

PRESET = Preset(
    depth=("ground_truth_depth/dslr_images",),
    scale=1,
    limits={"midas": {"clip_max": 72}},
    poses=("dslr_calibration_undistorted", "dslr_calibration_jpg"),
)
EVALUATION_SCANS = ("dslr_scan_eval", "rig_scan_eval")
UNCUT_SCANS = ("scan_clean", "scan_raw")
VISIBLE, OCCLUDED = 255, 128  # in a stereo pair's mask


@dataclass(frozen=True)
class Split:
    protocol: str
    truths: tuple[str, ...]  # where the truth may lie under the root; the first that exists is used
    groups: dict[str, list[str]]
    archive_folder: str | None = None
    test_scenes: list[str] = field(default_factory=list)  # whose truth is not public

    @property
    def scenes(self) -> list[str]:
        return sorted({scene for scenes in self.groups.values() for scene in scenes})


def _scans(kind: str) -> tuple[str, ...]:
    # Archives unpacked together, each in a folder of its own, or as one for the whole split.
    parents = "", f"{{scene}}_{kind}_scan_eval/", f"multi_view_training_{kind}_scan_eval/"
    return tuple(f"{parent}{{scene}}/{kind}_scan_eval" for parent in parents)


def _pairs(**counts: tuple[int, str]) -> list[str]:
    return [
        f"{scene}_{number}{size}"
        for scene, (count, sizes) in counts.items()
        for number in range(1, count + 1)
        for size in sizes
    ]


SPLITS = {
    "eth3d-high-res": Split(
        "multiview",
        _scans("dslr"),
        {
            "indoor": [
                "delivery_area",
                "kicker",
                "office",
                "pipes",
                "relief",
                "relief_2",
                "terrains",
            ],
            "outdoor": ["courtyard", "electro", "facade", "meadow", "playground", "terrace"],
        },
        "high_res_multi_view",
        [
            *["botanical_garden", "boulders", "bridge", "door", "exhibition_hall", "lecture_room"],
            *["living_room", "lounge", "observatory", "old_computer", "statue", "terrace_2"],
        ],
    ),
    "eth3d-low-res": Split(
        "multiview",
        _scans("rig"),
        {"indoor": ["delivery_area", "terrains"], "outdoor": ["electro", "forest", "playground"]},
        "low_res_many_view",
        ["lakeside", "sand_box", "storage_room", "storage_room_2", "tunnel"],
    ),
    "eth3d-two-view": Split(
        "twoview",
        ("two_view_training_gt/{scene}/disp0GT.pfm", "{scene}/disp0GT.pfm"),
        {
            "indoor": _pairs(delivery_area=(3, "ls"), terrains=(2, "ls")),
            "outdoor": _pairs(
                electro=(3, "ls"),
                facade=(1, "s"),
                forest=(2, "s"),
                playground=(3, "ls"),
                terrace=(2, "s"),
            ),
        },
        "low_res_two_view",
        _pairs(
            lakeside=(1, "ls"),
            sand_box=(1, "ls"),
            storage_room=(3, "ls"),
            storage_room_2=(2, "ls"),
            tunnel=(3, "ls"),
        ),
    ),
    "eth3d-slam": Split("slam", ("training/{scene}", "{scene}"), {}),
}


def sequences_under(root: Path) -> list[str]:
    """The SLAM sequences that have been downloaded with their truth."""
    found = (path for part in ("training", "") for path in (root / part).glob("*/groundtruth.txt"))
    return sorted({path.parent.name for path in found})


def find_scans(truth: FilePath) -> str:
    """What TRUTH stands for: a folder's project, a scene's evaluation scans, or else itself."""
    if not os.path.isdir(truth):
        return os.fspath(truth)
    projects = [path.name for path in files_in(truth, [".mlp"])]
    kinds = [kind for kind in EVALUATION_SCANS if Path(truth, kind).is_dir()]
    found = kinds or projects
    if len(found) > 1:
        raise InputError(truth, f"holds both {' and '.join(found)}; name the one to score against")
    if found:
        return find_scans(os.path.join(truth, found[0]))
    uncut = [kind for kind in UNCUT_SCANS if Path(truth, kind).is_dir()]
    # ETH3D's own scans are no tiles: each is in its scanner's frame.
    is_eth3d = uncut or Path(truth).absolute().name in EVALUATION_SCANS + UNCUT_SCANS
    if not is_eth3d and files_in(truth, READERS):
        return os.fspath(truth)
    advice = f"; {uncut[0]} is not the benchmark's ground truth" if uncut else ""
    raise InputError(truth, f"holds no .mlp project, dslr_scan_eval or rig_scan_eval{advice}")


def find_calibration(scans: FilePath) -> str | None:
    """The camera poses that belong to a scene's evaluation scans."""
    folder = Path(scans).absolute().parent
    kind = "rig" if folder.name == "rig_scan_eval" else "dslr"
    found = (folder.with_name(f"{kind}_calibration_{end}") for end in ("undistorted", "jpg"))
    return next((str(path) for path in found if path.is_dir()), None) if folder.name else None
