"""HDF5 files whose failed writes are exceptions.

The HDF5 library cannot close a file after a failed write, and then crashes the process. So it
writes through a file object that hides the first failure from it, to be raised afterwards.
"""

import io
from collections.abc import Buffer, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py


class _DeferringFile(io.FileIO):
    failure: BaseException | None = None

    def write(self, data: Buffer, /) -> int:
        try:
            rest = memoryview(data).cast("B")
            while rest.nbytes and self.failure is None:
                rest = rest[super().write(rest) :]
        except BaseException as failure:
            self.failure = failure
        return memoryview(data).nbytes

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except BaseException as failure:
            self.failure = self.failure or failure
            return 0

    def check(self) -> None:
        if self.failure is not None:
            raise self.failure


@contextmanager
def writable_hdf5(path: Path) -> Iterator[tuple[h5py.File, Callable[[], None]]]:
    """Open or create a file. Also gives a function that raises if any write has failed."""
    exists = path.exists()
    with _DeferringFile(path, "r+" if exists else "w+") as sink:
        try:
            with h5py.File(sink, "r+" if exists else "w", rdcc_nbytes=0) as file:
                yield file, sink.check
        finally:
            sink.check()
