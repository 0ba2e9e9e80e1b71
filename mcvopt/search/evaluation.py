"""Evaluating a point step by step. Nothing here knows about trials or databases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from mcvopt.denoisers.base import Denoiser, Params
from mcvopt.prediction import Prediction
from mcvopt.scoring import Scores
from mcvopt.search.problem import SEARCH, Fold, Problem


@dataclass(frozen=True)
class Step:
    """The scores so far, one for each split; `number` counts splits, or epochs on the first."""

    number: int
    splits: tuple[Scores, ...]

    @property
    def total(self) -> Scores:
        return reduce(add, self.splits)


def evaluate(
    problem: Problem, denoiser: Denoiser, params: Params, path: Sequence[int]
) -> Iterator[Step]:
    """Score a whole path, yielding whenever a pruner could stop the work.

    An iterative method yields at each checkpoint of the first split, and once more at the end.
    """
    params = {name: value for name, value in params.items() if name != denoiser.path}
    done: tuple[Scores, ...] = ()

    def score_split(index: int) -> Scores:
        folds = problem.folds(SEARCH, index)
        return score_folds(folds, [denoiser.fit(fold.data, params, path) for fold in folds])

    if denoiser.iterative:
        folds = problem.folds(SEARCH, 0)
        fits = [denoiser.checkpoints(fold.data, params, path) for fold in folds]
        for checkpoints in zip(*fits, strict=True):
            done = (score_folds(folds, [prediction for _, prediction in checkpoints]),)
            yield Step(epochs := checkpoints[0][0], done)
        if problem.n_splits > 1:
            yield Step(epochs, (*done, *map(score_split, range(1, problem.n_splits))))
        return
    for index in range(problem.n_splits):
        key = denoiser.name, tuple(sorted(params.items())), tuple(path), index
        done += (problem.cache.get(key, lambda: score_split(index)),)  # noqa: B023
        yield Step(index + 1, done)


def score_folds(folds: Sequence[Fold], predictions: Sequence[Prediction]) -> Scores:
    """The scores of one split, summed over its parts."""
    pairs = zip(folds, predictions, strict=True)
    return reduce(add, (fold.scorer.score(prediction) for fold, prediction in pairs))


def per_molecule(sums: np.ndarray, molecules: np.ndarray) -> tuple[float, float]:
    """Thousandths of a loss per held-out molecule, and the standard error over groups of cells."""
    n_molecules, n_groups = max(molecules.sum(), 1), len(sums)
    ratio = sums.sum() / n_molecules
    variance = np.square(sums - ratio * molecules).sum() * n_groups / max(n_groups - 1, 1)
    return float(1000 * ratio), float(1000 * np.sqrt(variance) / n_molecules)
