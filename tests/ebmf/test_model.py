import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from mcvopt import ebmf
from mcvopt.ebmf.factors import Side
from mcvopt.errors import InputError


def whole(fit, **options):
    return fit.predict(*np.ix_(range(len(fit.loadings)), range(len(fit.factors))), **options)


def test_a_known_rank_and_its_signal_are_recovered():
    rng = np.random.default_rng(0)
    signal = 8 + rng.normal(size=(120, 3)) @ rng.normal(size=(3, 90)) / 2
    counts = np.expm1(signal + rng.normal(0, 0.3, signal.shape))
    fit = ebmf.fit(counts, max_factors=10, backfit=True)
    assert fit.n_factors == 4
    assert np.std(fit.loadings @ fit.factors.T - signal) < 0.1
    assert fit.residual_sd == pytest.approx(0.3, rel=0.03)


def test_greedy_fits_are_nested_and_backfitting_improves_them(counts):
    small, large = (ebmf.fit(counts, max_factors=k) for k in (2, 3))
    np.testing.assert_allclose(whole(large, n_factors=2), whole(small))
    assert large.greedy_elbos[2] == pytest.approx(small.elbo)
    assert (np.diff(large.greedy_elbos) > 0).all()
    assert ebmf.fit(counts, max_factors=3, backfit=True).elbo > large.elbo


def test_the_null_check_drops_only_a_useless_factor(counts, missing):
    model = ebmf.Model(counts, ebmf.Settings(), missing=missing)
    model.add_factors(2)
    before = model.result()
    model._append((Side.at(np.full((1, 60), 0.5)), Side.at(np.full((1, 45), 0.5))))
    assert model.result().elbo < before.elbo
    model.drop_null_factors()
    np.testing.assert_array_equal(model.result().factors, before.factors)
    assert model.result().elbo == pytest.approx(before.elbo)


@pytest.mark.parametrize("transform", ebmf.TRANSFORMS)
def test_missing_values_have_no_influence(counts, missing, transform):
    first, second = (
        ebmf.fit(np.where(missing, filler, counts), missing=missing, transform=transform)
        for filler in (500, np.nan)
    )
    np.testing.assert_array_equal(whole(first), whole(second))


def test_totals_are_completed_when_a_dominant_gene_is_missing():
    depth, share = np.arange(1, 7) * 100, np.array([0.7, 0.1, 0.15, 0.05])
    fit = ebmf.fit(np.outer(depth, share), missing=np.eye(6, 4), max_factors=0)
    np.testing.assert_allclose(fit.depth, depth, rtol=1e-3)
    np.testing.assert_allclose(fit.share, share, rtol=1e-3)


def test_sparse_equals_dense_and_the_input_is_untouched(counts, missing):
    matrix = sparse.csc_array(counts, dtype=float)
    fit = ebmf.fit(matrix, missing=sparse.coo_array(missing))
    np.testing.assert_array_equal(whole(fit), whole(ebmf.fit(counts, missing=missing)))
    np.testing.assert_array_equal(matrix.toarray(), counts)


def test_entries_are_predicted_in_the_order_asked_for(counts):
    fit = ebmf.fit(counts, transform="pearson")
    cells, genes = np.array([50, 3, 17, 3]), np.array([2, 40, 9, 1])
    np.testing.assert_allclose(fit.predict(cells, genes), whole(fit)[cells, genes])


@pytest.mark.parametrize("prior", ["point_exponential", "nonneg_shrink", "nonneg_fdr"])
def test_nonnegative_priors_give_nonnegative_programmes(counts, missing, prior):
    fit = ebmf.fit(counts, missing=missing, cell_prior=prior, gene_prior=prior, backfit=True)
    assert fit.n_factors >= 2
    assert min(fit.loadings.min(), fit.factors.min()) >= 0


def test_mean_factors_keep_their_ones(counts):
    fit = ebmf.fit(counts, scaling="ones", max_factors=2, backfit=True)
    assert (fit.n_fixed, fit.n_factors) == (2, 4)
    assert (fit.loadings[:, 0] == 1).all()
    assert (fit.factors[:, 1] == 1).all()


