"""The contract that every denoiser keeps, as a check for its author to run."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mcvopt.counts import BLOCK_GENES, Counts
from mcvopt.denoisers.base import Denoiser, Input, Params
from mcvopt.prediction import Prediction, finish
from mcvopt.resources import slices
from mcvopt.search.config import Config
from mcvopt.search.methods import Method, resolve_method
from mcvopt.search.space import SearchSpace
from mcvopt.simulate import simulate
from mcvopt.splitting import split_molecules

_SCALE_FACTOR = 2  # inverting a transform loses molecules, which calibration later restores
_TOLERANCE = 1e-4
_PATH_TOLERANCE = 0.02  # a longer path can mean a larger, and so more exact, randomised SVD


def check_denoiser(method: Method, params: Mapping[str, Any] | None = None) -> None:
    """Fit a method on small simulated counts, and check all that mcvopt relies on.

    The prediction must be float32 blocks of the right shape, finite and not negative, on the scale
    of the counts and not normalised, and must keep each gene's total once it is finished.
    A fit must leave its input alone and be repeatable. A gene's values must not depend on the other
    genes that are asked for with it, and the points of a path must equal separate fits.

    Parameters
    ----------
    method
        A plain function, what `mcvopt.as_denoiser` returns, or a method's name.
    params
        The point to check; what is left out takes its default.

    Raises
    ------
    AssertionError
        Saying which promise is broken.
    mcvopt.DenoiserError
        If a function raises or returns something else than expected counts.
    """
    fixed = {name: [value] for name, value in (params or {}).items()}
    denoiser = resolve_method(method, Config(), fixed)
    counts = _example_counts()
    space = SearchSpace.of(denoiser, counts.shape)
    params = space.nearest({}) | dict(params or {})
    before = _contents(counts)
    prediction = denoiser.predict(Input(counts), params)
    values = _dense(prediction, counts)
    _require(
        all(map(np.array_equal, before, _contents(counts), strict=True)),
        "the fit changed the counts it got",
    )
    _check_values(values, counts)
    again = _dense(denoiser.predict(Input(counts), params), counts)
    _require(_close(again, values), "two fits with one seed differ; take a `seed` and use it")
    for genes in (np.array([7]), np.arange(counts.n_genes)[::-3].copy()):
        _require(
            _close(_block(prediction, counts, genes), values[:, genes]),
            "a gene's values depend on which genes are asked for",
        )
    if denoiser.path:
        earlier = [value for value in space.path if value < params[denoiser.path]]
        path = sorted({*earlier[:1], *earlier[len(earlier) // 2 :][:1], params[denoiser.path]})
        _check_path(denoiser, counts, params, path)


def _example_counts() -> Counts:
    """A training split with uneven depths, stored zeros, an empty cell and an empty gene."""
    rng = np.random.default_rng(0)
    rates = simulate("paper", n_cells=240, n_genes=100).true_rates()
    counts = rng.poisson(rates * rng.lognormal(-0.5, 0.5, (len(rates), 1)))
    counts[3], counts[:, 5] = 0, 0
    return split_molecules(Counts(counts), 0).train


def _contents(counts: Counts) -> list[np.ndarray]:
    matrix = counts.matrix
    return [a.copy() for a in (matrix.data, matrix.indices, counts.depths, counts.totals)]


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)


def _close(found: np.ndarray, expected: np.ndarray, tolerance: float = _TOLERANCE) -> bool:
    return bool(np.linalg.norm(found - expected) <= tolerance * np.linalg.norm(expected))


def _block(prediction: Prediction, counts: Counts, genes: np.ndarray) -> np.ndarray:
    block, shape = prediction.block(genes), (counts.n_cells, len(genes))
    _require(block.shape == shape, f"a block has shape {block.shape}; expected {shape}")
    _require(block.dtype == np.float32, f"a block is {block.dtype}; expected float32")
    _require(block.flags.c_contiguous, "a block is not in C order")
    return block.copy()


def _dense(prediction: Prediction, counts: Counts) -> np.ndarray:
    genes = np.arange(counts.n_genes)
    return np.hstack(
        [_block(prediction, counts, genes[p]) for p in slices(len(genes), BLOCK_GENES)]
    )


def _check_values(values: np.ndarray, counts: Counts) -> None:
    _require(np.isfinite(values).all(), "the prediction holds NaN or infinity")
    _require(values.min() >= 0, "the prediction holds negative values")
    depths = values.sum(axis=1, dtype=float)
    scale = depths.sum() / counts.n_molecules
    _require(
        1 / _SCALE_FACTOR < scale < _SCALE_FACTOR,
        f"the prediction's total is {scale:.3g} times the counts'; return the scale of the counts",
    )
    _require(
        np.quantile(depths, 0.9) > 1.01 * np.quantile(depths, 0.1),
        "all cells have one total; undo any normalisation, and return each at its own depth",
    )
    finished = finish(values, counts, np.arange(counts.n_genes), calibrate=True, shrinkage=0.01)
    _require(
        np.allclose(finished.sum(axis=0, dtype=float), counts.totals, rtol=_TOLERANCE),
        "calibration cannot bring every gene to its total; some gene's values are too extreme",
    )


def _check_path(denoiser: Denoiser, counts: Counts, params: Params, path: list[int]) -> None:
    name, genes = str(denoiser.path), np.arange(BLOCK_GENES)
    others = {key: value for key, value in params.items() if key != name}
    points = [b.copy() for b in denoiser.fit(Input(counts), others, path).along_path(genes)]
    _require(len(points) == len(path), f"a path of {len(path)} gave {len(points)} blocks")
    for value, point in zip(path, points, strict=True):
        alone = denoiser.predict(Input(counts), {**others, name: value}).block(genes)
        _require(
            _close(point, alone, _PATH_TOLERANCE),
            f"{name} = {value} on a path differs from a fit at that value alone",
        )
