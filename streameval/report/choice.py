"""Which scores a report's tables show, and how."""

from dataclasses import dataclass
from typing import NamedTuple

from streameval.errors import UsageError, suggestion
from streameval.metrics import Metric
from streameval.report.benchmarks import Report
from streameval.report.leaderboard import Key, Leaderboard


class Score(NamedTuple):
    """A metric at one tolerance."""

    metric: Metric
    key: Key


@dataclass(frozen=True)
class Choice:
    metrics: tuple[str, ...] = ()  # by default, those of each benchmark's papers
    tolerances: tuple[float, ...] = ()  # by default, the nearest to 2 cm
    methods_in_rows: bool = True
    differences: bool = False  # from the baseline, beside each figure

    def check(self, report: Report) -> None:
        """Each metric and tolerance must be one of some benchmark."""
        names = dict.fromkeys(name for board in report.boards for name in board.score_names())
        for name in self.metrics:
            if name not in names:
                raise UsageError(f"unknown metric {name!r}; {suggestion(name, names)}")
        known = {t for b in report.boards for m in self._metrics(b) for t in b.tolerances(m)}
        for tolerance in self.tolerances:
            if known and tolerance not in known:
                raise UsageError(
                    f"no result has the tolerance {tolerance:g}; they have {sorted(known)}"
                )

    def scores(self, board: Leaderboard) -> list[Score]:
        """Empty if the benchmark has none of the metrics."""
        return [
            Score(metric, key)
            for metric in self._metrics(board)
            for key in self._keys(board, metric)
        ]

    def main_scores(self, board: Leaderboard) -> list[Score]:
        """For tables that have room for few: unless metrics were named, just the first."""
        scores = self.scores(board)
        return scores if self.metrics else [s for s in scores if s.metric == scores[0].metric]

    def _metrics(self, board: Leaderboard) -> list[Metric]:
        if self.metrics:
            known = board.score_names()
            return [board.metric(name) for name in dict.fromkeys(self.metrics) if name in known]
        return [metric for metric in board.metrics if not metric.is_detail] or board.metrics

    def _keys(self, board: Leaderboard, metric: Metric) -> list[Key]:
        known = board.tolerances(metric)
        chosen = [board.key(metric, t) for t in dict.fromkeys(self.tolerances) if t in known]
        return chosen or [board.key(metric)]
