"""The three curves of Batson, Royer and Webber (2019), for their three methods, on known truth.

As in the paper, nothing is calibrated or shrunk, except for the floor under the Poisson loss.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import sparse, stats

from mcvopt.counts import Counts
from mcvopt.denoisers.base import Input, Params
from mcvopt.denoisers.registry import BUILT_IN
from mcvopt.expectation import poisson_expectation
from mcvopt.io import Dataset, read_dataset
from mcvopt.losses import mean_loss
from mcvopt.modelled import Modelled
from mcvopt.prediction import Prediction, finish
from mcvopt.search.config import Protocol
from mcvopt.search.problem import SEARCH, Problem
from mcvopt.simulate import simulate

RESULTS = Path(__file__).parent / "results"
THINNED_DEPTH, THINNED_GENES = 3000, 1000
SWEPT = {"pca": "n_components", "diffusion": "steps", "autoencoder": "bottleneck"}
VALUES = {
    "pca": (*range(1, 21), 22, 24, 27, 30, 35, 40, 50),
    "diffusion": (*range(11), 12, 14, 16, 20, 24, 32),
    "autoencoder": (2, 4, 8, 12, 24, 64),
}


@dataclass(frozen=True)
class Truth:
    """Counts with their expectations. `roots` gives those of their square roots, at any depth."""

    counts: sparse.csr_array
    rates: np.ndarray
    roots: Callable[[float], np.ndarray]
    capture_efficiency: float
    hidden_width: int

    def loss(self, loss: str, predicted: np.ndarray, depth: float = 1.0) -> float:
        """The true loss of expected counts at `depth` times the depth of the counts."""
        if loss == "mse":
            return float(np.square(expected_roots(predicted) - self.roots(depth)).mean())
        return float((predicted - depth * self.rates * np.log(predicted)).mean())


def expected_roots(rates: np.ndarray) -> np.ndarray:
    grid = np.geomspace(1e-6, 1.01 * rates.max(), 1000)
    return np.interp(rates, grid, poisson_expectation(np.sqrt, grid))


def simulated() -> Truth:
    drawn = simulate("paper")
    rates = drawn.true_rates()
    roots = cache(lambda depth: expected_roots(depth * rates))
    return Truth(drawn.counts, rates, roots, 0.0, hidden_width=128)


def thinned(path: Path) -> Truth:
    """Deep cells as the truth: their most variable genes, thinned to an ordinary depth."""
    deep = read_dataset(path).counts.toarray()
    depths = deep.sum(axis=1)
    kept = THINNED_DEPTH / np.median(depths)
    null = np.outer(depths, deep.sum(axis=0) / depths.sum()) + 1e-9
    variances = (np.square(deep - null) / null).mean(axis=0) * ((deep > 0).mean(axis=0) > 0.2)
    deep = deep[:, np.sort(np.argsort(-variances)[:THINNED_GENES])]
    counts = sparse.csr_array(np.random.default_rng(0).binomial(deep, kept).astype(np.int32))
    levels, places = np.unique(deep, return_inverse=True)

    @cache
    def roots(depth: float) -> np.ndarray:
        outcomes = [np.arange(level + 1) for level in levels]
        return np.array([stats.binom.pmf(x, x[-1], depth * kept) @ x**0.5 for x in outcomes])[
            places
        ]

    return Truth(counts, kept * deep, roots, kept, hidden_width=512)


def paper_problem(counts: sparse.csr_array, loss: str, splits: int, **settings: float) -> Problem:
    protocol = Protocol(
        loss=loss, splits=splits, calibrate=False, shrinkage=0.0, search_genes=0, **settings
    )
    problem = Problem(Modelled(counts), protocol)
    problem.duplication = 0.0  # the paper's loss has no discount for molecules counted twice
    return problem


def mcv_losses(problem: Problem, fit: Callable[[Input], Prediction]) -> np.ndarray:
    """The MCV loss per entry along a path, averaged over the problem's splits."""
    folds = [problem.folds(SEARCH, index)[0] for index in range(problem.n_splits)]
    scores = [fold.scorer.score(fit(fold.data)) for fold in folds]
    return np.mean([s.loss[:, 0].sum(axis=1) / s.entries.sum() for s in scores], axis=0)


