"""Maximum likelihood for a prior that mixes a point mass at zero with one slab."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mcvopt.ebmf.components import exponential_terms

_MAX_STEP = 3.0
_MIN_GAIN = 1e-8  # For each observation.
_SCANNED_WEIGHTS = np.array([0.007, 0.12, 0.73, 0.98])


class SlabTerms(NamedTuple):
    """For each observation, in units of its error. Derivatives are in the log of the scale."""

    log_ratio: np.ndarray
    slope: np.ndarray
    curvature: np.ndarray
    mean: np.ndarray
    second: np.ndarray


type Slab = Callable[[np.ndarray, np.ndarray], SlabTerms]


def normal_slab(z: np.ndarray, width: np.ndarray) -> SlabTerms:
    variance = width**2
    rest = 1 / (1 + variance)
    shrinkage = variance * rest
    mean = shrinkage * z
    fitted = mean * z
    return SlabTerms(
        log_ratio=0.5 * (fitted + np.log(rest)),
        slope=rest * fitted - shrinkage,
        curvature=(2 * rest) * ((rest - shrinkage) * fitted - shrinkage),
        mean=mean,
        second=mean**2 + shrinkage,
    )


def exponential_slab(z: np.ndarray, width: np.ndarray) -> SlabTerms:
    log_ratio, mean, second = exponential_terms(z, width)
    relative = mean / width
    return SlabTerms(
        log_ratio, relative - 1, (second - mean**2) / width**2 - relative, mean, second
    )


class PointSlab:
    """The prior with one slab `weight` and `scale`, confronted with the observations."""

    def __init__(self, slab: Slab, z: np.ndarray, s: np.ndarray, weight: float, scale: float):
        self.weight, self.scale = weight, scale
        self.terms = slab(z, scale / s)
        self._odds = _point_odds(self.terms)
        density = weight + (1 - weight) * self._odds
        self.slab_probability = weight / density
        self.log_ratio = float(self.terms.log_ratio.sum() + np.log(density).sum())

    def newton_step(self) -> tuple[np.ndarray, float]:
        """An uphill step in (log weight, log scale), and the gain that its slope promises."""
        slope, inside = self.terms.slope, self.slab_probability
        pull = inside * (1 - self._odds)
        weighted = inside * slope
        by_weight, by_scale = pull.sum(), weighted.sum()
        # Minus the Hessian, [[a, b], [b, c]], shifted if need be until it is positive definite.
        a, b = pull @ pull - by_weight, weighted @ pull - by_scale
        c = weighted @ (weighted - slope) - inside @ self.terms.curvature
        shift = max(0, 2 * math.hypot((a - c) / 2, b) - a - c) + 1e-9
        determinant = max((a + shift) * (c + shift) - b * b, 1e-18)
        weight_step = ((c + shift) * by_weight - b * by_scale) / determinant
        scale_step = ((a + shift) * by_scale - b * by_weight) / determinant
        room = -math.log(self.weight)
        if room < 1e-9 and max(weight_step, by_weight) > 0:  # The weight stays at its bound, 1.
            weight_step, scale_step = 0, by_scale / max(abs(c), 1e-9)
        length = _MAX_STEP / max(_MAX_STEP, abs(weight_step), abs(scale_step))
        if length * weight_step > room:
            length = room / weight_step
        gain = weight_step * by_weight + scale_step * by_scale
        return length * np.array([weight_step, scale_step]), gain


def fit_point_slab(
    slab: Slab, z: np.ndarray, s: np.ndarray, start: tuple[float, float] | None
) -> PointSlab:
    """Climb from `start`, a (weight, scale); scan for one if it is missing or leads nowhere."""
    if start is not None and (warm := _climb(slab, z, s, *start)).log_ratio > 0:
        return warm
    return _climb(slab, z, s, *_scan(slab, z, s))


def _point_odds(terms: SlabTerms) -> np.ndarray:
    return np.exp(np.maximum(-terms.log_ratio, -100))  # Underflow is slow.


def _scan(slab: Slab, z: np.ndarray, s: np.ndarray) -> tuple[float, float]:
    """The best point of a coarse grid. The surface is too flat near the null to start blind."""
    scales = np.geomspace(s.min() / 10, max(np.abs(z * s).max(), s.min()), 8)
    weights = _SCANNED_WEIGHTS[:, None]
    table = np.array(
        [
            terms.log_ratio.sum() + np.log(weights + (1 - weights) * _point_odds(terms)).sum(axis=1)
            for terms in (slab(z, scale / s) for scale in scales)
        ]
    )
    row, column = np.unravel_index(table.argmax(), table.shape)
    return _SCANNED_WEIGHTS[column], scales[row]


def _climb(slab: Slab, z: np.ndarray, s: np.ndarray, weight: float, scale: float) -> PointSlab:
    best = PointSlab(slab, z, s, weight, scale)
    for _ in range(100):
        step, gain = best.newton_step()
        if gain < _MIN_GAIN * len(z):
            break
        for length in 0.5 ** np.arange(12):
            weight, scale = (best.weight, best.scale) * np.exp(length * step)
            trial = PointSlab(slab, z, s, min(weight, 1.0), scale)
            if trial.log_ratio > best.log_ratio:
                best = trial
                break
        else:
            break
    return best
