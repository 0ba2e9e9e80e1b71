from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse, stats

from mcvopt import ebmf
from mcvopt.counts import Counts
from mcvopt.denoisers.base import Input
from mcvopt.denoisers.ebmf import EBMF, FactorPrediction
from mcvopt.ebmf.transforms import TRANSFORMS

GENES = np.arange(70)


@pytest.fixture(scope="module")
def rates():
    rng = np.random.default_rng(0)
    return 0.05 + rng.gamma(0.3, size=(150, 14)) @ rng.gamma(0.2, 3, size=(14, len(GENES)))


@pytest.fixture(scope="module")
def counts(rates):
    return Counts(np.random.default_rng(1).poisson(rates))


@pytest.mark.parametrize("transform", ebmf.TRANSFORMS)
def test_the_expected_transform_is_turned_back_into_the_rate(rates, counts, transform):
    fit = ebmf.fit(counts.matrix, transform=transform, max_factors=0)
    x = np.arange(200.0)[:, None, None]
    transformed = TRANSFORMS[transform].forward(x, fit.depth[:, None], fit.share)
    expected = (stats.poisson.pmf(x, rates) * transformed).sum(axis=0)
    exact = replace(fit, loadings=expected, factors=np.eye(len(GENES)))
    found = FactorPrediction(counts, [(exact, len(GENES))]).block(GENES)
    approximate = transform in ("arcsine", "log1p_prescaled")
    np.testing.assert_allclose(found, rates, rtol=0.05 if approximate else 3e-3)


@pytest.mark.parametrize("changes", [{}, {"backfit": True}, {"backfit": True, "scaling": "ones"}])
def test_each_point_of_the_path_is_the_fit_of_that_size(counts, changes):
    path = [3, 10, 12, 19, 23]
    params = {**EBMF.defaults, **changes}
    blocks = list(EBMF().fit(Input(counts), params, path).along_path(GENES))
    assert not np.allclose(blocks[0], blocks[1])
    for size, block in zip(path, blocks, strict=True):
        alone = EBMF().predict(Input(counts), {**params, "n_factors": size})
        np.testing.assert_allclose(alone.block(GENES), block, rtol=1e-4, atol=1e-5)


def test_hidden_entries_are_imputed_and_not_taken_for_zeros(rates, counts):
    hidden = np.random.default_rng(2).random(counts.shape) < 0.2
    train = Counts(counts.matrix.toarray() * ~hidden)
    told, untold = (
        EBMF().predict(Input(train, missing=missing), {"n_factors": 5}).block(GENES)[hidden].sum()
        for missing in (sparse.csc_array(hidden), None)
    )
    assert untold < 0.75 * rates[hidden].sum() < told


def test_nonnegative_programmes_come_out_as_extras(counts):
    priors = dict.fromkeys(["cell_prior", "gene_prior"], "point_exponential")
    prediction = EBMF().predict(Input(counts), {"n_factors": 4, **priors})
    loadings = prediction.cell_extras()["mcvopt_ebmf"]
    factors = prediction.gene_extras()["mcvopt_ebmf_factors"]
    assert (loadings.shape, factors.shape) == ((150, 4), (70, 4))
    assert min(loadings.min(), factors.min()) >= 0
    assert (
        np.corrcoef(np.expm1(loadings @ factors.T).flat, prediction.block(GENES).flat)[0, 1] > 0.99
    )
