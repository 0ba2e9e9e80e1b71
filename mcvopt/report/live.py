"""All that follows a run while it lasts: the terminal, and the dashboard's notes and figures."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import optuna
from optuna.storages import BaseStorage

from mcvopt.report.annotations import Annotator
from mcvopt.report.progress import Progress
from mcvopt.report.terminal import open_display
from mcvopt.search.method_search import MethodSearch
from mcvopt.search.observer import Observer
from mcvopt.search.result import RunResult
from mcvopt.search.runs import Run


class _Together(Observer):
    def __init__(self, *observers: Observer) -> None:
        self.observers = observers

    def started(self, searches: Sequence[MethodSearch]) -> None:
        for observer in self.observers:
            observer.started(searches)

    def trial_finished(self, search: MethodSearch) -> None:
        for observer in self.observers:
            observer.trial_finished(search)

    def searches_finished(self, searches: Sequence[MethodSearch]) -> None:
        for observer in self.observers:
            observer.searches_finished(searches)

    def selecting(self, study: optuna.Study, n_done: int, n_finalists: int) -> None:
        for observer in self.observers:
            observer.selecting(study, n_done, n_finalists)

    def selection_finished(self, study: optuna.Study) -> None:
        for observer in self.observers:
            observer.selection_finished(study)

    def concluded(self, result: RunResult) -> None:
        for observer in self.observers:
            observer.concluded(result)


@contextmanager
def observer_for(storage: BaseStorage, run: Run, *, quiet: bool) -> Iterator[Observer]:
    """What the coordinator should report to."""
    with open_display(quiet=quiet) as display:
        yield _Together(Progress(display), Annotator(storage, run))
