"""Who may be ranked, and the marks and notes that say why a method is not.

A rank needs the table's rules and enough coverage. A result's rules are its truth, and every
setting that does more than read or place an output.
"""

import hashlib
import math
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import compress, pairwise
from typing import Any, NamedTuple, TypeAlias

from streameval.formats.files import read_bytes
from streameval.inputs.frames.clocks import LEAST_POSES
from streameval.inputs.items import name_list
from streameval.protocols.registry import Protocol
from streameval.report.paths import relative_path
from streameval.results import Result
from streameval.settings import Settings

Rules: TypeAlias = dict[str, Any]
_SMALL_FILE = 1 << 20
_GRID = "grid (the setting `width` gives all methods one)"
_POSE_COUNTS = {"pose": "pairs", "slam": "images"}
MARKS = INCOMPLETE, OTHER_RULES, PUBLISHED = "†", "‡", "*"


def stated_rules(settings: Settings) -> Rules:
    own = settings.marked("per_method")
    rules = {name: getattr(settings, name) for name in settings.described() if name not in own}
    if "truth_units" in rules:  # `units` is a rule only as far as it reaches the truth
        rules.pop("units", None)
        units = rules["truth_units"] or getattr(settings, "units", None)
        rules["truth_units"] = None if units == "m" else units
    return rules


def rules_in_effect(protocol: Protocol, result: Any, identities: Mapping[str, str]) -> Rules:
    """`identities` stand in for paths. Without one, a path is taken as it resolves now."""
    rules = stated_rules(result.settings)
    if getattr(getattr(result, "truth", None), "states_units", False):
        rules["truth_units"] = None
    paths = _rule_paths(protocol, result)
    return rules | {name: identities.get(name) or os.path.realpath(paths[name]) for name in paths}


def file_identities(protocol: Protocol, result: Any, folder: str) -> dict[str, str]:
    """What tells apart the files among a result's rules, even after `folder` has moved."""
    paths = _rule_paths(protocol, result).items()
    return {name: _identity(path, folder) for name, path in paths}


def differences(rules: Rules, others: Rules) -> list[str]:
    return [name for name in rules | others if rules.get(name) != others.get(name)]


def _rule_paths(protocol: Protocol, result: Any) -> dict[str, str]:
    names = "truth", *protocol.scene_inputs
    inputs = {name: result.inputs[name] for name in names if name in result.inputs}
    return result.settings.paths_among(stated_rules(result.settings)) | inputs


def _identity(path: str, folder: str) -> str:
    """A small file is known by its content, so that a copy of a crop is the same crop."""
    if os.path.isfile(path) and os.path.getsize(path) < _SMALL_FILE:
        return hashlib.sha256(read_bytes(path)).hexdigest()
    return relative_path(os.path.realpath(path), os.path.realpath(folder))


class Entrant(NamedTuple):
    """A method's result on one scene."""

    result: Any
    rules: Rules


class Gap(NamedTuple):
    """A result that does not cover all of the truth."""

    coverage: float
    limit: float  # below which the method has no rank; 0 where the scores pay for the gap
    is_bound: bool = False  # the coverage is at most this

    @property
    def disqualifies(self) -> bool:
        return self.coverage < self.limit


@dataclass
class Standing:
    """What stands against a method, by scene."""

    other_rules: dict[str, list[str]] = field(default_factory=dict)  # the names that differ
    gaps: dict[str, Gap] = field(default_factory=dict)
    is_published: bool = False  # its figures are copied, and taken to be under the table's rules

    @property
    def is_ranked(self) -> bool:
        return not self.other_rules and not any(gap.disqualifies for gap in self.gaps.values())


def other_rules(
    entrants: Mapping[str, Entrant], stated: Mapping[str, list[str]]
) -> dict[str, list[str]]:
    """For one scene, the methods that are not under the table's rules, and what differs.

    `stated` has, for each method that was to be scored, the rules that it changed in the config.
    Those that changed none set the table's rules, even if their jobs failed.
    """
    followers = [method for method, changed in stated.items() if not changed] or list(stated)
    candidates = [entrants[method].rules for method in followers if method in entrants]
    if not candidates:
        return {method: stated[method] for method in entrants}
    usual = _most_usual(candidates)
    found = {
        method: sorted({name for rules in usual for name in differences(entrant.rules, rules)})
        for method, entrant in entrants.items()
    }
    peers = {method: entrants[method].result for method, names in found.items() if not names}
    found |= {method: [_GRID] for method in _on_other_grids(peers)}
    return {method: names for method, names in found.items() if names}


