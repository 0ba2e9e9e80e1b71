"""Coordinate ascent on the ELBO of some factors, with all others held still."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mcvopt.ebmf import kernels
from mcvopt.ebmf.factors import CELLS, GENES, Factors, Side
from mcvopt.ebmf.noise import Noise, Precision
from mcvopt.ebmf.normal_means import Family, prior_moments
from mcvopt.ebmf.residual import Residual

_MAX_COVERAGE_FALLS = 10  # Rows near the limit of coverage can go in and out for ever.
_NEGLIGIBLE = np.finfo(float).eps


class State(NamedTuple):
    """The factors being fitted, with the precision and ELBO of the whole model."""

    factors: Factors
    precision: Precision
    elbo: float


@dataclass(frozen=True)
class Ascent:
    """The updates of one model. `tolerance` is an absolute change in ELBO."""

    noise: Noise
    families: tuple[Family, Family]
    min_coverage: float
    tolerance: float

    def evaluate(self, residual: Residual) -> tuple[Precision, float]:
        """The best precision, and the ELBO, of a model whose factors are all settled."""
        listed_squares = residual.listed_mean**2 + residual.listed_variance
        precision = self.noise.estimate(residual.gene_squares, listed_squares)
        return precision, float(precision.log_likelihood - residual.kl)

    def converge(
        self, residual: Residual, factors: Factors, *, keep_grids: bool, max_sweeps: int = 500
    ) -> State:
        """Sweep until the ELBO stops rising, with momentum for as long as that helps."""
        precision, _ = self.evaluate(residual.less(factors))
        state = self.sweep(residual, factors, precision, keep_grids=keep_grids)
        previous, momentum, n_falls = None, 0.5, 0
        for _ in range(max_sweeps - 1):
            if previous is not None:
                ahead = _extrapolate(previous, state.factors, momentum)
                trial = self.sweep(residual, ahead, state.precision, keep_grids=keep_grids)
                if trial.elbo > state.elbo + self.tolerance:
                    previous, state, momentum = state.factors, trial, min(1.2 * momentum, 2)
                    continue
                momentum /= 2
            trial = self.sweep(residual, state.factors, state.precision, keep_grids=keep_grids)
            if trial.elbo < state.elbo:
                n_falls += 1
                if n_falls > _MAX_COVERAGE_FALLS or _same_evidence(state.factors, trial.factors):
                    return state
            elif trial.elbo <= state.elbo + self.tolerance:
                return trial
            previous, state = state.factors, trial
        return state

    def sweep(
        self, residual: Residual, factors: Factors, precision: Precision, *, keep_grids: bool
    ) -> State:
        """Update every factor's cell side, then every gene side, then the precision.

        In this order one pass over the sparse matrix serves all factors of a side.
        """
        factors = cells, genes = factors[CELLS].copy(), factors[GENES].copy()
        listed_mean = residual.listed_mean_less(factors)
        for side in CELLS, GENES:
            projection = self._update(side, residual, factors, precision, listed_mean, keep_grids)
        precision = self.noise.estimate(
            residual.gene_squares_less(factors, projection),
            listed_mean**2 + residual.listed_variance_less(factors),
        )
        kl = residual.kl + cells.kl.sum() + genes.kl.sum()
        return State(factors, precision, float(precision.log_likelihood - kl))

    def _update(
        self,
        side: int,
        residual: Residual,
        factors: Factors,
        precision: Precision,
        listed_mean: np.ndarray,
        keep_grids: bool,
    ) -> np.ndarray:
        """Update one side and `listed_mean` in place; return the projection on the other side."""
        own, other = factors[side], factors[1 - side]
        rows, columns = residual.listed[side], residual.listed[1 - side]
        # A gene's precision weights the sums over genes, and scales the sums over cells.
        inner, outer = (precision.gene, np.ones(1)) if side == CELLS else (1.0, precision.gene)
        weighted = other.mean * inner
        projection = residual.project(side, weighted)
        gram = weighted @ other.mean.T
        totals = gram.diagonal() + (other.variance * inner).sum(axis=1)
        np.fill_diagonal(gram, 0)
        for k in np.flatnonzero(~own.fixed).tolist():
            mean, before = other.mean[k], own.mean[k].copy()
            evidence = outer * (projection[k] - np.dot(gram[k], own.mean))
            weight = outer * totals[k]
            informed = weight > 0
            if len(rows):
                second = mean**2 + other.variance[k]
                sums = kernels.listed_sums(
                    rows, columns, precision.correction, listed_mean, mean, second, len(before)
                )
                evidence += sums[:, 0] + before * sums[:, 1]
                informed = weight + sums[:, 2] > 1e-12 * weight  # Else it is rounding error.
                informed &= self._covered(side, residual, mean)
                weight = weight + sums[:, 2]
            self._solve(side, own, k, evidence, weight, informed, keep_grids)
            kernels.add_outer(listed_mean, rows, columns, before - own.mean[k], mean)
        return projection

    def _covered(self, side: int, residual: Residual, other: np.ndarray) -> np.ndarray | bool:
        """Where enough of a factor is observed. The best two rows always count."""
        if not (self.min_coverage and residual.n_missing):
            return True
        unseen = residual.missing_sums(side, other, other**2)[1]
        return unseen <= max((1 - self.min_coverage) * (other @ other), np.partition(unseen, 1)[1])

    def _solve(
        self,
        side: int,
        own: Side,
        k: int,
        evidence: np.ndarray,
        weight: np.ndarray,
        informed: np.ndarray,
        keep_grid: bool,
    ) -> None:
        """Give factor `k` the posterior for observations `evidence / weight`."""
        family, rows = self.families[side], slice(None) if informed.all() else informed
        own.ignored[k] = ~informed
        if informed.any():
            weight = weight[rows]
            found = family.solve(evidence[rows] / weight, weight**-0.5, own.prior[k], keep_grid)
            if np.abs(found.mean).max() > _NEGLIGIBLE:
                mean, second = prior_moments(family, found.prior)
                own.mean[k], own.variance[k] = mean, second - mean**2
                own.mean[k, rows] = found.mean
                own.variance[k, rows] = np.maximum(found.second - found.mean**2, 0)
                own.kl[k], own.prior[k] = found.kl, found.prior
                return
        own.mean[k], own.variance[k], own.kl[k], own.prior[k] = 0, 0, 0, None


def _extrapolate(previous: Factors, current: Factors, momentum: float) -> Factors:
    cells, genes = (
        replace(now, mean=now.mean + momentum * (now.mean - before.mean))
        for before, now in zip(previous, current, strict=True)
    )
    return cells, genes


def _same_evidence(first: Factors, second: Factors) -> bool:
    return all(np.array_equal(a.ignored, b.ignored) for a, b in zip(first, second, strict=True))
