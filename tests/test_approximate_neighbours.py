import os

import numpy as np
import pytest

from mcvopt import neighbours


@pytest.mark.skipif("MCVOPT_SLOW_TESTS" not in os.environ, reason="compiles for over a minute")
def test_approximate_neighbours_are_nearly_the_exact_ones(monkeypatch):
    points = np.random.default_rng(0).normal(size=(3000, 8))
    exact, _ = neighbours.nearest_neighbours(points, 10, seed=0)
    monkeypatch.setattr(neighbours, "EXACT_CELLS", 0)
    found, distances = neighbours.nearest_neighbours(points, 10, seed=0)
    np.testing.assert_array_equal(found[:, 0], np.arange(3000))
    assert (found[:, :, None] == exact[:, None]).any(axis=2).mean() > 0.95
    actual = np.linalg.norm(points[found] - points[:, None], axis=2)
    np.testing.assert_allclose(distances, actual, atol=1e-4)
