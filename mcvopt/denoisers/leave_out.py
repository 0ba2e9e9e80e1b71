"""Two smoothers that predict each entry without using it, so that it is fresh evidence later."""

from collections.abc import Iterator

import numpy as np

from mcvopt import lanes
from mcvopt.counts import arrays_of
from mcvopt.denoisers.base import Input
from mcvopt.denoisers.components import components, pearson_terms
from mcvopt.denoisers.walk import transition_matrix
from mcvopt.linalg import gather_product, transposed_product
from mcvopt.neighbours import nearest_neighbours
from mcvopt.prediction import Prediction
from mcvopt.simd import f32
from mcvopt.transforms import Transform

_RANK = 113
_LARGEST_LEVERAGE = 0.9
_NEIGHBOURS = 15
_GRAPH_RANK = 30
_STEPS = (2, 6)


class Regression(Prediction):
    """Each gene regressed on all the others, through shrunken components of Pearson residuals."""

    def __init__(self, data: Input) -> None:
        rank = int(np.clip(min(data.counts.shape) // 3, 1, _RANK))
        self.transform = Transform(data.counts, "normalised")
        self.centres, cell_weights, gene_weights = pearson_terms(self.transform)
        fitted = components(data, "pearson", rank + 1)
        scores, self.loadings = fitted.scores[:, : rank + 1], fitted.loadings[:, : rank + 1]
        squares = np.square(scores * cell_weights[:, None])
        variances = squares.sum(axis=0, dtype=float) + 1e-12
        # The last component stands for noise; the others keep what they have beyond it.
        kept = np.maximum(1 - variances[-1] / variances, 0).astype(f32)
        self.scores = scores * kept
        # An entry moves the cell's scores and the gene's loadings, and also turns the components.
        total = _sum_of_squares(self.transform, self.centres, cell_weights, gene_weights)
        left = max(total - variances.sum(), 0) / np.maximum(np.array(data.counts.shape) - rank, 1)
        by_cell, by_gene = (
            kept / (1 - np.minimum(noise, 0.9 * variances[-1]) / variances) for noise in left[::-1]
        )
        self.cell_leverages = _capped(squares @ (by_cell / variances))
        self.gene_leverages = _capped(np.square(self.loadings * gene_weights[:, None]) @ by_gene)

    def along_path(self, genes: np.ndarray) -> Iterator[np.ndarray]:
        values = self.transform.dense(genes)
        residuals = values - self.centres[genes]
        residuals -= self.scores @ self.loadings[genes].T
        residuals *= 1 / (1 - self.cell_leverages[:, None])
        residuals *= 1 / (1 - self.gene_leverages[genes])
        values -= residuals
        yield self.transform.inverse(values, residuals)


def _sum_of_squares(
    transform: Transform, centres: np.ndarray, cell_weights: np.ndarray, gene_weights: np.ndarray
) -> float:
    squares = transform.matrix()
    np.square(squares.data, out=squares.data)
    by_gene = transposed_product(squares, cell_weights[:, None] ** 2)[:, 0]
    return float((by_gene - centres**2 * transform.sizes.sum()) @ gene_weights**2)


def _capped(leverages: np.ndarray) -> np.ndarray:
    return np.minimum(leverages, _LARGEST_LEVERAGE).astype(f32)


class Neighbourhoods(Prediction):
    """The counts of other cells, pooled over a short and a long walk: a path of two points."""

    def __init__(self, data: Input) -> None:
        self.counts = data.counts
        points = components(data, "log1p", _GRAPH_RANK).scores[:, :_GRAPH_RANK]
        nearest = nearest_neighbours(points, _NEIGHBOURS + 1, data.seed)[0]
        others = nearest[:, 1:] if len(points) > 1 else nearest  # a separate batch of one cell
        walk = transition_matrix(others, np.ones(others.shape, f32))
        self.walk, self.returns = arrays_of(walk), (walk * walk.T).sum(axis=1)[:, None]
        depths = self.counts.depths.astype(f32)[:, None]
        self.scales = [depths / np.maximum(pooled, 1e-3) for pooled in self._pool(depths)]

    def along_path(self, genes: np.ndarray) -> Iterator[np.ndarray]:
        for pooled, scales in zip(self._pool(self.counts.dense(genes)), self.scales, strict=True):
            yield pooled * scales

    def _pool(self, own: np.ndarray) -> Iterator[np.ndarray]:
        values, spare, width = lanes.aligned(own), lanes.aligned_zeros(*own.shape), own.shape[1]
        for step in range(1, _STEPS[-1] + 1):
            gather_product(*self.walk, values, spare)
            values, spare = spare, values
            if step == 2:  # the first step, and by far the likeliest, at which a walk is back home
                values[:, :width] = np.maximum(values[:, :width] - self.returns * own, 0)
            if step in _STEPS:
                yield values[:, :width]
