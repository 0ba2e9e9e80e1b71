"""The observed part of a count matrix, checked, and what a transform makes of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from scipy import sparse

from mcvopt.ebmf.transforms import Transform
from mcvopt.errors import InputError


@dataclass(frozen=True)
class Observed:
    """The cells and genes that have an observed molecule.

    Attributes
    ----------
    counts
        Their non-zero observed counts.
    missing
        The pattern of their missing entries.
    cells, genes
        Which rows and columns of the input they are, as booleans.
    depth, share
        The arguments of `transform`, from observed entries alone so that nothing leaks.
    """

    counts: sparse.csc_array
    missing: sparse.csc_array
    cells: np.ndarray
    genes: np.ndarray
    transform: Transform
    depth: np.ndarray
    share: np.ndarray

    def sparse_part(self) -> sparse.csc_array:
        """The transformed counts, less the transform of zero."""
        counts, forward = self.counts, self.transform.forward
        cell, gene = coordinates(counts)
        where = self.depth[cell], self.share[gene]
        values = forward(counts.data, *where) - forward(np.zeros(1), *where)
        return sparse.csc_array((values, counts.indices, counts.indptr), shape=counts.shape)

    def log_jacobian(self) -> float | None:
        """What turns a density of the transformed values into one of the counts."""
        if (log_slope := self.transform.log_slope) is None:
            return None

        def total(x: np.ndarray, cell: np.ndarray, gene: np.ndarray) -> float:
            terms = log_slope(x, self.depth[cell], self.share[gene])
            return float(np.broadcast_to(terms, gene.shape).sum())

        # At zero every log slope is a cell's term plus a gene's: one row and column give all.
        (n, p), zero, stored = self.counts.shape, np.zeros(1), coordinates(self.counts)
        column = total(zero, np.arange(n), np.zeros(n, int))
        row = total(zero, np.zeros(p, int), np.arange(p))
        corner = total(zero, np.zeros(1, int), np.zeros(1, int))
        zeros = p * column + n * row - n * p * corner
        zeros -= total(zero, *stored) + total(zero, *coordinates(self.missing))
        return zeros + total(self.counts.data, *stored)

    def variance_floor(self) -> np.ndarray:
        """For each gene, the variance it would show with one molecule expected in all cells."""
        x, rate = np.arange(12.0)[:, None], 1 / len(self.depth)
        chance = np.exp(-rate) * rate**x / scipy.special.factorial(x)
        y = self.transform.forward(x, np.median(self.depth), self.share)
        variance = (chance * (y - (chance * y).sum(axis=0)) ** 2).sum(axis=0)
        return np.broadcast_to(variance, self.share.shape)


def coordinates(matrix: sparse.csc_array) -> tuple[np.ndarray, np.ndarray]:
    """Cell and gene of each stored entry."""
    genes = np.arange(matrix.shape[1], dtype=matrix.indices.dtype)
    return matrix.indices, np.repeat(genes, np.diff(matrix.indptr))


def observe(
    counts: Any, missing: Any, transform: Transform, *, complete_totals: bool = False
) -> Observed:
    """Check the input, and set aside what is missing or empty. The input is not changed."""
    if np.ndim(counts) != 2:
        raise InputError(f"The counts have shape {np.shape(counts)}; give a cells × genes matrix.")
    counts = sparse.csc_array(counts, dtype=np.float64, copy=True)
    counts.sum_duplicates()
    if missing is None:
        missing = sparse.csc_array(counts.shape, dtype=bool)
    elif np.shape(missing) != counts.shape:
        raise InputError(
            f"`missing` has shape {np.shape(missing)} but the counts have {counts.shape}. "
            "Give a matrix like the counts that is true at the missing entries."
        )
    missing = sparse.csc_array(sparse.csc_array(missing) != 0)
    if missing.nnz and counts.nnz:
        counts.data[missing[coordinates(counts)]] = 0
    if (bad := ~np.isfinite(counts.data) | (counts.data < 0)).any():
        raise InputError(
            f"Found {counts.data[bad][0]} among the counts, which must be finite and not "
            "negative. Give raw counts, and mark unknown entries in `missing`."
        )
    counts.eliminate_zeros()
    depth, gene_totals = counts.sum(axis=1), counts.sum(axis=0)
    cells, genes = depth > 0, gene_totals > 0
    if min(cells.sum(), genes.sum()) < 2:
        raise InputError(
            f"Molecules were observed in {cells.sum()} cells and {genes.sum()} genes. "
            "A factorisation needs at least 2 of each: give more data or mask less of it."
        )
    if not (cells.all() and genes.all()):
        counts, missing = counts[:, genes][cells], missing[:, genes][cells]
    depth, share = depth[cells], gene_totals[genes] / gene_totals.sum()
    if complete_totals and missing.nnz:
        depth, share = _completed(depth, share, missing)
    if transform.relative_depth:
        depth = depth / np.median(depth)
    return Observed(counts, missing, cells, genes, transform, depth, share)


def _completed(
    seen_depth: np.ndarray, seen_share: np.ndarray, missing: sparse.csc_array
) -> tuple[np.ndarray, np.ndarray]:
    """Fit depth × share to the observed entries, whose margins are given."""
    share = seen_share
    for _ in range(10):
        depth = seen_depth / (1 - missing @ share)
        share = seen_share / (depth.sum() - depth @ missing)
        share /= share.sum()
    return depth, share
