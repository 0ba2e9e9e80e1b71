"""What a user's own principal components say about every gene."""

from dataclasses import dataclass

import numpy as np

from mcvopt.counts import Counts
from mcvopt.denoisers.components import Components
from mcvopt.linalg import fitted_rank, truncated_svd
from mcvopt.preprocessing import Preprocessing, preprocess


@dataclass(frozen=True)
class Embedding:
    """`points` are the cells as the user's PCA places them; `components` predict from them."""

    points: np.ndarray
    components: Components


def embed(
    counts: Counts, recipe: Preprocessing, allowed: np.ndarray, *, rank: int, seed: int
) -> Embedding:
    """Run a recipe and PCA, then regress every normalised gene on at least `rank` components.

    Predicting only the selected genes would reward a component for copying one well-expressed
    gene, and would put different recipes on different scales. The components are orthogonal, so
    one regression serves every rank.
    """
    prepared = preprocess(counts, recipe, allowed)
    points, _ = truncated_svd(prepared.pca_input, fitted_rank(rank, counts.n_cells), seed)
    squares = np.einsum("ij,ij->j", points, points)
    squares[squares <= 1e-9 * squares[0]] = np.inf  # past the matrix's rank: rounding error
    targets = prepared.all_genes
    loadings = targets.transposed_times(points) / squares
    scores = points / targets.cell_weights[:, None]
    inverse = prepared.transform.inverse
    return Embedding(points, Components(scores, loadings, targets.centres, inverse))
