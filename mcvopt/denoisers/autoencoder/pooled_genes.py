"""Sharing out the pooled molecules among their genes, by regression on the last hidden layer.

Rare genes are most of the columns and few of the molecules. Giving each its own output would take
most of the time and overfit; this takes one sparse product, and shrinks each by empirical Bayes.
"""

from dataclasses import dataclass

import numpy as np

from mcvopt.counts import Counts
from mcvopt.linalg import transposed_product
from mcvopt.resources import slices
from mcvopt.simd import f32

_N_FEATURES = 32
_FLOOR = 0.1  # the least share of its mean rate that a gene gets in any cell
_PRIOR_SCALES = np.geomspace(0.05, 50, 10)
_EM_STEPS = 10
_GENES_PER_PRODUCT = 512  # each product copies its genes' counts


@dataclass(frozen=True)
class PooledGenes:
    """Expected counts = exposure × gene total × (1 + features · slopes), with a floor."""

    exposures: np.ndarray
    totals: np.ndarray
    features: np.ndarray
    slopes: np.ndarray

    @classmethod
    def fit(
        cls, counts: Counts, genes: np.ndarray, hidden: np.ndarray, pool: np.ndarray
    ) -> PooledGenes:
        """Regress `genes` on `hidden`, given the molecules that each cell should have in `pool`."""
        exposures = (pool + 1e-6) / (pool + 1e-6).sum(dtype=float)
        features, totals = _whitened(hidden, exposures.astype(f32)), counts.totals[genes]
        # With whitened features these are standard normal for a gene that follows the pool.
        parts = (counts.matrix[:, genes[part]] for part in slices(len(genes), _GENES_PER_PRODUCT))
        sums = [transposed_product(part.astype(f32), features) for part in parts]
        scores = np.concatenate(sums) / np.sqrt(totals)[:, None]
        slopes = _shrunk(scores, totals) / np.sqrt(totals)[:, None]
        return cls(exposures.astype(f32), totals.astype(f32), features, slopes.astype(f32))

    def block(self, places: np.ndarray) -> np.ndarray:
        """Expected counts for the genes at some places among those fitted."""
        totals = self.totals[places]
        block = self.features @ (self.slopes[places].T * totals)
        block += totals
        np.maximum(block, f32(_FLOOR) * totals, out=block)
        block *= self.exposures[:, None]
        return block


def _whitened(hidden: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Leading principal components, with mean 0 and variance 1 under weights that sum to 1."""
    centred = hidden - weights @ hidden
    variances, axes = np.linalg.eigh(((centred.T * weights) @ centred).astype(float))
    variances, axes = variances[-_N_FEATURES:].clip(0), axes[:, -_N_FEATURES:]
    return centred @ (axes / np.sqrt(variances + 1e-5 * variances[-1] + 1e-8)).astype(f32)


def _shrunk(scores: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Posterior means of signals seen in unit noise.

    A gene's signal has covariance total × scale × S. The genes share S, which is found by moments,
    and a distribution of scales, which is found by EM: a few markers vary far more than the rest.
    """
    variances, axes = np.linalg.eigh(scores.T @ scores / len(scores))
    scores = (scores @ axes).astype(f32)
    signal = np.outer(totals / totals.mean(), np.maximum(variances - 1, 1e-3))
    signal = _PRIOR_SCALES[:, None, None].astype(f32) * signal.astype(f32)
    log_evidence = -0.5 * (np.log1p(signal) + scores**2 / (1 + signal)).sum(axis=2, dtype=float)
    evidence, prior = np.exp(log_evidence - log_evidence.max(axis=0)), np.ones((1, 1))
    for _ in range(_EM_STEPS):
        posterior = evidence * prior
        posterior /= posterior.sum(axis=0)
        prior = posterior.mean(axis=1, keepdims=True)
    return (np.einsum("sg,sgf->gf", posterior, signal / (1 + signal)) * scores) @ axes.T