def gaps(
    entrants: Mapping[str, Entrant], outsiders: Collection[str], min_coverage: float | None
) -> dict[str, Gap]:
    """For one scene, the methods whose coverage is incomplete."""
    peers = [entrant.result for method, entrant in entrants.items() if method not in outsiders]
    found = {method: _gap(e.result, peers, min_coverage) for method, e in entrants.items()}
    return {method: gap for method, gap in found.items() if gap.coverage < 1}


def ranks(scores: Mapping[str, float], higher_is_better: bool) -> dict[str, int]:
    """Best first. 1 is best, and equal scores share a rank."""
    costs = {method: -score if higher_is_better else score for method, score in scores.items()}
    ordered = sorted(costs.values())
    return {
        method: 1 + ordered.index(costs[method]) for method in sorted(costs, key=costs.__getitem__)
    }


def _most_usual(candidates: list[Rules]) -> list[Rules]:
    """The likeliest to be the config's: one, or several if nothing decides between them.

    Methods far more often set an option that the config leaves alone than unset one.
    """

    def adds_to(rules: Rules, plainer: Rules) -> bool:
        values = [plainer.get(name) for name in differences(rules, plainer)]
        return bool(values) and all(value is None or value is False for value in values)

    plain = [a for a in candidates if not any(adds_to(a, b) for b in candidates)] or candidates
    most = max(map(plain.count, plain))
    return [rules for rules in plain if plain.count(rules) == most]


def _on_other_grids(results: Mapping[str, Any]) -> list[str]:
    """Denser clouds lie nearer to each other, so only point maps of one size compare.

    That is the commonest among the complete results, and none if two are equally common.
    """
    grids = {method: grid for method, result in results.items() if (grid := result.own_grid())}
    complete = [grid for method, grid in grids.items() if results[method].covered() == 1]
    counts = Counter(complete or grids.values())
    usual = [grid for grid, count in counts.items() if count == max(counts.values())]
    return [method for method, grid in grids.items() if [grid] != usual]


def _gap(result: Any, peers: list[Any], min_coverage: float | None) -> Gap:
    coverage, is_penalised = result.covered(), result.penalises_gaps()
    bound = _coverage_bound(result, peers)
    is_bound = bound < coverage or result.unrecorded_coverage() is not None
    coverage = min(coverage, bound)
    # With `subset`, each method chooses which of a folder's items it is scored on.
    if items := getattr(result, "items", None):
        offered = set(items).union(*(peer.items for peer in peers))
        coverage *= len(items) / len(offered)
        is_penalised &= len(items) == len(offered)
    limit = result.least_coverage() if min_coverage is None else min_coverage
    return Gap(coverage, 0 if is_penalised else limit, is_bound)


def _coverage_bound(result: Any, peers: list[Any]) -> float:
    """For trajectories that older releases scored. The truth has every pose that a peer paired.

    Format 2 took six poses for a whole run. Format 1 recorded no coverage, but its picture of the
    true path tells key frames from a lost track.
    """
    if not (poses := _poses(result)):
        return 1.0
    most = max(_poses(other) for other in [result, *peers])
    bound = poses / min(most, LEAST_POSES - 1)
    if result.unrecorded_coverage() is None:
        return bound
    longest = max(sum(_true_steps(other)) for other in [result, *peers])
    followed = sum(step for step in _true_steps(result) if step <= 2 * longest / LEAST_POSES)
    return min(bound, max(poses / most, followed / longest if longest else 0))


def _poses(result: Any) -> int:
    """How many a trajectory was compared at; 0 for other results."""
    field = _POSE_COUNTS.get(result.__struct_config__.tag)
    return getattr(result, field) if field else 0


def _true_steps(result: Any) -> list[float]:
    path = result.preview.lines.get("truth", []) if result.preview else []
    return [math.dist(*ends) for ends in pairwise(path)]


def marks(standing: Standing, scenes: tuple[str, ...]) -> str:
    """For a figure over these scenes."""
    is_incomplete = any(scene in standing.gaps for scene in scenes)
    has_other_rules = any(scene in standing.other_rules for scene in scenes)
    return "".join(compress(MARKS, [is_incomplete, has_other_rules, standing.is_published]))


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


def source_note(method: str, source: str) -> str:
    return f"{PUBLISHED} {method} was not scored here: its figures are from {source}"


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
