"""Running jobs on a Dask cluster.

Each job is pinned to a worker, one at a time. The coordinator therefore knows whose stages are
cached where, and which job a dead worker was running, whatever the cluster's own settings.
"""

import logging
import pickle
import queue
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import cloudpickle
import optuna
from distributed import Client, Future, KilledWorker
from distributed.utils import silence_logging_cmgr

from mcvopt.errors import InputError, MCVError
from mcvopt.search.problem import Problem
from mcvopt.search.workers import Job

CONNECT_SECONDS = 10
_POLL_SECONDS = 0.2
_ATTEMPTS = 2  # a first death may be a node's time limit rather than the job's fault
_DIED = "its worker died twice: it crashed, or ran out of memory"


@dataclass
class _Task:
    job: Job
    deaths: int = 0
    future: Any = None


class DaskWorkers:
    """Runs one job at a time on each worker of a cluster. Workers may come and go.

    Parameters
    ----------
    n_expected
        How many workers to plan for while fewer have joined.
    supervise
        Called while waiting, to replace workers that have died.
    """

    def __init__(
        self,
        problem: Problem,
        client: Client,
        *,
        n_expected: int = 1,
        supervise: Callable[[], None] | None = None,
    ) -> None:
        self._client, self._n_expected, self._supervise = client, n_expected, supervise
        self._pickled_problem = pickle.dumps(problem)
        self._problems: dict[str, Future] = {}  # by the address of the worker that holds it
        self._idle: list[str] = []
        self._running: dict[str, _Task] = {}
        self._waiting: deque[_Task] = deque()
        self._alarms: queue.SimpleQueue[Future] = queue.SimpleQueue()
        self._take_roll()
        if not self._idle and not supervise:
            logging.getLogger("mcvopt").warning("The Dask cluster has no workers yet. Waiting.")

    @property
    def n_slots(self) -> int:
        return max(self._n_expected, len(self._idle) + len(self._running))

    def submit(self, job: Job) -> None:
        self._waiting.append(_Task(job))
        self._dispatch()

    def next_finished(self) -> tuple[Any, Any]:
        while True:
            present = self._take_roll()
            self._dispatch()
            for address, task in list(self._running.items()):
                if address in present and not task.future.done():
                    continue
                del self._running[address]
                if address in present:
                    with suppress(CancelledError, KilledWorker):
                        result = _result_of(task.future)
                        self._idle.append(address)
                        return task.job, result
                self._problems.pop(address, None)
                task.future, task.deaths = None, task.deaths + 1
                if task.deaths == _ATTEMPTS:
                    return task.job, task.job.failed(_DIED)
                self._waiting.appendleft(task)
            with suppress(queue.Empty):
                self._alarms.get(timeout=_POLL_SECONDS)

    def close(self) -> None:
        """Free what the cluster holds for this run."""
        futures = [task.future for task in self._running.values()]
        for future in (*futures, *self._problems.values()):
            future.release()

    def _take_roll(self) -> set[str]:
        """The addresses of the workers now in the cluster."""
        if self._supervise:
            self._supervise()
        try:
            if self._client.status != "running":
                raise ConnectionError
            present = set(self._client.nthreads())
        except OSError, RuntimeError:
            raise MCVError(
                "lost the Dask scheduler. Finished trials are kept: the same command resumes."
            ) from None
        newcomers = present - {*self._idle, *self._running}
        self._problems = {a: held for a, held in self._problems.items() if a in present}
        self._idle = [*sorted(newcomers), *(a for a in self._idle if a in present)]
        return present

    def _dispatch(self) -> None:
        while self._waiting and self._idle:
            # The next job continues the method that has just finished, whose stages are there.
            address = self._idle.pop()
            if address not in self._problems and not self._send_problem(address):
                continue
            task = self._waiting.popleft()
            arguments = _pickled(task.job), self._problems[address], version("mcvopt")
            task.future = self._client.submit(run_job, *arguments, workers=[address], pure=False)
            task.future.add_done_callback(self._alarms.put)
            self._running[address] = task

    def _send_problem(self, address: str) -> bool:
        """Give a worker its own copy, once; false if it has left."""
        client = self._client
        try:
            sent = client.scatter(self._pickled_problem, workers=[address], hash=False, timeout=1)
        except OSError, KeyError:
            return False
        self._problems[address] = client.submit(pickle.loads, sent, workers=[address], pure=False)
        return True


def run_job(pickled_job: bytes, problem: Problem, release: str) -> Any:
    """What a worker runs."""
    if version("mcvopt") != release:
        raise ImportError(f"it has mcvopt {version('mcvopt')}, not {release}")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
    return pickle.loads(pickled_job)(problem)


def _pickled(job: Job) -> bytes:
    try:
        return cloudpickle.dumps(job)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"a denoiser cannot be sent to the workers: {error}. Define it in a module that they "
            "can import, or use no workers."
        ) from None


def _result_of(future: Future) -> Any:
    try:
        return future.result()
    except ImportError as error:
        raise InputError(
            f"a Dask worker cannot run the job: {error}. Give the workers this environment."
        ) from None


@contextmanager
def connect(address: str) -> Iterator[Client]:
    """A client of a running scheduler."""
    with silence_logging_cmgr(logging.CRITICAL):
        try:
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot reach a Dask scheduler at {address}: {error}. Give the address that it "
                "printed, such as tcp://10.0.0.5:8786."
            ) from None
        with client:
            yield client
