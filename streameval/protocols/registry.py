"""The protocols by name, for batches and reports."""

from pkgutil import resolve_name

from streameval.protocols.declaration import Protocol

# Each is imported on first use, so that a batch of trajectories loads no compiler.
PROTOCOLS = {
    "multiview": "streameval.protocols.multiview.protocol:MULTIVIEW",
    "distance": "streameval.protocols.distance.protocol:DISTANCE",
    "twoview": "streameval.protocols.twoview.protocol:TWOVIEW",
    "slam": "streameval.protocols.slam.protocol:SLAM",
    "depth": "streameval.protocols.depth.protocol:DEPTH",
    "pose": "streameval.protocols.pose.protocol:POSE",
    "pointmap": "streameval.protocols.pointmap.protocol:POINTMAP",
}


def protocol_named(name: str) -> Protocol:
    protocol: Protocol = resolve_name(PROTOCOLS[name])
    return protocol
