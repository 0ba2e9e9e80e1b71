"""An entry's expected count, given the combiner's prior and the cell's own count.

With prior mean m and squared coefficient of variation p, a count x gives the posterior mean
m (1 + p x) / (1 + p m). To allow for rare bursts, p may grow where x is far above the members'
consensus. The result never falls as x grows, which is what makes the discount for duplicated
molecules safe.
"""

import numpy as np

from mcvopt import simd
from mcvopt.simd import ONE, TWO, f32, kernel

_STEEPEST_GROWTH, _LARGEST_BURST = f32(6), f32(20)


class Posterior:
    """From three rows of outputs: log(m / consensus), log p, and the logit of p's growth."""

    def __init__(self, outputs: np.ndarray, consensus: np.ndarray, own: np.ndarray) -> None:
        self.mean, self.up, self.down, self._growth, self._burst = _terms(outputs, consensus, own)

    def log_gradient(self) -> np.ndarray:
        """The derivatives of log(mean) by the three outputs."""
        by_spread = 1 / self.down - 1 / self.up
        return np.array([1 / self.down, by_spread, by_spread * self._burst * (1 - self._growth)])


@kernel
def _terms(outputs: np.ndarray, consensus: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, ...]:
    means, ups, downs = np.empty_like(own), np.empty_like(own), np.empty_like(own)
    growths, bursts = np.empty_like(own), np.empty_like(own)
    for entry in range(len(own)):
        prior = consensus[entry] * simd.exp(outputs[0, entry])
        surprise = simd.log(max((own[entry] + ONE) / (consensus[entry] + TWO), ONE))
        growth = ONE / (ONE + simd.exp(-outputs[2, entry]))
        burst = _STEEPEST_GROWTH * growth * surprise
        spread = simd.exp(outputs[1, entry] + min(burst, _LARGEST_BURST))
        up, down = ONE + spread * own[entry], ONE + spread * prior
        means[entry], ups[entry], downs[entry] = prior * up / down, up, down
        growths[entry], bursts[entry] = growth, burst
    return means, ups, downs, growths, bursts
