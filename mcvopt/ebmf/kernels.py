"""Compiled loops over sparse entries. Indices are unsigned, which spares a test at each use."""

import numba
import numpy as np

_kernel = numba.njit(cache=True, nogil=True, fastmath={"contract"})


@_kernel
def _sparse_dot(at: np.ndarray, weights: np.ndarray, vector: np.ndarray) -> float:
    """Four scalar sums. The compiler's own vector gathers are 3 times slower on some processors."""
    a = b = c = d = 0.0
    for quad in range(len(at) // 4):
        a += weights[4 * quad] * vector[at[4 * quad]]
        b += weights[4 * quad + 1] * vector[at[4 * quad + 1]]
        c += weights[4 * quad + 2] * vector[at[4 * quad + 2]]
        d += weights[4 * quad + 3] * vector[at[4 * quad + 3]]
    for entry in range(len(at) // 4 * 4, len(at)):
        a += weights[entry] * vector[at[entry]]
    return a + b + c + d


@_kernel
def sum_over_cells(
    starts: np.ndarray, cells: np.ndarray, values: np.ndarray, vectors: np.ndarray
) -> np.ndarray:
    """The transpose of a CSC matrix, times `vectors` (cells × k)."""
    width = vectors.shape[1]
    out = np.zeros((len(starts) - 1, width))
    flat = vectors.ravel()
    for gene in range(len(out)):
        at, weights = (
            cells[starts[gene] : starts[gene + 1]],
            values[starts[gene] : starts[gene + 1]],
        )
        if width == 1:
            out[gene, 0] = _sparse_dot(at, weights, flat)
        else:
            for entry in range(len(at)):
                cell, weight = at[entry], weights[entry]
                for k in range(width):
                    out[gene, k] += weight * vectors[cell, k]
    return out


@_kernel
def sum_over_genes(
    starts: np.ndarray, cells: np.ndarray, values: np.ndarray, vectors: np.ndarray, n_cells: int
) -> np.ndarray:
    """A CSC matrix times `vectors` (genes × k)."""
    width = vectors.shape[1]
    flat = np.zeros(n_cells * width)
    out = flat.reshape(n_cells, width)
    for gene in range(len(vectors)):
        at, weights = (
            cells[starts[gene] : starts[gene + 1]],
            values[starts[gene] : starts[gene + 1]],
        )
        if width == 1:
            factor = vectors[gene, 0]
            for entry in range(len(at) if factor else 0):  # a non-negative factor has many zeros
                flat[at[entry]] += weights[entry] * factor
        else:
            for entry in range(len(at)):
                cell, weight = at[entry], weights[entry]
                for k in range(width):
                    out[cell, k] += weight * vectors[gene, k]
    return out


@_kernel
def add_outer(
    out: np.ndarray, rows: np.ndarray, columns: np.ndarray, left: np.ndarray, right: np.ndarray
) -> None:
    """Add the outer product of `left` and `right` to the listed entries."""
    for entry in range(len(out)):
        out[entry] += left[rows[entry]] * right[columns[entry]]


@_kernel
def listed_sums(
    rows: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    residuals: np.ndarray,
    mean: np.ndarray,
    second: np.ndarray,
    n_rows: int,
) -> np.ndarray:
    """For each row, sums of weight × (residual × mean, mean², second moment) over its entries."""
    out = np.zeros((n_rows, 3))
    for entry in range(len(rows)):
        row, column, weight = rows[entry], columns[entry], weights[entry]
        weighted = weight * mean[column]
        out[row, 0] += weighted * residuals[entry]
        out[row, 1] += weighted * mean[column]
        out[row, 2] += weight * second[column]
    return out
