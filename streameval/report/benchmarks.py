"""A run's whole report: a leaderboard for each of its benchmarks."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from streameval.aliases import FilePath
from streameval.errors import UsageError, suggestion
from streameval.report import result_files as files
from streameval.report.leaderboard import Leaderboard
from streameval.report.notes import of_benchmark


@dataclass(frozen=True)
class Report:
    boards: list[Leaderboard]  # in the config's order; a plain config has one, without a name
    skipped: dict[str, str]  # the benchmarks that were not run, and why

    @classmethod
    def read(cls, folder: FilePath, baseline: str | None = None) -> "Report":
        index = files.load(Path(folder, files.MANIFEST), files.Index) or files.Index(
            benchmarks=[""]
        )
        report = cls([Leaderboard.read(folder, name) for name in index.benchmarks], index.skipped)
        if baseline is not None:
            if baseline not in report.methods:
                hint = suggestion(baseline, report.methods)
                raise UsageError(f"no method is named {baseline!r}; {hint}")
            for board in report.boards:
                board.baseline = baseline if baseline in board.methods else None
        return report

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(method for board in self.boards for method in board.methods))

    @property
    def rankings(self) -> dict[str, list[str]]:
        return {board.name: board.ranking for board in self.boards if board.name}

    @property
    def notes(self) -> list[str]:
        """Why a figure or a rank is missing."""
        skipped = [f"{', '.join(names)}: not run, as {why}" for why, names in self._by_cause()]
        return [of_benchmark(b.name, note) for b in self.boards for note in b.notes] + skipped

    @property
    def warnings(self) -> list[str]:
        """About the figures that are there."""
        return [of_benchmark(b.name, note) for b in self.boards for note in b.warnings]

    def _by_cause(self) -> Iterable[tuple[str, list[str]]]:
        causes: dict[str, list[str]] = {}
        for name, cause in self.skipped.items():
            causes.setdefault(cause, []).append(name)
        return causes.items()
