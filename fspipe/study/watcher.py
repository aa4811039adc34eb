"""What a study tells whoever is watching."""

from pathlib import Path

from fspipe.evaluation.comparison.compare import Comparison
from fspipe.evaluation.outcome import Outcome
from fspipe.runtime.progress import Progress
from fspipe.study.prepare import Study


class Watcher(Progress):
    """Shows nothing. The terminal subclasses it."""

    def planned(self, study: Study) -> None:
        """The data is read and the settings are checked."""

    def scored(self, result: Outcome) -> None:
        """The subset and its score are known; the permutation test is still to come."""

    def reused(self) -> None:
        """The computing is over, and some of it was read from the cache."""

    def finished(self, result: Outcome) -> None:
        """The run folder is complete."""

    def sweeping(self, jobs: int | None, invalid: dict[int, str]) -> None:
        """A sweep is about to start. ``invalid`` has the jobs whose settings are wrong, by number."""

    def for_job(self, number: int, label: str, alone: bool) -> "Watcher":
        """The watcher of one job of a sweep. It must pickle. ``alone`` says that no other runs beside it."""
        return self

    def failed(self, error: Exception) -> None:
        """A job of a sweep raised."""

    def compared(self, comparison: Comparison, folder: Path) -> None:
        """A sweep is over."""
