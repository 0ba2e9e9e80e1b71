"""Keeping each study's note and figures up to date for the stock optuna-dashboard.

They are written as the attributes that the dashboard reads, because importing it for `save_note`
takes a second. Its readers join any number of chunks, so one commit stores a whole text.
"""

import json
import time
from collections.abc import Mapping, Sequence

import optuna
from optuna.storages import BaseStorage

from mcvopt.report import notes
from mcvopt.report.charts import Spec
from mcvopt.report.comparison import methods_figure, standings_figure
from mcvopt.report.curves import SearchView
from mcvopt.report.summary import describe_method
from mcvopt.search.method_search import MethodSearch
from mcvopt.search.observer import Observer
from mcvopt.search.result import MethodResult, read_result
from mcvopt.search.runs import Run
from mcvopt.search.selection import scored_finalists

END_OF_NOTE = "*mcvopt rewrites this note down to here. Anything that you add below is kept.*"
_NOTE_VERSION, _NOTE = "dashboard:note_ver", "dashboard:note_str:"
_FIGURE = "dashboard:plot_data:mcvopt-{}:0"
_DASHBOARD_HEIGHT = 450


class Annotator(Observer):
    """Annotates a run's studies as they begin, as they end, and every `interval` seconds."""

    def __init__(self, storage: BaseStorage, run: Run, interval: float = 3.0) -> None:
        self.storage, self.run, self.interval = storage, run, interval
        self._stale: dict[str, MethodSearch] = {}
        self._selection: str | None = None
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
            note = notes.method_note(self.run, view, describe_method(name))
            self._write(search.study, note, list(view.figures().values()))
        self._stale = {}

    def selecting(self, study: optuna.Study, n_done: int, n_finalists: int) -> None:
        if n_done == n_finalists or (study.study_name == self._selection and not self._is_due()):
            return
        self._selection = study.study_name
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

    def selection_finished(self, study: optuna.Study) -> None:
        result = read_result(self.storage, self.run.name)
        self._write(study, notes.selection_note(result), [methods_figure(result)])

    def _is_due(self) -> bool:
        return time.monotonic() - self._written_at >= self.interval

    def _write(self, study: optuna.Study, note: str, figures: Sequence[Spec]) -> None:
        study_id = self.storage.get_study_id_from_name(study.study_name)
        stored = self.storage.get_study_system_attrs(study_id)
        if study.metric_names is None:
            study.set_metric_names([f"held-out {self.run.identity['loss']} loss"])
        wanted = _note_attributes(stored, note)
        for place, figure in enumerate(figures):
            fitted = {**figure, "layout": figure["layout"] | {"height": _DASHBOARD_HEIGHT}}
            wanted[_FIGURE.format(place)] = json.dumps(fitted, separators=(",", ":"))
        for key, value in wanted.items():
            if stored.get(key) != value:
                self.storage.set_study_system_attr(study_id, key, value)
        self._written_at = time.monotonic()


def _note_attributes(stored: Mapping[str, object], note: str) -> dict[str, object]:
    """The attributes that replace mcvopt's part of a note; none if the user has removed it."""
    keys = [f"{_NOTE}{place}" for place in range(sum(key.startswith(_NOTE) for key in stored))]
    earlier = "".join(str(stored[key]) for key in keys)
    _, found, users_part = earlier.partition(f"\n{END_OF_NOTE}")
    body = f"{note}\n\n{END_OF_NOTE}{users_part}"
    if body == earlier or (earlier and not found):
        return {}
    version = int(str(stored.get(_NOTE_VERSION, 0))) + 1
    return {f"{_NOTE}0": body} | dict.fromkeys(keys[1:], "") | {_NOTE_VERSION: version}
