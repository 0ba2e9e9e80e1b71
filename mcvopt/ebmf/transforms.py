"""The scales on which counts are factorised.

Each is a function of a count, its cell's `depth` (relative to the median cell for pre-scaled
log1p) and its gene's `share` of all molecules. The arguments broadcast.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

type Entrywise = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class Transform(NamedTuple):
    """A transform. Its value at a count of zero is a cell's term times a gene's."""

    forward: Entrywise
    inverse: Entrywise  # Undoes `forward`; it is not an expected count.
    log_slope: Entrywise | None  # None where the slope at zero is infinite.
    at_zero: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]] | None = None
    relative_depth: bool = False


def _binomial_sd(depth: np.ndarray, share: np.ndarray) -> np.ndarray:
    return np.sqrt(depth * share * (1 - share))


TRANSFORMS = {
    "log1p": Transform(
        lambda x, depth, share: np.log1p(x),
        lambda y, depth, share: np.expm1(y),
        lambda x, depth, share: -np.log1p(x),
    ),
    "log1p_prescaled": Transform(
        lambda x, depth, share: np.log1p(x / depth),
        lambda y, depth, share: depth * np.expm1(y),
        lambda x, depth, share: -np.log(x + depth),
        relative_depth=True,
    ),
    "anscombe": Transform(
        lambda x, depth, share: np.sqrt(x + 3 / 8),
        lambda y, depth, share: np.maximum(y, 0) ** 2 - 3 / 8,
        lambda x, depth, share: -np.log(2 * np.sqrt(x + 3 / 8)),
        lambda depth, share: (np.ones_like(depth), np.full_like(share, np.sqrt(3 / 8))),
    ),
    "arcsine": Transform(
        lambda x, depth, share: np.arcsin(np.sqrt(np.minimum(x / depth, 1))),
        lambda y, depth, share: depth * np.sin(np.clip(y, 0, np.pi / 2)) ** 2,
        None,
    ),
    "proportions": Transform(
        lambda x, depth, share: x / depth,
        lambda y, depth, share: depth * y,
        lambda x, depth, share: -np.log(depth),
    ),
    "pearson": Transform(
        lambda x, depth, share: (x - depth * share) / _binomial_sd(depth, share),
        lambda y, depth, share: depth * share + y * _binomial_sd(depth, share),
        lambda x, depth, share: -np.log(_binomial_sd(depth, share)),
        lambda depth, share: (-np.sqrt(depth), np.sqrt(share / (1 - share))),
    ),
}
