"""The approximate posterior of a set of factors."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

CELLS, GENES = 0, 1


@dataclass(frozen=True)
class Side:
    """The cells' or the genes' half of some factors. Every array has a row for each factor."""

    mean: np.ndarray
    variance: np.ndarray
    kl: np.ndarray
    prior: np.ndarray  # Of `Prior`, or None before the first update.
    fixed: np.ndarray  # A vector of ones, never updated.
    ignored: np.ndarray  # Where the last update had no evidence and gave the prior's moments.

    @classmethod
    def at(cls, mean: np.ndarray, *, fixed: bool = False) -> Self:
        """A starting point with no uncertainty, and so no valid ELBO unless it is `fixed`."""
        k = len(mean)
        ignored = np.zeros(mean.shape, bool)
        return cls(
            mean, np.zeros(mean.shape), np.zeros(k), np.full(k, None), np.full(k, fixed), ignored
        )

    def __getitem__(self, rows: np.ndarray | list[int]) -> Self:
        """A copy of some factors."""
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def copy(self) -> Self:
        return self[np.arange(len(self.mean))]


type Factors = tuple[Side, Side]


def select(factors: Factors, rows: np.ndarray | list[int]) -> Factors:
    return factors[CELLS][rows], factors[GENES][rows]


def join(parts: list[Factors]) -> Factors:
    cells, genes = (
        Side(*(np.concatenate([getattr(s, field.name) for s in sides]) for field in fields(Side)))
        for sides in zip(*parts, strict=True)
    )
    return cells, genes
