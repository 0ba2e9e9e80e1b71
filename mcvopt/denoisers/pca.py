"""Low-rank reconstruction of transformed counts."""

from collections.abc import Iterator, Sequence

import numpy as np
from optuna.distributions import CategoricalDistribution, IntDistribution

from mcvopt.denoisers.base import Denoiser, Input, Params
from mcvopt.denoisers.components import Components, components
from mcvopt.prediction import Prediction
from mcvopt.simd import kernel


class PCA(Denoiser):
    """Keep the first principal components of square roots, log1p or Pearson residuals."""

    name = "pca"
    space = {
        "n_components": IntDistribution(1, 50),
        "transform": CategoricalDistribution(("sqrt", "log1p", "pearson")),
    }
    defaults = {"n_components": 50, "transform": "log1p"}  # scanpy's and Seurat's
    path = "n_components"
    widens = ("n_components",)

    def limits(self, n_cells: int, n_genes: int) -> dict[str, int]:
        return {"n_components": min(n_cells, n_genes, 400)}

    def fit(self, data: Input, params: Params, path: Sequence[int]) -> Prediction:
        return LowRank(components(data, params["transform"], path[-1]), path)


class LowRank(Prediction):
    """Reconstructions at increasing ranks, each adding its components to the last."""

    def __init__(self, fitted: Components, ranks: Sequence[int]) -> None:
        self.fitted, self.ranks = fitted, ranks

    def along_path(self, genes: np.ndarray) -> Iterator[np.ndarray]:
        scores = self.fitted.scores
        loadings = np.ascontiguousarray(self.fitted.loadings[genes].T)
        values = np.tile(self.fitted.centres[genes], (len(scores), 1))
        rates, done = np.empty_like(values), 0
        for rank in self.ranks:
            _add_components(scores, loadings, done, rank, values)
            done = rank
            yield self.fitted.inverse(values, rates)

    def cell_extras(self) -> dict[str, np.ndarray]:
        return {"mcvopt_pca": self.fitted.scores[:, : self.ranks[-1]]}

    def gene_extras(self) -> dict[str, np.ndarray]:
        return {"mcvopt_loadings": self.fitted.loadings[:, : self.ranks[-1]]}


@kernel
def _add_components(
    scores: np.ndarray, loadings: np.ndarray, start: int, stop: int, values: np.ndarray
) -> None:
    for cell in range(values.shape[0]):
        for component in range(start, stop):
            score = scores[cell, component]
            for gene in range(values.shape[1]):
                values[cell, gene] += score * loadings[component, gene]
