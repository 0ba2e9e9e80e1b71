"""Where jobs run. A job is a picklable function of the problem, and never opens the database."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib.util import find_spec
from typing import Any, Protocol

from mcvopt.errors import InputError
from mcvopt.resources import n_threads
from mcvopt.search.config import Config
from mcvopt.search.problem import Problem


class Job(Protocol):
    """A piece of work."""

    def __call__(self, problem: Problem) -> Any: ...

    def failed(self, reason: str) -> Any:
        """The result to use when the job kills the processes that run it."""
        ...


class Workers(Protocol):
    """Runs up to `n_slots` jobs at a time."""

    @property
    def n_slots(self) -> int: ...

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


def check_workers(config: Config, client: Any = None) -> bool:
    """Refuse a choice of workers that cannot work, and tell whether it needs Dask."""
    choices = {
        "workers": config.workers > 1,
        "scheduler": config.scheduler is not None,
        "client": client is not None,
    }
    chosen = [name for name, is_chosen in choices.items() if is_chosen]
    if len(chosen) > 1:
        raise InputError(f"{' and '.join(chosen)} each say where to compute. Give only one.")
    if chosen and find_spec("distributed") is None:
        raise InputError(f"{chosen[0]} needs Dask. Install it with: pip install 'mcvopt[dask]'")
    if client is not None and not hasattr(client, "scatter"):
        raise InputError(f"client is a {type(client).__name__}; expected a distributed.Client.")
    return bool(chosen)


@contextmanager
def open_workers(problem: Problem, config: Config, client: Any = None) -> Iterator[Workers]:
    """This process, a new local cluster, the cluster at `config.scheduler`, or the `client`'s."""
    if not check_workers(config, client):
        yield ThisProcess(problem)
        return
    from mcvopt.search.dask_workers import DaskWorkers, connect
    from mcvopt.search.local_cluster import local_cluster

    with ExitStack() as stack:
        supervise = None
        if config.scheduler is not None:
            client = stack.enter_context(connect(config.scheduler))
        elif client is None:
            threads = max(1, n_threads() // config.workers)
            client, supervise = stack.enter_context(local_cluster(config.workers, threads))
        workers = DaskWorkers(problem, client, n_expected=config.workers, supervise=supervise)
        yield stack.enter_context(closing(workers))
