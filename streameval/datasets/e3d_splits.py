"""E3D-Bench's depth and pose data. It published no lists, so these follow the code it builds on.

Sparse-view depth has robustmvd's key views. Video depth and poses have MonST3R's sequences and
frames, and RealEstate10K has Pi3's. Where nobody published a choice, all that is on disk counts.
"""

from itertools import product
from typing import Any

from streameval.datasets.split import Split

_BONN = ["balloon2", "crowd2", "crowd3", "person_tracking2", "synchronous"]
_SINTEL = [
    *["alley_2", "ambush_4", "ambush_5", "ambush_6", "cave_2", "cave_4", "market_2", "market_5"],
    *["market_6", "shaman_3", "sleeping_1", "sleeping_2", "temple_2", "temple_3"],
]
_TUM = [
    f"{people}_{camera}"
    for people, camera in product(("sitting", "walking"), ("halfsphere", "rpy", "static", "xyz"))
]
_SCANNET = [f"scene{number:04}_00" for number in range(707, 807)]
_KITTI_ODOMETRY = [f"{number:02}" for number in range(11)]

_BONN_FOLDERS = "rgbd_bonn_{scene}", "rgbd_bonn_dataset/rgbd_bonn_{scene}"
_TUM_FOLDERS = ("rgbd_dataset_freiburg3_{scene}",)
_KITTI_FOLDERS = tuple(
    f"{parent}{part}/{{scene}}"
    for parent, part in product(("", "depth_completion_prediction/"), ("val", "train"))
)
_ANYWHERE = ("{scene}",)
_FLIGHTS = "Town*/*/height*"


def _sparse_view(dataset: str, truths: tuple[str, ...] = _ANYWHERE) -> Split:
    name = f"rmvd/data/sample_lists/{dataset.replace('-', '_')}.robustmvd.mvd.pickle"
    settings = {"protocol": "sparse-view", "dataset": dataset}
    return Split("depth", truths, settings=settings, list_file=f"robustmvd's {name}")


def _video(dataset: str, truths: tuple[str, ...], frames: str | None = None, **more: Any) -> Split:
    settings = {"protocol": "video", "dataset": dataset, "frames": frames}
    return Split("depth", truths, settings=settings, **more)


def _pose(dataset: str, truths: tuple[str, ...], frames: str | None = None, **more: Any) -> Split:
    return Split("pose", truths, settings={"dataset": dataset, "frames": frames}, **more)


SPLITS = {
    "dtu-sparse-view": _sparse_view("dtu"),
    "scannet-sparse-view": _sparse_view("scannet", ("{scene}", "scans/{scene}")),
    "kitti-sparse-view": _sparse_view("kitti", _KITTI_FOLDERS),
    "eth3d-sparse-view": _sparse_view("eth3d"),
    "tanks-and-temples-sparse-view": _sparse_view("tanks-and-temples"),
    "bonn-video": _video("bonn", _BONN_FOLDERS, "30:140", sequences=_BONN),
    "tum-dynamics-video": _video("tum-dynamics", _TUM_FOLDERS, sequences=_TUM),
    "kitti-video": _video("kitti", _KITTI_FOLDERS[::2], ":110", marker="proj_depth"),
    "pointodyssey-video": _video("pointodyssey", ("val/{scene}",), marker="depths"),
    "syndrone-video": _video("syndrone", _ANYWHERE, scene_glob=_FLIGHTS, marker="depth"),
    "sintel-video": _video("sintel", ("training/depth/{scene}",), sequences=_SINTEL),
    "co3dv2-pose": _pose("co3dv2", _ANYWHERE, scene_glob="*/*", marker="images"),
    "realestate10k-pose": _pose(
        "realestate10k",
        ("test/{scene}.txt",),
        list_file="Pi3's datasets/seq-id-maps/Re10K_relpose_seq-id-map_seed42.json",
    ),
    "scannet-pose": _pose(
        "scannet", ("{scene}", "scans_test/{scene}"), ":270:3", sequences=_SCANNET
    ),
    "adt-pose": _pose("adt", _ANYWHERE, marker="aria_trajectory.csv"),
    # MonST3R chooses TUM's frames by the images' times: `pose` finds its groundtruth_90.txt.
    "tum-dynamics-pose": _pose("tum-dynamics", _TUM_FOLDERS, sequences=_TUM),
    "kitti-odometry-pose": _pose(
        "kitti-odometry",
        ("poses/{scene}.txt", "dataset/poses/{scene}.txt"),
        sequences=_KITTI_ODOMETRY,
    ),
    "bonn-pose": _pose("bonn", _BONN_FOLDERS, "30:140", sequences=_BONN),
    "sintel-pose": _pose("sintel", ("training/camdata_left/{scene}",), sequences=_SINTEL),
    "acid-pose": _pose("acid", ("test/{scene}.txt",)),
    "syndrone-pose": _pose("syndrone", _ANYWHERE, scene_glob=_FLIGHTS, marker="camera"),
    "ultrra-pose": _pose("ultrra", _ANYWHERE, marker="*.json"),
}
