"""Opening text as people save it: compressed whatever its name says, in any usual encoding."""

import bz2
import codecs
import gzip
import io
import lzma
from collections.abc import Callable
from compression import zstd
from pathlib import Path
from typing import IO, Any

_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh9": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}


def _as_windows_text(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("mcvopt.cp1252", _as_windows_text)


def open_bytes(path: Path) -> IO[bytes]:
    """Open a file, decompressing it if its first bytes call for that."""
    with path.open("rb") as file:
        start = file.read(8)
    for magic, opener in _DECOMPRESSORS.items():
        if start.startswith(magic):
            return opener(path, "rb")
    return path.open("rb")


def first_bytes(path: Path, n: int) -> bytes:
    """The start of a file's decompressed content."""
    with open_bytes(path) as file:
        return file.read(n)


def is_utf16(start: bytes) -> bool:
    """Whether a file starts as the "Unicode text" of spreadsheets does."""
    return start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def open_text(path: Path) -> IO[str]:
    """Open UTF-8, UTF-16 or Windows-1252 text, with any line ending."""
    encoding = "utf-16" if is_utf16(first_bytes(path, 2)) else "utf-8-sig"
    return io.TextIOWrapper(open_bytes(path), encoding, errors="mcvopt.cp1252")


def read_lines(path: Path) -> list[str]:
    """The lines of a file that are not blank."""
    with open_text(path) as file:
        return [line for line in file.read().split("\n") if line.strip()]
