"""The stages that methods share: principal components, and neighbours among them."""

from dataclasses import dataclass

import numpy as np

from mcvopt.denoisers.base import Input, stage
from mcvopt.expectation import Inverse
from mcvopt.linalg import Standardised, fitted_rank, transposed_product, truncated_svd
from mcvopt.neighbours import nearest_neighbours
from mcvopt.simd import f32
from mcvopt.transforms import Transform

SCALES = ("sqrt", "sqrt_normalised", "log1p", "pearson")

# Added to a gene's mean in its Pearson residuals. It does the job of clipping, which has no
# inverse: without it single molecules of rare genes take over the components.
_PEARSON_OFFSET = 0.1


@dataclass(frozen=True)
class Components:
    """Transformed counts ≈ `centres` + `scores` @ `loadings`.T, and the way back to counts."""

    scores: np.ndarray
    loadings: np.ndarray
    centres: np.ndarray
    inverse: Inverse


def components(data: Input, scale: str, rank: int) -> Components:
    """At least `rank` components on one of `SCALES`. Square roots are not centred."""
    return _components(data, scale, fitted_rank(rank, data.counts.n_cells))


@stage
def _components(data: Input, scale: str, rank: int) -> Components:
    counts = data.counts
    transform = Transform(counts, "normalised" if scale == "pearson" else scale)
    matrix = transform.matrix()
    cell_weights, gene_weights = np.ones(counts.n_cells, f32), np.ones(counts.n_genes, f32)
    centres = np.zeros(counts.n_genes, f32)
    if scale == "log1p":
        centres = transposed_product(matrix, cell_weights[:, None])[:, 0] / counts.n_cells
    elif scale == "pearson":
        centres, cell_weights, gene_weights = pearson_terms(transform)
    operator = Standardised(matrix, centres, cell_weights, gene_weights)
    scores, loadings = truncated_svd(operator, rank, data.seed)
    scores /= cell_weights[:, None]
    loadings /= gene_weights[:, None]
    return Components(scores, loadings, centres, transform.inverse)


def pearson_terms(normalised: Transform) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centres, cell weights and gene weights that make normalised counts Pearson residuals."""
    centres = (normalised.counts.totals / normalised.sizes.sum()).astype(f32)
    gene_weights = 1 / np.sqrt(centres + _PEARSON_OFFSET + centres**2 / 100)
    return centres, np.sqrt(normalised.sizes).astype(f32), gene_weights


@stage
def neighbours(data: Input, scale: str, rank: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Indices and distances of each cell's `k` nearest in `rank` components, itself first."""
    return nearest_neighbours(components(data, scale, rank).scores[:, :rank], k, data.seed)
