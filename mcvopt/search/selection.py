"""The selection study: each method's best point and the baselines, on new shared splits."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

import optuna
from optuna.distributions import CategoricalDistribution
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from mcvopt.search.attributes import INDUCED, OUTSIDE, RUN
from mcvopt.search.finalists import Finalist
from mcvopt.search.induced import ByShrinkage, InducedCorrelation
from mcvopt.search.observer import Observer
from mcvopt.search.runs import Run, stamps_by_run
from mcvopt.search.verdict import decide
from mcvopt.search.workers import Job, Workers


class Scored(NamedTuple):
    """A finalist that needs no fit: its entry in a selection's stamp, and its trial."""

    entry: dict[str, Any]
    trial: FrozenTrial


def select(
    storage: BaseStorage,
    run: Run,
    finalists: Sequence[Finalist],
    workers: Workers,
    observer: Observer,
    scored: Mapping[str, Scored] | None = None,
) -> None:
    """Score the finalists that the run's latest selection lacks, and check the winner.

    Those already `scored` join them, as do the outside tools of every earlier selection.
    """
    by_name = {finalist.denoiser.name: finalist for finalist in finalists}
    earlier = selections(storage, run)
    history = [pair for study in earlier for pair in standing_finalists(study).items()]
    kept = {name: old for name, old in history if OUTSIDE in old.entry.get("origin", ())}
    kept |= scored or {}
    entries = {name: old.entry for name, old in kept.items()}
    entries |= {name: _entry(finalist, by_name) for name, finalist in by_name.items()}
    reusable = {
        name: copy(old.trial)
        for name, old in (*history, *kept.items())
        if old.entry == entries.get(name)
    }
    study = _study_for(storage, run, entries, earlier)
    choices = CategoricalDistribution(sorted(entries))
    done = set(scored_finalists(study))

    def store(name: str, trial: FrozenTrial) -> None:
        trial.params, trial.distributions = {"method": name}, {"method": choices}
        study.add_trial(trial)
        done.add(name)
        observer.selecting(study, len(done), len(entries))

    observer.selecting(study, len(done), len(entries))
    for name in [name for name in reusable if name not in done]:
        store(name, reusable[name])
    waiting = [finalist for name, finalist in by_name.items() if name not in done]
    checks = _run_finalists(waiting, workers, store)
    trials = scored_finalists(study)
    winner = decide(trials).winner
    if winner not in by_name:  # which cannot be fitted here, but may have been checked before
        for before in earlier:
            induced = before.user_attrs.get(INDUCED, {})
            checked = before.user_attrs[RUN]["finalists"].get(winner) == entries[winner]
            if checked and induced.get("method") == winner:
                study.set_user_attr(INDUCED, induced)
    elif study.user_attrs.get(INDUCED, {}).get("method") != winner:
        if winner not in checks:
            workers.submit(InducedCorrelation(by_name[winner]))
            checks[winner] = workers.next_finished()[1]
        if induced := checks[winner].get(trials[winner].user_attrs["shrinkage"]):
            study.set_user_attr(INDUCED, {"method": winner, **induced})
    observer.selection_finished(study)


def _run_finalists(
    finalists: Sequence[Finalist], workers: Workers, store: Callable[[str, FrozenTrial], None]
) -> dict[str, ByShrinkage]:
    """Score the finalists, of which the slowest come last, and return any checks made on the way.

    A blend takes longer than all the rest and usually wins, so a spare worker checks it meanwhile.
    """
    jobs: list[Job] = [*finalists]
    if workers.n_slots > 1:
        jobs.reverse()
        jobs[1:1] = [InducedCorrelation(f) for f in finalists if f.denoiser.combines]
    for job in jobs:
        workers.submit(job)
    checks = {}
    for _ in jobs:
        finished, result = workers.next_finished()
        if isinstance(finished, InducedCorrelation):
            checks[finished.finalist.denoiser.name] = result
        else:
            store(finished.denoiser.name, result)
    return checks


def was_scored(storage: BaseStorage, run: Run, finalist: Finalist) -> bool:
    """Whether an earlier selection holds this method at these parameters."""
    found = (standing_finalists(s).get(finalist.denoiser.name) for s in selections(storage, run))
    return any(old and old.entry["params"] == finalist.params for old in found)


def is_finished(study: optuna.Study) -> bool:
    """Whether a selection has a trial for each of its finalists."""
    return {t.params["method"] for t in study.trials} == study.user_attrs[RUN]["finalists"].keys()


def scored_finalists(study: optuna.Study) -> dict[str, FrozenTrial]:
    """A selection's complete trials, by method."""
    return {t.params["method"]: t for t in study.get_trials(states=(TrialState.COMPLETE,))}


def standing_finalists(study: optuna.Study) -> dict[str, Scored]:
    """The finalists that a selection scored."""
    entries = study.user_attrs[RUN]["finalists"]
    return {name: Scored(entries[name], trial) for name, trial in scored_finalists(study).items()}


def selections(storage: BaseStorage, run: Run) -> list[optuna.Study]:
    """A run's selection studies, oldest first."""
    stamps = stamps_by_run(storage).get(run.name, {})
    names = [name for name, stamp in stamps.items() if stamp["method"] is None]
    return [optuna.load_study(study_name=name, storage=storage) for name in names]


def _entry(finalist: Finalist, finalists: Mapping[str, Finalist]) -> dict[str, Any]:
    """What a stamp keeps of a finalist. Equal entries have equal scores."""
    denoiser, params = finalist.denoiser, dict(finalist.params)
    origin = dict(denoiser.origin)
    if denoiser.combines:  # whose score changes with an edit to a member's function
        origin["members"] = [finalists[m].denoiser.origin for m in params if m in finalists]
    return {"params": params, "function": denoiser.reference, "origin": origin}


def _study_for(
    storage: BaseStorage, run: Run, entries: dict[str, Any], earlier: list[optuna.Study]
) -> optuna.Study:
    """The study for these finalists.

    Optuna cannot add choices to a categorical parameter, so new finalists need a new study.
    """
    if earlier and earlier[-1].user_attrs[RUN]["finalists"] == entries:
        return earlier[-1]
    taken = {study.study_name for study in earlier}
    number = len(earlier) + 1
    while run.study_name(f"selection {number}") in taken:  # the dashboard can delete studies
        number += 1
    study = run.study(storage, f"selection {number}")
    run.stamp(study, method=None, finalists=entries)
    return study
