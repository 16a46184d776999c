"""SynDrone: a JSON file for each image, with CARLA's position and angles."""

import msgspec
import numpy as np

from streameval.formats.files import read_json
from streameval.formats.poses.files import PoseFiles
from streameval.formats.poses.trajectory import Trajectory
from streameval.geometry.rotations import about_axis


class _Drone(msgspec.Struct):
    x: float
    y: float
    z: float
    pitch: float
    yaw: float
    roll: float


def claims(files: PoseFiles) -> bool:
    return files.suffix == ".json"


def read(files: PoseFiles) -> Trajectory:
    """CARLA's axes are left-handed (x forward, y right, z up); the world's y is flipped."""
    rows = np.array([msgspec.structs.astuple(read_json(path, _Drone)) for path in files.paths])
    pitch, yaw, roll = rows[:, 3:].T
    world_from_body = about_axis(2, yaw) @ about_axis(1, -pitch) @ about_axis(0, -roll)
    body_from_camera = np.array([[0, 0, 1], [1, 0, 0], [0, -1, 0]])
    flip = np.diag([1, -1, 1])
    rotations = flip @ world_from_body @ body_from_camera
    return Trajectory(files.name, rows[:, :3] @ flip, rotations, names=files.frame_names)
