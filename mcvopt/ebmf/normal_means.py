"""Empirical Bayes normal means: given x ~ N(θ, s²), estimate the prior of θ and its posterior."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mcvopt.ebmf import components
from mcvopt.ebmf.mixture_weights import fit_weights
from mcvopt.ebmf.point_slab import Slab, exponential_slab, fit_point_slab, normal_slab


class Prior(NamedTuple):
    """A mixture. A scale is a normal's SD, an exponential's mean or a uniform's upper end."""

    scales: np.ndarray
    weights: np.ndarray


class Posterior(NamedTuple):
    """The solution of one normal-means problem."""

    mean: np.ndarray
    second: np.ndarray
    kl: float  # Divergence of the posterior from the prior.
    log_ratio: float  # Log likelihood, less that of θ = 0.
    prior: Prior


def _posterior(
    z: np.ndarray, s: np.ndarray, moments: components.Moments, log_ratio: float, prior: Prior
) -> Posterior:
    """Complete a solution from its moments in units of `s`."""
    mean, second = moments
    kl = float(z @ mean - second.sum() / 2 - log_ratio)
    return Posterior(mean * s, second * s**2, kl, log_ratio, prior)


@dataclass(frozen=True)
class PointSlabFamily:
    """A point mass at zero and one slab, of estimated weight and scale."""

    slab: Slab
    unit_moments: tuple[float, float]  # Of a component with scale 1.

    def solve(
        self, x: np.ndarray, s: np.ndarray, previous: Prior | None = None, keep_grid: bool = False
    ) -> Posterior:
        """Fit the prior, starting from `previous`. `s` has the length of `x`, or length 1."""
        z = x / s
        start = None
        if previous is not None and previous.weights[1] > 0:
            start = previous.weights[1], previous.scales[1]
        best = fit_point_slab(self.slab, z, s, start)
        if best.log_ratio <= 0:
            null = Prior(np.zeros(2), np.array([1.0, 0.0]))
            return Posterior(np.zeros_like(x), np.zeros_like(x), 0.0, 0.0, null)
        prior = Prior(np.array([0, best.scale]), np.array([1 - best.weight, best.weight]))
        inside = best.slab_probability
        moments = inside * best.terms.mean, inside * best.terms.second
        return _posterior(z, s, moments, best.log_ratio, prior)


@dataclass(frozen=True)
class GridFamily:
    """Components of one shape on a grid of scales, with estimated weights."""

    grid: Callable[[np.ndarray, np.ndarray], np.ndarray]
    log_ratio: Callable[[np.ndarray, np.ndarray], np.ndarray]
    moments: Callable[[np.ndarray, np.ndarray], components.Moments]
    unit_moments: tuple[float, float]
    reach: float  # The largest θ that a component explains, in units of its scale.
    null_bonus: float = 0  # Imaginary observations of the first component.

    def solve(
        self, x: np.ndarray, s: np.ndarray, previous: Prior | None = None, keep_grid: bool = False
    ) -> Posterior:
        """Fit the weights, starting from `previous`. `s` has the length of `x`, or length 1.

        With `keep_grid` its scales stay too while they reach the data, so that the family is
        the same from one call to the next and the ELBO cannot fall.
        """
        z = x / s
        signed = x if self.unit_moments[0] else np.abs(x)
        if keep_grid and previous and (signed - 4 * s).max() <= self.reach * previous.scales[-1]:
            scales = previous.scales
        else:
            scales = self.grid(x, s)
        start = previous.weights if previous and len(previous.scales) == len(scales) else None
        likelihood, log_peak = self._likelihood(z, s, scales)
        observed, multiplicity = likelihood, np.ones(len(z))
        if self.null_bonus:
            observed = np.hstack([likelihood, np.eye(len(scales), 1)])
            multiplicity = np.append(multiplicity, self.null_bonus)
        prior = Prior(scales, fit_weights(observed, multiplicity, start))
        return self._summarise(z, s, prior, likelihood, log_peak)

    def posterior(self, x: np.ndarray, s: np.ndarray, prior: Prior) -> Posterior:
        """The posterior under a given prior."""
        return self._summarise(x / s, s, prior, *self._likelihood(x / s, s, prior.scales))

    def _likelihood(
        self, z: np.ndarray, s: np.ndarray, scales: np.ndarray
    ) -> tuple[np.ndarray, float]:
        log_ratio = self.log_ratio(z, scales[:, None] / s)
        peak = log_ratio.max(axis=0)
        log_ratio -= peak
        return np.exp(np.maximum(log_ratio, -100, out=log_ratio)), peak.sum()

    def _summarise(
        self, z: np.ndarray, s: np.ndarray, prior: Prior, likelihood: np.ndarray, log_peak: float
    ) -> Posterior:
        used = prior.weights > 1e-12  # Usually a handful.
        joint = prior.weights[used, None] * likelihood[used]
        density = joint.sum(axis=0)
        means, seconds = self.moments(z, prior.scales[used, None] / s)
        moments = (joint * means).sum(axis=0) / density, (joint * seconds).sum(axis=0) / density
        return _posterior(z, s, moments, float(log_peak + np.log(density).sum()), prior)


def _geometric_grid(x: np.ndarray, s: np.ndarray) -> np.ndarray:
    """Steps of √2, from a tenth of the smallest error to twice the largest signal."""
    low, excess = s.min() / 10, (x**2 - s**2).max()
    high = 2 * np.sqrt(excess) if excess > 0 else 8 * low
    n_steps = max(0, int(np.ceil(2 * np.log2(high / low))))
    return high * 2 ** (np.arange(-n_steps, 1) / 2)


def _geometric_grid_from_zero(x: np.ndarray, s: np.ndarray) -> np.ndarray:
    return np.append(0, _geometric_grid(x, s))


def _variance_grid(x: np.ndarray, s: np.ndarray) -> np.ndarray:
    """From 0, with marginal variances in a constant ratio that is finer for longer data."""
    span = max((x**2).max() / s.min() ** 2, 1) + 1
    lengths = np.log([56, 200, 500, 1000, 5000, 2e4, 1e5])
    ratio = np.interp(np.log(len(x)), lengths, [4, 2.5316, 2.0317, 1.7897, 1.4553, 1.2979, 1.1883])
    ratio = min(ratio, np.sqrt(span) + 1e-8)
    return s.min() * np.sqrt(ratio ** np.arange(np.ceil(np.log(span) / np.log(ratio)) + 1) - 1)


type Family = PointSlabFamily | GridFamily

_NORMALS = components.normal_log_ratio, components.normal_moments, (0, 1), 2
_UNIFORMS = components.uniform_log_ratio, components.uniform_moments, (1 / 2, 1 / 3), 1

FAMILIES: dict[str, Family] = {
    "point_normal": PointSlabFamily(normal_slab, (0, 1)),
    "point_exponential": PointSlabFamily(exponential_slab, (1, 2)),
    "normal_mix": GridFamily(_variance_grid, *_NORMALS),
    "normal_mix_shrink": GridFamily(_geometric_grid, *_NORMALS),
    "nonneg_shrink": GridFamily(_geometric_grid, *_UNIFORMS),
    "nonneg_fdr": GridFamily(_geometric_grid_from_zero, *_UNIFORMS, null_bonus=9),
}


def prior_moments(family: Family, prior: Prior) -> tuple[float, float]:
    """Mean and second moment of θ before any observation."""
    mean, second = family.unit_moments
    return mean * (prior.weights @ prior.scales), second * (prior.weights @ prior.scales**2)
