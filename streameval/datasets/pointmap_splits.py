"""The sequences and key frames on which CUT3R and Pi3 score point maps."""

from streameval.datasets import dtu_splits, eth3d_splits
from streameval.datasets.split import Split

_SEVEN_SCENES = [
    f"{room}/seq-{number:02}"
    for room, numbers in {
        "chess": (3, 5),
        "fire": (3, 4),
        "heads": (1,),
        "office": (2, 6, 7, 9),
        "pumpkin": (1, 7),
        "redkitchen": (3, 4, 6, 12, 14),
        "stairs": (1, 4),
    }.items()
    for number in numbers
]
_NRGBD = [
    *["breakfast_room", "complete_kitchen", "green_room", "grey_white_room", "kitchen"],
    *["morning_apartment", "staircase", "thin_geometry", "whiteroom"],
]


def _split(dataset: str, sequences: list[str], stride: int) -> Split:
    """One width gives every method the same truth."""
    settings = {"dataset": dataset, "frames": f"::{stride}", "width": 518}
    return Split("pointmap", ("{scene}",), sequences=sequences, settings=settings)


SPLITS = {
    "7-scenes-sparse-pointmap": _split("7-scenes", _SEVEN_SCENES, 200),
    "7-scenes-dense-pointmap": _split("7-scenes", _SEVEN_SCENES, 40),
    "nrgbd-sparse-pointmap": _split("nrgbd", _NRGBD, 500),
    "nrgbd-dense-pointmap": _split("nrgbd", _NRGBD, 100),
    "dtu-pointmap": _split("dtu", dtu_splits.SPLITS["dtu-clouds"].scenes, 5),
    "eth3d-pointmap": _split("eth3d", eth3d_splits.SPLITS["eth3d-high-res"].scenes, 5),
}
