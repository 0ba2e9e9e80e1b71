"""Checking where output goes, and writing it in the format that its name asks for."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy import sparse

from mcvopt.denoised import Denoised
from mcvopt.errors import InputError
from mcvopt.io.anndata_files import open_store
from mcvopt.io.anndata_writer import SIGNATURE, to_anndata, write_anndata, write_denoised_anndata
from mcvopt.io.atomic import atomic_path, workspace
from mcvopt.io.dataset import Dataset
from mcvopt.io.messages import size_text
from mcvopt.io.source import Source
from mcvopt.io.text_files import first_bytes
from mcvopt.io.text_writer import (
    MTX_SIGNATURE,
    TABLE_SIGNATURE,
    layer_path,
    name_paths,
    split_suffix,
    write_denoised_text,
    write_text,
)

_ANNDATA = (".h5ad", ".zarr")
# For text, this includes the four bytes of the scratch file.
_BYTES_PER_VALUE = {
    ".h5ad": 4,
    ".zarr": 4,
    ".mtx": 29,
    ".mtx.gz": 13,
    ".csv": 17,
    ".csv.gz": 10,
    ".tsv": 17,
    ".tsv.gz": 10,
}


def check_output(
    path: str | Path, dataset: Dataset, *, genes: np.ndarray | None = None, n_layers: int = 1
) -> None:
    """Raise `InputError` now if the denoised values could not be written to `path` later."""
    path = Path(path).expanduser()
    suffix = _check_target(path, dataset.source.paths)
    n_cells, n_genes = dataset.counts.shape
    genes = _output_genes(dataset, genes, suffix)
    n_written = n_genes if genes is None else len(genes)
    per_gene = n_cells * n_layers * _BYTES_PER_VALUE[suffix]
    if suffix in _ANNDATA:
        per_gene += _carried_bytes(dataset) // n_genes
    with workspace(path) as folder:
        free = shutil.disk_usage(folder).free
    if per_gene * n_written > free:
        raise InputError(
            f"{path} would take about {size_text(per_gene * n_written)} ({n_cells:,} cells × "
            f"{n_written:,} genes), but its disk has {size_text(free)} free. About "
            f"{free // per_gene:,} genes would fit: choose them with --genes, or write elsewhere."
        )


def write_denoised(
    dataset: Dataset, denoised: Denoised, path: str | Path, *, genes: np.ndarray | None = None
) -> None:
    """Write the denoised values atomically, without ever holding them all.

    Parameters
    ----------
    path
        An ``.h5ad`` or ``.zarr`` gets all that the input held as well. An ``.mtx``, ``.csv`` or
        ``.tsv``, gzipped or not, gets the values alone, with cells in rows.
    genes
        Positions of the genes to write. By default, all.
    """
    path = Path(path).expanduser()
    suffix = _check_target(path, dataset.source.paths)
    genes = _output_genes(dataset, genes, suffix)
    if suffix in _ANNDATA:
        with atomic_path(path) as staged:
            write_denoised_anndata(dataset.source, denoised, staged, genes)
        return
    for layer in denoised.layers:
        _check_target(layer_path(path, layer), dataset.source.paths)
    genes = np.arange(len(dataset.gene_names)) if genes is None else genes
    gene_names = [dataset.gene_names[gene] for gene in genes]
    with atomic_path(path) as staged:
        write_denoised_text(denoised, staged, genes, dataset.cell_names, gene_names)


def write_counts(
    path: str | Path,
    counts: sparse.sparray,
    *,
    cell_names: Sequence[str],
    gene_names: Sequence[str],
    obs: Mapping[str, np.ndarray] | None = None,
    obsm: Mapping[str, np.ndarray] | None = None,
    varm: Mapping[str, np.ndarray] | None = None,
    uns: Mapping[str, Any] | None = None,
) -> None:
    """Write cells × genes counts atomically. Only ``.h5ad`` and ``.zarr`` keep the annotations."""
    path = Path(path).expanduser()
    suffix = _check_target(path, [])
    matrix = sparse.csr_array(counts)
    cells, genes = list(map(str, cell_names)), list(map(str, gene_names))
    with atomic_path(path) as staged:
        if suffix in _ANNDATA:
            adata = to_anndata(Source("array", matrix, cells, genes, obs=obs or {}))
            adata.obsm.update(obsm or {})
            adata.varm.update(varm or {})
            adata.uns.update(uns or {})
            adata.strings_to_categoricals()
            write_anndata(adata, staged)
        else:
            write_text(staged, matrix, matrix.nnz, cells, genes)


def _output_genes(dataset: Dataset, genes: np.ndarray | None, suffix: str) -> np.ndarray | None:
    """A layer has the genes of X, even when the counts came from a wider ``raw``."""
    if genes is not None:
        return np.asarray(genes)
    return dataset.source.main_genes if suffix in _ANNDATA else None


def _carried_bytes(dataset: Dataset) -> int:
    """Roughly how much of an AnnData output is the input."""
    if dataset.source.copyable and dataset.source.paths[0].is_file():
        return dataset.source.paths[0].stat().st_size
    return 8 * dataset.counts.nnz


def _check_target(path: Path, inputs: list[Path]) -> str:
    """Return the suffix of a path that may be written."""
    stem, suffix = split_suffix(path)
    if suffix not in _BYTES_PER_VALUE:
        raise InputError(
            f"Cannot write {path}: its name must end in {', '.join(_BYTES_PER_VALUE)}."
        )
    if not path.parent.is_dir():
        raise InputError(
            f"Cannot write {path}: the folder {path.parent} does not exist. Create it."
        )
    for target in (path, *name_paths(path)):
        resolved = Path(os.path.realpath(target))
        for read in filter(Path.exists, inputs):
            if any(at.exists() and at.samefile(read) for at in (resolved, *resolved.parents)):
                raise InputError(
                    f"The output {target} is the input {read}, or lies inside it. mcvopt never "
                    "writes over your counts: choose another path."
                )
            if read.resolve().is_relative_to(resolved):
                raise InputError(f"The output {target} holds the input. Choose another path.")
    if path.is_dir() and suffix != ".zarr":
        raise InputError(f"Cannot write {path}: it is a folder. Choose another name.")
    # A matrix and its gzipped namesake share their files of names.
    namesakes = [path.with_name(stem + end) for end in (".mtx", ".mtx.gz") if "mtx" in suffix]
    for existing in filter(Path.exists, (path, *namesakes)):
        if _holds_other_data(existing):
            raise InputError(
                f"{existing} already holds data that mcvopt did not write, and it will not "
                "overwrite counts. Choose another name, or remove it first."
            )
    return suffix


def _holds_other_data(path: Path) -> bool:
    try:
        if path.is_dir() and not any(path.iterdir()):
            return False
        if path.is_dir() or h5py.is_hdf5(path):
            with open_store(path) as root:
                return SIGNATURE not in root.attrs
        if not path.is_file():
            return True
        start = first_bytes(path, 1 << 22).replace(b"\0", b"")
    except OSError, ValueError, EOFError:
        return True  # What cannot be read may still be somebody's only copy.
    if start.startswith(TABLE_SIGNATURE.encode()) or MTX_SIGNATURE.encode() in start[:200]:
        return False
    return re.search(rb'\d"?[,;| \t]+"?\d', start) is not None
