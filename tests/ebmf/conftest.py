import numpy as np
import pytest


@pytest.fixture
def counts():
    """Three programmes in 60 cells × 45 genes, about half zeros."""
    rng = np.random.default_rng(0)
    rates = rng.gamma(0.6, size=(60, 3)) @ rng.gamma(0.5, size=(3, 45))
    return rng.poisson(1.5 * rates + 0.1)


@pytest.fixture
def missing(counts):
    return np.random.default_rng(1).random(counts.shape) < 0.08
