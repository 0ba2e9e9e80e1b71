"""A finished factorisation."""

from dataclasses import dataclass

import numpy as np

from mcvopt.ebmf.settings import Settings
from mcvopt.ebmf.transforms import TRANSFORMS


@dataclass(frozen=True)
class Factorisation:
    """Posterior of ``transformed counts ≈ loadings @ factors.T``.

    Cells and genes with no observed molecule have rows of zeros, and predictions of zero.

    Attributes
    ----------
    loadings, loadings_sd
        Posterior means and standard deviations, cells × factors.
    factors, factors_sd
        The same for genes × factors.
    n_fixed
        How many leading columns are the mean factors of ``settings.scaling``.
    residual_sd
        Each gene's residual standard deviation; under Poisson errors, that of a zero count.
    elbo
        The evidence lower bound, for the transformed values.
    greedy_elbos
        The ELBO with 0, 1, 2, … greedy factors, before any backfit or null check.
    log_jacobian
        Add it to `elbo` to compare transforms. None for ``arcsine``, where it is infinite.
    depth, share
        Each cell's total (its size factor, for pre-scaled log1p) and each gene's share.
    """

    settings: Settings
    loadings: np.ndarray
    loadings_sd: np.ndarray
    factors: np.ndarray
    factors_sd: np.ndarray
    n_fixed: int
    residual_sd: np.ndarray
    elbo: float
    greedy_elbos: np.ndarray
    log_jacobian: float | None
    depth: np.ndarray
    share: np.ndarray

    @property
    def n_factors(self) -> int:
        """The number of factors, fixed ones included."""
        return self.loadings.shape[1]

    def predict(
        self, cells: np.ndarray, genes: np.ndarray, *, n_factors: int | None = None
    ) -> np.ndarray:
        """Fitted values taken back through the transform, on the scale of counts.

        For the curved transforms these lie below the expected counts, most for rare genes.

        Parameters
        ----------
        cells, genes
            Indices that broadcast together: two lists of entries, or ``np.ix_`` of a block.
        n_factors
            Use the leading factors only. Without a backfit, that is the fit of that size.
        """
        loadings, factors = self.loadings[cells, :n_factors], self.factors[genes, :n_factors]
        depth, share = self.depth[cells], self.share[genes]
        inverse = TRANSFORMS[self.settings.applied_transform].inverse
        return np.maximum(inverse(np.vecdot(loadings, factors), depth, share), 0)
