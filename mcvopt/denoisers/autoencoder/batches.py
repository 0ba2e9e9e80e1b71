"""Dense batches of cells from the sparse counts, with their molecules dealt afresh each time."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse

from mcvopt.counts import arrays_of
from mcvopt.denoisers.base import Input, stage
from mcvopt.expectation import LOG, SQRT
from mcvopt.simd import f32, kernel, log1p
from mcvopt.transposing import transposed

type Index = np.ndarray | slice

# name: (shape, whether counts are divided by the cell's size factor)
INPUT_SCALES = {
    "log1p": (LOG, True),
    "log1p_counts": (LOG, False),
    "sqrt": (SQRT, False),
    "sqrt_normalised": (SQRT, True),
}
_CELLS_FOR_MOMENTS = 1024
_INPUT_SPREAD = 0.5
_LARGEST_TABULATED = 255


@dataclass(frozen=True)
class Columns:
    """What the network sees: cells × (the most expressed genes, then the sum of any others)."""

    matrix: sparse.csr_array
    genes: np.ndarray
    pooled: np.ndarray
    totals: np.ndarray


@stage
def columns_of(data: Input, n_genes: int) -> Columns:
    """Keep `n_genes` genes apart, and pool the others."""
    counts = data.counts
    ranked = np.argsort(-counts.totals, kind="stable")
    genes, pooled = ranked[:n_genes], ranked[n_genes:]
    matrix = transposed(counts.matrix.T, genes, np.arange(counts.n_cells), padded=len(pooled) > 0)
    totals = counts.totals[genes]
    if len(pooled):
        apart = np.add.reduceat(matrix.data, matrix.indptr[:-1], dtype=np.int32)
        matrix.data[matrix.indptr[1:] - 1] = counts.depths.astype(np.int64) - apart
        totals = np.append(totals, counts.totals[pooled].sum())
    return Columns(matrix, genes, pooled, totals)


@dataclass(frozen=True)
class Scaling:
    """Turns counts into inputs: (transform(counts ÷ `sizes`) - `centres`) × `scale`."""

    shape: int
    sizes: np.ndarray
    centres: np.ndarray
    scale: float

    def __call__(
        self, counts: np.ndarray, cells: Index, columns: Index, share: float = 1.0
    ) -> np.ndarray:
        """Overwrite a float32 block that holds some `share` of each cell's molecules."""
        per_size = 1 / (self.sizes[cells] * f32(share))
        _standardise(counts, self.shape, per_size, self.centres[columns], f32(self.scale))
        return counts


class Batches:
    """Makes the network's inputs and targets."""

    def __init__(self, data: Input, columns: Columns, transform: str) -> None:
        self._arrays, self._rng = arrays_of(columns.matrix), np.random.default_rng((data.seed, 1))
        shape, normalises = INPUT_SCALES[transform]
        depths = data.counts.depths.astype(f32)
        sizes = depths / np.median(depths) if normalises else np.ones_like(depths)
        self.scaling = Scaling(shape, sizes, np.zeros(len(columns.totals), f32), 1.0)
        sample, _ = self.draw(self._rng.permutation(len(depths))[:_CELLS_FOR_MOMENTS], 0.0)
        spread = max(float(np.sqrt(sample.var(axis=0).mean())), 1e-3)
        self.scaling = Scaling(shape, sizes, sample.mean(axis=0), _INPUT_SPREAD / spread)

    def draw(self, cells: np.ndarray, holdout: float) -> tuple[np.ndarray, np.ndarray]:
        """Inputs, and the counts to predict from them.

        Each molecule is a target with probability `holdout`, and otherwise an input. At 0 it is
        both, and no random number is used.
        """
        inputs, targets = np.zeros((2, len(cells), len(self.scaling.centres)), f32)
        state = self._rng.integers(2**64, dtype=np.uint64) if holdout else np.uint64(0)
        _deal(*self._arrays, cells, binomial_quantiles(holdout), state, inputs, targets)
        if not holdout:
            targets[:] = inputs
        return self.scaling(inputs, cells, slice(None), 1 - holdout), targets


@cache
def binomial_quantiles(probability: float) -> np.ndarray:
    """A table whose row n, at a random byte, is a draw from Binomial(n, `probability`)."""
    table, masses = np.zeros((_LARGEST_TABULATED + 1, 256), np.uint8), np.ones(1)
    for row in table:
        row[:] = np.searchsorted(np.cumsum(masses), (np.arange(256) + 0.5) / 256)
        masses = np.convolve(masses, (1 - probability, probability))
    return table


@kernel
def _deal(
    indptr: np.ndarray,
    columns: np.ndarray,
    molecules: np.ndarray,
    cells: np.ndarray,
    quantiles: np.ndarray,
    state: np.uint64,
    kept: np.ndarray,
    held: np.ndarray,
) -> None:
    for row in range(len(cells)):
        for entry in range(indptr[cells[row]], indptr[cells[row] + 1]):
            left, drawn = molecules[entry], 0
            while left > 0:
                # Knuth's linear congruential generator, of which the top byte is the best.
                state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
                drawn += quantiles[min(left, _LARGEST_TABULATED), state >> np.uint64(56)]
                left -= _LARGEST_TABULATED
            kept[row, columns[entry]] = molecules[entry] - drawn
            held[row, columns[entry]] = drawn


@kernel
def _standardise(
    values: np.ndarray, shape: int, per_size: np.ndarray, centres: np.ndarray, scale: f32
) -> None:
    for row in range(values.shape[0]):
        factor = per_size[row]
        for column in range(values.shape[1]):
            value = values[row, column] * factor
            value = np.sqrt(value) if shape == SQRT else log1p(value)
            values[row, column] = (value - centres[column]) * scale