def paper_settings(method: str, loss: str, truth: Truth) -> Params:
    """The defaults are the paper's, but for what depends on the loss or the data."""
    roots = loss == "mse"
    return {
        **BUILT_IN[method].defaults,
        **{
            "pca": {"transform": "sqrt"},
            "diffusion": {"values": "sqrt" if roots else "counts"},
            "autoencoder": {
                "transform": "sqrt" if roots else "log1p_counts",
                "likelihood": loss,
                "width": truth.hidden_width,
                "learning_rate": 0.01,  # of 0.003, 0.01 and 0.03, it reconstructs best
            },
        }[method],
    }


def sweep(truth: Truth, method: str, loss: str, splits: int) -> dict[str, list[float]]:
    """A method's reconstruction, MCV and ground-truth losses at each of its `VALUES`.

    The ground truth judges a fit on all molecules, at their depth. The target is what MCV provably
    estimates: the true loss of a fit on training molecules, at the depth of the held-out ones.
    """
    problem = paper_problem(truth.counts, loss, splits, capture_efficiency=truth.capture_efficiency)
    if problem.counts.shape != truth.counts.shape:
        raise SystemExit("Some cells or genes are nearly empty after thinning. Use deeper cells.")
    denoiser, params = BUILT_IN[method], paper_settings(method, loss, truth)
    values = VALUES[method]
    fits = [partial(denoiser.fit, params=params, path=values)]
    if denoiser.path is None:
        fits = [partial(denoiser.predict, params={**params, SWEPT[method]: v}) for v in values]

    def dense(prediction: Prediction, counts: Counts) -> Iterator[np.ndarray]:
        genes = np.arange(counts.n_genes)
        for block in prediction.along_path(genes):
            yield finish(block, counts, genes, calibrate=False, shrinkage=problem.shrinkages[0])

    curves: dict[str, list[float]] = {"reconstruction": [], "mcv": [], "truth": [], "target": []}
    fold, whole = problem.folds(SEARCH, 0)[0], Input(problem.counts)
    first, ratio = fold.data, fold.scorer.split.ratio
    held_out_depth = ratio * first.counts.n_molecules / whole.counts.n_molecules
    for fit in fits:
        fitted = fit(first)
        for block in dense(fitted, first.counts):
            reconstruction = mean_loss(loss, predicted=block, held_out=first.counts.matrix)
            curves["reconstruction"].append(reconstruction)
            curves["target"].append(truth.loss(loss, ratio * block, held_out_depth))
        curves["mcv"] += mcv_losses(
            problem, lambda data, fit=fit, fitted=fitted: fitted if data is first else fit(data)
        ).tolist()
        curves["truth"] += [truth.loss(loss, block) for block in dense(fit(whole), whole.counts)]
    null = whole.counts.null(np.arange(whole.counts.n_genes))
    return {
        "values": list(values),
        **curves,
        "truth_of_null": [truth.loss(loss, null)],
        "target_of_null": [truth.loss(loss, held_out_depth * null, held_out_depth)],
    }


def save_figure(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90, pil_kwargs={"optimize": True})
    print(f"Wrote {path}.")


def columns_of(genes: list[str], dataset: Dataset, problem: Problem) -> np.ndarray:
    """The places of named genes among those that are modelled."""
    modelled = [dataset.gene_names[gene] for gene in problem.genes]
    if absent := [gene for gene in genes if gene not in modelled]:
        raise SystemExit(f"{dataset.name} lacks these genes: {', '.join(absent)}.")
    return np.array([modelled.index(gene) for gene in genes])
