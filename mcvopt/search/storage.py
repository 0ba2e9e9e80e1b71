"""Opening Optuna storage safely, wherever it is."""

import json
import os
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from optuna.exceptions import StorageInternalError
from optuna.storages import BaseStorage, InMemoryStorage
from sqlalchemy.exc import DBAPIError

from mcvopt.errors import StorageError
from mcvopt.search import postgres, sqlite

type Location = str | os.PathLike[str] | BaseStorage | None

_POSTGRES_URL = re.compile(r"postgres(ql)?(\+\w+)?://")
_LIKE_A_URL = re.compile(r"[\w+-]{2,}:/|[\w+-]*:?/*[^/]*:[^/]*@|postgres.*@|.*password=")


@contextmanager
def open_storage(
    location: Location, *, write: bool = False, run: str = ""
) -> Iterator[BaseStorage]:
    """Open a path, a database URL or a storage object; None gives storage in memory.

    With `write`, a missing database is set up, and other writers are refused until the block ends:
    all of them in a file, and those of the same `run` on a server. Whatever goes wrong with the
    database inside the block becomes a `StorageError`.
    """
    if location is None or isinstance(location, BaseStorage):
        yield location or InMemoryStorage()
    elif _POSTGRES_URL.match(text := os.fspath(location)):
        url = postgres.parse_url(text)
        with (
            _explained(postgres.label_of(url), postgres.driver().Error, postgres.explain),
            postgres.open_postgres(url, write=write, run=run) as storage,
        ):
            yield storage
    else:
        path = sqlite_path(text)
        with (
            _explained(str(path), sqlite3.Error, sqlite.explain),
            sqlite.open_sqlite(path, write=write) as storage,
        ):
            yield storage


def sqlite_path(location: str | os.PathLike[str]) -> Path:
    """The file that a path or an SQLite URL names. No character in it has a special meaning."""
    text = os.fspath(location)
    if _LIKE_A_URL.match(text) and not text.startswith("sqlite:///"):
        raise StorageError(  # without the text, which may hold a password
            f"cannot use that database URL: expected a path, sqlite:///PATH or {postgres.URL_FORM}."
        )
    return Path(text.removeprefix("sqlite:///")).expanduser()


@contextmanager
def _explained(
    label: str, driver_error: type[Exception], explain: Callable[[BaseException], str]
) -> Iterator[None]:
    """Report the driver's own error, which SQLAlchemy and Optuna wrap in misleading ones."""
    try:
        yield
    except (driver_error, DBAPIError, StorageInternalError) as error:
        cause: BaseException = error
        while not isinstance(cause, driver_error) and cause.__cause__:
            cause = cause.__cause__
        raise StorageError(f"cannot use the database {label}: {explain(cause)}") from None
    except json.JSONDecodeError:
        raise StorageError(f"the database {label} holds damaged text. {sqlite.DAMAGED}") from None
