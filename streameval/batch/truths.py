"""The one prepared truth that a worker's process keeps from a job to the next."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from streameval.errors import UsageError
from streameval.results import Result
from streameval.settings import Settings

if TYPE_CHECKING:
    from streameval.batch.jobs import Job
    from streameval.protocols.prepared import PreparedTruth


def form_of(truth: str, settings: Settings) -> str:
    """The same for jobs that can share a prepared truth."""
    from streameval.protocols.prepared import shaping_part

    return repr((truth, shaping_part(settings)))


class KeptTruth:
    """For one job at a time. A truth that the next job cannot use is freed before it starts."""

    def __init__(self) -> None:
        self._truth: PreparedTruth | None = None
        self._made_for: object = None

    def scored(self, job: "Job", limits: dict[str, Any], score: Callable[[Any], Result]) -> Result:
        """`score` gets a prepared truth if one is here or other jobs can use it; else the path."""
        if self._made_for != (job.truth_form, limits):
            self.release()
        if job.has_followers and not self._truth:
            from streameval.protocols.prepared import Limits, PreparedTruth  # loads the compiler

            self._truth = PreparedTruth(job.inputs["truth"], Limits(**limits))
            self._made_for = job.truth_form, limits
        try:
            if self._truth:
                with suppress(UsageError):  # the output may need the memory that the truth keeps
                    return score(self._truth)
                self.release()
            return score(job.inputs["truth"])
        finally:
            if not job.has_followers:
                self.release()

    def release(self) -> None:
        if self._truth:
            self._truth.close()
        self._truth = self._made_for = None


kept_truth = KeptTruth()
