"""The cores and memory that this process may use, and a thread pool over those cores."""

import math
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import psutil
from threadpoolctl import ThreadpoolController

from mcvopt import cgroups
from mcvopt.errors import InputError

_SIZE = re.compile(r"(\d+\.?\d*) ?([MGT])(?:i?B)?", re.IGNORECASE)


@cache
def n_threads() -> int:
    """Threads to compute with: the fewest that the machine, a container or SLURM allows."""
    limits = [
        os.process_cpu_count(),
        _whole_number("OMP_NUM_THREADS"),
        _slurm_cores(),
        *map(math.ceil, cgroups.core_limits()),
    ]
    return min(filter(None, limits), default=1)


def memory_limit(setting: str | None = None) -> int:
    """Bytes to plan for: `setting`, or the least that the machine, a container or SLURM allows."""
    if setting is not None:
        return parse_size(setting)
    limits = [
        psutil.virtual_memory().total,
        _whole_number("SLURM_MEM_PER_NODE") << 20,
        _whole_number("SLURM_MEM_PER_CPU") * _slurm_cores() << 20,
        *cgroups.memory_limits(),
    ]
    return min(filter(None, limits))


def parse_size(text: str) -> int:
    """The bytes in a size such as 16G or 500MB. Units are powers of 1,024, as in SLURM."""
    found = _SIZE.fullmatch(text.strip())
    if not found or not 0 < float(found[1]) < math.inf:
        raise InputError(f"memory = {text!r} cannot be used: give a size such as 16G or 500M.")
    return math.ceil(float(found[1]) * 1024 ** (2 + "MGT".index(found[2].upper())))


def _slurm_cores() -> int:
    return _whole_number("SLURM_CPUS_PER_TASK") or _whole_number("SLURM_CPUS_ON_NODE")


def _whole_number(variable: str) -> int:
    """An environment variable's value, or 0 if it is not set to a number."""
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS's own threads, which spin while they wait, from competing with ours."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


def map_threads[T, R](
    work: Callable[[T], R], items: Iterable[T], most: int | None = None
) -> Iterator[R]:
    """Apply `work`, which should release the GIL, to each item; yield the results in order.

    Only a few results are held at once, so a slow consumer does not fill memory. `most`
    lowers the number of threads.
    """
    size = most or n_threads()
    ahead = math.ceil(1.5 * size)
    pending: deque[Future[R]] = deque()
    with one_blas_thread(), ThreadPoolExecutor(size) as pool:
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
