"""Holds a sidecar's results for a fixed number of frames, which makes a replay repeatable."""

from dataclasses import dataclass, field

from finwake.stages.core.messages import RedetectionResult, TrainingResult
from finwake.stages.workers.base import SIDECAR_LAG_FRAMES


@dataclass(slots=True)
class DelayedResultQueue[Result: (TrainingResult, RedetectionResult)]:
    pending: list[int] = field(default_factory=list)  # the requests' sequence numbers
    results: list[Result] = field(default_factory=list)

    def add_request(self, sequence_number: int) -> None:
        # The list is bounded because a live sidecar may never respond.
        self.pending = [*self.pending[-SIDECAR_LAG_FRAMES:], sequence_number]

    def add_result(self, result: Result) -> None:
        self.results.append(result)
        self.pending = [number for number in self.pending if number > result.sequence_number]

    def is_late(self, sequence_number: int) -> bool:
        """Return whether a result that is due at this frame has not arrived."""
        return bool(self.pending) and self.pending[0] + SIDECAR_LAG_FRAMES <= sequence_number

    def pop_due_results(self, sequence_number: int) -> list[Result]:
        latest = sequence_number - SIDECAR_LAG_FRAMES
        due = [result for result in self.results if result.sequence_number <= latest]
        del self.results[: len(due)]
        return due
