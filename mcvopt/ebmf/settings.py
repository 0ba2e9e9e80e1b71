"""The choices that define a factorisation."""

from dataclasses import dataclass
from numbers import Integral

from mcvopt.errors import InputError

TRANSFORMS = ("log1p", "log1p_prescaled", "anscombe", "arcsine", "proportions", "pearson")
SCALINGS = ("none", "ones", "prescaled")
ENTRYWISE_VARIANCES = ("fixed", "noisy_filled", "noisy_zero")
VARIANCES = ("constant", "gene", *ENTRYWISE_VARIANCES)
NONNEGATIVE_PRIORS = ("point_exponential", "nonneg_shrink", "nonneg_fdr")
PRIORS = ("point_normal", "normal_mix", "normal_mix_shrink", *NONNEGATIVE_PRIORS)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Model and algorithm of one fit.

    Attributes
    ----------
    max_factors
        The most factors to add greedily. The mean factors of `scaling` come on top.
    transform
        What is factorised: one of `TRANSFORMS`.
    scaling
        ``none`` leaves the means to the first factor. ``ones`` starts with a gene-mean and a
        cell-mean factor. ``prescaled`` divides each cell by its size factor before log1p, and
        starts with a gene-mean factor.
    variance
        Residual variance: ``constant``, or one for each ``gene``. For unscaled log1p also
        ``fixed`` at each count's Poisson standard error, or that plus an estimated constant,
        with the error of a zero filled in (``noisy_filled``) or left at 0 (``noisy_zero``).
    cell_prior, gene_prior
        Prior families of the loadings and of the factors: each one of `PRIORS`.
    backfit
        Refine all factors together after the greedy phase.
    null_check
        Finally drop the factors that the ELBO does not miss.
    variance_floor
        Keep ``gene`` and ``noisy_zero`` variances above that of a gene with one molecule.
        Without it a factor can fit a rare gene exactly, and the ELBO is unbounded.
    min_coverage
        A cell whose observed genes hold less than this share of a factor's sum of squares
        gets the prior's mean as its loading, and likewise for genes. 0 turns this off.
    weighted_starts
        Weight genes by their precision when choosing where a new factor starts. With ``gene``
        variances this usually ends sooner and at a higher ELBO. flashier does not weight them.
    complete_totals
        Estimate what missing entries would add to the totals of cells and genes, which some
        transforms use. Otherwise they count as zeros there.
    backfit_sweeps
        The most passes over all factors in one backfit.
    tolerance
        The least gain in ELBO, per matrix entry, that counts as progress.
    """

    max_factors: int = 20
    transform: str = "log1p"
    scaling: str = "none"
    variance: str = "constant"
    cell_prior: str = "point_normal"
    gene_prior: str = "point_normal"
    backfit: bool = False
    null_check: bool = True
    variance_floor: bool = True
    min_coverage: float = 0.5
    weighted_starts: bool = True
    complete_totals: bool = True
    backfit_sweeps: int = 500
    tolerance: float = 2.0**-26

    def __post_init__(self) -> None:
        for name, choices in [
            ("transform", TRANSFORMS),
            ("scaling", SCALINGS),
            ("variance", VARIANCES),
            ("cell_prior", PRIORS),
            ("gene_prior", PRIORS),
        ]:
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"Unknown {name} {value!r}. Use one of: {', '.join(choices)}.")
        for name in ("max_factors", "backfit_sweeps"):
            if not isinstance(value := getattr(self, name), Integral) or int(value) < 0:
                raise InputError(f"{name} is {value!r}; give a whole number from 0.")
        if not 0 <= self.min_coverage < 1:
            raise InputError(f"min_coverage is {self.min_coverage}; give a share in [0, 1).")
        if not self.tolerance > 0:
            raise InputError(f"tolerance is {self.tolerance}; give a positive number.")
        if self.scaling == "prescaled" and not self.transform.startswith("log1p"):
            raise InputError(
                f"Scaling 'prescaled' is defined for log1p, but the transform is "
                f"{self.transform!r}. Use scaling 'none' or 'ones', or transform 'log1p'."
            )
        if self.variance in ENTRYWISE_VARIANCES and self.applied_transform != "log1p":
            raise InputError(
                f"Variance {self.variance!r} is defined for unscaled log1p, but the data would be "
                f"{self.applied_transform!r}. Use variance 'constant' or 'gene', or plain log1p."
            )

    @property
    def applied_transform(self) -> str:
        """The transform once `scaling` is taken into account."""
        return "log1p_prescaled" if self.scaling == "prescaled" else self.transform
