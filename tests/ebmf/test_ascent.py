"""The sparse updates against the model's formulas, written out on dense arrays."""

import itertools

import numpy as np
import pytest
from scipy import optimize

from mcvopt import ebmf
from mcvopt.ebmf.ascent import Ascent
from mcvopt.ebmf.factors import Side, select
from mcvopt.ebmf.noise import make_noise
from mcvopt.ebmf.normal_means import FAMILIES
from mcvopt.ebmf.observed import observe
from mcvopt.ebmf.residual import Residual
from mcvopt.ebmf.transforms import TRANSFORMS

MODELS = [("log1p", variance) for variance in ebmf.VARIANCES] + list(
    itertools.product(ebmf.TRANSFORMS[1:], ["constant", "gene"])
)


def dense_transform(x, name):
    depth = x.sum(axis=1, keepdims=True)
    share = x.sum(axis=0) / x.sum()
    return {
        "log1p": np.log1p(x),
        "log1p_prescaled": np.log1p(x * np.median(depth) / depth),
        "anscombe": np.sqrt(x + 0.375),
        "arcsine": np.arcsin(np.sqrt(x / depth)),
        "proportions": x / depth,
        "pearson": (x - depth * share) / np.sqrt(depth * share * (1 - share)),
    }[name]


def dense_precision(x, seen, squares, variance):
    if variance in ("constant", "gene"):
        axis = 0 if variance == "gene" else None
        return seen * seen.sum(axis=axis) / (squares * seen).sum(axis=axis)
    rate = np.where(x > 0, x, 0 if variance == "noisy_zero" else (x > 0).sum() / seen.sum())
    known = rate / (rate + 1) ** 2
    if variance == "fixed":
        return seen / known
    best = optimize.minimize_scalar(
        lambda v: (np.log(known + v) + squares / (known + v))[seen].sum(),
        bounds=(0, 10),
        options={"xatol": 1e-12},
    )
    return seen / (known + best.x)


def dense_squares(y, means, seconds):
    fitted = means[0].T @ means[1]
    return (y - fitted) ** 2 + seconds[0].T @ seconds[1] - (means[0] ** 2).T @ means[1] ** 2


def prepare(counts, missing, prior="point_normal", **settings):
    chosen = ebmf.Settings(variance_floor=False, **settings)
    observed = observe(counts, missing, TRANSFORMS[chosen.transform])
    noise = make_noise(observed, chosen)
    ascent = Ascent(noise, (FAMILIES[prior],) * 2, min_coverage=0, tolerance=1e-6)
    u, d, vt = np.linalg.svd(dense_transform(counts, chosen.transform), full_matrices=False)
    signs = np.sign(u[:, :3].sum(axis=0))
    start = Side.at((u[:, :3] * d[:3] * signs).T.copy()), Side.at(vt[:3] * signs[:, None])
    return ascent, Residual.of(observed, noise.listed), start


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(("transform", "variance"), MODELS)
def test_a_sparse_sweep_equals_a_dense_one(counts, missing, masked, transform, variance):
    seen = ~(missing & masked)
    ascent, data, start = prepare(counts, ~seen, transform=transform, variance=variance)
    # Settle the first factor, with its uncertainty, and sweep the other two.
    start = ascent.sweep(data, start, ascent.evaluate(data.less(start))[0], keep_grids=True).factors
    precision, _ = ascent.evaluate(data.less(start))
    rest = data.less(select(start, [0]))
    state = ascent.sweep(rest, select(start, [1, 2]), precision, keep_grids=True)

    x = counts * seen
    y = dense_transform(x, transform)
    means = [side.mean.copy() for side in start]
    seconds = [side.mean**2 + side.variance for side in start]
    tau = dense_precision(x, seen, dense_squares(y, means, seconds), variance)
    kl = start[0].kl[0] + start[1].kl[0]
    for side, k in itertools.product((0, 1), (1, 2)):
        left = y - means[0].T @ means[1] + np.outer(means[0][k], means[1][k])
        weights, left = (tau, left) if side == 0 else (tau.T, left.T)
        d = weights @ seconds[1 - side][k]
        if d.any():
            estimate = (weights * left) @ means[1 - side][k] / d
            found = FAMILIES["point_normal"].solve(estimate, d**-0.5, start[side].prior[k])
            means[side][k], seconds[side][k], kl = found.mean, found.second, kl + found.kl
    squares = dense_squares(y, means, seconds)
    tau = dense_precision(x, seen, squares, variance)[seen]
    elbo = -0.5 * (np.log(2 * np.pi / tau) + tau * squares[seen]).sum() - kl

    assert means[0][1].any()
    for side in (0, 1):
        np.testing.assert_allclose(state.factors[side].mean, means[side][1:], rtol=1e-4, atol=1e-6)
    assert state.elbo == pytest.approx(elbo, abs=1e-2)


@pytest.mark.parametrize(
    ("prior", "variance"),
    # The penalty of nonneg_fdr is not part of the ELBO, so that family makes no such promise.
    [(prior, "constant") for prior in ebmf.PRIORS if prior != "nonneg_fdr"]
    + [("point_normal", variance) for variance in ebmf.VARIANCES[1:]],
)
def test_the_elbo_never_falls(counts, missing, prior, variance):
    ascent, data, factors = prepare(counts, missing, prior, variance=variance)
    precision, elbos = ascent.evaluate(data.less(factors))[0], []
    for _ in range(15):
        factors, precision, elbo = ascent.sweep(data, factors, precision, keep_grids=True)
        elbos.append(elbo)
    assert np.diff(elbos).min() > -1e-4
    assert elbos[-1] > elbos[0]


@pytest.mark.parametrize("variance", ["gene", "noisy_filled"])
def test_taking_a_factor_out_equals_never_adding_it(counts, missing, variance):
    ascent, data, start = prepare(counts, missing, variance=variance)
    factors = ascent.converge(data, start, keep_grids=True).factors
    _, removed = ascent.evaluate(data.less(factors).plus(select(factors, [1])))
    assert removed == pytest.approx(ascent.evaluate(data.less(select(factors, [0, 2])))[1])


@pytest.mark.parametrize("transform", [name for name in ebmf.TRANSFORMS if name != "arcsine"])
def test_log_jacobian_sums_the_slopes_at_observed_entries(counts, missing, transform):
    observed = observe(counts, missing, TRANSFORMS[transform])
    above, below = (
        observed.transform.forward(counts + h, observed.depth[:, None], observed.share)
        for h in (1e-6, -1e-6)
    )
    assert observed.log_jacobian() == pytest.approx(np.log((above - below) / 2e-6)[~missing].sum())


@pytest.mark.parametrize("name", ebmf.TRANSFORMS)
def test_the_inverse_undoes_the_transform(name):
    x, where = np.array([0.0, 1, 7, 90]), (np.array([100.0]), np.array([0.2]))
    transform = TRANSFORMS[name]
    np.testing.assert_allclose(
        transform.inverse(transform.forward(x, *where), *where), x, atol=1e-9
    )
