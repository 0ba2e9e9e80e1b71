"""Agreement with recorded outputs of R's ebnm 1.1-42 and flashier 1.0.60."""

import json

import numpy as np
import pytest
from scipy import stats

from mcvopt import ebmf
from mcvopt.ebmf.ascent import Ascent
from mcvopt.ebmf.factors import Side
from mcvopt.ebmf.noise import make_noise
from mcvopt.ebmf.normal_means import FAMILIES, GridFamily, Prior
from mcvopt.ebmf.observed import observe
from mcvopt.ebmf.point_slab import PointSlab
from mcvopt.ebmf.residual import Residual
from mcvopt.ebmf.transforms import TRANSFORMS


@pytest.fixture(scope="module")
def recorded(real_data):
    folder = real_data / "ebmf"
    found = {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}
    found["counts"] = np.loadtxt(folder / "counts.csv", delimiter=",")
    found["mask"] = np.zeros(found["counts"].shape, bool)
    found["mask"][*np.loadtxt(folder / "mask.csv", int, delimiter=",", skiprows=1).T] = True
    return found


def normal_means_cases(recorded, name):
    for label, case in recorded["ebnm_cases"].items():
        x, s = np.array(case["x"]), np.array(case["s"], dtype=float)
        expected = case["fits"][name]
        yield label, x, s, expected, expected["log_likelihood"] - stats.norm.logpdf(x, 0, s).sum()


@pytest.mark.parametrize("name", ebmf.PRIORS)
def test_normal_means_given_the_prior(recorded, name):
    family = FAMILIES[name]
    for _, x, s, expected, log_ratio in normal_means_cases(recorded, name):
        prior = Prior(np.array(expected["scales"], float), np.array(expected["weights"], float))
        if isinstance(family, GridFamily):
            found = family.posterior(x, s, prior)
            mean = found.mean / s
            assert found.kl == pytest.approx(expected["kl"], abs=1e-6)
        elif prior.scales[-1] > 0 and prior.weights[-1] > 0:
            found = PointSlab(family.slab, x / s, s, prior.weights[-1], prior.scales[-1])
            mean = found.slab_probability * found.terms.mean
        else:
            continue
        assert found.log_ratio == pytest.approx(log_ratio, abs=1e-6)
        np.testing.assert_allclose(mean, expected["mean"] / s, rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", ebmf.PRIORS)
def test_normal_means_with_the_prior_fitted(recorded, name):
    for label, x, s, expected, log_ratio in normal_means_cases(recorded, name):
        found = FAMILIES[name].solve(x, s)
        assert found.log_ratio >= log_ratio - 1e-3
        if (label, name) != ("null", "point_exponential"):  # There R stops short.
            np.testing.assert_allclose(found.mean / s, expected["mean"] / s, rtol=0, atol=1e-3)


@pytest.mark.parametrize("variance", ["constant", "gene_floor"])
@pytest.mark.parametrize("entries", ["full", "masked"])
def test_rank_one_steps(recorded, variance, entries):
    expected = recorded["rank_one_steps"][f"{variance}__{entries}"]
    missing = recorded["mask"] & (entries == "masked")
    observed = observe(recorded["counts"], missing, TRANSFORMS["log1p"])
    noise = make_noise(observed, ebmf.Settings(variance=variance.removesuffix("_floor")))
    ascent = Ascent(noise, (FAMILIES["point_normal"],) * 2, min_coverage=0, tolerance=0)
    data = Residual.of(observed, noise.listed)
    y = np.ma.array(np.log1p(recorded["counts"]), mask=missing)
    factors = Side.at(y.mean(axis=1).data[None]), Side.at(y.mean(axis=0).data[None] / y.mean())
    assert ascent.evaluate(data)[1] == pytest.approx(expected["elbo_no_factors"], abs=1e-3)
    precision, _ = ascent.evaluate(data.less(factors))
    for expected_elbo in expected["elbo_after_iteration"]:
        factors, precision, elbo = ascent.sweep(data, factors, precision, keep_grids=False)
        assert elbo == pytest.approx(expected_elbo, abs=1e-3)


def refit(recorded, name):
    """R's record of a configuration, and this library's fit and error at the mask."""
    expected, counts, mask = recorded["fits"]["fits"][name], recorded["counts"], recorded["mask"]
    fit = ebmf.fit(
        counts,
        missing=mask & expected["masked"],
        max_factors=expected["k"],
        variance=expected["variance"].removesuffix("_floor"),
        scaling=expected["scaling"].replace("prescale", "prescaled"),
        min_coverage=0,
        weighted_starts=False,
        complete_totals=False,
        **{key: expected[key] for key in ("transform", "cell_prior", "gene_prior", "backfit")},
    )
    error = np.mean((np.log1p(counts[mask]) - np.log1p(fit.predict(*mask.nonzero()))) ** 2)
    return expected, fit, error


@pytest.mark.parametrize(
    "name",
    "k1 base base_backfit var_gene_floor var_gene_floor_backfit pr_normal_mix pr_normal_mix_shrink "  # noqa: SIM905
    "tr_arcsine tr_proportions sc_ones sc_prescale".split(),
)
def test_whole_fits(recorded, name):
    expected, fit, error = refit(recorded, f"{name}__masked")
    assert fit.n_factors == expected["n_factors"]
    assert fit.elbo == pytest.approx(expected["elbo"], abs=2)
    assert error == pytest.approx(expected["mse_at_mask"], abs=3e-4)
    assert fit.log_jacobian == pytest.approx(expected["log_jacobian"])


@pytest.mark.parametrize(
    "name",
    "var_fixed var_noisy_filled pr_nn_genes_shrink pr_nn_cells_shrink pr_nn_genes_fdr "  # noqa: SIM905
    "pr_nn_cells_fdr pr_exp_cells tr_anscombe k11 k11_backfit k16 k16_backfit".split(),
)
def test_whole_fits_with_local_optima(recorded, name):
    expected, fit, error = refit(recorded, f"{name}__masked")
    assert fit.greedy_elbos[1] == pytest.approx(expected["elbo_after_each_greedy"][0], abs=2)
    assert fit.elbo >= expected["elbo"] - 490
    assert error == pytest.approx(expected["mse_at_mask"], abs=6e-3)


def test_pearson_residuals_without_a_mask(recorded):
    expected, fit, _ = refit(recorded, "tr_pearson__full")
    assert fit.greedy_elbos[0] == pytest.approx(expected["elbo_no_factors"], abs=1e-3)
    assert fit.elbo >= expected["elbo"] - 490
