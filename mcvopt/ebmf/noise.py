"""Residual variance structures.

Each gives an entry the precision of its gene, plus a correction at a sparse list of entries:
the missing ones, whose precision is 0, and for Poisson errors the non-zero ones too.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import scipy

from mcvopt.ebmf.observed import Observed, coordinates
from mcvopt.ebmf.settings import ENTRYWISE_VARIANCES, Settings

_MIN_SQUARES = np.finfo(float).eps


class Precision(NamedTuple):
    """Estimated precisions, and the expected log likelihood of the data under them."""

    gene: np.ndarray  # Length 1 if the genes share it.
    correction: np.ndarray  # One for each listed entry.
    log_likelihood: float


class Noise(ABC):
    """A variance structure. `listed` holds cells and genes of its entries, missing ones first."""

    listed: tuple[np.ndarray, np.ndarray]

    @abstractmethod
    def estimate(self, gene_squares: np.ndarray, listed_squares: np.ndarray) -> Precision:
        """Fit to expected squared residuals: summed over all cells, and at the listed entries."""


class PooledNoise(Noise):
    """One variance for all entries, or one for each gene."""

    def __init__(self, observed: Observed, *, by_gene: bool, floor: np.ndarray | float):
        self.listed = coordinates(observed.missing)
        self._by_gene, self._floor = by_gene, floor
        self._n_missing = np.diff(observed.missing.indptr)
        self._sizes = self._pool(observed.counts.shape[0] - self._n_missing)

    def _pool(self, values: np.ndarray) -> np.ndarray:
        return values if self._by_gene else values.sum(keepdims=True)

    def estimate(self, gene_squares: np.ndarray, listed_squares: np.ndarray) -> Precision:
        unobserved = np.bincount(self.listed[1], listed_squares, len(gene_squares))
        squares = np.maximum(self._pool(gene_squares - unobserved), _MIN_SQUARES)
        variance = np.maximum(squares / self._sizes, self._floor)
        precision = 1 / variance
        correction = np.repeat(np.broadcast_to(-precision, gene_squares.shape), self._n_missing)
        return Precision(precision, correction, _log_likelihood(variance, squares, self._sizes))


class PoissonNoise(Noise):
    """The delta-method variance of log1p of each count, and perhaps an estimated constant."""

    def __init__(self, observed: Observed, *, kind: str, floor: float):
        counts, missing = observed.counts, observed.missing
        cells, genes = zip(coordinates(missing), coordinates(counts), strict=True)
        self.listed = np.concatenate(cells), np.concatenate(genes)
        self._n_missing = missing.nnz
        # Entries with one count share a variance. The zeros are the last group.
        values, self._group, sizes = np.unique(counts.data, return_inverse=True, return_counts=True)
        n_observed = counts.shape[0] * counts.shape[1] - missing.nnz
        self._sizes = np.append(sizes, n_observed - counts.nnz)
        rates = np.append(values, 0 if kind == "noisy_zero" else counts.nnz / n_observed)
        self._known = rates / (rates + 1) ** 2
        self._estimated = kind != "fixed"
        self._least_extra = max(floor, _MIN_SQUARES) if kind == "noisy_zero" else 0.0

    def estimate(self, gene_squares: np.ndarray, listed_squares: np.ndarray) -> Precision:
        squares = np.bincount(self._group, listed_squares[self._n_missing :], len(self._sizes))
        squares[-1] = max(gene_squares.sum() - listed_squares.sum(), 0)
        variance = self._known + (self._extra_variance(squares) if self._estimated else 0)
        at_zero = 1 / variance[-1:]
        correction = np.concatenate(
            [np.repeat(-at_zero, self._n_missing), (1 / variance - at_zero)[self._group]]
        )
        return Precision(at_zero, correction, _log_likelihood(variance, squares, self._sizes))

    def _extra_variance(self, squares: np.ndarray) -> float:
        def loss(extra: float) -> float:
            return -_log_likelihood(self._known + extra, squares, self._sizes)

        low, high = self._least_extra, (squares / np.maximum(self._sizes, 1) - self._known).max()
        if high <= low:
            return low
        log_bounds = np.log([max(low, 1e-10 * high), high])
        best = scipy.optimize.minimize_scalar(lambda t: loss(np.exp(t)), bounds=log_bounds)
        return min(low, np.exp(best.x), key=loss)


def _log_likelihood(variance: np.ndarray, squares: np.ndarray, sizes: np.ndarray) -> float:
    return float(-0.5 * (sizes * np.log(2 * np.pi * variance) + squares / variance).sum())


def make_noise(observed: Observed, settings: Settings) -> Noise:
    """The variance structure that `settings` names."""
    floored = settings.variance_floor and settings.variance != "constant"
    floor = observed.variance_floor() if floored else np.zeros(1)
    if settings.variance in ENTRYWISE_VARIANCES:
        return PoissonNoise(observed, kind=settings.variance, floor=floor[0])
    return PooledNoise(observed, by_gene=settings.variance == "gene", floor=floor)
