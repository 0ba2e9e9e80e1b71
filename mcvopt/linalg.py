"""Threaded sparse products, and a randomised SVD of a scaled, centred sparse matrix."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mcvopt import lanes
from mcvopt.counts import arrays_of
from mcvopt.resources import one_blas_thread, run_threads, slices
from mcvopt.simd import f32, kernel

_OVERSAMPLING = 14
_POWER_ITERATIONS = 5
_CELLS_PER_TASK = 2048
_MOST_CELLS_EXACT = 400  # up to here, all components cost less than the iterations for fifty


@kernel
def gather_product(
    indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, dense: np.ndarray, out: np.ndarray
) -> None:
    """Set `out` to a CSR matrix times `dense`. Both are laid out by `lanes.aligned_zeros`."""
    width = out.shape[1]
    for row in range(out.shape[0]):
        for panel in range(0, width, lanes.WIDTH):
            total = lanes.zeros()
            # Unsigned indices spare numba its check for negative ones.
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                other = lanes.load(dense, indices[entry] * width + panel)
                total = lanes.add_scaled(total, values[entry], other)
            lanes.store(out, row * width + panel, total)


@kernel
def _scatter_product(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    dense: np.ndarray,
    first: np.ndarray,
    stop: int,
    out: np.ndarray,
) -> None:
    """Add a CSC matrix times `dense` to `out`, from each column's entry `first` to row `stop`."""
    width = out.shape[1]
    for gene in range(dense.shape[0]):
        for panel in range(0, width, lanes.WIDTH):
            other, entry = lanes.load(dense, gene * width + panel), first[gene]
            end = indptr[gene + 1]
            while entry < end and indices[np.uint64(entry)] < stop:
                offset = indices[np.uint64(entry)] * width + panel
                total = lanes.add_scaled(lanes.load(out, offset), values[np.uint64(entry)], other)
                lanes.store(out, offset, total)
                entry += 1


@kernel
def _first_entries(indptr: np.ndarray, indices: np.ndarray, row: int, out: np.ndarray) -> None:
    for gene in range(len(out)):
        low, high = indptr[gene], indptr[gene + 1]
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if indices[middle] < row else (low, middle)
        out[gene] = low


def product(matrix: sparse.csc_array, dense: np.ndarray) -> np.ndarray:
    """``matrix @ dense`` in float32, the same for any number of threads."""
    padded, out = lanes.aligned(dense), lanes.aligned_zeros(matrix.shape[0], dense.shape[1])
    indptr, indices, values = arrays_of(matrix)

    def fill(rows: slice) -> None:
        first = np.empty(matrix.shape[1], np.int64)
        _first_entries(indptr, indices, rows.start, first)
        _scatter_product(indptr, indices, values, padded, first, rows.stop, out)

    n_tasks = 2 * -(-len(out) // (2 * _CELLS_PER_TASK))
    run_threads(fill, slices(len(out), -(-len(out) // n_tasks)))
    return out[:, : dense.shape[1]]


def transposed_product(matrix: sparse.csc_array, dense: np.ndarray) -> np.ndarray:
    """``matrix.T @ dense`` in float32."""
    padded, out = lanes.aligned(dense), lanes.aligned_zeros(matrix.shape[1], dense.shape[1])
    indptr, indices, values = arrays_of(matrix)

    def fill(genes: slice) -> None:
        gather_product(indptr[genes.start : genes.stop + 1], indices, values, padded, out[genes])

    run_threads(fill, slices(len(out), 1024))
    return out[:, : dense.shape[1]]


@dataclass(frozen=True)
class Standardised:
    """diag(`cell_weights`) (`matrix` - `centres`) diag(`gene_weights`), never formed."""

    matrix: sparse.csc_array
    centres: np.ndarray
    cell_weights: np.ndarray
    gene_weights: np.ndarray

    def times(self, dense: np.ndarray) -> np.ndarray:
        dense = dense * self.gene_weights[:, None]
        out = product(self.matrix, dense)
        out -= self.centres @ dense
        out *= self.cell_weights[:, None]
        return out

    def transposed_times(self, dense: np.ndarray) -> np.ndarray:
        dense = dense * self.cell_weights[:, None]
        out = transposed_product(self.matrix, dense)
        out -= np.outer(self.centres, dense.sum(axis=0, dtype=float).astype(f32))
        out *= self.gene_weights[:, None]
        return out


def fitted_rank(rank: int, n_cells: int) -> int:
    """The rank to compute for a wanted one. Few sizes mean few fits, and repeatable ones."""
    if n_cells <= _MOST_CELLS_EXACT:
        return max(rank, n_cells)
    width = lanes.WIDTH
    while width - _OVERSAMPLING < rank:
        width *= 2
    return width - _OVERSAMPLING


@one_blas_thread()
def truncated_svd(operator: Standardised, rank: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Scores (U × singular values) and loadings (V). Components past the matrix's rank are 0."""
    n_cells, n_genes = operator.matrix.shape
    if rank >= n_cells:  # the cells themselves span every component, and give them exactly
        basis = _orthonormal(operator.transposed_times(np.eye(n_cells, rank, dtype=f32)))
        return operator.times(basis), basis
    basis = np.random.default_rng(seed).standard_normal((n_genes, rank + _OVERSAMPLING), f32)
    for _ in range(_POWER_ITERATIONS):
        basis = operator.transposed_times(_orthonormal(operator.times(basis)))
        basis /= np.maximum(np.sqrt(np.einsum("ij,ij->j", basis, basis)), f32(1e-30))
    basis = _orthonormal(basis)
    scores = operator.times(basis)
    rotation = _gram_eigenvectors(scores)[1][:, :rank].astype(f32)
    return scores @ rotation, basis @ rotation


def _gram_eigenvectors(tall: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    gram = np.zeros((tall.shape[1],) * 2)
    for rows in slices(len(tall), 1 << 14):
        part = tall[rows].astype(float)
        gram += part.T @ part
    values, vectors = np.linalg.eigh(gram)
    return values[::-1], vectors[:, ::-1]


def _orthonormal(tall: np.ndarray) -> np.ndarray:
    """The left singular vectors, in order; directions lost to rounding become zero columns."""
    values, vectors = _gram_eigenvectors(tall)
    kept = values > max(1e-11 * values[0], 1e-20)
    return tall @ (vectors * kept / np.sqrt(np.where(kept, values, 1))).astype(f32)
