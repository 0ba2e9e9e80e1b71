"""A method at fixed parameters, and its scores on the selection's new splits."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from optuna.trial import FrozenTrial, TrialState, create_trial

from mcvopt.denoisers.base import Denoiser, Params
from mcvopt.errors import DenoiserError, failure_reason
from mcvopt.search.attributes import DETAILS, ERROR, GROUPS, pack
from mcvopt.search.evaluation import per_molecule, score_folds
from mcvopt.search.problem import SELECTION, Problem

_DEPTH_BINS = 5


@dataclass(frozen=True)
class Finalist:
    """A denoiser at its chosen parameters. Called with a problem, it returns its trial."""

    denoiser: Denoiser
    params: Params

    @classmethod
    def combining(cls, denoiser: Denoiser, members: Sequence[Finalist]) -> Finalist:
        """A method such as blend, whose parameters are its members' parameters."""
        combined = denoiser.with_members([member.denoiser for member in members])
        return cls(combined, {member.denoiser.name: dict(member.params) for member in members})

    def __call__(self, problem: Problem) -> FrozenTrial:
        started, began = time.perf_counter(), datetime.now()
        try:
            loss, attributes = self._score(problem)
        except (DenoiserError, MemoryError) as error:
            return self.failed(failure_reason(error))
        attributes["seconds"] = round(time.perf_counter() - started, 3)
        trial = create_trial(value=loss, user_attrs=attributes)
        trial.datetime_start = began  # for the dashboard's timeline
        return trial

    def failed(self, reason: str) -> FrozenTrial:
        return create_trial(state=TrialState.FAIL, user_attrs={ERROR: reason})

    def _score(self, problem: Problem) -> tuple[float, dict[str, Any]]:
        splits = []
        for index in range(problem.n_splits):
            folds = problem.folds(SELECTION, index)
            predictions = [self.denoiser.predict(fold.data, self.params) for fold in folds]
            splits.append(score_folds(folds, predictions))
        scores = reduce(add, splits)
        if not np.isfinite(scores.loss).all():
            raise DenoiserError("the loss is not finite; expected finite, non-negative counts")
        best = int(scores.loss[0].sum(axis=1).argmin())
        loss, gain, leak = scores.loss[0, best], scores.gain[0, best], scores.leak[0, best]
        groups = np.array(
            [np.bincount(problem.groups, cells) for cells in (loss, gain, leak, scores.molecules)]
        )
        details = {
            **_breakdown(problem, gain, scores.molecules, scores.gene_gain[0, best]),
            **predictions[0].diagnostics(),
        }
        total_gain, error = per_molecule(groups[1], groups[3])
        return float(loss.sum() / scores.entries.sum()), {
            "gain": total_gain,
            "gain_se": error,
            "shrinkage": problem.shrinkages[best],
            "splits": problem.n_splits,
            GROUPS: pack(groups),
            DETAILS: details,
        }


def _breakdown(
    problem: Problem, cell_gains: np.ndarray, cell_molecules: np.ndarray, gene_gains: np.ndarray
) -> dict[str, Any]:
    """The gain by expression, by depth and by batch, as lists of rows."""
    counts = problem.counts
    gene_molecules = counts.totals * cell_molecules.sum() / counts.totals.sum()
    by_depth = np.array_split(np.argsort(counts.depths, kind="stable"), _DEPTH_BINS)
    depth_bins = {
        f"{counts.depths[cells[0]]:,.0f} to {counts.depths[cells[-1]]:,.0f}": cells
        for cells in by_depth
        if len(cells)
    }
    batches = {
        name: np.flatnonzero(problem.batches == code)
        for code, name in enumerate(problem.batch_names)
    }
    return {
        "by_expression": _rows(counts.expression_bins(), gene_gains, gene_molecules),
        "by_depth": _rows(depth_bins, cell_gains, cell_molecules),
        "by_batch": _rows(batches, cell_gains, cell_molecules),
    }


def _rows(
    bins: dict[str, np.ndarray], gains: np.ndarray, molecules: np.ndarray
) -> list[dict[str, Any]]:
    return [
        {"label": label, "size": len(gains[members]), "gain": gain, "gain_se": error}
        for label, members in bins.items()
        if len(gains[members])
        for gain, error in [per_molecule(gains[members], molecules[members])]
    ]
