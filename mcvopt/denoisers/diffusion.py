"""A lazy random walk on the graph of nearest neighbours, as in the MCV paper."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from mcvopt.denoisers.base import Denoiser, Input, Params
from mcvopt.denoisers.components import neighbours
from mcvopt.denoisers.walk import DIFFUSED, Walk, transition_matrix
from mcvopt.errors import InputError
from mcvopt.prediction import Prediction


class Diffusion(Denoiser):
    """Average each cell with its neighbours, several times over."""

    name = "diffusion"
    space = {
        "steps": IntDistribution(0, 8),
        "n_components": IntDistribution(4, 50, log=True),
        "n_neighbors": IntDistribution(3, 60, log=True),
        "stay": FloatDistribution(0, 0.5, step=0.05),
        "graph": CategoricalDistribution(("sqrt_normalised", "log1p", "pearson")),
        "values": CategoricalDistribution(DIFFUSED),
    }
    defaults = {
        "steps": 2,
        "n_components": 30,
        "n_neighbors": 15,
        "stay": 0.5,
        "graph": "sqrt_normalised",
        "values": "counts",
    }
    starts = ({"stay": 0.1, "graph": "log1p", "values": "pooled", "n_components": 20},)
    path = "steps"
    widens = ("steps", "n_components", "n_neighbors")

    def limits(self, n_cells: int, n_genes: int) -> dict[str, int]:
        return {
            "steps": 32,
            "n_components": min(n_cells, n_genes, 200),
            "n_neighbors": min(n_cells, 240),
        }

    def check_values(self, name: str, values: Sequence[Any]) -> None:
        if name == "stay" and max(values) > 1:
            raise InputError(f"diffusion's stay is a probability, but {max(values)} is above 1.")

    def fit(self, data: Input, params: Params, path: Sequence[int]) -> Prediction:
        indices, _ = neighbours(
            data, params["graph"], params["n_components"], params["n_neighbors"]
        )
        walk = transition_matrix(indices, np.ones(indices.shape, np.float32), params["stay"])
        return Walk(data.counts, walk, params["values"], path)
