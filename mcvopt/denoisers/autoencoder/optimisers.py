"""Optimisers with their schedules. torch's classes would import its compiler, which is slow."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch.optim.adam import adam

from mcvopt.denoisers.autoencoder.network import Network

DAMPINGS = (0.0, 0.9, 0.99)
LONGEST_GRADIENT = 20.0
_WARM_UP, _COOL_DOWN = 0.05, 0.6  # shares of the steps
_CYCLES = 3


class Optimiser(ABC):
    """Updates a network. Weight decay is applied apart from the gradient."""

    def __init__(self, network: Network, weight_decay: float) -> None:
        self.tensors = [*network.weights, *network.undecayed]
        self.decays = [weight_decay] * len(network.weights) + [0.0] * len(network.undecayed)

    @staticmethod
    @abstractmethod
    def schedule(progress: float) -> float:
        """The share of the full learning rate to use at a point of training between 0 and 1."""

    @abstractmethod
    def step(self, gradients: Sequence[torch.Tensor], rate: float) -> None:
        """Move `tensors` against their gradients."""


class Adam(Optimiser):
    """AdamW, whose rate rises, holds, then falls to zero."""

    def __init__(self, network: Network, weight_decay: float) -> None:
        super().__init__(network, weight_decay)
        self._means, self._squares = ([torch.zeros_like(t) for t in self.tensors] for _ in range(2))
        self._steps = [t.new_zeros(()) for t in self.tensors]
        self._groups = slice(len(network.weights)), slice(len(network.weights), None)

    @staticmethod
    def schedule(progress: float) -> float:
        return min(progress / _WARM_UP, 1, (1 - progress) / _COOL_DOWN)

    def step(self, gradients: Sequence[torch.Tensor], rate: float) -> None:
        for group in self._groups:
            adam(
                self.tensors[group],
                list(gradients[group]),
                self._means[group],
                self._squares[group],
                [],
                self._steps[group],
                fused=True,
                decoupled_weight_decay=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.99,
                lr=rate,
                weight_decay=self.decays[group][0],
                eps=1e-8,
                maximize=False,
            )


class AggregatedMomentum(Optimiser):
    """The mean of several velocities (Lucas et al., 2019), with cosine restarts and clipping."""

    def __init__(self, network: Network, weight_decay: float) -> None:
        super().__init__(network, weight_decay)
        self._velocities = [[torch.zeros_like(t) for _ in DAMPINGS] for t in self.tensors]

    @staticmethod
    def schedule(progress: float) -> float:
        return (1 + math.cos(math.pi * (progress * _CYCLES % 1))) / 2

    def step(self, gradients: Sequence[torch.Tensor], rate: float) -> None:
        length = torch.nn.utils.get_total_norm(gradients)
        clip = (LONGEST_GRADIENT / length).clamp_(max=1)
        for tensor, gradient, velocities, decay in zip(
            self.tensors, gradients, self._velocities, self.decays, strict=True
        ):
            gradient.mul_(clip)
            tensor.mul_(1 - rate * decay)
            for velocity, damping in zip(velocities, DAMPINGS, strict=True):
                torch.add(gradient, velocity, alpha=damping, out=velocity)
                tensor.sub_(velocity, alpha=rate / len(DAMPINGS))


OPTIMISERS: dict[str, type[Optimiser]] = {"adam": Adam, "aggmo": AggregatedMomentum}
