"""Checking that a database has Optuna's tables, before Optuna adds them to it."""

from collections.abc import Callable, Collection
from typing import Any

from optuna.storages import RDBStorage

from mcvopt.errors import StorageError


def check_tables(tables: Collection[str], label: str, *, write: bool) -> None:
    """Refuse another program's database, and an empty one that is only to be read."""
    if not tables and not write:
        raise StorageError(f"{label} is empty. Run `mcvopt tune` first.")
    if tables and not {"studies", "trials", "version_info"} <= set(tables):
        raise StorageError(f"{label} is a database, but not Optuna's. Give --db another one.")


def storage_over(
    connect: Callable[[], Any], dialect: str, label: str, **engine_options: Any
) -> RDBStorage:
    """Optuna's storage on the connections that a function makes.

    Optuna then never sees a password, nor a path, in which it would interpret ?, % and braces.
    """
    try:
        return RDBStorage(f"{dialect}://", engine_kwargs={"creator": connect, **engine_options})
    except RuntimeError as error:  # tables of another version; the message has the remedy
        raise StorageError(f"cannot use {label}. {error}") from None
