"""DTU's scans that papers report: MVSNet's 22 for clouds, and IDR's 15 for surfaces."""

from streameval.datasets.split import Split

_CLOUDS = 1, 4, 9, 10, 11, 12, 13, 15, 23, 24, 29, 32, 33, 34, 48, 49, 62, 75, 77, 110, 114, 118
_SURFACES = 24, 37, 40, 55, 63, 65, 69, 83, 97, 105, 106, 110, 114, 118, 122


def _split(scans: tuple[int, ...]) -> Split:
    folders = "Points/stl", "SampleSet/MVS Data/Points/stl"
    return Split(
        "distance",
        tuple(f"{folder}/stl{{number}}_total.ply" for folder in folders),
        sequences=[f"scan{number}" for number in scans],
        settings={"protocol": "dtu"},
    )


SPLITS = {"dtu-clouds": _split(_CLOUDS), "dtu-surfaces": _split(_SURFACES)}
