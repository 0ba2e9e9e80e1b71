"""Reading a path, in whichever format its content has."""

import csv
import lzma
import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Mapping
from compression import zstd
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy import sparse

from mcvopt.errors import InputError
from mcvopt.io.anndata_files import open_store, read_anndata
from mcvopt.io.cellranger import is_cellranger, read_cellranger
from mcvopt.io.dataset import Dataset, make_dataset
from mcvopt.io.loom import read_loom
from mcvopt.io.matrix_market import read_archive, read_folder, read_mtx
from mcvopt.io.messages import listing
from mcvopt.io.source import ReadOptions, Source
from mcvopt.io.suitability import check_suitable
from mcvopt.io.tables import read_table
from mcvopt.io.text_files import first_bytes, is_utf16
from mcvopt.io.values import cell_depths

_FORMATS = "h5ad, Zarr, Cell Ranger HDF5, loom, Matrix Market, CSV or TSV"
# What the libraries raise on a file that is cut short or is not what it starts as.
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    LookupError,
    OverflowError,
    RuntimeError,
    TypeError,
    csv.Error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    zstd.ZstdError,
)


def read_dataset(
    path: str | Path,
    *,
    layer: str | None = None,
    batch: str | None = None,
    mask: str | None = None,
    cells_in: str | None = None,
    genome: str | None = None,
    round_counts: bool = False,
    min_counts: int = 0,
) -> Dataset:
    """Read counts from a file or folder, and refuse values that are not counts.

    Parameters
    ----------
    layer
        The layer that holds the counts, or ``"raw"``. By default, the main matrix.
    batch
        The cell annotation that names each cell's batch.
    mask
        The boolean gene annotation that marks the genes to model.
    cells_in
        ``"rows"`` or ``"columns"``, for text whose names do not show it.
    genome
        One genome of a Cell Ranger run that has several.
    round_counts
        Round fractional counts, which are otherwise refused.
    min_counts
        Model only the cells with at least this many molecules.
    """
    path = Path(path).expanduser()
    columns = [key for key in (batch, mask) if key is not None]
    columns += [key.removeprefix("obs.").removeprefix("var.") for key in columns]
    source = _read_source(path, ReadOptions(layer, cells_in, genome, tuple(columns)))
    return make_dataset(
        source,
        path.resolve().name if path.name in {"", ".."} else path.name,
        batch=_column(source.obs, batch, "--batch", "obs"),
        mask=_column(source.var, mask, "--mask", "var"),
        round_counts=round_counts,
        min_counts=min_counts,
    )


def read_matrix(
    path: str | Path, *, layer: str | None = None, cells_in: str | None = None
) -> tuple[sparse.csr_array, list[str], list[str]]:
    """Read any real values, unchecked: a cells × genes matrix, its cell and its gene names.

    Cells or genes that have no names are numbered from ``"0"``.
    """
    source = _read_source(Path(path).expanduser(), ReadOptions(layer, cells_in))
    return source.matrix, source.cell_names, source.gene_names


def inspect_file(path: str | Path, *, allow_reads: bool = False, **options: Any) -> dict[str, Any]:
    """Describe counts as read, and say whether they suit MCV. Options are `read_dataset`'s."""
    dataset = read_dataset(path, **options)
    problem = None
    try:
        check_suitable(dataset, allow_reads=allow_reads)
    except InputError as error:
        problem = str(error)
    depths = cell_depths(dataset.counts)
    return {
        "name": dataset.name,
        "format": dataset.source.format,
        "cells": dataset.counts.shape[0],
        "genes": dataset.counts.shape[1],
        "molecules": int(depths.sum()),
        "nonzeros": int(dataset.counts.nnz),
        "median_depth": float(np.median(depths)),
        "first_cells": dataset.cell_names[:3],
        "first_genes": dataset.gene_names[:3],
        "batches": None if dataset.batches is None else dict(Counter(dataset.batches.tolist())),
        "rounded": dataset.rounded,
        "suitable": problem is None,
        "problem": problem,
        "notes": dataset.notes,
    }


def _column(columns: Mapping[str, Any], key: str | None, option: str, axis: str) -> Any:
    if key is None:
        return None
    for name in (key, key.removeprefix(f"{axis}.")):
        if name in columns:
            return columns[name]
    raise InputError(
        f"{option} names a column of {axis}, but there is no {key!r}. "
        f"The columns: {listing(columns, 20)}."
    )


