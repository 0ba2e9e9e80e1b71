"""The scales on which denoisers smooth counts. Each keeps zeros at zero, so stays sparse."""

from functools import cached_property

import numpy as np
from scipy import sparse

from mcvopt.counts import Counts, arrays_of
from mcvopt.expectation import LINEAR, LOG, SQRT, Inverse
from mcvopt.resources import run_threads, slices
from mcvopt.simd import f32, kernel, log1p

# name: (shape, whether counts are divided by the cell's size factor)
TRANSFORMS = {
    "counts": (LINEAR, False),
    "normalised": (LINEAR, True),
    "sqrt": (SQRT, False),
    "sqrt_normalised": (SQRT, True),
    "log1p": (LOG, True),
}
_SIZE_LEVELS_PER_OCTAVE = 16


class Transform:
    """One of `TRANSFORMS`, applied to given counts.

    Parameters
    ----------
    target_sum
        The depth to which cells are normalised; by default the median depth.
    """

    def __init__(self, counts: Counts, name: str, target_sum: float | None = None) -> None:
        self.counts = counts
        self.shape, normalises = TRANSFORMS[name]
        self.sizes = np.ones(counts.n_cells)
        if normalises:
            self.sizes = counts.depths / (target_sum or np.median(counts.depths))
        if self.shape == LOG:  # each distinct size has its own inverse; this moves them by 2%
            levels = np.round(np.log2(self.sizes) * _SIZE_LEVELS_PER_OCTAVE)
            self.sizes = np.exp2(levels / _SIZE_LEVELS_PER_OCTAVE)

    @cached_property
    def inverse(self) -> Inverse:
        """The way back from smoothed values to expected counts."""
        return Inverse.of(self.shape, self.sizes)

    def matrix(self) -> sparse.csc_array:
        """All transformed counts, as float32."""
        _, cells, molecules = arrays_of(self.counts.matrix)
        values, per_size = np.empty(len(molecules), f32), (1 / self.sizes).astype(f32)

        def fill(part: slice) -> None:
            values[part] = molecules[part]
            values[part] *= per_size[cells[part]]
            _apply(self.shape, values[part])

        run_threads(fill, slices(len(values), 1 << 18))
        return self.counts.with_values(values)

    def dense(self, genes: np.ndarray) -> np.ndarray:
        """The transformed counts of some genes, as float32."""
        block = self.counts.dense(genes)
        block *= (1 / self.sizes).astype(f32)[:, None]
        _apply(self.shape, block.ravel())
        return block


@kernel
def _apply(shape: int, values: np.ndarray) -> None:
    if shape == SQRT:
        for entry in range(len(values)):
            values[entry] = np.sqrt(values[entry])
    elif shape == LOG:
        for entry in range(len(values)):
            values[entry] = log1p(values[entry])
