"""What every denoiser returns, and the two finishing steps that all of them share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from mcvopt.counts import Counts
from mcvopt.errors import DenoiserError
from mcvopt.simd import f32, kernel


class Prediction(ABC):
    """Finite, non-negative expected counts at the depth of the denoiser's input."""

    @abstractmethod
    def along_path(self, genes: np.ndarray) -> Iterator[np.ndarray]:
        """Yield a C-ordered float32 cells × `genes` block for each point of the path.

        A method with no path yields one. Several threads call this at once. A block is read
        before the next is asked for and is never written to, so its memory may be reused.
        """

    def block(self, genes: np.ndarray) -> np.ndarray:
        """The block at the end of the path."""
        *_, last = self.along_path(genes)
        return last

    def relative_deviations(self, genes: np.ndarray) -> np.ndarray:
        """Posterior standard deviation ÷ mean, from methods whose `has_deviations` is true."""
        raise NotImplementedError

    def cell_extras(self) -> dict[str, np.ndarray]:
        """Named arrays with a row a cell, such as an embedding."""
        return {}

    def gene_extras(self) -> dict[str, np.ndarray]:
        """Named arrays with a row a gene, such as loadings."""
        return {}

    def diagnostics(self) -> dict[str, object]:
        """JSON values about the fit, which the selection stores."""
        return {}


class NullPrediction(Prediction):
    """Cell depth × gene share: no structure at all."""

    def __init__(self, counts: Counts) -> None:
        self.counts = counts

    def along_path(self, genes: np.ndarray) -> Iterator[np.ndarray]:
        yield self.counts.null(genes)


def calibration(
    block: np.ndarray, counts: Counts, genes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A block, and the factors that bring each of its genes to the total in `counts`.

    A gene predicted to be absent everywhere has no such factor, and gets the null model.
    """
    sums = np.zeros(len(genes))
    _add_column_sums(block, sums)
    if not np.isfinite(sums).all():
        raise DenoiserError("the prediction holds NaN or infinity; expected finite counts")
    absent = sums < 1e-20
    if absent.any():
        block = np.where(absent, counts.null(genes), block)
        sums[absent] = counts.totals[genes[absent]]
    return block, (counts.totals[genes] / sums).astype(f32)


def finish(
    block: np.ndarray, counts: Counts, genes: np.ndarray, *, calibrate: bool, shrinkage: float
) -> np.ndarray:
    """A new block: calibrated, then mixed with the null model. This is what gets scored."""
    block, scales = calibration(block, counts, genes) if calibrate else (block, np.ones(1, f32))
    finished = block * (scales * f32(1 - shrinkage))
    if shrinkage:
        null = counts.null(genes)
        null *= f32(shrinkage)
        finished += null
    return finished


@kernel
def _add_column_sums(block: np.ndarray, sums: np.ndarray) -> None:
    for cell in range(block.shape[0]):
        for gene in range(block.shape[1]):
            sums[gene] += block[cell, gene]
