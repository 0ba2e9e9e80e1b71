"""MAGIC (van Dijk et al. 2018): diffusion with a kernel that adapts to the local density."""

from collections.abc import Sequence

import numpy as np
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from mcvopt.denoisers.base import Denoiser, Input, Params
from mcvopt.denoisers.components import neighbours
from mcvopt.denoisers.walk import DIFFUSED, Walk, transition_matrix
from mcvopt.prediction import Prediction

_REACH = 3  # the kernel covers this many times `n_neighbors` cells
_SMALLEST_AFFINITY = 1e-4


class Magic(Denoiser):
    """Diffuse with affinities exp(-(distance / distance to the k-th neighbour) ^ decay)."""

    name = "magic"
    space = {
        "steps": IntDistribution(1, 7),
        "n_components": IntDistribution(4, 100, log=True),
        "n_neighbors": IntDistribution(2, 30, log=True),
        "decay": FloatDistribution(0.5, 16, log=True),
        "graph": CategoricalDistribution(("sqrt_normalised", "log1p", "pearson")),
        "values": CategoricalDistribution(DIFFUSED),
    }
    defaults = {  # MAGIC 3.0's
        "steps": 3,
        "n_components": 100,
        "n_neighbors": 5,
        "decay": 1.0,
        "graph": "sqrt_normalised",
        "values": "sqrt_normalised",
    }
    starts = (  # linear values, on a narrow graph and on a wide one
        {"n_components": 50, "n_neighbors": 4, "values": "normalised"},
        {
            "n_components": 50,
            "n_neighbors": 10,
            "decay": 2.0,
            "graph": "log1p",
            "values": "normalised",
        },
    )
    path = "steps"
    widens = ("steps", "n_neighbors")

    def limits(self, n_cells: int, n_genes: int) -> dict[str, int]:
        return {
            "steps": 28,
            "n_components": min(n_cells, n_genes, 200),
            "n_neighbors": min(n_cells - 1, 120),
        }

    def fit(self, data: Input, params: Params, path: Sequence[int]) -> Prediction:
        k = params["n_neighbors"]
        indices, distances = neighbours(
            data, params["graph"], params["n_components"], _REACH * k + 1
        )
        bandwidths = np.maximum(distances[:, [min(k, distances.shape[1] - 1)]], 1e-6)
        with np.errstate(over="ignore"):
            affinities = np.exp(-((distances / bandwidths) ** params["decay"]))
        affinities[affinities < _SMALLEST_AFFINITY] = 0
        return Walk(data.counts, transition_matrix(indices, affinities), params["values"], path)
