"""The coordinator: search every method, then select among them."""

import math
import time
from collections.abc import Sequence

import optuna
from optuna.storages import BaseStorage

from mcvopt.denoisers.base import Denoiser
from mcvopt.denoisers.registry import BASELINES, TRIALS_OF_MEMBERS
from mcvopt.errors import DenoiserError
from mcvopt.search.attributes import ERROR
from mcvopt.search.config import Config
from mcvopt.search.finalists import Finalist
from mcvopt.search.method_search import MethodSearch
from mcvopt.search.observer import Observer
from mcvopt.search.runs import Run
from mcvopt.search.selection import select, was_scored
from mcvopt.search.space import SearchSpace
from mcvopt.search.workers import Workers


def tune_run(
    storage: BaseStorage,
    run: Run,
    spaces: Sequence[SearchSpace],
    config: Config,
    workers: Workers,
    observer: Observer,
) -> None:
    """Continue a run until its searches are done or its time is up, and finish its selection."""
    deadline = time.monotonic() + (config.timeout or math.inf)
    budgets = TRIALS_OF_MEMBERS if any(space.denoiser.combines for space in spaces) else {}
    searches = [
        MethodSearch(
            _method_study(storage, run, space.denoiser),
            space,
            config,
            budgets.get(space.denoiser.name),
        )
        for space in spaces
        if space.distributions
    ]
    observer.started(searches)
    _search(searches, workers, deadline, observer)
    tuned = [Finalist(s.space.denoiser, s.best.params) for s in searches if s.best is not None]
    unsearched = [space.denoiser for space in spaces if not space.distributions]
    fixed = [Finalist(d, {}) for d in unsearched if not (d.combines or d in BASELINES)]
    if searches and not tuned and not fixed:
        reasons = {f"{s.name}: {s.trials[-1].user_attrs.get(ERROR)}" for s in searches if s.trials}
        raise DenoiserError(f"every trial failed. {'; '.join(sorted(reasons))}")
    finalists = [Finalist(baseline, {}) for baseline in BASELINES] + tuned + fixed
    for blend in (Finalist.combining(d, tuned) for d in unsearched if d.combines):
        if time.monotonic() < deadline or was_scored(storage, run, blend):
            finalists.append(blend)
    select(storage, run, finalists, workers, observer)


def _method_study(storage: BaseStorage, run: Run, denoiser: Denoiser) -> optuna.Study:
    revision = denoiser.origin.get("revision")
    study = run.study(storage, f"{denoiser.name} ({revision})" if revision else denoiser.name)
    run.claim(study, denoiser)
    return study


def _search(
    searches: Sequence[MethodSearch], workers: Workers, deadline: float, observer: Observer
) -> None:
    """Keep the workers busy, giving each method a fair share of the time left.

    Workers take different methods while there are enough. Each method's stages then stay in one
    cache, and its sampler knows every earlier result, as in one process.
    """
    deadlines: dict[str, float] = {}
    owners: dict[int, MethodSearch] = {}
    exhausted: set[str] = set()

    def submit_next() -> bool:
        for place, search in sorted(enumerate(searches), key=lambda entry: entry[1].n_running):
            now, n_left = time.monotonic(), len(searches) - place
            # One more share is for the selection.
            share = (deadline - now) * min(workers.n_slots, n_left) / (n_left + 1)
            in_time = now < deadlines.setdefault(search.name, now + share)
            nothing_yet = not owners and all(other.best is None for other in searches)
            if search.name in exhausted or not (in_time or nothing_yet):
                continue
            if job := search.propose():
                owners[id(job)] = search
                workers.submit(job)
                return True
            if not search.n_running:
                exhausted.add(search.name)
        return False

    while True:
        while len(owners) < workers.n_slots and submit_next():
            pass
        if not owners:
            break
        job, trial = workers.next_finished()
        search = owners.pop(id(job))
        search.record(job, trial)
        observer.trial_finished(search)
    observer.searches_finished(searches)
