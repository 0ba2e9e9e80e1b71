"""The steps that scanpy and Seurat take from counts to principal components."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct
from scipy import sparse

from mcvopt.counts import Counts
from mcvopt.linalg import Standardised
from mcvopt.simd import f32
from mcvopt.transforms import Transform
from mcvopt.variable_genes import gene_moments, normalised_dispersions, standardised_variances

MAX_SCALED = 10  # where Seurat's ScaleData and scanpy's tutorials cut scaled values
_THETA = 100  # scanpy's overdispersion for Pearson residuals
_TRANSFORMS = {"log1p": "log1p", "sqrt": "sqrt_normalised", "pearson": "normalised"}


class Preprocessing(Struct, frozen=True, kw_only=True):
    """A recipe, whose defaults are Seurat's. `mcvopt.pcs` describes the fields."""

    normalize: Literal["log1p", "pearson", "sqrt"] = "log1p"
    target_sum: Annotated[float, Meta(ge=1, le=1e7)] | None = 1e4
    n_top_genes: Annotated[int, Meta(ge=0)] = 2000
    flavor: Literal["seurat_v3", "seurat"] = "seurat_v3"
    scale: bool = True
    min_cells: Annotated[int, Meta(ge=1)] = 3


@dataclass(frozen=True)
class Preprocessed:
    """Counts after a recipe.

    Attributes
    ----------
    genes
        The selected genes.
    pca_input
        Those genes as the user's PCA gets them: normalised, scaled, cut and centred.
    transform, all_genes
        The normalisation, and every gene under it with nothing scaled or cut.
    """

    genes: np.ndarray
    pca_input: Standardised
    transform: Transform
    all_genes: Standardised


def preprocess(counts: Counts, recipe: Preprocessing, allowed: np.ndarray) -> Preprocessed:
    """Apply a recipe. Every gene counts toward depths; only the `allowed` can be selected."""
    genes = select_genes(counts, recipe, allowed)
    transform = Transform(counts, _TRANSFORMS[recipe.normalize], recipe.target_sum)
    matrix = transform.matrix()
    cell_weights, gene_weights = np.ones(counts.n_cells, f32), np.ones(counts.n_genes, f32)
    if recipe.normalize == "pearson":
        centres = counts.totals / transform.sizes.sum()
        cell_weights = np.sqrt(transform.sizes).astype(f32)
        pca_input = _pearson_residuals(counts, genes)
    else:
        centres, variances = gene_moments(matrix)
        selected, deviations = matrix[:, genes], np.ones(len(genes))
        if recipe.scale:
            deviations = np.sqrt(np.where(variances[genes] > 0, variances[genes], 1))
            ceilings = (centres[genes] + MAX_SCALED * deviations).astype(f32)
            selected.data = np.minimum(selected.data, _per_entry(ceilings, selected))
        means = centres[genes].astype(f32)
        pca_input = _Centred(selected, means, cell_weights, (1 / deviations).astype(f32))
    all_genes = Standardised(matrix, centres.astype(f32), cell_weights, gene_weights)
    return Preprocessed(genes, pca_input, transform, all_genes)


def select_genes(counts: Counts, recipe: Preprocessing, allowed: np.ndarray) -> np.ndarray:
    """The most variable of the `allowed` genes, in their order."""
    if not 0 < recipe.n_top_genes < len(allowed):
        return allowed
    if recipe.flavor == "seurat":
        scores = normalised_dispersions(counts, recipe.target_sum)
    else:
        scores = standardised_variances(counts)
    return np.sort(allowed[np.argsort(-scores[allowed], kind="stable")[: recipe.n_top_genes]])


def _pearson_residuals(counts: Counts, genes: np.ndarray) -> Standardised:
    """(x - m) / √(m + m² / θ), cut at ±√cells, as a sparse matrix minus the rank-one √m.

    At a zero that leaves out m² / θ, which is small wherever a zero is likely.
    """
    selected = counts.matrix[:, genes].astype(f32)
    root_depths, root_shares = np.sqrt(counts.depths), np.sqrt(counts.shares[genes])
    root_depths, root_shares = root_depths.astype(f32), root_shares.astype(f32)
    row_roots = root_depths[selected.indices]
    roots, limit = row_roots * _per_entry(root_shares, selected), f32(np.sqrt(counts.n_cells))
    residuals = (selected.data - roots**2) / (roots * np.sqrt(1 + roots**2 / _THETA))
    selected.data = (residuals.clip(-limit, limit) + roots) / row_roots
    return _Centred(selected, root_shares, root_depths, np.ones(len(genes), f32))


def _per_entry(by_gene: np.ndarray, matrix: sparse.csc_array) -> np.ndarray:
    return np.repeat(by_gene, np.diff(matrix.indptr))


class _Centred(Standardised):
    """The same matrix less its column means, which cutting values moves from zero."""

    def times(self, dense: np.ndarray) -> np.ndarray:
        return _less_means(super().times(dense))

    def transposed_times(self, dense: np.ndarray) -> np.ndarray:
        return super().transposed_times(_less_means(dense))


def _less_means(dense: np.ndarray) -> np.ndarray:
    return dense - dense.mean(axis=0, dtype=float).astype(f32)
