"""Reading Matrix Market files and the names beside them: Cell Ranger, STARsolo, kallisto."""

import codecs
import csv
import io
import re
import shutil
import tarfile
import zipfile
from collections.abc import Buffer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import numpy as np
from scipy import sparse

from mcvopt.errors import InputError
from mcvopt.io.features import genes_only
from mcvopt.io.limits import check_claim, check_size
from mcvopt.io.messages import listing, size_text
from mcvopt.io.source import ReadOptions, Source, numbered
from mcvopt.io.stored_arrays import read_dense
from mcvopt.io.text_files import open_bytes, open_text, read_lines

_MATRIX = re.compile(r"([^.].*)\.mtx(\.(gz|bz2|xz|zst))?", re.I)
_CELL_FILES = ("barcodes.tsv", "barcodes.txt", "barcodes.csv", "rows.txt", "cell_metadata.csv")
_GENE_FILES = (
    "features.tsv",
    "genes.tsv",
    "genes.txt",
    "features.txt",
    "features.csv",
    "genes.csv",
    "cols.txt",
    "all_genes.csv",
    "peaks.bed",
)


def read_folder(folder: Path, options: ReadOptions) -> Source:
    """Read the matrix in a pipeline's folder, or in a folder below it."""
    for depth in range(4):
        found = sorted(p for p in folder.glob("*/" * depth + "*") if _MATRIX.fullmatch(p.name))
        if found:
            break
    else:
        raise InputError(
            f"The folder {folder.name} has no Matrix Market file such as matrix.mtx.gz. It holds "
            f"{listing(sorted(p.name for p in folder.iterdir()))}: name the file of counts."
        )
    if by_genome := [path for path in found if path.parent.name == options.genome]:
        found, options = by_genome, ReadOptions(cells_in=options.cells_in)
    for usual in (r"(^|/)(sample_|counts_)?filtered[^/]*/", r"(^|/)Gene/", r"(^|/)matrix\.mtx"):
        found = [p for p in found if re.search(usual, p.relative_to(folder).as_posix())] or found
    if len({(path.parent, _stem(path)) for path in found}) > 1:
        raise InputError(
            f"{folder.name} holds several matrices (samples, genomes or kinds of count): "
            f"{listing(path.relative_to(folder) for path in found)}. Give the path of one, or "
            "name a genome's folder with --genome."
        )
    source = read_mtx(found[0], options)
    if depth:
        source.notes.insert(0, f"The matrix read is {found[0].relative_to(folder)}.")
    return source


