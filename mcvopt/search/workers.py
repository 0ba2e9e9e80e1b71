"""Where jobs run. A job is a picklable function of the problem, and never opens the database."""

from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

from mcvopt.search.problem import Problem

type Job = Callable[[Problem], Any]


class Workers(Protocol):
    """Runs up to `n_slots` jobs at a time."""

    n_slots: int

    def submit(self, job: Job) -> None: ...

    def next_finished(self) -> tuple[Any, Any]:
        """Wait for a submitted job, and return it with its result."""
        ...


class ThisProcess:
    """Runs one job at a time here, on all the threads."""

    n_slots = 1

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._waiting: deque[Job] = deque()

    def submit(self, job: Job) -> None:
        self._waiting.append(job)

    def next_finished(self) -> tuple[Any, Any]:
        job = self._waiting.popleft()
        return job, job(self._problem)
