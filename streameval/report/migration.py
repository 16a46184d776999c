"""Results of format 1, as today's format says the same. Files are never rewritten."""

from typing import Any


def from_format_1(result: dict[str, Any]) -> dict[str, Any]:
    """A trajectory's result stays without `coverage`, which only other results can bound."""
    command, settings = result["command"], result["settings"]
    changes: dict[str, Any] = {}
    if command == "depth":  # missing predictions were left out
        changes["settings"] = settings | {"sparse": True}
    if command == "slam" and not settings["official_arithmetic"]:
        from streameval.protocols.slam.evaluate import LEADERBOARD_NOTE

        changes["warnings"] = [*result["warnings"], LEADERBOARD_NOTE]
    if items := result.get("items"):
        changes["items"] = {name: from_format_1(item) for name, item in items.items()}
    return result | changes
