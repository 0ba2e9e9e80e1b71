"""A run's storage in an SQLite file.

The journal is SQLite's default, not a write-ahead log: the one file then holds every finished
trial, and can be copied after a crash.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from optuna.storages import RDBStorage
from sqlalchemy.pool import QueuePool, StaticPool

from mcvopt.errors import StorageError
from mcvopt.search.locks import file_lock
from mcvopt.search.schema import check_tables, storage_over

BUSY_SECONDS = 20  # a dashboard that is reading blocks writes for a moment

_KEPT = "finished trials are kept, and the same command resumes"
DAMAGED = "Restore it from a copy, or give --db another path."
_REMEDIES = {
    sqlite3.SQLITE_FULL: f"Free some space: {_KEPT}.",
    sqlite3.SQLITE_IOERR: f"Check that the disk or your quota is not full: {_KEPT}.",
    sqlite3.SQLITE_BUSY: f"Close the other program that has it open: {_KEPT}.",
    sqlite3.SQLITE_READONLY: "Check that it is still there, and that it and its folder are yours.",
    sqlite3.SQLITE_CANTOPEN: "Check the free space, and that it and its folder are yours.",
    sqlite3.SQLITE_NOTADB: "Give --db the file that `mcvopt tune` made, or a new path.",
}


@contextmanager
def open_sqlite(path: Path, *, write: bool) -> Iterator[RDBStorage]:
    """Open the file; to write, lock it and create it if it is missing."""
    if not write and not path.is_file():
        raise StorageError(f"there is no database at {path}. Run `mcvopt tune` first.")
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise StorageError(f"cannot keep a database at {path}: give a file in an existing folder.")
    absolute = path.absolute()

    def connect() -> sqlite3.Connection:
        return sqlite3.connect(absolute, timeout=BUSY_SECONDS, check_same_thread=False)

    with ExitStack() as stack:
        if write:
            stack.enter_context(file_lock(path))
        with closing(connect()) as connection:
            tables = [name for (name,) in connection.execute("SELECT name FROM sqlite_master")]
            check_tables(tables, str(path), write=write)
            if not tables:
                _create_tables(connection)
            elif connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise StorageError(f"the database {path} is damaged. {DAMAGED}")
        storage = storage_over(connect, "sqlite", str(path), poolclass=QueuePool)
        stack.callback(storage.engine.dispose)
        stack.callback(storage.remove_session)
        yield storage


def _create_tables(target: sqlite3.Connection) -> None:
    """Optuna commits table by table. A copy from memory is one commit, which no kill can halve."""
    with closing(sqlite3.connect(":memory:")) as memory:
        storage = storage_over(lambda: memory, "sqlite", "memory", poolclass=StaticPool)
        memory.backup(target)
        storage.engine.dispose()


def explain(error: BaseException) -> str:
    """SQLite's reason for an error, and what to do about it."""
    primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return f"{error}. {_REMEDIES.get(primary_code, DAMAGED)}"
