"""A run's storage on a PostgreSQL server. The password goes to the driver and nowhere else."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from optuna.storages import RDBStorage
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError
from sqlalchemy.pool import QueuePool, StaticPool

from mcvopt.errors import StorageError
from mcvopt.search.locks import in_use, this_process
from mcvopt.search.schema import check_tables, storage_over

DIALECT = "postgresql+psycopg"
URL_FORM = f"{DIALECT}://USER:PASSWORD@HOST:PORT/DATABASE"

_HOLDER = """
    SELECT application_name FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND datname = current_database()
    AND (classid::bigint << 32 | objid::bigint) = %s
"""


def parse_url(text: str) -> URL:
    """Read a URL. One that is malformed is not quoted, since any part may be the password."""
    try:
        url = make_url(text)
        if "@" not in f"{url.host}{url.database}{url.query.keys()}":
            return url
    except ArgumentError, ValueError:
        pass
    raise StorageError(
        f"cannot read the database URL: expected {URL_FORM}, with any @ in the password as %40."
    )


def label_of(url: URL) -> str:
    """The URL as messages show it."""
    return str(URL.create("postgresql", url.username, None, url.host, url.port, url.database))


@contextmanager
def open_postgres(url: URL, *, write: bool, run: str) -> Iterator[RDBStorage]:
    """Open the database; to write, lock the run of that name and create any missing tables."""
    label = label_of(url)

    def connect() -> Any:
        connection = _connect(url)
        if write:
            _lock_run(connection, run, label)
        return connection

    with closing(_connect(url)) as setup:
        setup.execute("SELECT pg_advisory_lock(%s)", [_lock_key("tables")])  # creation races
        found = setup.execute("SELECT tablename FROM pg_tables WHERE schemaname = current_schema")
        check_tables([name for (name,) in found], label, write=write)
        # A writer has one connection, which holds the lock: it cannot write once that is lost.
        storage = storage_over(
            connect, DIALECT, label, poolclass=StaticPool if write else QueuePool
        )
    with ExitStack() as stack:
        stack.callback(storage.engine.dispose)
        stack.callback(storage.remove_session)
        yield storage


def driver() -> Any:
    """The psycopg module."""
    try:
        import psycopg
    except ImportError:
        raise StorageError(
            "PostgreSQL needs an extra. Install it with: pip install 'mcvopt[postgres]'"
        ) from None
    return psycopg


def _connect(url: URL) -> Any:
    options = {
        "connect_timeout": 10,
        "keepalives_idle": 60,  # firewalls drop connections that are silent during a long trial
        **url.translate_connect_args(username="user", database="dbname"),
        **url.query,
        "application_name": this_process(),
    }
    return driver().connect(**options)


def _lock_run(connection: Any, run: str, label: str) -> None:
    """Take the run's advisory lock, which the server releases when the connection ends."""
    key = _lock_key(f"run {run}")
    try:
        # The server then notices within minutes, not hours, that this machine has gone.
        connection.execute("SET tcp_keepalives_idle = 60; SET tcp_keepalives_interval = 10")
        connection.execute("SET LOCAL lock_timeout = '1s'")  # a killed holder may still be leaving
        connection.execute("SELECT pg_advisory_lock(%s)", [key])
        connection.commit()
    except driver().errors.LockNotAvailable:
        with closing(connection):
            connection.rollback()
            (holder,) = connection.execute(_HOLDER, [key]).fetchone() or ("",)
        raise in_use(f"the run {run!r} in {label}", holder, "--name") from None


def _lock_key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"mcvopt {name}".encode()).digest()[:7])


def explain(error: BaseException) -> str:
    """The server's or the driver's reason for an error, and what to do about it."""
    reason = str(error).partition("\n")[0].rstrip(".")
    return f"{reason}. Check the URL and the server; any finished trials are kept."
