"""The lock that keeps a database file to one coordinator, and what a second one is told."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from mcvopt.errors import StorageError


def this_process() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}"


def in_use(what: str, holder: str, alternative: str) -> StorageError:
    return StorageError(
        f"{what} is in use by {holder or 'another process'}. Wait for it, stop it, or give "
        f"another {alternative}. To search with several processes, use --workers."
    )


@contextmanager
def file_lock(database: Path) -> Iterator[None]:
    """Hold `database`.lock. The system releases it if this process dies, so it is never stale."""
    path = Path(f"{database.resolve()}.lock")
    lock = filelock.FileLock(path, blocking=False, on_acquired=_sign)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise in_use(str(database), _signature(path), "--db") from None
    except OSError as error:
        raise StorageError(
            f"cannot lock {database}: {error.strerror}. Give --db a path on a local disk that you "
            "can write to."
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # before the release, or it could be the next holder's file
            path.unlink()
        lock.release()


def _sign(descriptor: int) -> None:
    with suppress(OSError):  # on a full disk, the database has the better message
        os.ftruncate(descriptor, 0)
        os.write(descriptor, f"{this_process()}, since {time.strftime('%F %T')}".encode())


def _signature(path: Path) -> str:
    try:
        return path.read_text(errors="replace")[:200]
    except OSError:
        return ""
