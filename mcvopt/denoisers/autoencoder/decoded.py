"""A trained autoencoder's prediction. It holds only arrays, and decodes genes on demand."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mcvopt.counts import Counts
from mcvopt.denoisers.autoencoder.batches import Scaling
from mcvopt.denoisers.autoencoder.pooled_genes import PooledGenes
from mcvopt.prediction import Prediction

type Link = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class OutputLayer:
    """Output = hidden @ `weights`.T + `biases` + input × `skips`."""

    weights: np.ndarray
    biases: np.ndarray
    skips: np.ndarray


@dataclass(frozen=True, kw_only=True, eq=False)
class Decoded(Prediction):
    """Each cell's bottleneck `code` and last `hidden` layer, and what turns those into counts.

    Attributes
    ----------
    ranks, n_own
        Each gene's place by expression. The first `n_own` have outputs; the rest are `pooled`.
    """

    counts: Counts
    ranks: np.ndarray
    n_own: int
    code: np.ndarray
    hidden: np.ndarray
    layer: OutputLayer
    scaling: Scaling
    link: Link
    pooled: PooledGenes | None

    def along_path(self, genes: np.ndarray) -> Iterator[np.ndarray]:
        own = self.ranks[genes] < self.n_own
        if self.pooled is None or own.all():
            yield self._decode(genes)
            return
        block = self.pooled.block(np.maximum(self.ranks[genes] - self.n_own, 0))
        if own.any():
            block[:, own] = self._decode(genes[own])
        yield block

    def _decode(self, genes: np.ndarray) -> np.ndarray:
        columns = self.ranks[genes]
        outputs = self.hidden @ self.layer.weights[columns].T
        outputs += self.layer.biases[columns]
        if (skips := self.layer.skips[columns]).any():
            outputs += skips * self.scaling(self.counts.dense(genes), slice(None), columns)
        return self.link(outputs)

    def cell_extras(self) -> dict[str, np.ndarray]:
        return {"mcvopt_autoencoder": self.code}
