"""The whole fit: mean factors, greedy factors, backfit and null check."""

from typing import Any

import numpy as np

from mcvopt.ebmf.ascent import Ascent, State
from mcvopt.ebmf.factors import CELLS, GENES, Factors, Side, join, select
from mcvopt.ebmf.noise import make_noise
from mcvopt.ebmf.normal_means import FAMILIES
from mcvopt.ebmf.observed import observe
from mcvopt.ebmf.residual import Residual
from mcvopt.ebmf.result import Factorisation
from mcvopt.ebmf.settings import NONNEGATIVE_PRIORS, Settings
from mcvopt.ebmf.starts import Starts, mean_factor
from mcvopt.ebmf.transforms import TRANSFORMS

_MEAN_SIDES = {"none": (), "ones": (GENES, CELLS), "prescaled": (GENES,)}


def fit(counts: Any, *, missing: Any = None, seed: int = 0, **settings: Any) -> Factorisation:
    """Factorise transformed counts, learning each factor's two priors from the data.

    Parameters
    ----------
    counts
        Cells × genes, sparse or dense. No dense array of that size is made.
    missing
        A matrix of the same shape, sparse or dense, that is true at the entries to ignore.
    seed
        For the starting points.
    **settings
        Any fields of `Settings`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> counts = rng.poisson(rng.gamma(1, size=(100, 3)) @ rng.gamma(1, size=(3, 80)))
    >>> fit(counts, max_factors=3, backfit=True).loadings.shape
    (100, 3)
    """
    chosen = Settings(**settings)
    model = Model(counts, chosen, missing=missing, seed=seed)
    model.add_factors(chosen.max_factors)
    if chosen.backfit:
        model.backfit()
    if chosen.null_check:
        model.drop_null_factors()
    return model.result()


class Model:
    """A fit in progress, for those who want its steps in another order than `fit` takes.

    It starts with the mean factors of ``settings.scaling``. The arguments are those of `fit`.
    """

    def __init__(self, counts: Any, settings: Settings, *, missing: Any = None, seed: int = 0):
        self._settings = settings
        self._observed = observe(
            counts,
            missing,
            TRANSFORMS[settings.applied_transform],
            complete_totals=settings.complete_totals,
        )
        n_cells, n_genes = self._observed.counts.shape
        noise = make_noise(self._observed, settings)
        cell_prior, gene_prior = settings.cell_prior, settings.gene_prior
        self._ascent = Ascent(
            noise,
            (FAMILIES[cell_prior], FAMILIES[gene_prior]),
            settings.min_coverage,
            settings.tolerance * n_cells * n_genes,
        )
        self._starts = Starts(
            (cell_prior in NONNEGATIVE_PRIORS, gene_prior in NONNEGATIVE_PRIORS),
            np.random.default_rng(seed),
        )
        self._data = Residual.of(self._observed, noise.listed)
        self._replace((Side.at(np.empty((0, n_cells))), Side.at(np.empty((0, n_genes)))))
        self._n_fixed = len(_MEAN_SIDES[settings.scaling])
        for side in _MEAN_SIDES[settings.scaling]:
            self._append(mean_factor(self._residual, side))
        self._refine(max(1, settings.backfit_sweeps))  # Their start has no valid ELBO.
        self._greedy_elbos = [self._elbo]

    @property
    def n_factors(self) -> int:
        """The number of factors so far, fixed ones included."""
        return len(self._factors[CELLS].mean)

    def add_factors(self, n_factors: int) -> None:
        """Add factors one at a time, until there are this many more or one does not help."""
        for _ in range(n_factors):
            if (state := self._next_factor()) is None:
                return
            self._append(state.factors)
            self._greedy_elbos.append(self._elbo)

    def backfit(self) -> None:
        """Refine all factors together."""
        self._refine(self._settings.backfit_sweeps)

    def drop_null_factors(self) -> None:
        """Remove each free factor without which the ELBO is no worse."""
        kept = np.ones(self.n_factors, bool)
        residual, elbo = self._residual, self._elbo
        for k in range(self._n_fixed, self.n_factors):
            without = residual.plus(select(self._factors, [k]))
            _, elbo_without = self._ascent.evaluate(without)
            if elbo_without >= elbo - self._ascent.tolerance:
                kept[k], residual, elbo = False, without, elbo_without
        if not kept.all():
            self._replace(select(self._factors, kept))

    def result(self) -> Factorisation:
        """The fit as it stands, with a row for every cell and gene of the input."""
        observed, (cells, genes) = self._observed, self._factors
        precision = np.broadcast_to(self._precision.gene, observed.share.shape)
        return Factorisation(
            settings=self._settings,
            loadings=_spread(cells.mean.T, observed.cells),
            loadings_sd=_spread(np.sqrt(cells.variance.T), observed.cells),
            factors=_spread(genes.mean.T, observed.genes),
            factors_sd=_spread(np.sqrt(genes.variance.T), observed.genes),
            n_fixed=self._n_fixed,
            residual_sd=_spread(precision**-0.5, observed.genes),
            elbo=self._elbo,
            greedy_elbos=np.array(self._greedy_elbos),
            log_jacobian=observed.log_jacobian(),
            depth=_spread(observed.depth, observed.cells),
            share=_spread(observed.share, observed.genes),
        )

    def _refine(self, sweeps: int) -> None:
        if sweeps and self.n_factors:
            state = self._ascent.converge(
                self._data, self._factors, keep_grids=True, max_sweeps=sweeps
            )
            self._replace(state.factors)

    def _next_factor(self) -> State | None:
        weights = self._precision.gene if self._settings.weighted_starts else np.ones(1)
        for start in self._starts.propose(self._residual, weights):
            state = self._ascent.converge(self._residual, start, keep_grids=False)
            is_zero = not all(side.mean.any() for side in state.factors)
            if not is_zero and state.elbo > self._elbo + self._ascent.tolerance:
                return state
        return None

    def _append(self, factors: Factors) -> None:
        self._settle(join([self._factors, factors]), self._residual.less(factors))

    def _replace(self, factors: Factors) -> None:
        self._settle(factors, self._data.less(factors))

    def _settle(self, factors: Factors, residual: Residual) -> None:
        self._factors, self._residual = factors, residual
        self._precision, self._elbo = self._ascent.evaluate(residual)


def _spread(values: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Put rows back among those that were set aside, which get zeros."""
    full = np.zeros((len(kept), *values.shape[1:]))
    full[kept] = values
    return full
