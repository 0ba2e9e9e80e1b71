"""Molecular cross-validation as an Optuna objective."""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from mcvopt.denoisers.base import Denoiser, Params
from mcvopt.errors import DenoiserError, InputError, failure_reason
from mcvopt.search.attributes import CURVE, ERROR, GROUPS, STOPPED, TIES, pack
from mcvopt.search.evaluation import Step, evaluate, per_molecule
from mcvopt.search.problem import Problem
from mcvopt.search.pruner import best_trial, is_behind, paired_differences
from mcvopt.search.runs import Run
from mcvopt.search.space import SearchSpace, tidy


class Objective:
    """A callable for ``study.optimize``: one method's held-out loss on one problem."""

    def __init__(self, problem: Problem, space: SearchSpace, run: Run) -> None:
        problem.check_accepts(space.denoiser)
        self.problem, self.space, self.run = problem, space, run

    def __call__(self, trial: optuna.Trial) -> float:
        denoiser = self.space.denoiser
        self.run.claim(trial.study, denoiser)
        params = {}
        for name, distribution in self.space.distributions.items():
            try:
                params[name] = tidy(suggest(trial, name, distribution))
            except ValueError as error:
                raise InputError(
                    f"Optuna refuses {name} in this study: {error} A study's ranges may move, but "
                    "its choices and scales may not, and an enqueued choice must be among them. "
                    "For another space, start a new study in the same storage."
                ) from None
        if reason := denoiser.conflict(params):  # samplers learn from a pruned trial
            raise optuna.TrialPruned(reason)
        for earlier in trial.study.get_trials(deepcopy=False, states=(TrialState.COMPLETE,)):
            if earlier.params == trial.params and "gain" in earlier.user_attrs:
                return _repeat(trial, earlier)
        path = self.space.path
        if denoiser.path and params[denoiser.path] not in path:
            path = (params[denoiser.path],)
        return score_trial(trial, self.problem, denoiser, params, path)


def suggest(trial: optuna.Trial, name: str, distribution: Any) -> Any:
    """Ask a trial for a value from a distribution object."""
    d: BaseDistribution = distribution
    if isinstance(d, IntDistribution):
        return trial.suggest_int(name, d.low, d.high, step=d.step, log=d.log)
    if isinstance(d, FloatDistribution):
        return trial.suggest_float(name, d.low, d.high, step=d.step, log=d.log)
    return trial.suggest_categorical(name, distribution.choices)


def _repeat(trial: optuna.Trial, earlier: optuna.trial.FrozenTrial) -> float:
    for step, value in earlier.intermediate_values.items():
        trial.report(value, step)
    for key, value in {**earlier.user_attrs, "seconds": 0.0}.items():
        trial.set_user_attr(key, value)
    return earlier.values[0]


def score_trial(
    trial: optuna.Trial, problem: Problem, denoiser: Denoiser, params: Params, path: Sequence[int]
) -> float:
    """Evaluate a point, reporting each step to `trial`, and return its loss.

    If `params` leaves out the path parameter, the loss is that of the path's best point. A
    denoiser that fails gives NaN, for which Optuna fails the trial and goes on.
    """
    started = time.perf_counter()
    name = denoiser.path
    point = path.index(params[name]) if name and name in params else None
    try:
        outcome, stopped = _follow(trial, problem, denoiser, params, path, point)
    except (DenoiserError, MemoryError) as error:
        trial.set_user_attr(ERROR, failure_reason(error))
        return math.nan
    attributes = outcome.attributes(path) | {"seconds": round(time.perf_counter() - started, 3)}
    attributes["shrinkage"] = problem.shrinkages[outcome.shrinkage]
    if path:
        attributes[TIES] = f"{denoiser.path}={','.join(map(str, outcome.ties(path)))}"
    if denoiser.iterative and not stopped:
        attributes[GROUPS] = pack(outcome.groups)
    for key, value in attributes.items():
        trial.set_user_attr(key, value)
    if not stopped:
        return outcome.loss
    # Splits differ by more than good trials do, so a mean over only the first would mislead.
    best = best_trial(t for t in trial.study.get_trials(deepcopy=False) if GROUPS in t.user_attrs)
    if denoiser.iterative or best is None:
        raise optuna.TrialPruned
    behind = float(paired_differences(outcome.groups, best).mean())
    if behind <= 0:
        raise optuna.TrialPruned
    trial.set_user_attr(STOPPED, True)
    return best.values[0] + behind


class _Outcome:
    """A step's scores at the best shrinkage of one path point; by default, of the best point."""

    def __init__(self, step: Step, point: int | None) -> None:
        self.total = step.total
        self.losses = self.total.loss.sum(axis=2) / self.total.entries.sum()
        if not np.isfinite(self.losses).all():
            raise DenoiserError("the loss is not finite; expected finite, non-negative counts")
        self.point = int(self.losses.min(axis=1).argmin()) if point is None else point
        self.shrinkage = int(self.losses[self.point].argmin())
        self.loss = float(self.losses[self.point, self.shrinkage])
        self.groups = np.array(
            [s.loss[self.point, self.shrinkage] / s.entries.mean() for s in step.splits]
        )

    def ties(self, path: Sequence[int]) -> list[int]:
        """The path's values whose loss is within one paired standard error of the lowest."""
        groups = self.total.loss[np.arange(len(path)), self.losses.argmin(axis=1)]
        gaps = groups - groups[self.losses.min(axis=1).argmin()]
        return [int(value) for value, gap in zip(path, gaps, strict=True) if not is_behind(gap)]

    def attributes(self, path: Sequence[int]) -> dict[str, Any]:
        gains, molecules = self.total.gain - self.total.leak, self.total.molecules
        gain, error = per_molecule(gains[self.point, self.shrinkage], molecules)
        attributes: dict[str, Any] = {"gain": gain, "gain_se": error, "splits": len(self.groups)}
        if path:
            best = enumerate(self.losses.argmin(axis=1))
            curve = [per_molecule(gains[place], molecules)[0] for place in best]
            attributes[CURVE] = pack(np.array([path, self.losses.min(axis=1), curve]))
        return attributes


def _follow(
    trial: optuna.Trial,
    problem: Problem,
    denoiser: Denoiser,
    params: Params,
    path: Sequence[int],
    point: int | None,
) -> tuple[_Outcome, bool]:
    """The last outcome reached, and whether the pruner stopped the work there."""
    reported = None
    for step in evaluate(problem, denoiser, params, path):
        outcome = _Outcome(step, point)
        if step.number == reported:  # an iterative method's remaining splits
            break
        reported = step.number
        trial.report(float(outcome.groups[-1].mean()), step.number)
        if denoiser.iterative:
            unfinished = step.number < denoiser.n_epochs(params) or problem.n_splits > 1
        else:
            trial.set_user_attr(GROUPS, pack(outcome.groups))
            unfinished = step.number < problem.n_splits
        if unfinished and trial.should_prune():
            return outcome, True
    return outcome, False
