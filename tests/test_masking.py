from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from mcvopt.counts import Counts
from mcvopt.masking import MaskedScorer, draw_entries, hide_entries, log1p_error
from mcvopt.prediction import Prediction


@dataclass
class Given(Prediction):
    rates: np.ndarray

    def along_path(self, genes):
        yield np.ascontiguousarray(self.rates[:, genes], np.float32)


def simulate(seed=0, shape=(30, 150)):
    rng = np.random.default_rng(seed)
    rates = rng.gamma(1, 2, shape)
    return rates, rng.poisson(rates), draw_entries(shape, 0.1, seed)


def scorer_for(counts, entries, **options):
    n_cells, n_genes = counts.shape
    return MaskedScorer(
        **{
            "split": hide_entries(Counts(counts), *entries),
            "groups": np.arange(n_cells) % 3,
            "n_groups": 3,
            "genes": np.arange(n_genes),
            "weights": np.ones(n_genes),
            **options,
        }
    )


@given(seed=st.integers(0, 999))
def test_a_mask_moves_exactly_its_entries_to_validation(seed):
    _, counts, entries = simulate(seed)
    split, hidden = hide_entries(Counts(counts), *entries), np.zeros(counts.shape, bool)
    hidden[entries] = True
    assert hidden.sum() == counts.size / 10
    np.testing.assert_array_equal(split.missing.toarray(), hidden)
    np.testing.assert_array_equal(split.train.matrix.toarray(), counts * ~hidden)
    np.testing.assert_array_equal(split.validation.toarray(), counts * hidden)


def test_a_perfect_predictor_scores_zero_under_an_unsorted_mask():
    _, counts, entries = simulate()
    assert all((np.diff(indices) < 0).any() for indices in entries)
    scorer = scorer_for(counts, entries, loss="nb", calibrate=False, shrinkages=(0.0,))
    assert np.abs(scorer.score(Given(counts)).loss).max() < 1e-3
    held_out = scorer.split.validation[entries]
    assert log1p_error(predicted=counts[entries], held_out=held_out) == 0
    assert log1p_error(predicted=counts[scorer.split.missing.nonzero()], held_out=held_out) > 0.5


def dense_loss(loss, mean, count):
    if loss == "poisson":
        return mean - special.xlogy(count, mean)
    if loss == "nb":
        model, saturated = (stats.nbinom.logpmf(count, 100, 100 / (100 + m)) for m in (mean, count))
        return saturated - model
    support = np.arange(100)
    return (stats.poisson.pmf(support, mean[..., None]) @ np.sqrt(support) - np.sqrt(count)) ** 2


@pytest.mark.parametrize("loss", ["poisson", "mse", "nb"])
def test_scores_equal_a_dense_calculation(loss):
    rates, counts, entries = simulate()
    genes, weights = np.arange(149, 0, -2), np.linspace(1, 3, 75)
    scorer = scorer_for(
        counts, entries, loss=loss, genes=genes, weights=weights, shrinkages=(0.2,), by_gene=True
    )
    scores, hidden = scorer.score(Given(5 * rates)), scorer.split.missing.toarray()

    def calibrated(prediction):
        return prediction * (counts * ~hidden).sum(axis=0) / (prediction * ~hidden).sum(axis=0)

    null = calibrated((counts * ~hidden).sum(axis=1, keepdims=True))
    losses, null_losses = (
        (dense_loss(loss, mean, counts) * hidden)[:, genes]
        for mean in (0.8 * calibrated(rates) + 0.2 * null, null)
    )
    by_group = np.bincount(scorer.groups, losses @ weights)
    np.testing.assert_allclose(scores.loss[0, 0], by_group, rtol=1e-3)
    assert scores.gain.sum() == pytest.approx((null_losses - losses).sum(axis=0) @ weights, 1e-3)
    np.testing.assert_allclose(
        scores.gene_gain[0, 0], (null_losses - losses).sum(axis=0), atol=1e-2
    )
    assert scores.molecules.sum() == pytest.approx(
        (counts * hidden)[:, genes].sum(axis=0) @ weights
    )


def test_blocks_with_no_hidden_entry_and_absent_genes_are_scored():
    _, counts, _ = simulate()
    scores = scorer_for(counts, (np.array([3]), np.array([140]))).score(Given(0 * counts))
    np.testing.assert_allclose(scores.gain, 0, atol=1e-4)
    assert scores.entries.tolist() == [1, 0, 0]
