"""Replacing a file or folder all at once, so that no half-written output is ever seen."""

import errno
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mcvopt.errors import InputError

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Give a temporary path of the same name, which replaces `path` if the block succeeds.

    Files written beside the temporary path move beside `path`, before it does.
    """
    path = Path(path)
    with workspace(path) as folder:
        staged = folder / "new" / path.name
        staged.parent.mkdir()
        yield staged
        for companion in sorted(set(staged.parent.iterdir()) - {staged}):
            companion.replace(path.with_name(companion.name))
        if staged.is_dir() and os.path.lexists(path):
            path.rename(folder / "old")  # A folder cannot be renamed over another.
        staged.replace(path)


@contextmanager
def workspace(path: Path) -> Iterator[Path]:
    """Hold an empty hidden folder beside `path`, and turn failures to write into user errors.

    Its name is fixed, so that what a killed process left is removed by the next.
    """
    from filelock import FileLock, Timeout

    folder = path.with_name(f".{path.name[-60:]}.partial")
    try:
        folder.mkdir(exist_ok=True)
        with FileLock(folder / "lock", blocking=False):
            try:
                shutil.rmtree(folder / "work", ignore_errors=True)
                (folder / "work").mkdir()
                yield folder / "work"
            finally:
                shutil.rmtree(folder, ignore_errors=True)
    except Timeout:
        raise InputError(
            f"Another process is writing {path}. Wait, or choose another name."
        ) from None
    except (OSError, RuntimeError) as error:
        if (code := _error_code(error)) is None:
            raise
        fix = "The disk is full: free some space" if code in _FULL else "Check its folder"
        raise InputError(
            f"Cannot write {path}: {os.strerror(code)}. {fix}, or write elsewhere."
        ) from error


def _error_code(error: Exception) -> int | None:
    """The system's error number, which HDF5 and ``copytree`` may give only in their messages."""
    quoted = re.search(r"errno (?:= )?(\d+)", str(error), re.I)
    return getattr(error, "errno", None) or (int(quoted[1]) if quoted else None)
