"""A trained autoencoder's prediction. It holds only arrays, and decodes genes on demand."""

from collections.abc import Callable, Iterator

import numpy as np

from mcvopt.counts import Counts
from mcvopt.denoisers.autoencoder.batches import Columns
from mcvopt.denoisers.autoencoder.pooled_genes import PooledGenes
from mcvopt.prediction import Prediction

type Link = Callable[[np.ndarray], np.ndarray]


class Decoded(Prediction):
    """Each cell's bottleneck `code` and last `hidden` layer, and the output layer that follows."""

    def __init__(
        self,
        counts: Counts,
        columns: Columns,
        code: np.ndarray,
        hidden: np.ndarray,
        weights: np.ndarray,
        biases: np.ndarray,
        link: Link,
    ) -> None:
        self.code, self.hidden = code, hidden
        self._weights, self._biases, self._link = weights, biases, link
        self._ranks = np.argsort(np.concatenate([columns.genes, columns.pooled]))
        self._n_outputs = len(columns.genes)
        if len(columns.pooled):
            pool = self._decode(np.array([self._n_outputs]))[:, 0]
            self._pooled = PooledGenes.fit(counts, columns.pooled, hidden, pool)

    def _decode(self, outputs: np.ndarray) -> np.ndarray:
        values = self.hidden @ self._weights[outputs].T
        values += self._biases[outputs]
        return self._link(values)

    def along_path(self, genes: np.ndarray) -> Iterator[np.ndarray]:
        ranks = self._ranks[genes]
        own = ranks < self._n_outputs
        if own.all():
            yield self._decode(ranks)
            return
        block = self._pooled.block(np.maximum(ranks - self._n_outputs, 0))
        if own.any():
            block[:, own] = self._decode(ranks[own])
        yield block

    def cell_extras(self) -> dict[str, np.ndarray]:
        return {"mcvopt_autoencoder": self.code}
