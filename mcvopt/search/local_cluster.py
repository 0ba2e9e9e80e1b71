"""A Dask cluster on this machine, whose workers cannot outlive the coordinator.

The workers are plain subprocesses that run this module. Those of Dask's nanny would run the
user's script again, print tracebacks at Ctrl-C and take seconds to stop.
"""

import asyncio
import logging
import os
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import dask
from distributed import Client, LocalCluster, Worker
from distributed.utils import silence_logging_cmgr

from mcvopt.errors import MCVError

_CANNOT_START = 78
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_SETTINGS: dict[str, object] = {
    "distributed.scheduler.worker-ttl": None,  # a long computation may hold the GIL
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # Monitoring that nobody reads, and that takes the cores from the jobs.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "1 minute",
    "distributed.admin.system-monitor.gil.enabled": False,
}


@contextmanager
def local_cluster(n_workers: int, n_threads: int) -> Iterator[tuple[Client, Callable[[], None]]]:
    """Start workers on loopback. Gives a client, and a function that replaces dead workers."""
    processes: list[subprocess.Popen[bytes]] = []

    def supervise() -> None:
        for process in [process for process in processes if process.poll() is not None]:
            _stop(process)
            processes.remove(process)
            if process.returncode == _CANNOT_START:
                raise MCVError("a Dask worker could not start, as shown above. Try one process.")
        while len(processes) < n_workers:
            processes.append(_start(cluster.scheduler_address, n_threads))

    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_SETTINGS))
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
        cluster = stack.enter_context(
            LocalCluster(
                n_workers=0,
                processes=True,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=False,
            )
        )
        client = stack.enter_context(Client(cluster, set_as_default=False))
        try:
            yield client, supervise
        finally:
            for process in processes:
                _stop(process)


def _start(scheduler: str, n_threads: int) -> subprocess.Popen[bytes]:
    environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(n_threads))
    environment["PYTHONPATH"] = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, scheduler],
        stdin=subprocess.PIPE,
        env=environment,
        start_new_session=True,  # Ctrl-C is for the coordinator alone
    )


def _stop(process: subprocess.Popen[bytes]) -> None:
    with process:  # closes its pipe, and waits
        process.kill()


def _exit_with_coordinator() -> None:
    os.read(sys.stdin.fileno(), 1)  # nothing is written: this returns when the other end closes
    os._exit(0)


async def _work(scheduler: str) -> None:
    # Without a memory limit, Dask never pauses a worker to wait for memory that will not be freed.
    async with Worker(scheduler, nthreads=1, memory_limit=0, host="127.0.0.1") as worker:
        await worker.finished()


def _main(scheduler: str) -> None:
    threading.Thread(target=_exit_with_coordinator, daemon=True).start()
    with suppress(OSError):  # if memory runs out, Linux then kills a worker, not the coordinator
        Path("/proc/self/oom_score_adj").write_text("1000")
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    dask.config.set(_SETTINGS)
    try:
        asyncio.run(_work(scheduler))
    except Exception:
        traceback.print_exc()
        os._exit(_CANNOT_START)
    os._exit(0)


if __name__ == "__main__":
    _main(sys.argv[1])
