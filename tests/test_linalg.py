"""The truncated SVD against LAPACK's, where it is exact and where it is randomised."""

import numpy as np
import pytest
from scipy import sparse

from mcvopt.linalg import Standardised, fitted_rank, truncated_svd


@pytest.mark.parametrize(
    ("shape", "rank"), [((30, 200), 40), ((300, 40), 40), ((400, 600), 100), ((401, 600), 6)]
)
def test_the_svd_gives_the_best_approximation_of_each_rank(shape, rank):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(1, 1, (shape[0], 6)) @ rng.gamma(0.3, 1, (6, shape[1])))
    by_cell, by_gene = (rng.uniform(0.5, 2, size).astype(np.float32) for size in shape)
    centres = counts.mean(axis=0, dtype=np.float32)
    operator = Standardised(sparse.csc_array(counts, dtype=np.float32), centres, by_cell, by_gene)
    u, s, vt = np.linalg.svd(by_cell[:, None] * (counts - centres) * by_gene, full_matrices=False)

    scores, loadings = truncated_svd(operator, fitted_rank(rank, shape[0]), seed=0)

    assert scores.shape[1] == loadings.shape[1] >= rank
    for k in (1, rank):
        best = u[:, :k] * s[:k] @ vt[:k]
        np.testing.assert_allclose(scores[:, :k] @ loadings[:, :k].T, best, atol=0.02)