def test_the_floor_holds_the_variance_of_a_gene_with_one_molecule(counts):
    counts[:, 0] = 0
    counts[0, 0] = 1
    free, floored = (
        ebmf.fit(counts, variance="gene", variance_floor=floor).residual_sd[0]
        for floor in (False, True)
    )
    one_molecule = np.log1p(np.random.default_rng(0).poisson(1 / 60, 10**6)).std()
    assert free < floored == pytest.approx(one_molecule, rel=0.01)


def test_a_cell_missing_a_factors_main_gene_gets_the_prior_mean():
    rng = np.random.default_rng(0)
    signal = np.outer(rng.uniform(0.5, 1.5, 80), [8] + [1] * 19)
    counts = np.expm1(np.abs(signal + rng.normal(0, 0.05, signal.shape)))
    missing = np.zeros(counts.shape, bool)
    missing[5, 0] = True
    free, guarded = (
        ebmf.fit(counts, missing=missing, max_factors=1, min_coverage=share) for share in (0, 0.5)
    )
    assert free.loadings[5, 0] != 0
    assert np.flatnonzero(guarded.loadings[:, 0] == 0).tolist() == [5]


@pytest.mark.parametrize("transform", ebmf.TRANSFORMS)
def test_cells_and_genes_emptied_by_the_mask_are_predicted_as_zero(counts, transform):
    missing = np.zeros(counts.shape, bool)
    missing[4], missing[:, 7] = counts[4] > 0, True
    predicted = whole(ebmf.fit(counts, missing=missing, transform=transform, variance="gene"))
    assert np.isfinite(predicted).all()
    assert not predicted[4].any()
    assert not predicted[:, 7].any()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("variance", ebmf.VARIANCES)
@given(data=st.data())
def test_tiny_and_degenerate_inputs_give_finite_fits(variance, data):
    def pick(choices):
        return data.draw(st.sampled_from(choices))

    rng = np.random.default_rng(data.draw(st.integers(0, 999)))
    shape = pick([2, 3, 12]), pick([2, 5, 9])
    counts = rng.poisson(pick([0, 0.3, 50]), shape) + pick([0, 1])
    missing = rng.random(shape) < pick([0, 0.3])
    counts[[0, 1], [0, 1]], missing[[0, 1], [0, 1]] = 1, False
    fit = ebmf.fit(
        counts,
        missing=missing,
        variance=variance,
        transform=pick(ebmf.TRANSFORMS if variance in ("constant", "gene") else ["log1p"]),
        scaling=pick(["none", "ones"]),
        cell_prior=pick(ebmf.PRIORS),
        gene_prior=pick(ebmf.PRIORS),
        backfit=pick([False, True]),
        max_factors=2,
        tolerance=1e-3,
    )
    assert np.isfinite(fit.elbo)
    assert np.isfinite(whole(fit)).all()


@pytest.mark.parametrize("settings", [{"transform": "pearson"}, {"variance": "noisy_filled"}])
def test_no_dense_matrix_is_made(counts, settings):
    ebmf.fit(counts, **settings)  # Compiling takes memory too.
    rng = np.random.default_rng(0)
    large, missing = (sparse.random_array((4000, 4000), density=0.002, rng=rng) > 0 for _ in "ab")
    tracemalloc.start()
    ebmf.fit(large, missing=missing, max_factors=1, tolerance=1e-4, **settings)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4000 * 4000  # Even booleans would need this many bytes.


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        (np.ones(5), {}, "cells × genes"),
        (-np.ones((3, 3)), {}, "Found -1.0"),
        (np.full((3, 3), np.nan), {}, "mark unknown entries"),
        (np.zeros((3, 3)), {}, "0 cells and 0 genes"),
        (np.ones((3, 3)), {"missing": np.ones((3, 2))}, r"shape \(3, 2\)"),
        (np.ones((3, 3)), {"transform": "sqrt"}, "Unknown transform 'sqrt'"),
        (np.ones((3, 3)), {"max_factors": 1.5}, "whole number"),
        (np.ones((3, 3)), {"variance": "fixed", "scaling": "prescaled"}, "unscaled log1p"),
        (np.ones((3, 3)), {"transform": "pearson", "scaling": "prescaled"}, "defined for log1p"),
    ],
)
def test_bad_input_is_explained(counts, options, message):
    with pytest.raises(InputError, match=message):
        ebmf.fit(counts, **options)
