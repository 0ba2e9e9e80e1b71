"""Keeping each study's note and figures up to date for the stock optuna-dashboard.

They are written as the attributes that the dashboard reads, because importing it for `save_note`
takes a second. Its readers join any number of chunks, so one commit stores a whole text.
"""

import json
import time
from collections.abc import Mapping, Sequence
from typing import Any

import optuna
from optuna.storages import BaseStorage

from mcvopt.report import notes
from mcvopt.report.charts import Spec
from mcvopt.report.comparison import methods_figure, standings_figure
from mcvopt.report.curves import SearchView
from mcvopt.search.method_search import MethodSearch
from mcvopt.search.observer import Observer
from mcvopt.search.result import MethodResult, RunResult
from mcvopt.search.runs import Run
from mcvopt.search.selection import scored_finalists

END_OF_NOTE = "*mcvopt rewrites this note down to here. Anything that you add below is kept.*"
_NOTE_VERSION, _NOTE = "dashboard:note_ver", "dashboard:note_str:"
_FIGURE = "dashboard:plot_data:mcvopt-{}:0"
_DASHBOARD_HEIGHT, _DASHBOARD_PANELS = 450, 4  # what fits on one of its cards


class Annotator(Observer):
    """Annotates a run's studies as they begin, as they end, and every `interval` seconds."""

    def __init__(self, storage: BaseStorage, run: Run, interval: float = 5.0) -> None:
        self.storage, self.run, self.interval = storage, run, interval
        self._stale: dict[str, MethodSearch] = {}
        self._selection: optuna.Study | None = None
        self._study_ids: dict[str, int] = {}
        self._written_at = time.monotonic()

    def started(self, searches: Sequence[MethodSearch]) -> None:
        self._stale = {search.name: search for search in searches}
        self.flush()

    def trial_finished(self, search: MethodSearch) -> None:
        self._stale[search.name] = search
        if self._is_due():
            self.flush()

    def searches_finished(self, searches: Sequence[MethodSearch]) -> None:
        self.flush()

    def flush(self) -> None:
        """Annotate the searches that have new trials."""
        for name, search in self._stale.items():
            view = SearchView(name, search.trials, search.best)
            figures = view.figures(most_panels=_DASHBOARD_PANELS).values()
            self._write(search.study, notes.method_note(self.run, view), list(figures))
        self._stale = {}

    def selecting(self, study: optuna.Study, n_done: int, n_finalists: int) -> None:
        is_new, self._selection = study is not self._selection, study
        if n_done == n_finalists or not (is_new or self._is_due()):
            return
        trials = sorted(scored_finalists(study).items(), key=lambda item: item[1].values[0])
        scored = {
            name: MethodResult(
                params={},
                loss=trial.values[0],
                n_trials=1,
                **{key: trial.user_attrs[key] for key in ("gain", "gain_se", "shrinkage")},
            )
            for name, trial in trials
        }
        note = notes.unfinished_selection_note(self.run, scored, n_finalists)
        self._write(study, note, [standings_figure(scored, self.run.identity["loss"], None)])

    def concluded(self, result: RunResult) -> None:
        if self._selection is not None:
            self._write(self._selection, notes.selection_note(result), [methods_figure(result)])

    def _is_due(self) -> bool:
        return time.monotonic() - self._written_at >= self.interval

    def _write(self, study: optuna.Study, note: str, figures: Sequence[Spec]) -> None:
        if study.study_name not in self._study_ids:
            study.set_metric_names([f"held-out {self.run.identity['loss']} loss"])
            self._study_ids[study.study_name] = self.storage.get_study_id_from_name(
                study.study_name
            )
        study_id = self._study_ids[study.study_name]
        stored = self.storage.get_study_system_attrs(study_id)
        wanted = _note_attributes(stored, note)
        for place, figure in enumerate(figures):
            fitted = {**figure, "layout": figure["layout"] | {"height": _DASHBOARD_HEIGHT}}
            wanted[_FIGURE.format(place)] = json.dumps(fitted, separators=(",", ":"))
        for key, value in wanted.items():
            if stored.get(key) != value:
                self.storage.set_study_system_attr(study_id, key, value)
        self._written_at = time.monotonic()


def _note_attributes(stored: Mapping[str, Any], note: str) -> dict[str, Any]:
    """The attributes that replace mcvopt's part of a note; none if the user has removed it."""
    keys = [f"{_NOTE}{place}" for place in range(sum(key.startswith(_NOTE) for key in stored))]
    earlier = "".join(stored[key] for key in keys)
    _, found, users_part = earlier.partition(f"\n{END_OF_NOTE}")
    if earlier and not found:
        return {}
    chunks = {f"{_NOTE}0": f"{note}\n\n{END_OF_NOTE}{users_part}"} | dict.fromkeys(keys[1:], "")
    # The version stays, so that a user who is typing during a run can still save.
    return {**chunks, _NOTE_VERSION: stored.get(_NOTE_VERSION, 1)}