def _read_source(path: Path, options: ReadOptions) -> Source:
    if options.cells_in not in {None, "rows", "columns"}:
        raise InputError(f"--cells-in must be rows or columns, not {options.cells_in!r}.")
    if not path.exists():
        raise InputError(f"{path} does not exist. Expected a file or folder of counts.")
    path = path.absolute()
    try:
        source = _read_by_content(path, options)
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"No permission to read {error.filename or path}.") from error
    except MemoryError as error:
        raise InputError(f"{path.name} does not fit in memory ({error}). Take a subset.") from error
    except _DAMAGE as error:
        raise InputError(
            f"Cannot read {path.name}: {error}. It may be damaged or cut short: copy it again."
        ) from error
    source.paths.insert(0, path)
    if source.format in {"h5ad", "Zarr"}:
        _refuse_unused(path, source, genome=options.genome)
        return source
    if source.format != "loom":
        _refuse_unused(path, source, layer=None if options.layer == "X" else options.layer)
    if source.format in {"loom", "table"}:
        _refuse_unused(path, source, genome=options.genome)
    _number_repeated_genes(source)
    return source


def _refuse_unused(path: Path, source: Source, **options: str | None) -> None:
    for option, value in options.items():
        if value is not None:
            raise InputError(
                f"{path.name} ({source.format}) has no {option} {value!r}, nor any other to "
                f"choose from. Leave out --{option}."
            )


def _read_by_content(path: Path, options: ReadOptions) -> Source:
    if path.is_dir():
        is_zarr = (path / "zarr.json").exists() or (path / ".zgroup").exists()
        return read_anndata(path, options) if is_zarr else read_folder(path, options)
    if not path.is_file():
        raise InputError(f"{path} is a pipe or a device. Save the counts to a file first.")
    start = first_bytes(path, 1024)
    if h5py.is_hdf5(path):
        return _read_hdf5(path, options)
    if not start.strip():
        raise InputError(f"{path.name} is empty. Expected counts as {_FORMATS}.")
    if start.removeprefix(b"\xef\xbb\xbf").lower().startswith(b"%%matrixmarket"):
        return read_mtx(path, options)
    if start.startswith(b"\x89HDF"):
        raise InputError(f"{path.name} is a compressed HDF5 file. Decompress it first (gunzip).")
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    if suffixes & {".xls", ".xlsx", ".ods"} and not suffixes & {".csv", ".tsv"} and b"\0" in start:
        raise InputError(f"{path.name} is a spreadsheet. Save it as CSV first.")
    if suffixes & {".rds", ".rdata", ".rda", ".qs"}:
        raise InputError(
            f"{path.name} is R data. Export the counts, as with DropletUtils::write10xCounts."
        )
    if start.startswith(b"PK\x03\x04") or start[257:262] == b"ustar":
        return read_archive(path, options)
    if path.suffix.lower() in {".h5ad", ".h5", ".loom"}:
        raise InputError(
            f"{path.name} is not an HDF5 file, despite its name. Copy or write it again."
        )
    if ".mtx" in suffixes:
        raise InputError(f"{path.name} does not start with %%MatrixMarket, as its format requires.")
    if b"\0" in start and not is_utf16(start):
        raise InputError(f"{path.name} is in no known format. Expected {_FORMATS}.")
    return read_table(path, options)


def _read_hdf5(path: Path, options: ReadOptions) -> Source:
    with open_store(path) as root:
        if "mod" in root:
            raise InputError(f"{path.name} is MuData. Save its RNA modality as .h5ad first.")
        if "row_attrs" in root and "matrix" in root:
            return read_loom(path, root, options)
        if is_cellranger(root):
            return read_cellranger(path, root, options)
        if "obs" not in root:
            raise InputError(
                f"{path.name} is HDF5, but holds {listing(root)}. Expected AnnData, loom, or a "
                "Cell Ranger matrix such as filtered_feature_bc_matrix.h5."
            )
    return read_anndata(path, options)


def _number_repeated_genes(source: Source) -> None:
    """Make gene names unique in the way that scanpy does, so that each can be asked for."""
    taken = set(source.gene_names)
    if not (n_repeats := len(source.gene_names) - len(taken)):
        return
    source.var = {"original_name": np.array(source.gene_names, object), **source.var}
    last_number: dict[str, int] = {}
    for at, name in enumerate(source.gene_names):
        if name not in last_number:
            last_number[name] = 0
            continue
        while source.gene_names[at] in taken:
            last_number[name] += 1
            source.gene_names[at] = f"{name}-{last_number[name]}"
        taken.add(source.gene_names[at])
    source.notes.append(f"Repeated gene names got a number, as in NAME-1 ({n_repeats:,} in all).")
