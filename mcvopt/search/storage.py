"""Opening Optuna storage safely, and the lock that keeps a run to one coordinator."""

import os
import socket
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import filelock
from optuna.storages import BaseStorage, InMemoryStorage, RDBStorage
from sqlalchemy.pool import QueuePool

from mcvopt.errors import StorageError

type Location = str | os.PathLike[str] | BaseStorage | None

_BUSY_SECONDS = 60  # a dashboard that is reading blocks writes for a moment


@contextmanager
def open_storage(location: Location, *, write: bool = False) -> Iterator[BaseStorage]:
    """Open a path, a database URL or a storage object; None gives storage in memory.

    With `write`, a missing file is created, and other writers are refused until the block ends.
    """
    if location is None or isinstance(location, BaseStorage):
        yield location or InMemoryStorage()
        return
    path = sqlite_path(location)
    if not write and not path.is_file():
        raise StorageError(f"there is no database at {path}. Run `mcvopt tune` first.")
    with _file_lock(path) if write else open(os.devnull):  # noqa: PTH123
        if not path.exists() or path.stat().st_size == 0:
            _create(path)
        _check_is_optuna(path)
        storage = _sqlite_storage(path)
        try:
            yield storage
        finally:
            storage.remove_session()
            storage.engine.dispose()


def sqlite_path(location: str | os.PathLike[str]) -> Path:
    return Path(os.fspath(location).removeprefix("sqlite:///")).expanduser()


def _sqlite_storage(path: Path) -> RDBStorage:
    # Connecting by function keeps the path out of a URL, where ?, % and braces have meanings.
    def connect() -> sqlite3.Connection:
        return sqlite3.connect(path, timeout=_BUSY_SECONDS, check_same_thread=False)

    return RDBStorage("sqlite://", engine_kwargs={"creator": connect, "poolclass": QueuePool})


def _create(path: Path) -> None:
    """Build the tables beside the path first, so that a kill never leaves half of them."""
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)
    _sqlite_storage(partial).engine.dispose()
    partial.replace(path)


def _check_is_optuna(path: Path) -> None:
    try:
        with closing(sqlite3.connect(path, timeout=_BUSY_SECONDS)) as connection:
            tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    except sqlite3.DatabaseError as error:
        raise StorageError(f"{path} is not a usable SQLite database: {error}.") from None
    if not {"studies", "trials", "version_info"} <= tables:
        raise StorageError(f"{path} is a database, but not Optuna's. Give --db another path.")


@contextmanager
def _file_lock(path: Path) -> Iterator[None]:
    if not path.parent.is_dir() or path.is_dir():
        raise StorageError(f"cannot keep a database at {path}: give a file in an existing folder.")
    lock = filelock.FileLock(f"{path.resolve()}.lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise StorageError(f"{path} is in use by another run on {socket.gethostname()}.") from None
    except OSError as error:
        raise StorageError(f"cannot write beside {path}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()
