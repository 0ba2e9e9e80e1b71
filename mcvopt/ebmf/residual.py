"""Transformed counts less some settled factors, held as sparse minus low rank."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from mcvopt.ebmf import kernels
from mcvopt.ebmf.factors import CELLS, GENES, Factors, Side
from mcvopt.ebmf.observed import Observed


@dataclass(frozen=True)
class Residual:
    """What the next factors have to explain. Missing entries count as zero counts here.

    Attributes
    ----------
    matrix
        The sparse part, as the three arrays of a CSC matrix.
    low_rank
        Posterior means of the settled factors: rank × cells and rank × genes.
    gene_squares
        Each gene's expected sum of squares.
    listed
        Cells and genes of the entries whose precision is not their gene's, missing ones first.
    listed_mean, listed_variance
        The residual's posterior moments at those entries.
    kl
        The settled factors' total divergence from their priors.
    """

    matrix: tuple[np.ndarray, np.ndarray, np.ndarray]
    low_rank: tuple[np.ndarray, np.ndarray]
    gene_squares: np.ndarray
    listed: tuple[np.ndarray, np.ndarray]
    n_missing: int
    listed_mean: np.ndarray
    listed_variance: np.ndarray
    kl: float = 0.0

    @classmethod
    def of(cls, observed: Observed, listed: tuple[np.ndarray, np.ndarray]) -> Self:
        """The transformed counts themselves."""
        part: sparse.csc_array = observed.sparse_part()
        (n, p), n_listed, n_missing = part.shape, len(listed[0]), observed.missing.nnz
        residual = cls(
            matrix=(part.indptr.astype(np.int64), part.indices.astype(np.uint32), part.data),
            low_rank=(np.empty((0, n)), np.empty((0, p))),
            gene_squares=part.power(2).sum(axis=0),
            listed=(listed[CELLS].astype(np.uint32), listed[GENES].astype(np.uint32)),
            n_missing=n_missing,
            listed_mean=np.append(np.zeros(n_missing), part.data[: n_listed - n_missing]),
            listed_variance=np.zeros(n_listed),
        )
        if observed.transform.at_zero is None:
            return residual
        cells, genes = observed.transform.at_zero(observed.depth, observed.share)
        return residual.less((Side.at(-cells[None]), Side.at(genes[None])))

    @property
    def shape(self) -> tuple[int, int]:
        return self.low_rank[CELLS].shape[1], self.low_rank[GENES].shape[1]

    def project(self, side: int, vectors: np.ndarray) -> np.ndarray:
        """Multiply by each row of `vectors`, which belong to the other side: k × `side`."""
        columns = np.ascontiguousarray(vectors.T)
        if side == CELLS:
            product = kernels.sum_over_genes(*self.matrix, columns, self.shape[CELLS])
        else:
            product = kernels.sum_over_cells(*self.matrix, columns)
        return product.T - (vectors @ self.low_rank[1 - side].T) @ self.low_rank[side]

    def missing_sums(self, side: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Two rows of sums over missing entries: of residual × `first`, and of `second`."""
        rows, columns = (self.listed[s][: self.n_missing] for s in (side, 1 - side))
        ones, size = np.ones(self.n_missing), self.shape[side]
        sums = kernels.listed_sums(rows, columns, ones, self.listed_mean, first, second, size)
        return sums[:, ::2].T

    def less(self, factors: Factors) -> Self:
        """The residual once `factors` are settled too."""
        cells, genes = factors
        return replace(
            self,
            low_rank=(
                np.vstack([self.low_rank[CELLS], cells.mean]),
                np.vstack([self.low_rank[GENES], genes.mean]),
            ),
            gene_squares=self.gene_squares_less(factors, self.project(GENES, cells.mean)),
            listed_mean=self.listed_mean_less(factors),
            listed_variance=self.listed_variance_less(factors),
            kl=self.kl + cells.kl.sum() + genes.kl.sum(),
        )

    def plus(self, factors: Factors) -> Self:
        """Undo `less`: take settled factors out of the model."""
        cells, genes = factors
        # Subtracting the negated factors restores the means, but counts their doubt twice.
        undone = self.less((replace(cells, mean=-cells.mean), genes))
        doubt = (cells.mean**2 + cells.variance).sum(axis=1) @ genes.variance
        doubt += cells.variance.sum(axis=1) @ genes.mean**2
        return replace(
            undone,
            gene_squares=undone.gene_squares - 2 * doubt,
            listed_variance=2 * self.listed_variance - undone.listed_variance,
            kl=2 * self.kl - undone.kl,
        )

    def gene_squares_less(self, factors: Factors, projection: np.ndarray) -> np.ndarray:
        """`gene_squares` without `factors`, given the projection on their cell means."""
        cells, genes = factors
        spread = cells.variance.sum(axis=1)
        gram = cells.mean @ cells.mean.T + np.diag(spread)
        change = (genes.mean * (np.dot(gram, genes.mean) - 2 * projection)).sum(axis=0)
        return self.gene_squares + change + np.dot(gram.diagonal(), genes.variance)

    def listed_mean_less(self, factors: Factors) -> np.ndarray:
        return self._plus_outer(self.listed_mean, -factors[CELLS].mean, factors[GENES].mean)

    def listed_variance_less(self, factors: Factors) -> np.ndarray:
        cells, genes = factors
        total = self._plus_outer(
            self.listed_variance, cells.mean**2 + cells.variance, genes.variance
        )
        return self._plus_outer(total, cells.variance, genes.mean**2)

    def _plus_outer(self, base: np.ndarray, cells: np.ndarray, genes: np.ndarray) -> np.ndarray:
        total = base.copy()
        for left, right in zip(cells, genes, strict=True):
            kernels.add_outer(total, *self.listed, left, right)
        return total
