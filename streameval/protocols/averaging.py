"""Scoring one item, or each item of a folder and then their average."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from streameval.formats.files import unchanged
from streameval.inputs.items import SINGLE, Item, Items
from streameval.results import Progress, Result, name_of

Scored = TypeVar("Scored", bound=Result)


def score_items(
    roles: Mapping[str, Any],
    items: Items[Item],
    files: Iterable[str],
    score: Callable[[str, Item], Scored],
    average: Callable[[list[Scored]], dict[str, Any]],
    each: Callable[[Callable[[str], Scored], list[str]], Iterable[Scored]] = map,
) -> Scored:
    """`roles` are the user's two inputs, and `files` must not change meanwhile.

    `average` gives the fields of a folder's result that are the protocol's own, and any further
    `warnings`. `each` may score a folder's items side by side.
    """
    names = list(items.by_name)
    with unchanged(files):
        if names == [SINGLE]:
            return score(SINGLE, items.by_name[SINGLE])
        results = list(each(lambda name: score(name, items.by_name[name]), names))
    fields = average(results)
    warnings = [text for result in results for text in result.warnings]
    warnings = [*items.warnings, *warnings, *fields.get("warnings", ())]
    fields["warnings"] = tuple(dict.fromkeys(warnings))
    fields["inputs"] = {role: name_of(source, role) for role, source in roles.items()}
    fields["items"] = dict(zip(names, results, strict=True))
    return type(results[0])(**fields)


def overall(progress: Progress, number: int, count: int, phase: str, share: float) -> None:
    """Report the progress of item `number` as that of all `count`."""
    progress(phase, (number + share) / count)
