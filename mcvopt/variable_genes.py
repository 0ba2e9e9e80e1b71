"""Highly variable genes, ranked as scanpy and Seurat rank them."""

import numpy as np
from scipy import sparse

from mcvopt.counts import Counts, arrays_of
from mcvopt.simd import kernel
from mcvopt.transforms import Transform

_MEAN_BINS = 20
_LOESS_SPAN, _LOESS_KNOTS = 0.3, 60


def standardised_variances(counts: Counts) -> np.ndarray:
    """Seurat's ``vst``, scanpy's ``seurat_v3``: each gene's variance over that of its mean's trend.

    Counts are cut at √cells of the trend's standard deviations. Constant genes get -inf.
    """
    means, variances = gene_moments(counts.matrix)
    varies, scores = variances > 0, np.full(counts.n_genes, -np.inf)
    if not varies.any():
        return scores
    expected = np.ones(counts.n_genes)
    expected[varies] = 10 ** _loess(np.log10(means[varies]), np.log10(variances[varies]))
    n = counts.n_cells
    cut_means, cut_variances = gene_moments(counts.matrix, means + np.sqrt(n * expected))
    about_means = cut_variances + np.square(cut_means - means) * n / (n - 1)
    return np.where(varies, about_means / expected, scores)


def normalised_dispersions(counts: Counts, target_sum: float | None) -> np.ndarray:
    """scanpy's ``seurat``: log(variance ÷ mean) after normalising, as a z-score among like means.

    Constant genes get -inf.
    """
    means, variances = gene_moments(Transform(counts, "normalised", target_sum).matrix())
    levels, varies = np.log1p(means), variances > 0
    inner_edges = np.linspace(levels.min(), levels.max(), _MEAN_BINS + 1)[1:-1]
    bins, scores = np.digitize(levels, inner_edges, right=True), np.full(len(means), -np.inf)
    for index in np.unique(bins[varies]):
        members = varies & (bins == index)
        dispersions = np.log(variances[members] / means[members])
        spread = dispersions.std(ddof=1) if len(dispersions) > 1 else 0
        scores[members] = (dispersions - dispersions.mean()) / spread if spread else 1
    return scores


def gene_moments(
    matrix: sparse.csc_array, ceilings: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and unbiased variance, after cutting its values at a ceiling."""
    n_cells, n_genes = matrix.shape
    indptr, _, values = arrays_of(matrix)
    sums, squares = np.zeros(n_genes), np.zeros(n_genes)
    ceilings = np.full(n_genes, np.inf) if ceilings is None else ceilings
    _add_powers(indptr, values, ceilings, sums, squares)
    spread = squares - sums**2 / n_cells
    return sums / n_cells, np.where(spread > 1e-12 * squares, spread, 0) / max(n_cells - 1, 1)


@kernel
def _add_powers(
    indptr: np.ndarray,
    values: np.ndarray,
    ceilings: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
) -> None:
    for gene in range(len(sums)):
        total = square = 0.0
        for entry in range(indptr[gene], indptr[gene + 1]):
            value = min(np.float64(values[entry]), ceilings[gene])
            total += value
            square += value * value
        sums[gene], squares[gene] = total, square


def _loess(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Local quadratic regression with tricube weights, fitted at knots and interpolated."""
    evenly = np.linspace(0, 1, _LOESS_KNOTS)
    knots = np.unique([np.quantile(x, evenly), x.min() + np.ptp(x) * evenly])
    n_near = min(max(int(_LOESS_SPAN * len(x)), 5), len(x))
    fitted = np.empty(len(knots))
    for index, knot in enumerate(knots):
        offsets = x - knot
        offsets /= np.partition(np.abs(offsets), n_near - 1)[n_near - 1] * (1 + 1e-6) + 1e-12
        near = np.abs(offsets) < 1
        design = np.vander(offsets[near], 3, increasing=True)
        weighted = design.T * (1 - np.abs(offsets[near]) ** 3) ** 3
        fitted[index] = np.linalg.lstsq(weighted @ design, weighted @ y[near])[0][0]
    return np.interp(x, knots, fitted)
