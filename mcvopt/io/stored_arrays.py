"""Matrices and columns in HDF5 or Zarr, read without anndata, which takes a second to import."""

from collections.abc import Iterable, Iterator
from functools import partial
from operator import call
from typing import Any

import h5py
import numpy as np
from scipy import sparse

from mcvopt.errors import InputError
from mcvopt.io.limits import MAX_CELLS, UNSUSPICIOUS_BYTES, check_claim, check_size
from mcvopt.io.values import looks_like_counts
from mcvopt.resources import map_threads

type Node = Any  # an array or a group, of h5py or zarr

_BLOCK_ENTRIES = 1 << 22


def is_array(node: Node) -> bool:
    """Whether a node is an array and not a group."""
    return hasattr(node, "dtype")


def text(value: object) -> str:
    """A stored name as a string."""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def decoded(values: np.ndarray) -> np.ndarray:
    """Numbers as they are, and any kind of stored text as Python strings."""
    if values.dtype.kind not in "OSUT":
        return values
    return np.array([text(value) for value in values.ravel().tolist()], object).reshape(
        values.shape
    )


def read_array(node: Node, dtype: Any = None) -> np.ndarray:
    """Read a whole array, once its size is plausible."""
    _check_stored(node)
    if dtype is not None and isinstance(node, h5py.Dataset):
        return node.astype(dtype)[...]
    return np.asarray(node[...], dtype)


def read_names(node: Node) -> list[str]:
    """Read a vector of names."""
    check_size(min(node.shape[0], MAX_CELLS + 1), 0, 0)
    names = read_array(node).tolist()
    if names and isinstance(names[0], bytes):
        return [name.decode("utf-8", "replace") for name in names]
    return list(map(str, names))


def read_stored_matrix(node: Node, genes: np.ndarray | None = None) -> sparse.csr_array:
    """Read one of AnnData's matrices, dense or compressed, for these genes or for all."""
    if is_array(node):
        return read_dense(node, genes)
    shape = node.attrs.get("shape", node.attrs.get("h5sparse_shape"))
    layout = text(node.attrs.get("encoding-type", node.attrs.get("h5sparse_format")))
    if shape is None or not layout.startswith(("csr", "csc")):
        raise InputError(f"Expected a matrix at {node.name}, but found {layout}.")
    if genes is not None and layout.startswith("csr"):
        return _read_columns(node, shape, genes)
    matrix = read_compressed(node, shape, by_cells=layout.startswith("csr"), narrow=genes is None)
    return matrix if genes is None else matrix[:, genes]


def read_compressed(
    group: Node, shape: Any, *, by_cells: bool, narrow: bool = True
) -> sparse.csr_array:
    """Read ``data``, ``indices`` and ``indptr`` as a cells × genes matrix.

    With `narrow`, 64-bit values come as int32 if that loses nothing, and are never held whole.
    """
    n_cells, n_genes = map(int, shape)
    n_stored = group["data"].shape[0]
    check_size(n_cells, n_genes, n_stored)
    n_major, n_minor = (n_cells, n_genes) if by_cells else (n_genes, n_cells)
    damaged = InputError(f"The sparse matrix at {group.name} is damaged: its indices do not fit.")
    if group["indptr"].shape != (n_major + 1,) or group["indices"].shape != (n_stored,):
        raise damaged
    index_type = sparse.get_index_dtype(maxval=n_stored)
    indptr = read_array(group["indptr"], index_type)
    if indptr[0] != 0 or indptr[-1] > n_stored or (np.diff(indptr) < 0).any():
        raise damaged
    read_indices = partial(read_array, group["indices"], index_type)
    read_values = partial(_read_narrowed if narrow else read_array, group["data"])
    indices, data = map_threads(call, [read_indices, read_values])
    # SciPy's compiled routines trust indices, and crash on wrong ones.
    if n_stored and not 0 <= indices.min() <= indices.max() < n_minor:
        raise damaged
    layout = sparse.csr_array if by_cells else sparse.csc_array
    return layout((sparse_ready(data), indices, indptr), shape=(n_cells, n_genes)).tocsr()


