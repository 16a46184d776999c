"""Methods against scenes, with each protocol's own means."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from streameval.aliases import FilePath
from streameval.datasets.folders import listing
from streameval.errors import InputError, UsageError, suggestion
from streameval.protocols.registry import PROTOCOLS
from streameval.report import result_files as files
from streameval.report.result_files import Cost, JobFile, Manifest
from streameval.results import Metric, Result, Scores, headline

# A score's name and tolerance. Scores without one, or with the scene's own, have None.
Key = tuple[str, float | None]
ALL = "all"


@dataclass(frozen=True)
class Row:
    """A scene, or the mean over a group of scenes."""

    name: str
    scenes: tuple[str, ...]
    is_mean: bool


@dataclass
class Leaderboard:
    protocol: str
    methods: list[str]
    rows: list[Row]
    baseline: str | None
    results: dict[tuple[str, str], Result] = field(default_factory=dict)  # by method and scene
    values: dict[tuple[str, Row], dict[Key, float | None]] = field(default_factory=dict)
    costs: dict[tuple[str, Row], Cost] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, folder: FilePath, baseline: str | None = None) -> "Leaderboard":
        manifest = files.load(Path(folder, files.MANIFEST), Manifest)
        if manifest is None or manifest.protocol not in PROTOCOLS:
            raise InputError(
                folder, f"has no readable {files.MANIFEST}; `streameval run` writes it"
            )
        baseline = baseline or manifest.baseline
        if baseline is not None and baseline not in manifest.jobs:
            raise UsageError(
                f"no method is named {baseline!r}; {suggestion(baseline, manifest.jobs)}"
            )
        groups = manifest.groups | {ALL: manifest.scenes}
        rows = [Row(scene, (scene,), False) for scene in manifest.scenes]
        rows += [Row(name, tuple(scenes), True) for name, scenes in groups.items()]
        board = cls(manifest.protocol, list(manifest.jobs), rows, baseline)
        for method, entries in manifest.jobs.items():
            board._read_method(Path(folder), method, entries)
        board._note_differing_methods()
        return board

    @property
    def metrics(self) -> list[Metric]:
        """The protocol's headline scores, without those that no result has."""
        known = PROTOCOLS[self.protocol].result.METRICS
        present = {
            name for cell in self.values.values() for (name, _), v in cell.items() if v is not None
        }
        return [metric for metric in known if metric.name in present] or list(known[:1])

    def metric(self, name: str) -> Metric:
        known = {key[0]: Metric(key[0], key[0]) for cell in self.values.values() for key in cell}
        known |= {metric.name: metric for metric in self.metrics}
        if name not in known:
            raise UsageError(f"unknown metric {name!r}; {suggestion(name, known)}")
        return known[name]

    def tolerances(self, metric: Metric) -> list[float]:
        keys = {key for cell in self.values.values() for key in cell}
        return sorted(t for name, t in keys if name == metric.name and t is not None)

    def key(self, metric: Metric, tolerance: float | None = None) -> Key:
        known = self.tolerances(metric)
        if not known:
            return metric.name, None
        if tolerance is not None and tolerance not in known:
            raise UsageError(f"no result has the tolerance {tolerance:g}; they have {known}")
        return metric.name, known[headline(known)] if tolerance is None else tolerance

    def value(self, method: str, row: Row, key: Key) -> float | None:
        return self.values.get((method, row), {}).get(key)

    def difference(self, method: str, row: Row, key: Key) -> float | None:
        if self.baseline in (None, method):
            return None
        ours, theirs = self.value(method, row, key), self.value(self.baseline or "", row, key)
        return None if ours is None or theirs is None else ours - theirs

    def ranks(self, row: Row, metric: Metric, key: Key) -> dict[str, int]:
        """1 is best; equal scores share a rank, and a method without a score has none."""
        sign = -1 if metric.higher_is_better else 1
        scored = {m: sign * v for m in self.methods if (v := self.value(m, row, key)) is not None}
        return {m: 1 + sum(other < v for other in scored.values()) for m, v in scored.items()}

    def _read_method(self, folder: Path, method: str, entries: dict[str, files.Entry]) -> None:
        kind, lacking = PROTOCOLS[self.protocol].result, []
        for scene in self.rows[-1].scenes:
            path = files.job_path(folder, method, scene)
            stored = files.load(path, JobFile) if scene in entries else None
            if stored is None or stored.fingerprint != entries[scene].fingerprint:
                lacking.append(scene)
            elif stored.error is not None:
                self.notes.append(f"{method} failed on {scene}: {stored.error}")
            else:
                self.results[method, scene] = files.decoded(path, stored, kind)
        if lacking:
            self.notes.append(f"{method} has no current result for {listing(lacking)}")
        for row in self.rows:
            costs = [entries[scene].cost if scene in entries else Cost() for scene in row.scenes]
            seconds, memory = [cost.seconds for cost in costs], [cost.memory for cost in costs]
            self.costs[method, row] = Cost(_of_all(statistics.fmean, seconds), _of_all(max, memory))
            results = [self.results[method, s] for s in row.scenes if (method, s) in self.results]
            if len(results) < len(row.scenes):
                continue
            if differing := _differing_settings(results):
                self.notes.append(
                    f"{method} has no mean over {row.name}: its scenes differ in {differing}"
                )
            else:
                scores = kind.mean(results) if row.is_mean else results[0].scores()
                self.values[method, row] = _by_key(scores, results[0])

    def _note_differing_methods(self) -> None:
        firsts = {method: result for (method, _), result in reversed(self.results.items())}
        if differing := _differing_settings(list(firsts.values())):
            self.notes.append(f"the methods were scored with different {differing}")


def shared_settings(result: Any) -> dict[str, Any]:
    """The settings that must agree among results that are averaged."""
    own = result.settings.marked("per_scene")
    return {
        name: getattr(result.settings, name)
        for name in result.settings.described()
        if name not in own
    }


def _differing_settings(results: Sequence[Result]) -> str:
    settings = [shared_settings(result) for result in results] if len(results) > 1 else [{}]
    return ", ".join(n for n, value in settings[0].items() if any(s[n] != value for s in settings))


def _of_all(combine: Any, values: list[Any]) -> Any:
    return None if None in values else combine(values)


def _by_key(scores: Scores, result: Any) -> dict[Key, float | None]:
    tolerances = getattr(result.settings, "tolerances", None) or [None]
    values: dict[Key, float | None] = {}
    for name, score in scores.items():
        if isinstance(score, Sequence):
            values |= {(name, t): value for t, value in zip(tolerances, score, strict=True)}
        else:
            values[name, None] = score
    return values
