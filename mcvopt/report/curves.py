"""Figures of one method's search: its loss along each parameter, with the ties."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from optuna.distributions import CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState

from mcvopt.report import charts
from mcvopt.report.charts import Spec, axis, figure, named_axis, short, trace
from mcvopt.report.escaping import plotly_text
from mcvopt.report.glossary import describe_parameter
from mcvopt.report.summary import describe_params, describe_value
from mcvopt.search.attributes import CURVE, DEFAULT, GROUPS, STOPPED, TIES, unpack
from mcvopt.search.pruner import best_trial, is_behind, paired_differences
from mcvopt.search.result import RunResult

type _Groups = dict[str, Sequence[FrozenTrial | None]]

_MOST_CURVES, _MOST_NAMED_CURVES, _MOST_POINTS = 30, 4, 300
_LOSS_TITLE = "held-out loss (lower is better)"
_TIE_FILL = "rgba(86, 180, 233, 0.25)"
_MARKERS = {
    "pruned": {"color": charts.GREY, "size": 6, "symbol": "circle-open"},
    "other trials": {"color": charts.GREY, "size": 6},
    "ties": {"color": charts.BLUE, "size": 8},
    "default": {"color": charts.INK, "size": 10, "symbol": "diamond-open"},
    "best": {"color": charts.ORANGE, "size": 13, "symbol": "star"},
}


def search_of(result: RunResult, method: str) -> SearchView:
    """A run's search of one method, around the point that the run chose."""
    trials = result.trials[method]
    params = result.methods[method].params if method in result.methods else None
    return SearchView(method, trials, best_trial(t for t in trials if t.params == params))


