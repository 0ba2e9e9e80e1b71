"""Expectations of transformed Poisson counts, and their inverses.

Smoothing √X estimates E√Poisson(rate), which is not the root of the rate. Each function here is a
polynomial correction to the naive formula, fitted to the exact series, so that it needs no table
look-up and runs as vector code.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from mcvopt import simd
from mcvopt.simd import ONE, TWO, ZERO, f32, inline, kernel

LINEAR, SQRT, LOG = range(3)
_LARGEST_LOG = f32(40)


def poisson_expectation(
    transform: Callable[[np.ndarray], np.ndarray], rates: np.ndarray
) -> np.ndarray:
    """E[transform(X)] for X ~ Poisson(rate), by its series, for a 1-D array of positive rates."""
    support = np.arange(int(rates.max() + 8 * np.sqrt(rates.max()) + 12))
    log_factorials = np.cumsum(np.log(np.maximum(support, 1)))
    log_pmf = np.outer(np.log(rates), support) - rates[:, None] - log_factorials
    return np.exp(log_pmf) @ transform(support)


def _fit_polynomial(t: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Coefficients in z = 2t - 1, which keeps them small enough for float32."""
    return np.polyfit(2 * t - 1, values, simd.N_COEFFICIENTS - 1).astype(f32)


_NODES = (1 - np.cos(np.pi * (np.arange(40) + 0.5) / 40)) / 2


def _fit_expected_sqrt() -> np.ndarray:
    t = np.maximum(_NODES, 0.005)
    rates = 2 / t - 2
    return _fit_polynomial(t, poisson_expectation(np.sqrt, rates) * np.sqrt(rates + 2) / rates)


_EXPECTED_SQRT = _fit_expected_sqrt()


@inline
def expected_sqrt(rate: f32) -> f32:
    """E√X for X ~ Poisson(rate)."""
    root = ONE / np.sqrt(rate + TWO)
    return rate * root * simd.polynomial(_EXPECTED_SQRT, f32(4) * root * root - ONE)


@cache
def _fit_correction(shape: int, size: float) -> np.ndarray:
    """Fit rate - naive inverse as t × polynomial(t), where t = min(value / reach, 1).

    Returns the coefficients, then 1 / reach. Past the reach the correction is nearly constant.
    """
    if shape == SQRT:
        rates = np.square(5 * _NODES) + 0.5 * _NODES
        values = poisson_expectation(np.sqrt, rates)
        naive = values**2
    else:
        # Past a size of 10 the transform is so nearly linear that a short reach does no harm.
        top = 40 + 20 * min(size, 10)
        rates = np.expm1(_NODES**1.5 * np.log1p(top))
        values = poisson_expectation(lambda x: np.log1p(x / size), rates)
        naive = size * np.expm1(values)
    t = values / values.max()
    return np.append(_fit_polynomial(t, (rates - naive) / t), f32(1 / values.max()))


@dataclass(frozen=True)
class Inverse:
    """Turns smoothed values of one transform back into expected counts.

    `shape` is `LINEAR` for x / size, `SQRT` for √(x / size) or `LOG` for log1p(x / size), and
    `sizes` holds each cell's size factor.
    """

    shape: int
    sizes: np.ndarray
    corrections: np.ndarray
    levels: np.ndarray

    @classmethod
    def of(cls, shape: int, sizes: np.ndarray) -> Inverse:
        """Fit the corrections. With `LOG` each distinct size needs its own, so pass few."""
        distinct, levels = np.unique(
            sizes if shape == LOG else np.ones_like(sizes), return_inverse=True
        )
        corrections = np.array([_fit_correction(max(shape, SQRT), size) for size in distinct])
        return cls(shape, sizes.astype(f32), corrections, levels)

    def __call__(self, values: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Expected counts for a float32 cells × genes block; negative values give 0."""
        out = np.empty_like(values) if out is None else out
        _inverter(self.shape)(values, self.sizes, self.corrections, self.levels, out)
        return out


@cache
def _inverter(shape: int) -> Callable[..., None]:
    @kernel
    def invert(
        values: np.ndarray,
        sizes: np.ndarray,
        corrections: np.ndarray,
        levels: np.ndarray,
        out: np.ndarray,
    ) -> None:
        for cell in range(values.shape[0]):
            size, c = sizes[cell], corrections[levels[cell]]
            # In a tuple the coefficients stay in registers through the loop over genes.
            terms = (c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7], c[8], c[9], c[10], c[11])
            per_reach, root_size = c[12], np.sqrt(size)
            for gene in range(values.shape[1]):
                value = max(values[cell, gene], ZERO)
                if shape == LINEAR:
                    out[cell, gene] = value * size
                    continue
                if shape == SQRT:
                    value *= root_size
                    naive = value * value
                else:
                    naive = size * simd.expm1(min(value, _LARGEST_LOG))
                t = min(value * per_reach, ONE)
                out[cell, gene] = max(naive + t * simd.polynomial(terms, TWO * t - ONE), ZERO)

    return invert
