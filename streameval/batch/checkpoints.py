"""A method whose name and path both hold a `*` stands for one method per match."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from streameval.batch.tables import Method, with_texts
from streameval.batch.templates import star_matches
from streameval.formats.files import natural_key


def is_glob(name: str, method: Method) -> bool:
    return "*" in name and "*" in method.path


def checkpoints(
    name: str, method: Method, folder: Path, scenes: Iterable[str]
) -> dict[str, Method]:
    """One that has not reached every scene yet lacks the others, and so has no mean."""
    template = method.path.replace("{method}", name)
    found = {scene: set(star_matches(folder, template, scene=scene)) for scene in scenes}
    methods = {}
    for match in sorted(set[str]().union(*found.values()), key=natural_key):
        table = with_texts(msgspec.structs.asdict(method), "*", match)
        table["without"] = [*method.without, *(s for s in scenes if match not in found[s])]
        methods[name.replace("*", match)] = Method(**table)
    return methods
