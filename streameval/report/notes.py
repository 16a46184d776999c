"""What tables say about their figures, and the marks that point there."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping

from streameval.inputs.items import name_list
from streameval.report.ranking import Gap, Standing
from streameval.results import Result

MARKS = INCOMPLETE, OTHER_RULES = "†", "‡"


def marks(standing: Standing, scenes: tuple[str, ...]) -> str:
    """For a figure over these scenes."""
    is_incomplete = any(scene in standing.gaps for scene in scenes)
    has_other_rules = any(scene in standing.other_rules for scene in scenes)
    return INCOMPLETE * is_incomplete + OTHER_RULES * has_other_rules


def of_benchmark(name: str, note: str) -> str:
    """A note that says whose it is. Its mark stays in front."""
    mark = note[:2] if note.startswith(MARKS) else ""
    return f"{mark}{name}: {note.removeprefix(mark)}" if name else note


def why_unranked(method: str, standing: Standing) -> Iterator[str]:
    if standing.other_rules:
        names = sorted({name for names in standing.other_rules.values() for name in names})
        yield (
            f"{OTHER_RULES} {method} has no rank: it was scored with a different "
            f"{', '.join(names)} on {name_list(list(standing.other_rules))}"
        )
    if short := {scene: gap for scene, gap in standing.gaps.items() if gap.disqualifies}:
        limit = max(gap.limit for gap in short.values())
        yield (
            f"{INCOMPLETE} {method} has no rank: its coverage is {_coverages(short)}, "
            f"and the config's min_coverage is {limit:g}"
        )


def lesser_gaps(method: str, standing: Standing) -> Iterator[str]:
    if gaps := {scene: gap for scene, gap in standing.gaps.items() if not gap.disqualifies}:
        yield f"{INCOMPLETE} {method} has incomplete coverage: {_coverages(gaps)}"


def warnings_of(results: Mapping[tuple[str, str], Result]) -> Iterator[str]:
    """Each once, with the jobs that gave it unless all did."""
    jobs = defaultdict[str, list[str]](list)
    for (method, scene), result in results.items():
        for warning in dict.fromkeys(result.warnings):
            jobs[warning].append(f"{method} on {scene}")
    for warning, names in jobs.items():
        yield warning if len(names) == len(results) else f"{name_list(names, 3)}: {warning}"


def _coverages(gaps: Mapping[str, Gap]) -> str:
    """The lowest first, and rounded down, so that none reads as complete or as the limit."""
    parts = []
    for scene, gap in sorted(gaps.items(), key=lambda item: item[1].coverage):
        percent = math.floor(1000 * gap.coverage + 1e-9) / 10
        parts.append(f"{'at most ' * gap.is_bound}{percent:g} % on {scene}")
    return name_list(parts)
