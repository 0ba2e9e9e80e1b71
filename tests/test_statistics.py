"""Splits, expectations and losses, against scipy and plain dense formulas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import stats

from mcvopt import simd
from mcvopt.counts import Counts
from mcvopt.expectation import LOG, SQRT, Inverse, expected_sqrt
from mcvopt.losses import LOSSES, mean_loss
from mcvopt.splitting import split_molecules
from mcvopt.transforms import TRANSFORMS, Transform

small_counts = arrays(np.int32, array_shapes(min_dims=2, max_dims=2), elements=st.integers(0, 50))


def expectation(function, rates):
    support = np.arange(2000)
    return stats.poisson.pmf(support, rates[:, None]) @ function(support)


@given(small_counts, st.integers(0, 2**32))
def test_a_split_keeps_every_molecule(counts, seed):
    split = split_molecules(Counts(counts), seed)
    train, validation = split.train.matrix.toarray(), split.validation.toarray()
    assert (train >= 0).all()
    assert (validation >= 0).all()
    np.testing.assert_array_equal(train + validation, counts)
    np.testing.assert_array_equal(
        split_molecules(Counts(counts), seed).train.matrix.toarray(), train
    )


def test_the_parts_of_poisson_counts_are_independent_poisson_counts():
    counts = np.random.default_rng(0).poisson(4, (800, 800))
    split = split_molecules(Counts(counts), 1)
    train, validation = split.train.matrix.toarray().ravel(), split.validation.toarray().ravel()
    table = stats.contingency.crosstab(np.minimum(train, 8), np.minimum(validation, 3)).count
    assert stats.chi2_contingency(table).pvalue > 0.01
    assert (train.mean(), train.var()) == pytest.approx((3.6, 3.6), rel=0.01)
    assert (validation.mean(), validation.var()) == pytest.approx((0.4, 0.4), rel=0.02)


@pytest.mark.parametrize(("corrected", "independent"), [(True, True), (False, False)])
def test_overlap_makes_parts_of_a_deeply_captured_cell_independent(corrected, independent):
    captured = np.random.default_rng(0).binomial(20, 0.6, (600, 600))
    split = split_molecules(Counts(captured), 1, capture_efficiency=0.6 * corrected)
    train, validation = split.train.matrix.toarray().ravel(), split.validation.toarray().ravel()
    assert (abs(np.corrcoef(train, validation)[0, 1]) < 0.006) == independent
    assert validation.mean() / train.mean() == pytest.approx(split.ratio, rel=0.01)


@given(st.floats(2**-60, 2**60, width=32))
def test_vector_logarithms(x):
    assert simd.log(np.float32(x)) == pytest.approx(np.log(x), rel=1e-6, abs=1e-7)
    assert simd.log1p(np.float32(x)) == pytest.approx(np.log1p(x), rel=1e-6)


@given(st.floats(-60, 60, width=32))
def test_vector_exponential(x):
    assert simd.exp(np.float32(-x)) == pytest.approx(np.exp(-x), rel=1e-5)
    assert simd.expm1(np.float32(x)) == pytest.approx(np.expm1(x), rel=1e-5)


def test_expected_square_root():
    rates = np.geomspace(1e-4, 1000, 60)
    found = [expected_sqrt(np.float32(rate)) for rate in rates]
    np.testing.assert_allclose(found, expectation(np.sqrt, rates), rtol=5e-5)


@pytest.mark.parametrize("shape", [SQRT, LOG])
@pytest.mark.parametrize("size", [0.05, 1.0, 30.0])
def test_inverses_undo_the_poisson_expectation(shape, size):
    rates = np.geomspace(1e-4, 1000, 60)
    function = np.sqrt if shape == SQRT else np.log1p
    values = expectation(lambda x: function(x / size), rates).astype(np.float32)
    found = Inverse.of(shape, np.array([size]))(values[None])
    np.testing.assert_allclose(found[0], rates, rtol=2e-3)


@pytest.mark.parametrize("name", TRANSFORMS)
@given(counts=small_counts)
def test_sparse_and_dense_transforms_agree(name, counts):
    transform = Transform(Counts(counts), name)
    dense = transform.dense(np.arange(counts.shape[1]))
    np.testing.assert_allclose(transform.matrix().toarray(), dense, rtol=1e-6)
    assert ((dense > 0) == (counts > 0)).all()


@pytest.mark.parametrize("loss", LOSSES)
def test_the_true_rates_minimise_each_loss(loss):
    rng = np.random.default_rng(0)
    rates = rng.gamma(0.7, 2, (500, 400))
    held_out = rng.poisson(rates)
    rivals = [0.95 * rates, 1.05 * rates, rates**0.9, rates**1.1, rates + 0.05, 0 * rates]
    best = mean_loss(loss, predicted=rates, held_out=held_out)
    assert all(mean_loss(loss, predicted=rival, held_out=held_out) > best for rival in rivals)