def read_dense(
    node: Node, columns: np.ndarray | None = None, *, by_cells: bool = True
) -> sparse.csr_array:
    """Compress a dense matrix, stored or in memory, a block of rows at a time."""
    if len(node.shape) != 2:
        raise InputError(f"Expected a matrix of cells × genes, but the shape is {node.shape}.")
    n_rows, n_columns = node.shape
    check_size(*((n_rows, n_columns) if by_cells else (n_columns, n_rows)), None)
    if not isinstance(node, np.ndarray):
        _check_stored(node)
    chunk_rows = getattr(node, "chunks", None) or (1,)
    step = -(-max(1, _BLOCK_ENTRIES // max(n_columns, 1)) // chunk_rows[0]) * chunk_rows[0]
    blocks = (np.asarray(node[start : start + step]) for start in range(0, max(n_rows, 1), step))
    matrix = stack_dense(block if columns is None else block[:, columns] for block in blocks)
    return matrix if by_cells else matrix.T.tocsr()


def stack_dense(blocks: Iterable[np.ndarray]) -> sparse.csr_array:
    """Compress consecutive blocks of rows into one matrix."""
    return sparse.vstack([_compress(sparse_ready(block)) for block in blocks], format="csr")


def sparse_ready(values: np.ndarray) -> np.ndarray:
    """Values in a type that SciPy's sparse arrays take."""
    if values.dtype.kind not in "biuf":
        raise InputError(f"Expected a matrix of numbers, but its type is {values.dtype}.")
    dtype = np.float32 if values.dtype.char == "e" else values.dtype.newbyteorder("=")
    return values.astype(dtype, copy=False)


def holds_counts(matrix: Node) -> bool:
    """Whether the first values of a matrix, stored or in memory, look like counts."""
    if sparse.issparse(matrix):
        return looks_like_counts(matrix.tocsr().data[:_BLOCK_ENTRIES])
    if not is_array(matrix):
        return "data" in matrix and looks_like_counts(matrix["data"][:_BLOCK_ENTRIES])
    if len(matrix.shape) != 2:
        return False
    rows = matrix[: max(1, _BLOCK_ENTRIES // max(matrix.shape[1], 1))]
    return looks_like_counts(rows.data if sparse.issparse(rows) else np.asarray(rows))


def _compress(block: np.ndarray) -> sparse.csr_array:
    """Like ``csr_array(block)``, without its detour through coordinates."""
    n_rows, n_columns = block.shape
    flat = block.ravel()
    at = np.flatnonzero(flat != 0)
    indptr = np.searchsorted(at, np.arange(n_rows + 1) * n_columns).astype(np.int32)
    return sparse.csr_array((flat[at], (at % n_columns).astype(np.int32), indptr), block.shape)


def _read_narrowed(node: Node) -> np.ndarray:
    if node.dtype.itemsize != 8 or node.dtype.kind not in "iuf":
        return read_array(node)
    _check_stored(node)
    narrowed = np.empty(node.shape, np.int32)
    for start in range(0, narrowed.size, _BLOCK_ENTRIES):
        span = slice(start, start + _BLOCK_ENTRIES)
        with np.errstate(invalid="ignore"):
            narrowed[span] = values = node[span]
        if (narrowed[span] != values).any():
            return read_array(node)
    return narrowed


def _read_columns(group: Node, shape: Any, genes: np.ndarray) -> sparse.csr_array:
    indptr = read_array(group["indptr"])

    def blocks() -> Iterator[sparse.csr_array]:
        for start in range(0, int(shape[0]), 8192):
            bounds = indptr[start : start + 8193]
            span = slice(int(bounds[0]), int(bounds[-1]))
            parts = group["data"][span], group["indices"][span], bounds - bounds[0]
            block = sparse.csr_array(parts, shape=(bounds.size - 1, int(shape[1])))
            block.check_format()
            yield block[:, genes]

    return sparse.vstack(list(blocks()), format="csr")


def _check_stored(node: Node) -> None:
    claimed = int(np.prod(node.shape, dtype=object)) * node.dtype.itemsize
    if claimed > UNSUSPICIOUS_BYTES:
        in_hdf5 = isinstance(node, h5py.Dataset)
        check_claim(claimed, node.id.get_storage_size() if in_hdf5 else node.nbytes_stored())
