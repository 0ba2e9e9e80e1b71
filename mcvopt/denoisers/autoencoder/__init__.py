"""An autoencoder of well-expressed genes, from whose last layer the others are regressed."""

from collections.abc import Iterator, Sequence
from typing import Any

from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from mcvopt.denoisers.autoencoder.batches import INPUT_SCALES
from mcvopt.denoisers.base import Denoiser, Input, Params
from mcvopt.errors import InputError
from mcvopt.prediction import Prediction

_RUNGS = (3, 8)
_QUICK = {
    "bottleneck": 32,
    "width": 128,
    "skip": True,
    "transform": "sqrt_normalised",
    "holdout": 0.3,
    "optimiser": "adam",
    "learning_rate": 7e-3,
    "weight_decay": 1.0,
}


class Autoencoder(Denoiser):
    """Squeeze each cell through a bottleneck. See ``docs/autoencoder.md``."""

    name = "autoencoder"
    space = {
        "bottleneck": IntDistribution(2, 128, log=True),
        "width": IntDistribution(64, 512, log=True),
        "depth": IntDistribution(1, 3),
        "skip": CategoricalDistribution((False, True)),
        "n_genes": IntDistribution(500, 2000, log=True),
        "transform": CategoricalDistribution(tuple(INPUT_SCALES)),
        "likelihood": CategoricalDistribution(("poisson", "nb", "mse")),
        "holdout": FloatDistribution(0, 0.6, step=0.1),
        "dropout": FloatDistribution(0, 0.3, step=0.05),
        "optimiser": CategoricalDistribution(("adam", "aggmo")),
        "learning_rate": FloatDistribution(1e-3, 2e-2, log=True),
        "weight_decay": FloatDistribution(1e-2, 3, log=True),
        "batch_size": IntDistribution(64, 512, log=True),
        "epochs": IntDistribution(10, 40, step=10),
    }
    defaults = {  # Batson, Royer and Webber's, where they say
        "bottleneck": 12,
        "width": 512,
        "depth": 1,
        "skip": False,
        "n_genes": 1000,
        "transform": "log1p_counts",
        "likelihood": "poisson",
        "holdout": 0.0,
        "dropout": 0.0,
        "optimiser": "aggmo",
        "learning_rate": 3e-3,
        "weight_decay": 1e-2,
        "batch_size": 128,
        "epochs": 20,
    }
    starts = (_QUICK, {**_QUICK, "n_genes": 2000, "weight_decay": 1.5, "epochs": 30})
    n_trials = 20
    iterative = True

    def check_values(self, name: str, values: Sequence[Any]) -> None:
        if name in ("holdout", "dropout") and max(values) > 0.9:
            raise InputError(f"{self.name}'s {name} can be at most 0.9, but is {max(values)}.")

    def n_epochs(self, params: Params) -> int:
        return params["epochs"]

    def fit(self, data: Input, params: Params, path: Sequence[int]) -> Prediction:
        from mcvopt.denoisers.autoencoder.training import train

        ((_, prediction),) = train(data, params, [params["epochs"]])
        return prediction

    def checkpoints(
        self, data: Input, params: Params, path: Sequence[int]
    ) -> Iterator[tuple[int, Prediction]]:
        from mcvopt.denoisers.autoencoder.training import train

        last = params["epochs"]
        return train(data, params, [*(rung for rung in _RUNGS if rung < last), last])
