"""A run as it stands in its storage, finished or not."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import optuna
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from mcvopt.denoisers.base import Denoiser
from mcvopt.errors import StorageError
from mcvopt.search.attributes import DEFAULT, DETAILS, ERROR, INDUCED, OUTSIDE
from mcvopt.search.config import Protocol, suggest
from mcvopt.search.pruner import best_trial
from mcvopt.search.runs import Run, stamps_by_run
from mcvopt.search.selection import is_finished, scored_finalists
from mcvopt.search.space import bounds_reached
from mcvopt.search.verdict import decide


@dataclass(frozen=True, kw_only=True)
class MethodResult:
    """One method at its best parameters. Gains are in millinats per held-out molecule.

    Attributes
    ----------
    loss, gain, gain_se
        From the selection; from the search while there is none.
    net_gain, net_gain_se
        The gain less what duplicated molecules explain.
    behind, behind_se
        The paired difference from the lowest loss, in the units of gain.
    default_gain, search_gain
        At the published default and at `params`, both on the search's splits and net of duplicates.
    on_bound
        Parameters whose optimum lies at an end of the searched range.
    function
        ``module:function``, for a user's own denoiser.
    origin
        Its folder and revision, or that the method is a tool outside mcvopt.
    details
        The gain ``by_expression``, ``by_depth`` and ``by_batch``, and the method's diagnostics.
    """

    params: dict[str, Any]
    loss: float
    gain: float
    gain_se: float
    shrinkage: float
    n_trials: int
    net_gain: float | None = None
    net_gain_se: float | None = None
    behind: float | None = None
    behind_se: float | None = None
    default_gain: float | None = None
    search_gain: float | None = None
    on_bound: tuple[str, ...] = ()
    function: str | None = None
    origin: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def is_outside(self) -> bool:
        """Whether it is a tool that `mcvopt score` entered, which mcvopt cannot run."""
        return OUTSIDE in self.origin


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """The answer of a run.

    Attributes
    ----------
    runnable_winner
        The winner among the methods that mcvopt can fit again: all but outside tools.
    selected
        Whether a selection named the winner. If not, it is the search's lowest loss so far.
    induced
        What the winner does to independent genes; empty without a selection.
    failures
        Why trials failed, by method.
    trials
        Each searched method's trials, in order.
    denoisers
        Users' denoisers that were passed as objects, which no storage can hold.
    """

    run: Run
    versions: dict[str, str]
    winner: str
    runnable_winner: str
    ties: tuple[str, ...]
    selected: bool
    methods: dict[str, MethodResult]
    induced: dict[str, Any]
    failures: dict[str, list[str]]
    trials: dict[str, list[FrozenTrial]] = field(repr=False)
    denoisers: Mapping[str, Denoiser] = field(default_factory=dict, repr=False)

    @property
    def protocol(self) -> Protocol:
        identity = self.run.identity
        return Protocol(**{k: identity[k] for k in Protocol.__struct_fields__ if k in identity})


def read_result(storage: BaseStorage, name: str | None = None) -> RunResult:
    """Read a run; its name is needed only where the storage holds several."""
    stamps = _stamps_of_run(storage, name)
    trials: dict[str, list[FrozenTrial]] = {}
    sources: dict[str, dict[str, Any]] = {}
    searches, selection = [], None
    for study_name, stamp in stamps.items():
        study = optuna.load_study(study_name=study_name, storage=storage)
        if stamp["method"] is not None:
            searches.append((stamp["method"], _revision(stamp), study))
            sources[stamp["method"]] = stamp
        elif is_finished(study):
            selection = study
            sources |= stamp["finalists"]
    for method, revision, study in searches:
        if revision == _revision(sources[method]):  # not a user's function before it was edited
            finished = [t for t in study.get_trials(deepcopy=False) if t.state.is_finished()]
            trials.setdefault(method, []).extend(finished)
    failures = {method: _failures(method_trials) for method, method_trials in trials.items()}
    ties: tuple[str, ...] = ()
    if selection is None:
        methods = _searched_methods(trials, sources)
        winner = runnable = min(methods, key=lambda method: methods[method].loss)
    else:
        winner, ties, methods = _selected_methods(selection, stamps[selection.study_name], trials)
        scored = scored_finalists(selection)
        runnable = decide({m: scored[m] for m in methods if not methods[m].is_outside}).winner
        for trial in selection.trials:
            if trial.params["method"] not in methods:
                failures.setdefault(trial.params["method"], []).extend(_failures([trial]))
    return RunResult(
        run=Run(stamp["name"], stamp["identity"], stamp["data"]),
        versions=stamp["versions"],
        winner=winner,
        runnable_winner=runnable,
        ties=ties,
        selected=selection is not None,
        methods=dict(sorted(methods.items(), key=lambda item: item[1].loss)),
        induced=selection.user_attrs.get(INDUCED, {}) if selection else {},
        failures={method: reasons for method, reasons in failures.items() if reasons},
        trials=trials,
    )


def _stamps_of_run(storage: BaseStorage, name: str | None) -> dict[str, dict[str, Any]]:
    runs = stamps_by_run(storage)
    if not runs:
        raise StorageError("the database holds no mcvopt study. Run `mcvopt tune` first.")
    if name is None and len(runs) > 1:
        names = ", ".join(map(repr, runs))
        raise StorageError(f"the database holds several runs ({names}). Choose one with --name.")
    if name is not None and name not in runs:
        raise StorageError(f"the database holds no run named {name!r}.{suggest(name, runs)}")
    return runs[name or next(iter(runs))]


def _source(stamp: dict[str, Any]) -> dict[str, Any]:
    return {"function": stamp["function"], "origin": stamp.get("origin", {})}


def _revision(stamp: dict[str, Any]) -> str | None:
    return _source(stamp)["origin"].get("revision")


def _failures(trials: list[FrozenTrial]) -> list[str]:
    return [
        t.user_attrs[ERROR] for t in trials if t.state == TrialState.FAIL and ERROR in t.user_attrs
    ]


def _method_result(
    scored: FrozenTrial, params: dict[str, Any], trials: list[FrozenTrial], **more: Any
) -> MethodResult:
    if searched := best_trial(trial for trial in trials if trial.params == params):
        default = next((t for t in reversed(trials) if t.user_attrs.get(DEFAULT)), None)
        same_kind = [t for t in trials if t.params.keys() == params.keys()]
        more |= {
            "default_gain": default.user_attrs.get("gain") if default else None,
            "search_gain": searched.user_attrs["gain"],
            "on_bound": _on_bound(searched, same_kind[-1]),
        }
    return MethodResult(
        params=params,
        loss=scored.values[0],
        n_trials=len(trials) or 1,
        details=scored.user_attrs.get(DETAILS, {}),
        **{key: scored.user_attrs[key] for key in ("gain", "gain_se", "shrinkage")},
        **more,
    )


def _on_bound(best: FrozenTrial, latest: FrozenTrial) -> tuple[str, ...]:
    """Parameters on a bound both when the best trial ran and after any widening."""
    then, now = (bounds_reached(best.params, trial.distributions) for trial in (best, latest))
    return tuple(name for name in then if name in now)


def _searched_methods(
    trials: dict[str, list[FrozenTrial]], sources: dict[str, dict[str, Any]]
) -> dict[str, MethodResult]:
    methods = {
        method: _method_result(best, best.params, method_trials, **_source(sources[method]))
        for method, method_trials in trials.items()
        if (best := best_trial(t for t in method_trials if "gain" in t.user_attrs))
    }
    if not methods:
        raise StorageError("the run has no complete trial yet. Continue it with `mcvopt tune`.")
    return methods


def _selected_methods(
    study: optuna.Study, stamp: dict[str, Any], trials: dict[str, list[FrozenTrial]]
) -> tuple[str, tuple[str, ...], dict[str, MethodResult]]:
    scored = scored_finalists(study)
    verdict = decide(scored)
    methods = {
        name: _method_result(
            trial,
            stamp["finalists"][name]["params"],
            trials.get(name, []),
            **_source(stamp["finalists"][name]),
            net_gain=verdict.net_gains[name][0],
            net_gain_se=verdict.net_gains[name][1],
            behind=verdict.behind[name][0],
            behind_se=verdict.behind[name][1],
        )
        for name, trial in scored.items()
    }
    return verdict.winner, verdict.ties, methods
