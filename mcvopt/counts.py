"""A count matrix with its margins, which define the null model."""

import hashlib
from functools import cached_property

import numpy as np
from scipy import sparse

from mcvopt.simd import kernel

BLOCK_GENES = 64
_EXPRESSION_BINS = {
    "below 0.01": 0,
    "0.01 to 0.1": 0.01,
    "0.1 to 1": 0.1,
    "1 to 10": 1,
    "10 or more": 10,
}


class Counts:
    """Molecule counts, cells × genes, stored gene by gene. They may hold explicit zeros.

    Attributes
    ----------
    matrix
        The int32 counts.
    depths, totals
        Molecules in each cell and of each gene. A split can empty a cell or a gene that still
        has held-out molecules to predict, so an empty one counts as half a molecule.
    """

    def __init__(self, matrix: sparse.sparray | np.ndarray) -> None:
        self.matrix = sparse.csc_array(matrix, dtype=np.int32)
        self.n_cells, self.n_genes = self.shape = self.matrix.shape
        depths, totals = np.zeros(self.n_cells), np.zeros(self.n_genes)
        _add_margins(*arrays_of(self.matrix), depths, totals)
        self.n_molecules = int(totals.sum())
        self.depths, self.totals = np.maximum(depths, 0.5), np.maximum(totals, 0.5)

    @cached_property
    def shares(self) -> np.ndarray:
        """Each gene's share of all molecules."""
        return self.totals / self.depths.sum()

    def null(self, genes: np.ndarray) -> np.ndarray:
        """The null model for some genes: cell depth × gene share."""
        return np.outer(self.depths.astype(np.float32), self.shares[genes].astype(np.float32))

    def dense(self, genes: np.ndarray) -> np.ndarray:
        """The counts of some genes, as float32."""
        block = np.zeros((self.n_cells, len(genes)), np.float32)
        _scatter(*arrays_of(self.matrix), genes, block)
        return block

    def of_cells(self, cells: np.ndarray) -> Counts:
        """The counts of some cells, given in increasing order."""
        return self if len(cells) == self.n_cells else Counts(self.matrix[cells])

    def expression_bins(self) -> dict[str, np.ndarray]:
        """Masks of genes, by their mean count in a cell."""
        bins = np.digitize(self.totals / self.n_cells, list(_EXPRESSION_BINS.values())) - 1
        return {label: bins == index for index, label in enumerate(_EXPRESSION_BINS)}

    def with_values(self, values: np.ndarray) -> sparse.csc_array:
        """A matrix with other values in the same stored entries, sharing the index arrays."""
        return sparse.csc_array((values, self.matrix.indices, self.matrix.indptr), self.shape)


def arrays_of(matrix: sparse.sparray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A compressed matrix as the kernels take it: pointers (always int64), indices, values."""
    return matrix.indptr.astype(np.int64), matrix.indices, matrix.data


def fingerprint(*arrays: np.ndarray) -> str:
    """A short digest of integer arrays, the same whatever their integer type."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.int64(array.size).astype("<i8").tobytes())
        digest.update(np.ascontiguousarray(array, dtype="<i4").data)
    return digest.hexdigest()[:16]


@kernel
def _add_margins(
    indptr: np.ndarray, cells: np.ndarray, x: np.ndarray, depths: np.ndarray, totals: np.ndarray
) -> None:
    for gene in range(len(totals)):
        for entry in range(indptr[gene], indptr[gene + 1]):
            depths[cells[entry]] += x[entry]
            totals[gene] += x[entry]


@kernel
def _scatter(
    indptr: np.ndarray, cells: np.ndarray, x: np.ndarray, genes: np.ndarray, block: np.ndarray
) -> None:
    for column in range(len(genes)):
        for entry in range(indptr[genes[column]], indptr[genes[column] + 1]):
            block[cells[entry], column] = x[entry]
