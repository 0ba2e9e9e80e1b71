"""A finished denoising, as the writers receive it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

type LayerBlocks = Iterator[tuple[slice, dict[str, np.ndarray]]]


@dataclass(frozen=True)
class Denoised:
    """Expected counts for every cell of a data set, computed on demand.

    Attributes
    ----------
    layers
        Names of the matrices: ``denoised``, and ``denoised_sd`` if it was asked for.
    blocks
        Given gene indices, yields consecutive slices of them, each with one float32
        cells × slice array a layer. The whole matrix is never held.
    obsm, varm
        Embeddings and loadings, with a row for every cell or gene.
    settings
        What produced the result; only values that ``uns`` can save.
    """

    layers: tuple[str, ...]
    blocks: Callable[[np.ndarray], LayerBlocks]
    obsm: dict[str, np.ndarray] = field(default_factory=dict)
    varm: dict[str, np.ndarray] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
