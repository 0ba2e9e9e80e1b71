"""Writing Matrix Market files and CSV or TSV tables, always with cells in rows."""

import csv
import gzip
import io
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import numpy as np
from scipy import sparse

from mcvopt.denoised import Denoised
from mcvopt.io.hdf5_output import writable_hdf5
from mcvopt.io.stripes import stream_layers

MTX_SIGNATURE = "% Written by mcvopt: cells in rows, genes in columns"
TABLE_SIGNATURE = "mcvopt_cell"
FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")

_BLOCK_ENTRIES = 1 << 21


def split_suffix(path: Path) -> tuple[str, str]:
    """Split a name into its stem and a lower-case suffix such as ``.csv.gz``."""
    suffix = "".join(path.suffixes[-2:] if path.suffix.lower() == ".gz" else path.suffixes[-1:])
    return path.name.removesuffix(suffix), suffix.lower()


def layer_path(path: Path, layer: str) -> Path:
    """Where a layer goes: a text file holds only one."""
    stem, suffix = split_suffix(path)
    return path if layer == "denoised" else path.with_name(f"{stem}.{layer}{suffix}")


def name_paths(path: Path) -> list[Path]:
    """The files of cell and gene names that go with a Matrix Market file, as kallisto has them."""
    stem, suffix = split_suffix(path)
    kinds = ("barcodes", "genes") if suffix.startswith(".mtx") else ()
    return [path.with_name(f"{stem}.{kind}.txt") for kind in kinds]


def write_denoised_text(
    denoised: Denoised, path: Path, genes: np.ndarray, cell_names: list[str], gene_names: list[str]
) -> None:
    """Write each layer as text, by way of a scratch file that turns gene blocks into rows."""
    with (
        TemporaryDirectory(dir=path.parent) as scratch,
        writable_hdf5(Path(scratch, "layers.h5")) as (layers, check_writes),
    ):
        n_nonzero = dict.fromkeys(denoised.layers, 0)
        for stripes in stream_layers(layers, denoised, len(cell_names), genes):
            check_writes()
            for name, stripe in stripes.items():
                n_nonzero[name] += int(np.count_nonzero(stripe))
        for name, n in n_nonzero.items():
            write_text(layer_path(path, name), layers[name], n, cell_names, gene_names)


def write_text(
    path: Path, matrix: Any, n_nonzero: int, cell_names: Sequence[str], gene_names: Sequence[str]
) -> None:
    """Write any matrix that can be sliced by rows, in the format that the suffix names."""
    suffix = split_suffix(path)[1]
    step = max(1, _BLOCK_ENTRIES // len(gene_names))
    starts = range(0, len(cell_names), step)
    opener: Any = partial(gzip.open, compresslevel=1) if suffix.endswith(".gz") else open
    with opener(path, "wb") as file:
        if suffix.startswith(".mtx"):
            field = "real" if matrix.dtype.kind == "f" else "integer"
            file.write(
                f"%%MatrixMarket matrix coordinate {field} general\n{MTX_SIGNATURE}\n".encode()
            )
            file.write(f"{len(cell_names)} {len(gene_names)} {n_nonzero}\n".encode())
            for start in starts:
                block = sparse.coo_array(matrix[start : start + step])
                placed = (block.data, (block.row + start, block.col))
                file.write(_formatted(sparse.coo_array(placed, shape=matrix.shape)))
        else:
            separator = "\t" if suffix.startswith(".tsv") else ","
            file.write(_fields([TABLE_SIGNATURE, *gene_names], separator) + b"\n")
            for start in starts:
                rows = slice(start, start + step)
                _write_rows(file, matrix[rows], cell_names[rows], separator)
    for names_path, names in zip(name_paths(path), (cell_names, gene_names), strict=False):
        lines = (re.sub(r"[\t\r\n]", " ", name) + "\n" for name in names)
        names_path.write_text("".join(lines), encoding="utf-8")


def _formatted(matrix: Any) -> memoryview:
    """A matrix's lines in Matrix Market. SciPy formats numbers many times faster than NumPy."""
    from scipy.io import mmwrite

    buffer = io.BytesIO()
    mmwrite(buffer, matrix, symmetry="general")
    buffer.seek(0)
    while buffer.readline().startswith(b"%"):
        pass
    return buffer.getbuffer()[buffer.tell() :]


def _write_rows(file: IO[bytes], block: Any, names: Sequence[str], separator: str) -> None:
    dense = block.toarray() if sparse.issparse(block) else block
    characters = np.frombuffer(_formatted(dense.reshape(-1, 1)), np.uint8)
    ends = np.flatnonzero(characters == ord("\n")).reshape(dense.shape)
    characters[ends[:, :-1]] = ord(separator)
    start = 0
    for name, end in zip(names, ends[:, -1] + 1, strict=True):
        file.write(_fields([name, ""], separator) + characters[start:end].tobytes())
        start = end


def _fields(names: Sequence[str], separator: str) -> bytes:
    """Quote names, with an apostrophe before any that a spreadsheet would run as a formula."""
    line = io.StringIO()
    csv.writer(line, delimiter=separator).writerow(
        f"'{name}" if FORMULA.match(name) else name for name in names
    )
    return line.getvalue().removesuffix("\r\n").encode()
