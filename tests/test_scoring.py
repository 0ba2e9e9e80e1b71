"""The fused scoring, the SVD and the neighbours, against dense computations."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn.neighbors import NearestNeighbors

from mcvopt import neighbours
from mcvopt.counts import Counts
from mcvopt.denoisers.base import Input
from mcvopt.denoisers.components import components
from mcvopt.denoisers.registry import BUILT_IN
from mcvopt.losses import LOSSES
from mcvopt.scoring import Scorer, sample_genes
from mcvopt.simulate import simulate
from mcvopt.splitting import split_molecules

RATES = np.concatenate([np.linspace(0, 2, 2001), np.linspace(2.01, 150, 3000)])
ROOTS = stats.poisson.pmf(np.arange(300), RATES[:, None]) @ np.sqrt(np.arange(300))
PAPER_DIFFUSION = {**BUILT_IN["diffusion"].defaults, "values": "sqrt"}


@pytest.fixture(scope="module")
def split():
    return split_molecules(Counts(simulate(n_cells=300, n_genes=150, seed=1).counts), 0)


def scorer(split, **options):
    n_cells, n_genes = split.train.shape
    every_gene = {"genes": np.arange(n_genes), "weights": np.ones(n_genes)}
    return Scorer(split=split, groups=np.arange(n_cells) % 4, n_groups=4, **every_gene | options)


def mean_losses(scores):
    return scores.loss.sum(axis=2) / scores.entries.sum()


def dense_losses(loss, mean, held_out):
    if loss == "poisson":
        return mean - special.xlogy(held_out, mean)
    if loss == "mse":
        return (np.interp(mean, RATES, ROOTS) - np.sqrt(held_out)) ** 2

    def log_likelihood(mean):
        return stats.nbinom.logpmf(held_out, 100, 100 / (100 + mean))

    return log_likelihood(held_out) - log_likelihood(mean)


def finished_pca(split, rank, shrinkage):
    train = split.train.matrix.toarray()
    u, s, vt = np.linalg.svd(np.sqrt(train), full_matrices=False)
    rates = np.interp((u[:, :rank] * s[:rank]) @ vt[:rank], ROOTS, RATES)
    null = np.outer(train.sum(axis=1), train.sum(axis=0)) / train.sum()
    calibrated = rates * train.sum(axis=0) / rates.sum(axis=0)
    return (1 - shrinkage) * calibrated + shrinkage * null, null


@pytest.mark.parametrize("loss", LOSSES)
def test_fast_losses_equal_a_dense_computation(split, loss):
    ranks, shrinkages = [1, 4, 8], (0.01, 0.3)
    prediction = BUILT_IN["pca"].fit(Input(split.train), {"transform": "sqrt"}, ranks)
    scores = scorer(split, loss=loss, shrinkages=shrinkages).score(prediction)
    held_out = split.validation.toarray()
    for point, rank in enumerate(ranks):
        for place, shrinkage in enumerate(shrinkages):
            losses = dense_losses(loss, finished_pca(split, rank, shrinkage)[0] / 9, held_out)
            by_group = [losses[group::4].sum() for group in range(4)]
            np.testing.assert_allclose(scores.loss[point, place], by_group, rtol=1e-4)


def test_the_poisson_gain_scales_each_cell_to_one_total(split):
    prediction = BUILT_IN["pca"].fit(Input(split.train), {"transform": "sqrt"}, [8])
    scores = scorer(split, shrinkages=(0.05,), echo=0.02).score(prediction)
    rates, null = (m / m.sum(axis=1, keepdims=True) for m in finished_pca(split, 8, 0.05))
    log_ratio = np.log(rates / null)
    assert scores.gain.sum() == pytest.approx((split.validation * log_ratio).sum(), rel=1e-3)
    assert scores.leak.sum() == pytest.approx(
        0.02 * (split.train.matrix * log_ratio).sum(), rel=1e-3
    )


def test_diffusion_equals_the_dense_lazy_walk(split):
    data, train = Input(split.train), split.train.matrix.toarray()
    points = components(data, "sqrt_normalised", 30).scores[:, :30]
    graph = NearestNeighbors(n_neighbors=15).fit(points).kneighbors_graph(points).toarray()
    graph += graph.T
    walk = (graph / graph.sum(axis=1, keepdims=True) + np.eye(len(graph))) / 2
    prediction = BUILT_IN["diffusion"].fit(data, PAPER_DIFFUSION, [0, 1, 3])
    scores = scorer(split, loss="mse", calibrate=False, shrinkages=(0.0,)).score(prediction)
    for found, steps in zip(mean_losses(scores)[:, 0], [0, 1, 3], strict=True):
        rates = np.interp(np.linalg.matrix_power(walk, steps) @ np.sqrt(train), ROOTS, RATES)
        wanted = dense_losses("mse", rates / 9, split.validation.toarray()).mean()
        assert found == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_mcv_and_the_truth_choose_nine_components_on_the_papers_simulation(seed):
    drawn = simulate("paper", seed=seed)
    split, ranks = split_molecules(Counts(drawn.counts), seed), np.arange(1, 21)
    prediction = BUILT_IN["pca"].fit(Input(split.train), {"transform": "sqrt"}, list(ranks))
    scores = scorer(split, loss="mse", calibrate=False, shrinkages=(0.0,)).score(prediction)
    fitted = components(Input(split.train), "sqrt", 20)
    true_roots = np.interp(0.9 * drawn.true_rates(), RATES, ROOTS)
    errors = [
        np.square(fitted.scores[:, :rank] @ fitted.loadings[:, :rank].T - true_roots).mean()
        for rank in ranks
    ]
    assert ranks[mean_losses(scores)[:, 0].argmin()] == ranks[np.argmin(errors)] == 9


def test_a_weighted_sample_of_genes_stands_for_all_of_them():
    totals = np.random.default_rng(0).lognormal(3, 2, 5000)
    samples = [sample_genes(totals, 500, np.random.default_rng(seed)) for seed in range(100)]
    assert {len(genes) for genes, _ in samples} <= {499, 500, 501}
    assert all(totals.argmax() in genes for genes, _ in samples)
    sums = [np.sqrt(totals[genes]) @ weights for genes, weights in samples]
    assert np.mean(sums) == pytest.approx(np.sqrt(totals).sum(), rel=0.01)


@pytest.mark.parametrize("shape", [(3, 5), (40, 7), (5, 200)])
def test_components_reconstruct_a_matrix_of_lower_rank_than_was_asked(shape):
    counts = np.random.default_rng(0).poisson(3, shape)
    fitted = components(Input(Counts(counts)), "sqrt", 50)
    np.testing.assert_allclose(fitted.scores @ fitted.loadings.T, np.sqrt(counts), atol=1e-3)


def test_exact_neighbours_equal_scikit_learns():
    points = np.random.default_rng(0).normal(size=(1500, 6))
    indices, distances = neighbours.nearest_neighbours(points, 12, seed=0)
    wanted_distances, wanted = NearestNeighbors(n_neighbors=12).fit(points).kneighbors(points)
    assert (indices == wanted).mean() > 0.999
    np.testing.assert_allclose(distances, wanted_distances, atol=1e-4)


def test_a_cell_is_its_own_first_neighbour_among_identical_cells():
    indices, _ = neighbours.nearest_neighbours(np.ones((30, 3)), 4, seed=0)
    np.testing.assert_array_equal(indices[:, 0], np.arange(30))
