"""What the coordinator tells whoever shows progress or annotates the studies."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import optuna

from mcvopt.search.method_search import MethodSearch

if TYPE_CHECKING:
    from mcvopt.search.result import RunResult


class Observer:
    """Hears of a run's progress, in the coordinator's thread. This one ignores it."""

    def started(self, searches: Sequence[MethodSearch]) -> None:
        """The searches are loaded, with any trials that they already had."""

    def trial_finished(self, search: MethodSearch) -> None:
        """The search's last trial has been stored."""

    def searches_finished(self, searches: Sequence[MethodSearch]) -> None:
        """No more trials will start."""

    def selecting(self, study: optuna.Study, n_done: int, n_finalists: int) -> None:
        """The selection has begun, or has stored one more finalist."""

    def selection_finished(self, study: optuna.Study) -> None:
        """The run is complete."""

    def concluded(self, result: RunResult) -> None:
        """The complete run has been read back."""
