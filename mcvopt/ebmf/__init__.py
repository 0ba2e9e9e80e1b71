"""Empirical Bayes matrix factorisation of sparse counts (Wang and Stephens, 2021)."""

from mcvopt.ebmf.model import Model, fit
from mcvopt.ebmf.result import Factorisation
from mcvopt.ebmf.settings import PRIORS, SCALINGS, TRANSFORMS, VARIANCES, Settings

__all__ = [
    "PRIORS",
    "SCALINGS",
    "TRANSFORMS",
    "VARIANCES",
    "Factorisation",
    "Model",
    "Settings",
    "fit",
]
