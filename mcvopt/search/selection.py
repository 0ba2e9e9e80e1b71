"""The selection study: each method's best point and the baselines, on new shared splits."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

import optuna
from optuna.distributions import CategoricalDistribution
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from mcvopt.search.attributes import INDUCED, OUTSIDE
from mcvopt.search.finalists import Finalist
from mcvopt.search.induced import InducedCorrelation
from mcvopt.search.observer import Observer
from mcvopt.search.runs import Run, stamps_by_run
from mcvopt.search.verdict import decide
from mcvopt.search.workers import Workers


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
    earlier = _selections(storage, run)
    history = [pair for study in earlier for pair in standing_finalists(study).items()]
    kept = {name: old for name, old in history if OUTSIDE in old.entry["origin"]}
    kept |= scored or {}
    entries = {name: old.entry for name, old in kept.items()}
    entries |= {name: _entry(finalist) for name, finalist in by_name.items()}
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
    for finalist in waiting if workers.n_slots == 1 else reversed(waiting):  # the slowest are last
        workers.submit(finalist)
    for _ in waiting:
        finalist, trial = workers.next_finished()
        store(finalist.denoiser.name, trial)
    trials = scored_finalists(study)
    winner = decide(trials).winner
    if study.user_attrs.get(INDUCED, {}).get("method") != winner:
        workers.submit(InducedCorrelation(by_name[winner], trials[winner].user_attrs["shrinkage"]))
        if induced := workers.next_finished()[1]:
            study.set_user_attr(INDUCED, {"method": winner, **induced})
    observer.selection_finished(study)


def scored_finalists(study: optuna.Study) -> dict[str, FrozenTrial]:
    """A selection's complete trials, by method."""
    return {t.params["method"]: t for t in study.get_trials(states=(TrialState.COMPLETE,))}


def _study_for(
    storage: BaseStorage, run: Run, entries: dict[str, Any]
) -> tuple[optuna.Study, dict[str, FrozenTrial]]:
    """The study for these finalists, and the trials that earlier selections made for any of them.

    Optuna cannot add choices to a categorical parameter, so new finalists need a new study.
    """
    stamps = stamps_by_run(storage).get(run.name, {})
    earlier = {name: stamp for name, stamp in stamps.items() if stamp["method"] is None}
    reusable = {
        method: trial
        for name, stamp in earlier.items()
        for method, trial in scored_finalists(
            optuna.load_study(study_name=name, storage=storage)
        ).items()
        if stamp["finalists"][method] == entries.get(method)
    }
    if earlier and earlier[latest := list(earlier)[-1]]["finalists"] == entries:
        return optuna.load_study(study_name=latest, storage=storage), reusable
    number = len(earlier) + 1
    while run.study_name(f"selection {number}") in earlier:  # the dashboard can delete studies
        number += 1
    study = run.study(storage, f"selection {number}")
    run.stamp(study, method=None, finalists=entries)
    return study, reusable
