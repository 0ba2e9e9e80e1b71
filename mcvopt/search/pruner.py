"""A pruner that compares trials on the same cells and the same molecules."""

from collections.abc import Iterable

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from mcvopt.search.attributes import GROUPS, STOPPED, unpack

# The best settings often start a little slower than the runner-up, so one leader is too few.
_FEWEST_LEADERS = 2


class PairedPruner(optuna.pruners.BasePruner):
    """Stops a trial of `MCVObjective` once it is clearly worse than the best one.

    The comparison is paired over 32 fixed groups of cells, so one split can settle it. Trials whose
    steps are epochs have nothing to pair until they finish: they are pruned by successive halving
    among the finished trials, which a killed trial cannot disturb.

    Parameters
    ----------
    threshold
        How many standard errors worse a trial must be.
    reduction_factor
        At each checkpoint of epochs, one trial in this many goes on. So do the best two, and any
        that is not behind where the best finished trial was.
    """

    def __init__(self, *, threshold: float = 2.5, reduction_factor: int = 3) -> None:
        if threshold <= 0 or reduction_factor < 2:
            raise ValueError(
                "threshold must be above 0 and reduction_factor at least 2, "
                f"but they are {threshold} and {reduction_factor}."
            )
        self.threshold, self.reduction_factor = threshold, reduction_factor

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        if trial.last_step is None:
            return False
        finished = study.get_trials(deepcopy=False, states=(TrialState.COMPLETE, TrialState.PRUNED))
        if GROUPS not in trial.user_attrs:
            return self._outside_the_leaders(trial.last_step, trial, finished)
        best = best_trial(t for t in finished if GROUPS in t.user_attrs)
        if best is None:
            return False
        differences = paired_differences(unpack(trial.user_attrs[GROUPS]), best)
        return is_behind(differences, self.threshold)

    def _outside_the_leaders(
        self, step: int, trial: FrozenTrial, finished: list[FrozenTrial]
    ) -> bool:
        best = best_trial(t for t in finished if step in t.intermediate_values)
        if best and trial.intermediate_values[step] <= best.intermediate_values[step]:
            return False  # if the winner so far started slowly, so may the next
        rivals = [t.intermediate_values[step] for t in finished if step in t.intermediate_values]
        n_better = sum(rival < trial.intermediate_values[step] for rival in rivals)
        return n_better >= max(_FEWEST_LEADERS, (len(rivals) + 1) // self.reduction_factor)


def best_trial(trials: Iterable[FrozenTrial]) -> FrozenTrial | None:
    """The trial with the lowest finite loss among those scored on every split."""
    scored = (
        trial
        for trial in trials
        if trial.state == TrialState.COMPLETE
        and np.isfinite(trial.value or 0)
        and STOPPED not in trial.user_attrs
    )
    return min(scored, key=lambda trial: trial.values[0], default=None)


def is_behind(differences: np.ndarray, n_errors: float = 1.0) -> bool:
    """Whether the mean of paired differences in loss is more than so many standard errors."""
    return bool(differences.mean() > n_errors * differences.std(ddof=1) / np.sqrt(len(differences)))


def paired_differences(groups: np.ndarray, best: FrozenTrial) -> np.ndarray:
    """Each group's loss minus the best trial's, averaged over the splits in `groups`."""
    return (groups - unpack(best.user_attrs[GROUPS])[: len(groups)]).mean(axis=0)
