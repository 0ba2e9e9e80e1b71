"""Blend against known rates, and the guards against invented structure."""

import numpy as np
import pytest
from scipy import special, stats

import mcvopt
from mcvopt.counts import Counts
from mcvopt.denoisers.base import Input
from mcvopt.denoisers.blend import Blend
from mcvopt.denoisers.duplicates import duplicated_share
from mcvopt.denoisers.leave_out import Neighbourhoods, Regression
from mcvopt.denoisers.registry import BUILT_IN
from mcvopt.prediction import finish
from mcvopt.simulate import simulate

METHODS = {"methods": "pca,diffusion,blend", "trials": 4, "splits": 1, "quiet": True}


def noise(duplicated, shape=(800, 600)):
    rng = np.random.default_rng(0)
    rates = np.outer(rng.lognormal(0, 0.3, shape[0]), rng.lognormal(-1, 1.2, shape[1]))
    counts = rng.poisson(rates)
    return counts + rng.binomial(counts, duplicated)


def divergence(truth, found):
    return (special.rel_entr(truth, found) - truth + found).sum() / truth.sum()


@pytest.fixture(scope="module")
def atlas():
    """Cell types, some of them rare, and each cell's own fluctuation around its programmes."""
    drawn, rng = simulate("atlas", n_cells=1500, n_genes=1000), np.random.default_rng(1)
    rates = 6 * drawn.true_rates() * rng.gamma(8, 1 / 8, drawn.counts.shape)
    return rng.poisson(rates), rates, drawn.cell_types


@pytest.fixture(scope="module")
def atlas_result(atlas):
    return mcvopt.tune(atlas[0], **METHODS)


@pytest.mark.parametrize(
    ("duplicated", "shape"), [(0.0, (800, 600)), (0.1, (800, 600)), (0.1, (1000, 100))]
)
def test_pure_noise_gives_the_null_model(duplicated, shape):
    counts = noise(duplicated, shape)
    result = mcvopt.tune(counts, **METHODS)
    assert result.winner == "mean"
    assert "No structure" in str(result)
    null = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    np.testing.assert_allclose(mcvopt.denoise(counts, result), null, rtol=0.02, atol=1e-4)


@pytest.mark.parametrize("duplicated", [0.0, 0.05, 0.2])
def test_the_share_of_duplicates_is_recovered(duplicated):
    counts = Counts(noise(duplicated))
    found = duplicated_share(counts)
    assert found == pytest.approx(duplicated / (1 + duplicated), rel=0.15, abs=0.005)


def test_structure_is_not_taken_for_duplicates():
    counts = Counts(simulate("paper").counts)
    assert duplicated_share(counts) < 0.01


@pytest.mark.parametrize("smoother", [Regression, Neighbourhoods])
def test_leave_out_smoothers_do_not_follow_an_entrys_own_noise(smoother):
    drawn = simulate("paper", n_cells=1000)
    counts, genes = Counts(drawn.counts), np.arange(64)
    rates = drawn.true_rates()[:, genes]
    own_noise = counts.dense(genes) - rates

    def slope(prediction):
        return ((next(prediction.along_path(genes)) - rates) * own_noise).sum() / rates.sum()

    ordinary = BUILT_IN["pca"].predict(Input(counts), {"transform": "pearson"})
    assert abs(slope(smoother(Input(counts)))) < slope(ordinary) / 5


def test_blend_is_nearer_the_truth_than_any_member_in_rare_types_too(atlas, atlas_result):
    counts, rates, types = atlas
    assert atlas_result.winner == "blend"
    found = {
        method: mcvopt.denoise(counts, atlas_result, method=method)
        for method in ("blend", "pca", "diffusion")
    }
    rare = np.bincount(types)[types] < 15
    for cells in (~rare, rare):
        errors = {name: divergence(rates[cells], values[cells]) for name, values in found.items()}
        assert min(errors, key=errors.get) == "blend"


@pytest.mark.parametrize("source", ["atlas", "paper"])
def test_intervals_cover_the_true_rates_and_wrong_ones_do_not(atlas, source):
    counts, rates, _ = atlas
    if source == "paper":
        drawn = simulate("paper", n_cells=2000)
        counts, rates = drawn.counts, drawn.true_rates()
    counts = Counts(counts)
    params = {"pca": {"transform": "sqrt", "n_components": 9 if source == "paper" else 25}}
    prediction = Blend([BUILT_IN["pca"]]).predict(Input(counts), params)
    genes = np.flatnonzero(counts.totals >= 20)[::3]
    means, relative = prediction.block(genes), prediction.relative_deviations(genes)

    def coverage(factor):
        shapes = 1 / (factor * relative) ** 2
        quantiles = stats.gamma.cdf(rates[:, genes], shapes, scale=means / shapes)
        return (np.abs(quantiles - 0.5) < 0.45).mean()

    assert coverage(0.5) < 0.84 < coverage(1) < 0.96 < coverage(2)


def test_duplicates_do_not_push_rare_genes_below_the_null_model():
    drawn, rng = simulate("atlas", n_cells=400, n_genes=1500), np.random.default_rng(0)
    molecules = drawn.counts.toarray()
    seen = (molecules > 0).sum(axis=0) >= 10
    counts = Counts((molecules + rng.binomial(molecules, 0.15))[:, seen])
    rare = np.flatnonzero(counts.totals < 40)[:64]
    truth = 1.15 * drawn.true_rates()[:, seen][:, rare]
    block = Blend().predict(Input(counts), {}).block(rare)
    found = finish(block, counts, rare, calibrate=True, shrinkage=0.001)
    assert divergence(truth, found) < divergence(truth, counts.null(rare))


def test_the_summary_reports_induced_correlation_and_the_pull(atlas_result):
    assert atlas_result.induced["variation"] < atlas_result.induced["raw_variation"] / 3
    assert "Induced correlation" in str(atlas_result)
    assert "own counts" in str(atlas_result)
