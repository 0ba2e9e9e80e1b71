"""Training losses. Each gives its gradient directly, which spares the passes to find its value."""

from abc import ABC, abstractmethod

import numpy as np
import torch

from mcvopt.denoisers.autoencoder.decoded import Link
from mcvopt.expectation import SQRT, Inverse
from mcvopt.simd import f32

NB_SHAPE = 10.0


class Likelihood(ABC):
    """Relates the network's outputs to counts.

    Parameters
    ----------
    depths, sizes
        Each cell's molecules, and the size factor by which its input is divided.
    share
        The expected share of a cell's molecules that are in its targets.
    """

    def __init__(self, depths: np.ndarray, sizes: np.ndarray, share: float) -> None:
        self.depths, self.sizes, self.share = depths, sizes, share

    @abstractmethod
    def baseline(self, totals: np.ndarray) -> np.ndarray:
        """The outputs that stand for no structure, given each column's molecules."""

    @abstractmethod
    def gradient(
        self, outputs: torch.Tensor, targets: torch.Tensor, cells: np.ndarray
    ) -> torch.Tensor:
        """The derivative of the summed loss by each output. It may overwrite `targets`."""

    @abstractmethod
    def link(self, log_sums: np.ndarray) -> Link:
        """Turns outputs for all cells into expected counts, given each cell's log-sum-exp."""


class Poisson(Likelihood):
    """A softmax of the outputs shares out the cell's molecules."""

    def baseline(self, totals: np.ndarray) -> np.ndarray:
        return np.log(totals / totals.sum())

    def gradient(
        self, outputs: torch.Tensor, targets: torch.Tensor, cells: np.ndarray
    ) -> torch.Tensor:
        return outputs.softmax(1).mul_(targets.sum(1, keepdim=True)).sub_(targets)

    def link(self, log_sums: np.ndarray) -> Link:
        offsets = (np.log(self.depths) - log_sums).astype(f32)[:, None]
        return lambda outputs: np.exp(np.add(outputs, offsets, out=outputs), out=outputs)


class NegativeBinomial(Poisson):
    """The same means with shape `NB_SHAPE`, so that large counts weigh less."""

    def gradient(
        self, outputs: torch.Tensor, targets: torch.Tensor, cells: np.ndarray
    ) -> torch.Tensor:
        shares = outputs.softmax(1)
        means = shares * targets.sum(1, keepdim=True)
        by_log_mean = (means - targets).div_(means.div_(NB_SHAPE).add_(1))
        return by_log_mean.addcmul_(shares, by_log_mean.sum(1, keepdim=True), value=-1)


class SquaredError(Likelihood):
    """The outputs estimate square roots of counts ÷ size factor."""

    def baseline(self, totals: np.ndarray) -> np.ndarray:
        rates = self.share * totals / self.sizes.sum()
        return rates / np.sqrt(1 + rates)  # close to the expected root of a Poisson count

    def gradient(
        self, outputs: torch.Tensor, targets: torch.Tensor, cells: np.ndarray
    ) -> torch.Tensor:
        sizes = torch.from_numpy(self.sizes[cells, None]).to(targets.device)
        return targets.div_(sizes).sqrt_().sub_(outputs).mul_(-2)

    def link(self, log_sums: np.ndarray) -> Link:
        inverse, share = Inverse.of(SQRT, self.sizes), f32(self.share)
        return lambda outputs: inverse(outputs) / share


LIKELIHOODS: dict[str, type[Likelihood]] = {
    "poisson": Poisson,
    "nb": NegativeBinomial,
    "mse": SquaredError,
}
