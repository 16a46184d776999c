"""ETH3D's four benchmarks: their scenes, and where each one's truth lies."""

from streameval.datasets.split import Split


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
    "eth3d-slam": Split("slam", ("training/{scene}", "{scene}"), marker="groundtruth.txt"),
}