class SearchView:
    """One method's trials, seen from the best of them.

    Attributes
    ----------
    path
        The parameter whose values each trial scored all at once; empty if there is none.
    tied
        The trials within one paired standard error of the best, which is among them.
    """

    def __init__(self, name: str, trials: Sequence[FrozenTrial], best: FrozenTrial | None) -> None:
        self.name, self.trials, self.best = name, trials, best
        scored = [t for t in trials if t.state == TrialState.COMPLETE and "gain" in t.user_attrs]
        self.scored = sorted(scored, key=lambda trial: trial.values[0])[:_MOST_POINTS]
        pruned = [t for t in trials if t.state == TrialState.PRUNED and t.value is not None]
        self._pruned = pruned[-_MOST_POINTS:]
        self._drawn = self.scored + self._pruned
        self.tied = [t for t in self.scored if best and (t is best or _ties_with(best, t))]
        self.default = next(
            (trial for trial in scored[::-1] if trial.user_attrs.get(DEFAULT)), None
        )
        stored: str = best.user_attrs.get(TIES, "") if best else ""
        self.path, _, ties = stored.rpartition("=")
        self._path_ties = [int(value) for value in ties.split(",") if value]

    def tied_values(self, parameter: str) -> list[Any]:
        """The values of a parameter that the data cannot tell from the best one."""
        if parameter == self.path:
            return self._path_ties
        return list(dict.fromkeys(t.params[parameter] for t in self.tied if parameter in t.params))

    def describe_ties(self, parameter: str) -> str:
        """The tied values as a range or a list; empty if the best stands alone."""
        values = self.tied_values(parameter)
        if len(values) < 2:
            return ""
        if all(map(_is_number, values)):
            return f"{min(values):.4g} to {max(values):.4g}"
        return ", ".join(map(str, values))

    def parameter_rows(self) -> Sequence[tuple[str, ...]]:
        """The table of parameters as text, headings first."""
        defaults = self.default.params if self.default else {}
        return [("parameter", "default", "best", "ties", "")] + [
            (
                name,
                describe_value(defaults.get(name, "")),
                describe_value(value),
                self.describe_ties(name) or "–",
                describe_parameter(self.name, name),
            )
            for name, value in (self.best.params if self.best else {}).items()
        ]

    def figures(self, most_panels: int = 99) -> dict[str, Spec]:
        """Those of `curves`, `parameters` and `epochs` that this method has; at least one.

        Parameters beyond `most_panels` go into further figures.
        """
        if self.best is None:
            return {"parameters": self._message("No trial is complete yet.")}
        others = [name for name in self.best.params if name != self.path]
        varied = [name for name in others if len({t.params.get(name) for t in self._drawn}) > 1]
        figures = {"curves": self._curves(self.best, self.path, varied)} if self.path else {}
        if (self.best.last_step or 0) > self.best.user_attrs["splits"]:
            figures["epochs"] = self._epochs(self.best)
        shown = varied if varied or figures else others[:1]
        if not shown:
            return figures or {"parameters": self._message("The method has no parameters.")}
        n_figures = math.ceil(len(shown) / most_panels)
        for place in range(n_figures):
            figures[f"parameters{place or ''}"] = self._parameters(
                self.best, shown[place::n_figures]
            )
        return figures

    def _message(self, words: str) -> Spec:
        return charts.message_figure(plotly_text(self.name), words)

    def _curves(self, best: FrozenTrial, path: str, varied: list[str]) -> Spec:
        distinct: dict[str, FrozenTrial] = {}
        for trial in [best, *self.scored]:
            if CURVE in trial.user_attrs and path in trial.params:
                label = describe_params({name: trial.params.get(name) for name in varied})
                distinct.setdefault(label, trial)
        named = 1 < len(distinct) <= _MOST_NAMED_CURVES and max(map(len, distinct)) < 30
        traces = []
        for place, (label, trial) in enumerate(list(distinct.items())[:_MOST_CURVES]):
            values, losses, gains = unpack(trial.user_attrs[CURVE])[:3]
            if STOPPED in trial.user_attrs:  # fewer splits: move it to its paired estimate
                losses = losses + trial.values[0] - np.interp(trial.params[path], values, losses)
            plain = "other trials" if place else "best trial"
            line = {
                "color": charts.SERIES_COLOURS[place] if named or not place else charts.GREY,
                "width": 2.6 if not place else 1.8 if named else 0.8,
                "dash": ("solid", "dash", "dashdot", "dot")[place] if named else "solid",
            }
            traces.append(
                trace(
                    "scatter",
                    name=plotly_text(label) if named else plain,
                    legendgroup=str(place) if named else plain,
                    showlegend=named or place < 2,
                    mode="lines",
                    x=values.astype(int).tolist(),
                    y=short(losses),
                    customdata=np.round(gains, 1).tolist(),
                    meta=plotly_text(label).replace(", ", "<br>"),
                    hoverinfo="all",
                    hovertemplate="%{x}: gain %{customdata}<br>%{meta}<extra></extra>",
                    line=line,
                    legendrank=place,
                )
            )
        traces.reverse()  # the best on top
        traces += self._marks(path, {"default": [self.default], "best": [best]}, number=0)
        return figure(
            plotly_text(f"{self.name}: loss along {path}"),
            traces,
            xaxis=axis(plotly_text(path), zeroline=False),
            yaxis=axis(_LOSS_TITLE),
            shapes=self._tie_band(path),
            **charts.legend_beside(),
        )

    def _tie_band(self, path: str) -> list[Spec]:
        band = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
        band |= {"fillcolor": _TIE_FILL, "line": {"width": 0}, "showlegend": True}
        ties = self.tied_values(path)
        name = f"ties: {self.describe_ties(path)}"
        return [band | {"x0": min(ties), "x1": max(ties), "name": name}] if len(ties) > 1 else []

    def _parameters(self, best: FrozenTrial, names: Sequence[str]) -> Spec:
        n_columns = min(len(names), 2 if len(names) <= 4 else 3)
        n_rows = math.ceil(len(names) / n_columns)
        groups: _Groups = {
            "pruned": self._pruned,
            "other trials": [trial for trial in self.scored if trial not in self.tied],
            "ties": [trial for trial in self.tied if trial is not best],
            "default": [self.default],
            "best": [best],
        }
        traces: list[Spec] = []
        axes: Spec = {}
        for number, name in enumerate(names):
            row, column = divmod(number, n_columns)
            choices = self._choices(name)
            x = axis(plotly_text(name), zeroline=False)
            if choices:
                x = named_axis(plotly_text(name), choices, tickfont={"size": 10})
                x["ticktext"] = [text.replace("_", "_<br>", 1) for text in x["ticktext"]]
            elif getattr(best.distributions[name], "log", False):
                x |= self._log_scale(name)
            x["domain"] = charts.domain(column, n_columns, 0.04)
            y = axis("" if column else "held-out loss")
            y |= {"domain": charts.domain(n_rows - 1 - row, n_rows, 0.5 / n_rows)}
            y |= {"showticklabels": not column} | ({"matches": "y"} if number else {})
            axes |= charts.panel_axes(number, x, y)
            traces += self._marks(name, groups, number, choices)
        title = plotly_text(f"{self.name}: each trial's loss (lower is better)")
        return figure(title, traces, height=120 + 210 * n_rows, **axes)

    def _choices(self, name: str) -> list[Any]:
        """The values tried, if they are names rather than numbers."""
        tried = [trial for trial in self._drawn if name in trial.params]
        values = list(dict.fromkeys(trial.params[name] for trial in tried))
        named = isinstance(tried[0].distributions[name], CategoricalDistribution)
        if not named:
            return []
        return sorted(values) if all(map(_is_number, values)) else sorted(values, key=str)

    def _log_scale(self, name: str) -> Spec:
        """An axis's settings for a log scale; none if the values span too little to need one."""
        values = [trial.params[name] for trial in self._drawn if name in trial.params]
        if max(values) < 6 * min(values):
            return {}
        low, high = math.floor(math.log10(min(values))), math.ceil(math.log10(max(values)))
        steps = (1, 2, 5) if max(values) < 50 * min(values) else (1,)
        ticks = short(step * 10.0**power for power in range(low, high + 1) for step in steps)
        return {"type": "log", "tickvals": ticks, "exponentformat": "e"}

    def _marks(
        self,
        name: str,
        groups: _Groups,
        number: int,
        choices: Sequence[Any] = (),
    ) -> list[Spec]:
        return [
            trace(
                "scatter",
                map(_describe, shown),
                name=group,
                legendgroup=f"marks: {group}",
                showlegend=not number,
                mode="markers",
                x=[choices.index(t.params[name]) if choices else t.params[name] for t in shown],
                y=short(trial.values[0] for trial in shown),
                marker=_MARKERS[group],
                **charts.panel(number),
            )
            for group, trials in groups.items()
            if (shown := [trial for trial in trials if trial and name in trial.params])
        ]

    def _epochs(self, best: FrozenTrial) -> Spec:
        others = [t for t in self.trials if t.intermediate_values and t is not best][-_MOST_CURVES:]
        traces = [
            trace(
                "scatter",
                [_describe(trial)] * len(steps := sorted(trial.intermediate_values)),
                name="other trials" if place else "best trial",
                legendgroup=str(bool(place)),
                showlegend=place < 2,
                mode="lines+markers",
                x=steps,
                y=short(trial.intermediate_values[step] for step in steps),
                line={"color": charts.GREY, "width": 0.8} if place else {"color": charts.ORANGE},
                marker={"size": 5},
                legendrank=place,
            )
            for place, trial in enumerate([best, *others])
        ]
        title = plotly_text(f"{self.name}: loss while training (poor trials stop early)")
        return figure(title, traces[::-1], xaxis=axis("epochs"), yaxis=axis(_LOSS_TITLE))


def _ties_with(best: FrozenTrial, trial: FrozenTrial) -> bool:
    if STOPPED in trial.user_attrs or GROUPS not in trial.user_attrs:
        return False
    return not is_behind(paired_differences(unpack(trial.user_attrs[GROUPS]), best))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _describe(trial: FrozenTrial) -> str:
    gain = f"gain {trial.user_attrs['gain']:z.1f}<br>" if "gain" in trial.user_attrs else ""
    return gain + plotly_text(describe_params(trial.params)).replace(", ", "<br>")
