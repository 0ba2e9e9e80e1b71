"""The pieces that priors are mixed from, each seen through one normal observation.

Everything is in units of the standard error: the observation is z ~ N(θ, 1), and `width` is the
component's scale. A log ratio is the log marginal density of z, less that under θ = 0.
"""

import numpy as np
import scipy

type Moments = tuple[np.ndarray, np.ndarray]

_LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)
_NARROW = 1e-4  # A narrower uniform is treated as its limit, as the exact form cancels.


def normal_log_ratio(z: np.ndarray, width: np.ndarray) -> np.ndarray:
    """For θ ~ N(0, width²)."""
    variance = width**2
    return (0.5 * variance / (1 + variance)) * z**2 - 0.5 * np.log1p(variance)


def normal_moments(z: np.ndarray, width: np.ndarray) -> Moments:
    """Posterior mean and second moment for θ ~ N(0, width²)."""
    shrinkage = width**2 / (1 + width**2)
    mean = shrinkage * z
    return mean, mean**2 + shrinkage


def exponential_terms(z: np.ndarray, width: np.ndarray) -> tuple[np.ndarray, *Moments]:
    """Log ratio, posterior mean and second moment for an exponential θ with mean `width`."""
    log_mills, mean, second = _normal_tail(1 / width - z)
    return log_mills - np.log(width), mean, second


def uniform_log_ratio(z: np.ndarray, width: np.ndarray) -> np.ndarray:
    """For θ uniform on [0, width]; a width of 0 is the point mass."""
    wide = np.maximum(width, _NARROW)
    # The mass is Φ(z) − Φ(z − width), or its mirror image: whichever stays in the lower tail.
    mirrored = z > wide / 2
    far = scipy.special.log_ndtr(np.where(mirrored, wide - z, z - wide))
    upper = np.where(mirrored, far, scipy.special.log_ndtr(z))
    lower = np.where(mirrored, scipy.special.log_ndtr(-z), far)
    exact = upper + np.log(-np.expm1(lower - upper) / wide) + (z**2 / 2 + _LOG_ROOT_2PI)
    return np.where(width < _NARROW, width / 2 * (z - width / 4), exact)


def uniform_moments(z: np.ndarray, width: np.ndarray) -> Moments:
    """Posterior mean and second moment for θ uniform on [0, width]."""
    wide = np.maximum(width, _NARROW)
    mirrored = z > wide / 2
    start = np.where(mirrored, z - wide, -z)
    # The tail beyond `start`, less the share `cut` of it that lies beyond the other end.
    log_mills, mean, second = _normal_tail(start)
    far_mills, far_mean, far_second = _normal_tail(start + wide)
    log_cut = far_mills - log_mills - wide * (start + wide / 2)
    cut, kept = np.exp(log_cut), -np.expm1(log_cut)
    mean = np.clip((mean - cut * (far_mean + wide)) / kept, 0, wide)
    second = (second - cut * (far_second + wide * (2 * far_mean + wide))) / kept
    variance = np.clip(second - mean**2, 0, wide**2 / 12)
    narrow = width < _NARROW
    mean = np.where(narrow, width / 2, np.where(mirrored, wide - mean, mean))
    return mean, mean**2 + np.where(narrow, width**2 / 12, variance)


def _normal_tail(t: np.ndarray) -> tuple[np.ndarray, *Moments]:
    """For standard normal Z: log of Mills' ratio at t, and two moments of Z − t given Z > t."""
    safe = np.maximum(t, -25)  # Further left erfcx overflows, and the ratio is 1 / density.
    mills = np.sqrt(np.pi / 2) * scipy.special.erfcx(safe / np.sqrt(2))
    mean = 1 / mills - t
    second = 1 - t * mean
    if (far := t > 30).any():  # Those differences cancel: use the asymptotic series.
        q = t[far] ** -2
        mean[far] = (1 - q * (2 - q * (10 - 74 * q))) / t[far]
        second[far] = q * (2 - q * (10 - q * (74 - 706 * q)))
    return np.log(mills) + (t - safe) * (t + safe) / 2, mean, second
