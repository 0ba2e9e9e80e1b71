"""The combiner's compiled parts against plain NumPy."""

import numpy as np
import pytest

from mcvopt.denoisers.blend.forward import forward
from mcvopt.denoisers.blend.posterior import Posterior


@pytest.mark.parametrize("n_entries", [1, 64, 201])
def test_the_forward_pass_equals_matrix_products(n_entries):
    rng = np.random.default_rng(n_entries)
    shapes = (5, n_entries), 5, 5, (7, 6), (3, 13)
    features, centres, scales, inner, outer = (rng.standard_normal(s, np.float32) for s in shapes)
    inputs = np.vstack([((features.T - centres) * scales).T, np.ones(n_entries)])
    expected = np.vstack([inputs, np.maximum(inner @ inputs, 0)])
    layers = np.empty(expected.shape, np.float32)
    outputs = forward(features, centres, scales, inner, outer, layers)
    np.testing.assert_allclose(layers, expected, atol=1e-5)
    np.testing.assert_allclose(outputs, outer @ expected, atol=1e-4)


def test_the_posterior_is_the_gamma_mean_and_has_its_gradient():
    rng = np.random.default_rng(0)
    outputs = rng.normal(0, 2, (3, 500)).astype(np.float32)
    consensus, own = np.float32([rng.lognormal(-1, 2, 500), rng.geometric(0.2, 500) - 1])

    def log_mean(outputs):
        surprise = np.maximum((own + 1.0) / (consensus.astype(float) + 2), 1)
        shape = np.exp(-outputs[1]) * surprise ** (-6 / (1 + np.exp(-outputs[2])))
        return np.log((shape + own) / (shape / (consensus * np.exp(outputs[0])) + 1))

    posterior, steps = Posterior(outputs, consensus, own), 1e-6 * np.eye(3)[:, :, None]
    slopes = [(log_mean(outputs + step) - log_mean(outputs - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(np.log(posterior.mean), log_mean(outputs.astype(float)), atol=1e-4)
    np.testing.assert_allclose(posterior.log_gradient(), slopes, atol=1e-3)
