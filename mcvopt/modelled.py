"""Which cells and genes of an input are modelled. The rest get the null model."""

import numpy as np
from scipy import sparse

from mcvopt.counts import Counts
from mcvopt.errors import InputError
from mcvopt.resources import slices
from mcvopt.transposing import count_entries, transposed

MIN_CELLS_PER_GENE = 10


class Modelled:
    """The genes seen in 10 cells (a fifth of a tiny input's), and the cells that have any of them.

    Parameters
    ----------
    matrix
        Canonical int32 counts, cells × genes.
    batches
        A label for each cell.
    cell_mask, gene_mask
        The cells and genes that the user allows.
    min_cells
        A number to use instead of 10. The attribute of this name is the one that applied.
    """

    def __init__(
        self,
        matrix: sparse.csr_array,
        *,
        batches: np.ndarray | None = None,
        cell_mask: np.ndarray | None = None,
        gene_mask: np.ndarray | None = None,
        min_cells: int = MIN_CELLS_PER_GENE,
    ) -> None:
        self.matrix = matrix
        n_cells, n_genes = matrix.shape
        cells = np.flatnonzero(np.diff(matrix.indptr) * (True if cell_mask is None else cell_mask))
        self.min_cells = needed = int(np.clip(len(cells) // 5, 1, min_cells))
        wanted = np.ones(n_genes, bool) if gene_mask is None else np.asarray(gene_mask, bool)
        wanted = wanted & (count_entries(matrix, cells, wanted)[1] >= needed)
        self.genes = np.flatnonzero(wanted)
        self.cells = cells[count_entries(matrix, cells, wanted)[0] > 0]
        if len(self.cells) < 2 or len(self.genes) < 2:
            raise InputError(
                f"of {n_cells:,} cells × {n_genes:,} genes, {len(self.cells):,} cells and "
                f"{len(self.genes):,} genes can be modelled (a gene must be seen in {needed} "
                "cells); at least 2 of each are needed. Check the filters and the orientation."
            )
        self.batch_names: list[str] = []
        self._batches = None
        if batches is not None:
            names, self._batches = np.unique(np.asarray(batches, str), return_inverse=True)
            self.batch_names = names.tolist()

    def batches_of(self, cells: np.ndarray) -> np.ndarray | None:
        """Indices into `batch_names`, if there are batches."""
        return None if self._batches is None else self._batches[cells]

    def counts(self, cells: np.ndarray) -> Counts:
        """The modelled genes of some cells."""
        return Counts(transposed(self.matrix, cells, self.genes).T)

    def margins(self, pools: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Molecules in every cell of the input, and of every gene in each pool of cells."""
        depths, totals = np.zeros(len(pools)), np.zeros((pools.max() + 1, self.matrix.shape[1]))
        for rows in slices(len(depths), 1 << 12):
            part = self.matrix[rows].astype(float)
            depths[rows] = part.sum(axis=1)
            for pool in np.unique(pools[rows]):
                totals[pool] += (pools[rows] == pool) @ part
        return depths, totals
