import numpy as np
import pytest
from scipy.spatial.distance import cdist

from mcvopt.counts import Counts
from mcvopt.denoisers.base import Input
from mcvopt.denoisers.magic import Magic
from mcvopt.simulate import simulate


@pytest.mark.parametrize(("k", "decay", "steps"), [(5, 1.0, 3), (8, 4.0, 1)])
def test_magic_equals_its_definition_in_dense_algebra(k, decay, steps):
    x = simulate("paper", n_cells=150, n_genes=40).counts.toarray()
    depths = x.sum(axis=1, keepdims=True)
    u, s, _ = np.linalg.svd(np.sqrt(x / depths), full_matrices=False)
    distances = cdist((u * s)[:, :20], (u * s)[:, :20])
    ranked = np.sort(distances, axis=1)
    kernel = np.exp(-((distances / ranked[:, [k]]) ** decay)) * (distances <= ranked[:, [3 * k]])
    kernel += kernel.T
    walk = np.linalg.matrix_power(kernel / kernel.sum(axis=1, keepdims=True), steps)

    params = {"n_components": 20, "n_neighbors": k, "decay": decay, "steps": steps}
    found = Magic().predict(Input(Counts(x)), params | {"values": "normalised"})
    np.testing.assert_allclose(found.block(np.arange(40)), walk @ (x / depths) * depths, atol=5e-3)
