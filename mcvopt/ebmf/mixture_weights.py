"""Maximum-likelihood mixture weights by sequential quadratic programming.

The method is that of Kim, Carbonetto, Stephens and Anitescu (2020).
"""

import numpy as np
import scipy

_MAX_SLOPE = 1e-6


def fit_weights(
    likelihood: np.ndarray, multiplicity: np.ndarray, start: np.ndarray | None = None
) -> np.ndarray:
    """Maximise ``multiplicity @ log(weights @ likelihood)`` over weights that sum to 1.

    Parameters
    ----------
    likelihood
        Components × observations, each column scaled to a largest value of 1.
    multiplicity
        How many times each observation counts.
    start
        Weights thought to be near the optimum.
    """
    share = multiplicity / multiplicity.sum()
    root_share = np.sqrt(share)
    n_components = len(likelihood)
    weights = np.full(n_components, 1 / n_components)
    if start is not None:
        weights = start + 1e-3 * (weights - start)
    # EM brings every density to the right order of magnitude.
    for _ in range(3 if start is None else 1):
        weights = weights * (likelihood @ (share / (weights @ likelihood)))
    # Minimise sum(weights) − share @ log(density) over weights ≥ 0: the sum comes out as 1.
    for _ in range(50):
        density = weights @ likelihood
        gradient = 1 - likelihood @ (share / density)
        if gradient.min() >= -_MAX_SLOPE:
            break
        scaled = likelihood * (root_share / density)
        hessian = scaled @ scaled.T
        hessian.flat[:: n_components + 1] = hessian.diagonal() * (1 + 1e-8) + 1e-10
        root, _ = scipy.linalg.lapack.dpotrf(hessian)
        target, _ = scipy.linalg.lapack.dtrtrs(root, hessian @ weights - gradient, trans=1)
        direction = scipy.optimize.nnls(root, target, maxiter=30 * n_components)[0] - weights
        change = direction @ likelihood / density
        longest = 0.9 / max(0.9, -change.min())  # No density loses more than 90%.
        for halvings in range(20):
            length = longest / 2**halvings
            fall = share @ np.log1p(length * change) - length * direction.sum()
            if fall >= 0.01 * length * abs(gradient @ direction):
                break
        else:
            break
        weights = weights + length * direction
        weights /= weights.sum()
    return weights
