"""The search of one method: which point comes next, and when to stop.

Each decision depends only on the seed and the finished jobs, and a job is stored in one commit
once it has finished. A killed search therefore leaves nothing to clean up, and resumes exactly.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState, create_trial

from mcvopt.denoisers.base import Params
from mcvopt.search.attributes import CURVE, DEFAULT, ERROR, RESCORED, STOPPED, unpack
from mcvopt.search.config import Config
from mcvopt.search.objective import score_trial
from mcvopt.search.problem import Problem
from mcvopt.search.pruner import PairedPruner, best_trial
from mcvopt.search.space import SearchSpace, tidy

_RANDOM_STARTS = 5
_PATIENCE = 12  # trials without a real improvement, after which a search with no set length ends
_REAL_IMPROVEMENT = 1e-3  # as a share of the gain
_DRAWS = 8


@dataclass(frozen=True)
class TrialJob:
    """A point to score, with all that its pruner needs; it can run in another process."""

    space: SearchSpace
    params: Params
    history: Sequence[FrozenTrial]
    pruner: str

    def __call__(self, problem: Problem) -> FrozenTrial:
        denoiser, path = self.space.denoiser, self.space.path
        study = optuna.create_study(study_name=denoiser.name, pruner=self._pruner(problem))
        study.add_trials(self.history)
        if denoiser.path and denoiser.path in self.params:
            path = tuple(sorted({*path, self.params[denoiser.path]}))
        trial, loss, state = study.ask(), None, TrialState.PRUNED
        if self.params == self.space.nearest({}):
            trial.set_user_attr(DEFAULT, True)
        try:
            loss = score_trial(trial, problem, denoiser, self.params, path)
            state = TrialState.FAIL if math.isnan(loss) else TrialState.COMPLETE
        except optuna.TrialPruned:
            pass
        return self._with_params(
            study.tell(trial, loss if state == TrialState.COMPLETE else None, state)
        )

    def failed(self, reason: str) -> FrozenTrial:
        """The trial to store when the process that ran this job died."""
        return self._with_params(create_trial(state=TrialState.FAIL, user_attrs={ERROR: reason}))

    def _with_params(self, trial: FrozenTrial) -> FrozenTrial:
        params, name = dict(self.params), self.space.denoiser.path
        if name and name not in params:
            params[name] = (
                _best_on_path(trial) if CURVE in trial.user_attrs else self.space.path[-1]
            )
        trial.params, trial.distributions = params, self.space.covering(params)
        return trial

    def _pruner(self, problem: Problem) -> optuna.pruners.BasePruner:
        denoiser = self.space.denoiser
        if self.pruner == "hyperband":
            longest = denoiser.n_epochs(self.params) if denoiser.iterative else problem.n_splits
            return optuna.pruners.HyperbandPruner(max_resource=longest)
        if self.pruner == "wilcoxon" and not denoiser.iterative:
            return optuna.pruners.WilcoxonPruner()
        return optuna.pruners.NopPruner() if self.pruner == "none" else PairedPruner()


def _best_on_path(trial: FrozenTrial) -> int:
    values, losses, _ = unpack(trial.user_attrs[CURVE])
    return int(values[losses.argmin()])


def _since_last_start(stored: list[FrozenTrial]) -> list[FrozenTrial]:
    """A search in which nothing has worked starts again, since its function may be repaired."""
    failures = list(itertools.takewhile(lambda trial: trial.state == TrialState.FAIL, stored))
    if len(failures) == len(stored):
        return []
    starts = [i for i in range(len(failures) + 1) if stored[i].params == stored[0].params]
    return stored[starts[-1] :]


class MethodSearch:
    """Proposes one method's trials, and stores them in its study.

    Attributes
    ----------
    trials
        The finished trials, in order.
    budget
        The most trials that the study is to hold.
    """

    def __init__(
        self, study: optuna.Study, space: SearchSpace, config: Config, n_trials: int | None = None
    ) -> None:
        self.study, self.space, self.config = study, space, config
        self.name = space.denoiser.name
        self.budget = config.trials or n_trials or space.denoiser.n_trials
        self.trials: list[FrozenTrial] = []
        self.best: FrozenTrial | None = None
        self._standing: list[FrozenTrial] = []
        self._running: list[TrialJob] = []
        self._improved_at = 0
        self._paths_scored: dict[tuple[Any, ...], set[int]] = {}
        stored = [trial for trial in study.get_trials(deepcopy=False) if trial.state.is_finished()]
        for trial in _since_last_start(stored):
            self._note(trial)
        self._rescored = study.user_attrs.get(RESCORED, [])
        if self.best is not None:
            for params, path in self._rescored:
                self._note_path(params, path)

    @property
    def n_running(self) -> int:
        return len(self._running)

    def propose(self) -> TrialJob | None:
        """The next job, or None if there is none until a running one finishes, or at all."""
        started = len(self.trials) + len(self._running)
        stalled = self.config.trials is None and started - self._improved_at >= _PATIENCE
        if self.best is not None or len(self._standing) == len(self.trials):
            if started >= self.budget or (stalled and self.best is not None):
                return None
        elif started >= self.budget and (self._running or self._tried(self.space.nearest({}))):
            return None  # otherwise a newly narrowed space gets the one trial that it needs
        params = self._next_point()
        if params is None:
            return None
        self._running.append(TrialJob(self.space, params, self._rivals(), self.config.pruner))
        return self._running[-1]

    def record(self, job: TrialJob, trial: FrozenTrial) -> None:
        """Store the trial that a job returned."""
        self._running = [other for other in self._running if other is not job]
        if not self._tried(trial.params):  # a wider path can lead back to the same point
            self.study.add_trial(trial)
            self._note(trial)
        else:
            self._rescored = [*self._rescored, [job.params, job.space.path]]
            self.study.set_user_attr(RESCORED, self._rescored)
            self._note_path(job.params, job.space.path)

    def _rivals(self) -> tuple[FrozenTrial, ...]:
        """The trials that the pruner looks at. Copying thousands into each job would be slow."""
        if self.space.denoiser.iterative or self.config.pruner == "hyperband":
            return tuple(self._standing)
        return tuple(filter(None, [self.best]))

    def _note_path(self, params: Params, path: Iterable[int]) -> None:
        self._paths_scored.setdefault(self._key(params), set()).update(path)

    def _note(self, trial: FrozenTrial) -> None:
        self.trials.append(trial)
        # After the user narrows a space, a trial may lie outside it, or have lost to one that does.
        cut_short = STOPPED in trial.user_attrs or trial.state == TrialState.PRUNED
        if not self.space.holds(trial.params) or (cut_short and self.best is None):
            return
        self._standing.append(trial)
        name, scored = self.space.denoiser.path, set(self.space.path)
        optimum = trial.params
        if name and CURVE in trial.user_attrs:  # the default's trial is off its path's best point
            optimum = {**trial.params, name: _best_on_path(trial)}
            scored = set(unpack(trial.user_attrs[CURVE])[0]) if optimum == trial.params else set()
        self._note_path(trial.params, scored)
        earlier, self.best = self.best, best_trial(filter(None, (self.best, trial)))
        if self.best is trial:
            gain = trial.user_attrs["gain"]
            if not earlier or gain - earlier.user_attrs["gain"] > _REAL_IMPROVEMENT * abs(gain):
                self._improved_at = len(self.trials)
            self.space = self.space.widened_for(optimum)

    def _key(self, params: Params) -> tuple[Any, ...]:
        return tuple(tidy(params.get(name)) for name in self.space.sampled)

    def _tried(self, params: Params) -> bool:
        return any(trial.params == params for trial in self._standing)

    def _is_new(self, params: Params) -> bool:
        key = self._key(params)
        if self.space.denoiser.conflict(params):
            return False
        if any(key == self._key(job.params) for job in self._running):
            return False
        return key not in self._paths_scored or not self._paths_scored[key] >= set(self.space.path)

    def _next_point(self) -> Params | None:
        """The default, the rest of its path, the suggested starts, then the sampler's choices."""
        space, default = self.space, self.space.nearest({})
        if not self._tried(default) and self._is_new(default):
            return default
        starts = [default, *map(space.nearest, space.denoiser.starts)]
        if self.best is not None:  # whose path may have been widened
            starts.insert(0, self.best.params)
        drawn = () if self.config.sampler == "grid" and space.grid() else self._draw()
        for params in itertools.chain(starts, drawn, space.grid() or ()):
            if self._is_new(params):
                return {name: tidy(params[name]) for name in space.sampled}
        return None

    def _draw(self) -> Iterator[Params]:
        """Points from a fresh sampler that has seen the history; random ones if those repeat."""
        distributions = self.space.sampled
        entropy = self.config.seed, len(self.trials) + len(self._running)
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        study = optuna.create_study(sampler=self._sampler(seed))
        for trial in self._standing:
            if trial.state != TrialState.FAIL:
                study.add_trial(
                    create_trial(
                        state=trial.state,
                        value=trial.value,
                        params={name: trial.params[name] for name in distributions},
                        distributions=distributions,
                        intermediate_values=trial.intermediate_values,
                    )
                )
        for sampler in (study.sampler, optuna.samplers.RandomSampler(seed)):
            study.sampler = sampler
            for _ in range(_DRAWS):
                yield study.ask(distributions).params

    def _sampler(self, seed: int) -> optuna.samplers.BaseSampler:
        if self.config.sampler == "tpe":
            return optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_STARTS)
        if self.config.sampler == "gp":
            return optuna.samplers.GPSampler(seed=seed, n_startup_trials=_RANDOM_STARTS)
        return optuna.samplers.RandomSampler(seed)
