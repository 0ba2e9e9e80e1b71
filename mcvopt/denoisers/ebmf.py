"""Empirical Bayes matrix factorisation as a denoiser."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from optuna.distributions import CategoricalDistribution, IntDistribution

from mcvopt import ebmf
from mcvopt.counts import Counts
from mcvopt.denoisers.base import Denoiser, Input, Params, stage
from mcvopt.errors import DenoiserError, InputError
from mcvopt.expectation import LINEAR, LOG, SQRT, Inverse, poisson_expectation
from mcvopt.prediction import Prediction
from mcvopt.resources import one_blas_thread
from mcvopt.simd import f32
from mcvopt.transforms import Transform

BACKFIT_EVERY = 10

# Held-out loss stops changing long before the ELBO does, so these fits end early.
_TOLERANCE = 5e-7
_BACKFIT_SWEEPS = 10

_MIXTURES = {"cell_prior": "normal_mix", "gene_prior": "normal_mix"}
_ANSCOMBE_ZERO = f32(np.sqrt(3 / 8))


class EBMF(Denoiser):
    """Add factors one at a time, each shrunk by priors that are learned from the counts.

    With `backfit`, all factors so far are refined and null-checked after every tenth. The fit at
    one `n_factors` is then still a step on the way to every larger one.
    """

    name = "ebmf"
    space = {
        "n_factors": IntDistribution(1, 40),
        "transform": CategoricalDistribution(ebmf.TRANSFORMS),
        "scaling": CategoricalDistribution(ebmf.SCALINGS),
        "variance": CategoricalDistribution(ebmf.VARIANCES),
        "cell_prior": CategoricalDistribution(ebmf.PRIORS),
        "gene_prior": CategoricalDistribution(ebmf.PRIORS),
        "backfit": CategoricalDistribution((False, True)),
    }
    defaults = {  # flashier's, on log1p counts
        "n_factors": 20,
        "transform": "log1p",
        "scaling": "none",
        "variance": "constant",
        "cell_prior": "point_normal",
        "gene_prior": "point_normal",
        "backfit": False,
    }
    starts = (
        {"transform": "pearson", "variance": "gene", **_MIXTURES},
        {"scaling": "prescaled", **_MIXTURES},
        {"transform": "anscombe", **_MIXTURES},
        _MIXTURES,
    )
    path = "n_factors"  # never widened unasked: every later trial would take twice as long
    n_trials = 8
    handles_missing = True

    def limits(self, n_cells: int, n_genes: int) -> dict[str, int]:
        return {"n_factors": min(n_cells, n_genes)}

    def conflict(self, params: Params) -> str | None:
        try:
            _settings(params)
        except InputError as error:
            return str(error)
        return None

    def fit(self, data: Input, params: Params, path: Sequence[int]) -> Prediction:
        fits, ranks = _path(data, _settings(params), path[-1])
        return FactorPrediction(data.counts, [(fits[ranks[k, 0]], ranks[k, 1]) for k in path])


def _settings(params: Params) -> ebmf.Settings:
    chosen = {name: value for name, value in params.items() if name != EBMF.path}
    return ebmf.Settings(**chosen, tolerance=_TOLERANCE, backfit_sweeps=_BACKFIT_SWEEPS)


@stage
def _path(
    data: Input, settings: ebmf.Settings, n_factors: int
) -> tuple[list[ebmf.Factorisation], np.ndarray]:
    """The fits between backfits, and for each size from 0, which fit and how many columns."""
    step = BACKFIT_EVERY if settings.backfit else n_factors + 1
    try:
        model = ebmf.Model(data.counts.matrix, settings, missing=data.missing, seed=data.seed)
    except InputError as error:  # a split left too little of a tiny input
        raise DenoiserError(str(error)) from None
    fits: list[ebmf.Factorisation] = []
    ranks: list[tuple[int, int]] = []
    with one_blas_thread():
        for first in range(0, n_factors + 1, step):
            if first:
                model.backfit()
                model.drop_null_factors()
            before = model.n_factors
            model.add_factors(min(step, n_factors - first))
            ranks += [(len(fits), min(before + more, model.n_factors)) for more in range(step)]
            fits.append(model.result())
    return fits, np.array(ranks)


class FactorPrediction(Prediction):
    """Expected counts from factorisations of `counts`; a point is one's first few factors."""

    def __init__(self, counts: Counts, points: Sequence[tuple[ebmf.Factorisation, int]]) -> None:
        self.points = points
        self._expected = _expectation(counts, points[0][0])
        self._loadings = {id(fit): fit.loadings.astype(f32) for fit, _ in points}

    def along_path(self, genes: np.ndarray) -> Iterator[np.ndarray]:
        for fit, rank in self.points:
            factors = fit.factors[genes, :rank].astype(f32)
            yield self._expected(self._loadings[id(fit)][:, :rank] @ factors.T, genes)

    def cell_extras(self) -> dict[str, np.ndarray]:
        fit, rank = self.points[-1]
        return {"mcvopt_ebmf": fit.loadings[:, :rank].astype(f32)}

    def gene_extras(self) -> dict[str, np.ndarray]:
        fit, rank = self.points[-1]
        return {"mcvopt_ebmf_factors": fit.factors[:, :rank].astype(f32)}


def _expectation(
    counts: Counts, fit: ebmf.Factorisation
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """From fitted values of some genes to the Poisson rates whose transform has that mean."""
    name, depth = fit.settings.applied_transform, fit.depth.astype(f32)
    if name == "anscombe":
        return lambda values, genes: _anscombe_rates(values)
    if name == "pearson":  # which is linear in the count
        depth, share = depth[:, None], fit.share.astype(f32)
        cell_sd, gene_sd = np.sqrt(depth), np.sqrt(share * (1 - share))
        return lambda values, genes: np.maximum(
            depth * share[genes] + values * cell_sd * gene_sd[genes], 0
        )
    if name == "arcsine":  # The sine of the transform is the root of a proportion.
        root = Inverse.of(SQRT, depth)
        return lambda values, genes: root(np.sin(np.clip(values, 0, np.pi / 2)))
    if name == "log1p_prescaled":
        inverse = replace(Transform(counts, "log1p").inverse, sizes=depth)
    else:
        inverse = (
            Inverse.of(LOG, np.ones_like(depth)) if name == "log1p" else Inverse.of(LINEAR, depth)
        )
    return lambda values, genes: inverse(values)


def _anscombe_rates(values: np.ndarray) -> np.ndarray:
    """Invert E√(X + 3/8): the naive inverse, plus a polynomial that rises from 0 to 1/4."""
    values = np.maximum(values, _ANSCOMBE_ZERO)
    excess = values - _ANSCOMBE_ZERO
    t, correction = excess / values, np.zeros_like(values)
    for coefficient in _anscombe_coefficients():
        correction += coefficient
        correction *= t
    return excess * (values + _ANSCOMBE_ZERO) + correction


@cache
def _anscombe_coefficients() -> np.ndarray:
    rates = np.geomspace(1e-3, 1e3, 200)
    values = poisson_expectation(lambda x: np.sqrt(x + 3 / 8), rates)
    t = 1 - np.sqrt(3 / 8) / values
    return np.polyfit(t, (rates - values**2 + 3 / 8) / t, 6).astype(f32)
