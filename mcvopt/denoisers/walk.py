"""Smoothing by a random walk over cells, for any graph."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from mcvopt import lanes
from mcvopt.counts import Counts, arrays_of
from mcvopt.expectation import LINEAR, Inverse
from mcvopt.linalg import gather_product
from mcvopt.prediction import Prediction
from mcvopt.simd import f32
from mcvopt.transforms import Transform

# "pooled" averages raw counts, so deep cells weigh more, then scales to the cell's own depth.
DIFFUSED = ("pooled", "counts", "normalised", "sqrt", "sqrt_normalised", "log1p")


def transition_matrix(
    indices: np.ndarray, affinities: np.ndarray, stay: float = 0.0
) -> sparse.csr_array:
    """Symmetrise a neighbour table, and make it a walk that rests with probability `stay`."""
    n_cells, k = indices.shape
    indptr = np.arange(0, indices.size + 1, k, dtype=np.int32)
    graph = sparse.csr_array((affinities.flatten(), indices.flatten(), indptr), (n_cells, n_cells))
    graph = graph + graph.T
    graph.data *= np.repeat((1 - stay) / graph.sum(axis=1), np.diff(graph.indptr))
    if stay:
        graph = graph + stay * sparse.eye_array(n_cells, dtype=f32, format="csr")
    return graph.astype(f32)


class Walk(Prediction):
    """One of `DIFFUSED` after increasing numbers of steps."""

    def __init__(
        self, counts: Counts, transitions: sparse.csr_array, values: str, steps: Sequence[int]
    ) -> None:
        self.transitions, self.steps = arrays_of(transitions), steps
        self.transform = Transform(counts, "counts" if values == "pooled" else values)
        self.inverses = [self.transform.inverse] * len(steps)
        if values == "pooled":
            pooled_depths = self._walk(counts.depths[:, None])
            self.inverses = [Inverse.of(LINEAR, counts.depths / d[:, 0]) for d in pooled_depths]

    def along_path(self, genes: np.ndarray) -> Iterator[np.ndarray]:
        start = self.transform.dense(genes)
        rates = np.empty_like(start)
        for values, inverse in zip(self._walk(start), self.inverses, strict=True):
            yield inverse(values, rates)

    def _walk(self, start: np.ndarray) -> Iterator[np.ndarray]:
        values, spare, done = lanes.aligned(start), lanes.aligned_zeros(*start.shape), 0
        for steps in self.steps:
            for _ in range(done, steps):
                gather_product(*self.transitions, values, spare)
                values, spare = spare, values
            done = steps
            yield np.ascontiguousarray(values[:, : start.shape[1]])
