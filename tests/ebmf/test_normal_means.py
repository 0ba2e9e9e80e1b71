import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

from mcvopt.ebmf import PRIORS, components
from mcvopt.ebmf.mixture_weights import fit_weights
from mcvopt.ebmf.normal_means import FAMILIES, prior_moments


def by_quadrature(z, log_prior, low, high):
    """Log ratio, mean and second moment, integrating around the posterior's peak."""
    centre = np.clip(z, low, high)
    offset = z * centre - centre**2 / 2
    moments = [
        integrate.quad(
            lambda t, k=k: t**k * np.exp(z * t - t**2 / 2 - offset + log_prior(t)),
            max(low, centre - 15),
            min(high, centre + 15),
            epsabs=0,
            epsrel=1e-10,
        )[0]
        for k in range(3)
    ]
    return np.log(moments[0]) + offset, moments[1] / moments[0], moments[2] / moments[0]


@pytest.mark.parametrize("z", [-45.0, -3.0, 0.2, 4.0, 60.0])
@pytest.mark.parametrize("width", [0.4, 3.0, 80.0])
def test_nonnegative_components_match_quadrature(z, width):
    args = np.array([z]), np.array([width])
    exponential = by_quadrature(z, lambda t: -t / width - np.log(width), 0, np.inf)
    np.testing.assert_allclose(np.ravel(components.exponential_terms(*args)), exponential, 1e-6)
    uniform = by_quadrature(z, lambda t: -np.log(width), 0, width)
    found = [components.uniform_log_ratio(*args), *components.uniform_moments(*args)]
    np.testing.assert_allclose(np.ravel(found), uniform, 1e-6)


@pytest.mark.parametrize("weight", [0.05, 0.5, 1.0])
def test_point_normal_reaches_the_maximum_likelihood(weight):
    rng = np.random.default_rng(0)
    s = rng.uniform(0.5, 2, 400)
    x = rng.normal(0, 4, 400) * (rng.random(400) < weight) + rng.normal(0, s)

    def log_ratio(weight, scale):
        odds = stats.norm.pdf(x, 0, np.hypot(s, scale)) / stats.norm.pdf(x, 0, s)
        return np.log(1 - weight + weight * odds).sum()

    best = optimize.minimize(lambda p: -log_ratio(*p), [weight, 4], bounds=[(1e-4, 1), (0.1, 20)])
    found = FAMILIES["point_normal"].solve(x, s)
    assert found.log_ratio == pytest.approx(-best.fun, abs=1e-4)
    assert found.log_ratio == pytest.approx(
        log_ratio(found.prior.weights[1], found.prior.scales[1])
    )


def test_data_quieter_than_their_errors_give_the_point_mass():
    found = FAMILIES["point_normal"].solve(np.linspace(-1, 1, 50), np.ones(1))
    assert not found.mean.any()
    assert found.kl == 0


@pytest.mark.parametrize("name", PRIORS)
def test_the_prior_of_precise_data_has_their_second_moment(name):
    x = np.random.default_rng(0).exponential(2, 3000)
    prior = FAMILIES[name].solve(x, np.full(1, 0.05)).prior
    assert prior_moments(FAMILIES[name], prior)[1] == pytest.approx((x**2).mean(), rel=0.1)


@pytest.mark.parametrize("name", PRIORS)
@given(seed=st.integers(0, 999), n=st.integers(1, 60), log_signal=st.floats(-3, 4))
def test_any_solution_is_a_distribution(name, seed, n, log_signal):
    rng = np.random.default_rng(seed)
    s = rng.lognormal(size=n)
    found = FAMILIES[name].solve(rng.standard_t(2, n) * 10**log_signal, s)
    assert np.isfinite([*found.mean, *found.second, found.kl]).all()
    assert (found.second >= found.mean**2 * (1 - 1e-9)).all()
    assert found.kl >= -1e-6 * max(1, abs(found.log_ratio))
    assert found.prior.weights.sum() == pytest.approx(1)


@given(seed=st.integers(0, 999))
def test_mixture_weights_meet_the_optimality_condition(seed):
    rng = np.random.default_rng(seed)
    likelihood = stats.norm.pdf(rng.standard_t(3, 200), scale=np.geomspace(1, 30, 15)[:, None])
    likelihood /= likelihood.max(axis=0)
    weights = fit_weights(likelihood, np.ones(200))
    assert weights.min() >= 0
    assert (likelihood / (weights @ likelihood)).mean(axis=1).max() <= 1 + 1e-6
