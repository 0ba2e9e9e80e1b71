"""Tools that mcvopt cannot call: what they are given, and entering their output in a selection."""

import hashlib
from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np
from optuna.storages import BaseStorage

from mcvopt.counts import BLOCK_GENES, Counts
from mcvopt.denoisers.base import Denoiser, Input, Params
from mcvopt.errors import InputError
from mcvopt.prediction import Prediction
from mcvopt.resources import slices
from mcvopt.search.attributes import ERROR, GROUPS, OUTSIDE
from mcvopt.search.finalists import Finalist
from mcvopt.search.observer import Observer
from mcvopt.search.problem import SELECTION, Problem, fitted_parts
from mcvopt.search.runs import Run
from mcvopt.search.selection import Scored, is_finished, select, selections, standing_finalists
from mcvopt.search.workers import ThisProcess

# Under this many standard errors, an output shows no sign of having come from its training counts.
_LEAST_DEPENDENCE = 3.0


def training_sets(problem: Problem) -> Iterator[tuple[Input, np.ndarray]]:
    """Each matrix on which the selection fits a method, and its rows in ``problem.counts``."""
    parts = fitted_parts(len(problem.cells), problem.batches, problem.protocol)
    for index in range(problem.n_splits):
        for fold, rows in zip(problem.folds(SELECTION, index), parts, strict=True):
            yield fold.data, rows


def n_training_sets(problem: Problem) -> int:
    return problem.n_splits * len(
        fitted_parts(len(problem.cells), problem.batches, problem.protocol)
    )


def follows(prediction: Prediction, train: Counts, whole: Counts, genes: np.ndarray) -> bool:
    """Whether a prediction of `genes` clearly follows `train` more than the rest of `whole`.

    Given the whole counts, the training counts are binomial. So the statistic is standard normal
    for a prediction made from the whole counts or from another split, both of which have seen the
    held-out molecules, and large for one made from `train`.
    """
    kept = train.n_molecules / whole.n_molecules
    total = variance = 0.0
    for part in slices(len(genes), BLOCK_GENES):
        some = genes[part]
        counts = whole.dense(some)
        weights = np.log(0.1 + prediction.block(some) / (kept * whole.null(some)), dtype=float)
        # A tool's output may have any scale for each gene, which calibration later removes.
        weights -= (weights * counts).sum(axis=0) / whole.totals[some]
        total += ((train.dense(some) - kept * counts) * weights).sum()
        variance += kept * (1 - kept) * (counts * weights**2).sum()
    return bool(total > _LEAST_DEPENDENCE * np.sqrt(variance))


class _Returned(Denoiser):
    """Stands in for a tool, by reading what it returned for each training set."""

    def __init__(
        self, name: str, problem: Problem, read: Callable[[int, Input, np.ndarray], Prediction]
    ) -> None:
        self.name, self._read = name, read
        self._places: dict[Hashable, tuple[int, np.ndarray]] = {
            data.key: (number, rows) for number, (data, rows) in enumerate(training_sets(problem))
        }

    def fit(self, data: Input, params: Params, path: Sequence[int]) -> Prediction:
        number, rows = self._places[data.key]
        return self._read(number, data, rows)


def enter_outside(
    storage: BaseStorage,
    run: Run,
    problem: Problem,
    name: str,
    read: Callable[[int, Input, np.ndarray], Prediction],
    observer: Observer,
) -> None:
    """Score a tool, and make a selection of it and the run's latest finalists.

    `read` is given a training set's number, the set and its rows, and returns the tool's output.
    """
    trial = Finalist(_Returned(name, problem, read), {})(problem)
    if ERROR in trial.user_attrs:
        raise InputError(f"{name} cannot be scored: {trial.user_attrs[ERROR]}.")
    digest = hashlib.sha256(trial.user_attrs[GROUPS].encode()).hexdigest()[:6]
    entry = {"params": {}, "function": None, "origin": {OUTSIDE: True, "revision": digest}}
    latest = [*filter(is_finished, selections(storage, run))][-1]
    scored = standing_finalists(latest) | {name: Scored(entry, trial)}
    select(storage, run, [], ThisProcess(problem), observer, scored=scored)
