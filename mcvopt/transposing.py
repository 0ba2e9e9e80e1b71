"""Transposing part of a CSR matrix of counts. SciPy would first copy the part, twice."""

import numpy as np
from scipy import sparse

from mcvopt.counts import arrays_of
from mcvopt.simd import kernel


def count_entries(
    matrix: sparse.csr_array, rows: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Stored entries of `rows` in the columns that are `wanted`: by row, and by column."""
    by_row, by_column = np.zeros(len(rows), np.int64), np.zeros(len(wanted), np.int64)
    _count(*arrays_of(matrix)[:2], rows, wanted, by_row, by_column)
    return by_row, by_column


def transposed(
    matrix: sparse.csr_array, rows: np.ndarray, columns: np.ndarray, *, padded: bool = False
) -> sparse.csr_array:
    """``matrix[rows][:, columns].T``. If `padded`, it gets one more column, of stored zeros."""
    places = np.full(matrix.shape[1], -1)
    places[columns] = np.arange(len(columns))
    indptr = np.append(0, np.cumsum(count_entries(matrix, rows, places >= 0)[1][columns] + padded))
    index_type = sparse.get_index_dtype(maxval=indptr[-1])
    indices, values = np.empty(indptr[-1], index_type), np.empty(indptr[-1], np.int32)
    _scatter(*arrays_of(matrix), rows, places, indptr[:-1].copy(), indices, values)
    if padded:
        indices[indptr[1:] - 1], values[indptr[1:] - 1] = len(rows), 0
    shape = len(columns), len(rows) + padded
    return sparse.csr_array((values, indices, indptr.astype(index_type)), shape)


@kernel
def _count(
    indptr: np.ndarray,
    columns: np.ndarray,
    rows: np.ndarray,
    wanted: np.ndarray,
    by_row: np.ndarray,
    by_column: np.ndarray,
) -> None:
    for row in range(len(rows)):
        for entry in range(indptr[rows[row]], indptr[rows[row] + 1]):
            if wanted[columns[entry]]:
                by_row[row] += 1
                by_column[columns[entry]] += 1


@kernel
def _scatter(
    indptr: np.ndarray,
    columns: np.ndarray,
    molecules: np.ndarray,
    rows: np.ndarray,
    places: np.ndarray,
    cursors: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
) -> None:
    for row in range(len(rows)):
        for entry in range(indptr[rows[row]], indptr[rows[row] + 1]):
            place = places[columns[entry]]
            if place >= 0:
                indices[cursors[place]], values[cursors[place]] = row, molecules[entry]
                cursors[place] += 1