def read_archive(path: Path, options: ReadOptions) -> Source:
    """Read a pipeline's folder from a tar or zip file."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, path.name)
        folder.mkdir()
        if tarfile.is_tarfile(path):
            with tarfile.open(path) as tar:
                _check_room(path, sum(member.size for member in tar), folder)
                tar.extractall(folder, [member for member in tar if member.isfile()], filter="data")
        else:
            with zipfile.ZipFile(path) as archive:
                _check_room(path, sum(member.file_size for member in archive.infolist()), folder)
                archive.extractall(folder)
        if not any(folder.rglob("*.mtx*")):
            raise InputError(f"The archive {path.name} has no Matrix Market file. Unpack it first.")
        source = read_folder(folder, options)
    source.paths.clear()
    return source


def read_mtx(path: Path, options: ReadOptions) -> Source:
    """Read a matrix, and take its orientation from the numbers of names beside it."""
    shape, n_stored, said_rows = _read_header(path)
    cell_file, gene_file = _beside(path, _CELL_FILES), _beside(path, _GENE_FILES)
    if gene_file and "peaks.bed" in gene_file.name:
        raise InputError(f"{path.name} holds ATAC peaks. Expected Gene Expression features.")
    cells, genes = _read_fields(cell_file), _read_fields(gene_file)
    fitting = [
        side
        for side, (n_cells, n_genes) in (("rows", shape), ("columns", shape[::-1]))
        if (not cell_file or len(cells) == n_cells) and (not gene_file or len(genes) == n_genes)
    ]
    if not fitting or (options.cells_in and options.cells_in not in fitting):
        named = [(cell_file, cells), (gene_file, genes)]
        raise InputError(
            f"{path.name} is {shape[0]:,} × {shape[1]:,}, but "
            + " and ".join(f"{file.name} has {len(rows):,} lines" for file, rows in named if file)
            + (
                ". Leave out --cells-in."
                if fitting
                else ". Use the files of one run, with no header."
            )
        )
    cells_in = options.cells_in or (fitting[0] if len(fitting) == 1 else None)
    if cells_in is None and said_rows:
        cells_in = "rows"
    if cells_in is None and gene_file:  # Square: each pipeline's own habit decides.
        cells_in = "columns" if ".tsv" in gene_file.name else "rows"
    if cells_in is None:
        raise InputError(
            f"{path.name} is {shape[0]:,} × {shape[1]:,} with no barcodes.tsv and features.tsv "
            "beside it, so its orientation is ambiguous. Add --cells-in rows or --cells-in columns."
        )
    n_cells, n_genes = shape if cells_in == "rows" else shape[::-1]
    check_size(n_cells, n_genes, n_stored)
    matrix = _read_body(path)
    source = Source(
        "Matrix Market",
        (matrix if cells_in == "rows" else matrix.T).tocsr(),
        [row[0] for row in cells] or numbered(n_cells),
        [row[:2][-1] or row[0] for row in genes] or numbered(n_genes),
        slot=path.name,
        paths=[file for file in (path, cell_file, gene_file) if file],
    )
    for file, what in ((cell_file, "barcodes"), (gene_file, "features or genes")):
        if file is None:
            source.notes.append(f"No file of {what} is beside {path.name}, so they are numbered.")
    _annotate(source, cells, genes, path)
    return genes_only(source, options.genome)


def _check_room(path: Path, n_bytes: int, folder: Path) -> None:
    check_claim(n_bytes, path.stat().st_size)
    if n_bytes > shutil.disk_usage(folder).free:
        raise InputError(
            f"There is no room to unpack {path.name} ({size_text(n_bytes)}). Set TMPDIR."
        )


def _stem(path: Path) -> str:
    match = _MATRIX.fullmatch(path.name)
    return match[1] if match else path.stem


def _beside(matrix: Path, names: tuple[str, ...]) -> Path | None:
    """Find a file of names, which may share a prefix with the matrix, as those from GEO do."""
    stem = _stem(matrix)
    shorter = [stem[: match.end()] for match in re.finditer(r"[._-]", stem)]
    prefixes = [f"{stem}.", f"{stem}_", *reversed(shorter), ""]
    endings = ("", ".gz", ".bz2", ".xz", ".zst")
    paths = (
        matrix.with_name(p + name + end) for p in prefixes for name in names for end in endings
    )
    return next(filter(Path.is_file, paths), None)


def _read_fields(path: Path | None) -> list[list[str]]:
    if path is None:
        return []
    try:
        lines = read_lines(path)
    except EOFError as error:
        raise InputError(f"{path.name} is cut short. Copy it again.") from error
    if ".csv" in path.name:
        rows = list(csv.reader(lines))
    elif lines and lines[0].startswith('"'):
        rows = list(csv.reader(lines, delimiter="\t"))
    else:
        rows = [line.split("\t") for line in lines]
    titles = {"x", "barcode", "barcodes", "bc_wells", "gene", "gene_id", "gene_ids"}
    return rows[1:] if rows and rows[0][0].lower() in titles and ".txt" not in path.name else rows


def _annotate(source: Source, cells: list[list[str]], genes: list[list[str]], path: Path) -> None:
    def columns(rows: list[list[str]]) -> list[np.ndarray]:
        return [np.array(column, object) for column in zip(*rows, strict=False)]

    source.obs = {f"column_{at}": values for at, values in enumerate(columns(cells)[1:], 2)}
    keys = ("gene_ids", None, "feature_types", "chromosome", "start", "end")
    fields = columns(genes)
    if len(fields) > 1:
        source.var = {key: values for key, values in zip(keys, fields, strict=False) if key}
    elif symbols := _beside(path, ("genes.names.txt",)):
        names = read_lines(symbols)
        if len(names) == len(genes):
            source.var, source.gene_names = {"gene_ids": fields[0]}, names


def _read_header(path: Path) -> tuple[tuple[int, int], int | None, bool]:
    """The shape, the number of entries if sparse, and whether a comment puts cells in rows."""
    said_rows = False
    with open_text(path) as file:
        banner = file.readline().lower()
        line = ""
        for line in file:
            if line.strip() and not line.startswith("%"):
                break
            said_rows |= "cells in rows" in line
    sizes = line.split()
    if "matrixmarket" not in banner or len(sizes) < 2 or not all(map(str.isdecimal, sizes)):
        raise InputError(f"{path.name} has no Matrix Market header with its size. Write it again.")
    if "pattern" in banner or "complex" in banner:
        raise InputError(f"{path.name} is a {banner.split()[3]} matrix. Expected integer or real.")
    n_rows, n_columns, *rest = map(int, sizes)
    n_stored = rest[0] if rest else None
    check_size(max(n_rows, n_columns), min(n_rows, n_columns), n_stored)
    check_claim(2 * n_rows * n_columns if n_stored is None else 6 * n_stored, path.stat().st_size)
    check_claim(60 * max(n_rows, n_columns), path.stat().st_size)  # The memory that names take.
    return (n_rows, n_columns), n_stored, said_rows


class _RealValued(io.RawIOBase):
    """A Matrix Market stream that is declared real and ends in a newline.

    SciPy would silently truncate the fractions in a file that wrongly declares integers.
    """

    def __init__(self, file: IO[bytes]) -> None:
        banner = file.readline().removeprefix(codecs.BOM_UTF8)
        banner = re.sub(rb"(?i)(unsigned-)?integer", b"real", banner)
        self._parts: list[Any] = [io.BytesIO(banner), file, io.BytesIO(b"\n")]

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer, /) -> int:
        while self._parts:
            if n_read := self._parts[0].readinto(buffer):
                return n_read
            del self._parts[0]
        return 0


def _read_body(path: Path) -> sparse.sparray:
    from scipy.io import mmread

    try:
        with open_bytes(path) as file:
            matrix = mmread(io.BufferedReader(_RealValued(file), 1 << 20), spmatrix=False)
    except (ValueError, EOFError, OverflowError) as error:
        raise InputError(
            f"{path.name} is damaged or cut short ({error}). Write it again."
        ) from None
    return matrix if sparse.issparse(matrix) else read_dense(matrix)
