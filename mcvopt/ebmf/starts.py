"""Starting points for a new factor: least-squares fits to the observed residual."""

from collections.abc import Iterator

import numpy as np

from mcvopt.ebmf.factors import CELLS, GENES, Factors, Side
from mcvopt.ebmf.residual import Residual

_MAX_LANCZOS_STEPS = 30
_LANCZOS_TOLERANCE = 0.05
_MAX_CLIPPED_ROUNDS = 30


class Starts:
    """Proposes factors for one residual after another. `nonnegative` says so of each side."""

    def __init__(self, nonnegative: tuple[bool, bool], rng: np.random.Generator):
        self._nonnegative, self._rng = nonnegative, rng
        self._runner_up: np.ndarray | float = 0.0

    def propose(self, residual: Residual, weights: np.ndarray) -> Iterator[Factors]:
        """Yield starts, the most promising first. `weights` are the genes'."""
        cells = self._leading_vector(residual, weights)
        if any(self._nonnegative):
            pairs = [self._clipped_fit(residual, weights, sign * cells) for sign in (1, -1)]
        else:
            pairs = [(cells, _regress(residual, GENES, cells))]
        norms = np.sqrt([[cells @ cells, (weights * genes) @ genes] for cells, genes in pairs])
        for best in np.argsort(-norms.prod(axis=1)):
            if norms[best].all():
                (cells, genes), length = pairs[best], norms[best, CELLS]
                scale = np.sqrt(len(cells)) / length  # Loadings have a root mean square near 1.
                yield Side.at(cells[None] * scale), Side.at(genes[None] / scale)

    def _leading_vector(self, residual: Residual, weights: np.ndarray) -> np.ndarray:
        """The first left singular vector, by Lanczos iteration from the last call's second."""
        n_cells = residual.shape[CELLS]
        noise = self._rng.standard_normal(n_cells)
        vector = self._runner_up + 0.1 * noise / np.sqrt(n_cells)
        n_steps = min(_MAX_LANCZOS_STEPS, n_cells)
        basis, reduced = np.empty((n_steps, n_cells)), np.zeros((n_steps, n_steps))
        for size in range(1, n_steps + 1):
            basis[size - 1] = vector / np.linalg.norm(vector)
            vector = _project(residual, CELLS, weights * _project(residual, GENES, basis[size - 1]))
            reduced[size - 1, :size] = overlap = basis[:size] @ vector
            vector -= overlap @ basis[:size]
            values, mixes = np.linalg.eigh(reduced[:size, :size])
            gap = values[-1] - values[-2] if size > 1 else 0
            error = np.linalg.norm(vector) * abs(mixes[-1, -1])
            if error <= _LANCZOS_TOLERANCE * gap + 1e-12 * abs(values[-1]):
                break
        self._runner_up = mixes[:, -2] @ basis[:size] if size > 1 else 0.0
        return mixes[:, -1] @ basis[:size]

    def _clipped_fit(
        self, residual: Residual, weights: np.ndarray, cells: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Alternating least squares, with the non-negative sides clipped at zero."""
        lowest = [0 if nonnegative else -np.inf for nonnegative in self._nonnegative]
        cells = np.maximum(cells, lowest[CELLS])
        for _ in range(_MAX_CLIPPED_ROUNDS):
            genes = np.maximum(_regress(residual, GENES, cells), lowest[GENES])
            before, cells = (
                cells,
                np.maximum(_regress(residual, CELLS, genes, weights), lowest[CELLS]),
            )
            if np.linalg.norm(cells - before) <= 1e-2 * np.linalg.norm(cells):
                break
        return cells, genes


def mean_factor(residual: Residual, side: int) -> Factors:
    """A factor with the observed means on `side`, and fixed ones on the other."""
    ones = np.ones(residual.shape[1 - side])
    means, fixed = Side.at(_regress(residual, side, ones)[None]), Side.at(ones[None], fixed=True)
    return (means, fixed) if side == CELLS else (fixed, means)


def _project(residual: Residual, side: int, other: np.ndarray) -> np.ndarray:
    """Multiply the residual, with zeros at its missing entries, by a vector."""
    return residual.project(side, other[None])[0] - residual.missing_sums(side, other, other)[0]


def _regress(
    residual: Residual, side: int, other: np.ndarray, weights: np.ndarray | float = 1.0
) -> np.ndarray:
    """Least-squares coefficients of each cell's or gene's observed residuals on `other`."""
    weighted, squares = other * weights, other**2 * weights
    unseen_product, unseen_squares = residual.missing_sums(side, weighted, squares)
    product = residual.project(side, weighted[None])[0] - unseen_product
    seen = squares.sum() - unseen_squares
    return np.divide(product, seen, out=np.zeros_like(product), where=seen > 1e-12 * squares.sum())
