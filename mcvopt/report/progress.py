"""Progress on stderr."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import optuna

from mcvopt.search.method_search import MethodSearch
from mcvopt.search.observer import Observer
from mcvopt.search.runs import Run


class _Lines(Observer):
    def trial_finished(self, search: MethodSearch) -> None:
        best = f", best gain {search.best.user_attrs['gain']:.1f}" if search.best else ""
        print(f"{search.name}: trial {len(search.trials)}/{search.budget}{best}", file=sys.stderr)

    def selecting(self, study: optuna.Study, n_done: int, n_finalists: int) -> None:
        print(f"selection: {n_done}/{n_finalists}", file=sys.stderr)


@contextmanager
def observer_for(run: Run, *, quiet: bool) -> Iterator[Observer]:
    """What the coordinator should report to."""
    yield Observer() if quiet else _Lines()
