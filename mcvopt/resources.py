"""The cores and memory that this process may use, and a thread pool over those cores."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def n_threads() -> int:
    """Threads to compute with: the fewest that the system or the job scheduler allows."""
    limits = [os.process_cpu_count() or 1]
    for variable in ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK"):
        if os.environ.get(variable, "").isdigit():
            limits.append(int(os.environ[variable]))
    return max(1, min(limits))


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS's own threads, which spin while they wait, from competing with ours."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


def map_threads[T, R](work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Apply `work`, which should release the GIL, to each item; yield the results in order.

    Only a few results are held at once, so a slow consumer does not fill memory.
    """
    ahead = math.ceil(1.5 * n_threads())
    pending: deque[Future[R]] = deque()
    with one_blas_thread(), ThreadPoolExecutor(n_threads()) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def run_threads[T](work: Callable[[T], object], items: Iterable[T]) -> None:
    """Apply `work` to each item for its effect."""
    deque(map_threads(work, items), maxlen=0)


def slices(length: int, size: int) -> list[slice]:
    """Cut ``range(length)`` into consecutive slices of at most `size`."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
