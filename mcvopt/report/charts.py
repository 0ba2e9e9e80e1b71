"""The parts that every figure shares.

A figure is plotly's JSON as a plain dict. Building one needs no plotly, whose validation would cost
a short run more than all its notes and progress.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from mcvopt.report.escaping import plotly_text

type Spec = dict[str, Any]

# Okabe and Ito's colours, which colour-blind readers can tell apart. Shapes say the same again.
BLUE, ORANGE, SKY, GREEN, PINK, AMBER = (
    *("#0072B2", "#D55E00", "#56B4E9"),
    *("#009E73", "#CC79A7", "#E69F00"),
)
GREY, INK = "#A3A9B0", "#22262B"
SERIES_COLOURS = (ORANGE, BLUE, GREEN, PINK, AMBER, SKY, INK)
SERIES_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "x")


def figure(title: str, traces: list[Spec], *, height: int = 420, **layout: Any) -> Spec:
    """Traces under a title that is already escaped."""
    common = {
        "title": {"text": title, "x": 0.01, "y": 1 - 14 / height, "yanchor": "top"}
        | {"font": {"size": 15}},
        "height": height,
        "font": {"family": "system-ui, sans-serif", "size": 13, "color": INK},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "margin": {"l": 70, "r": 20, "t": 76, "b": 56},
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
        "hovermode": "closest",
    }
    return {"data": traces, "layout": common | layout}


def message_figure(title: str, message: str) -> Spec:
    """A figure that says why it has nothing to show."""
    hidden = {"visible": False}
    words = {"text": message, "xref": "paper", "yref": "paper", "showarrow": False}
    return figure(title, [], xaxis=hidden, yaxis=hidden, annotations=[words])


def legend_beside() -> Spec:
    """The layout for a legend that is too long to go above its figure."""
    return {"legend": {"x": 1.02, "y": 1, "tracegroupgap": 0}, "margin": {"t": 50, "b": 56}}


def axis(title: str = "", **settings: Any) -> Spec:
    return {
        "title": {"text": title, "standoff": 8, "font": {"size": 13}},
        "automargin": True,
        "showline": True,
        "linecolor": GREY,
        "gridcolor": "#ECEEF0",
        "zerolinecolor": GREY,
        **settings,
    }


def named_axis(
    title: str, names: Sequence[object], *, downwards: bool = False, **more: Any
) -> Spec:
    """An axis with a name at each of 0, 1, 2 and so on. Names may repeat, or look like numbers."""
    ends = [-0.5, len(names) - 0.5]
    return axis(
        title,
        tickvals=list(range(len(names))),
        ticktext=[plotly_text(name) for name in names],
        range=ends[::-1] if downwards else ends,
        ticklabeloverflow="allow",
        showgrid=False,
        zeroline=False,
        **more,
    )


def trace(kind: str, hover: Iterable[str] | None = None, **settings: Any) -> Spec:
    """A trace whose points show `hover`, which is already escaped."""
    if hover is None:
        return {"type": kind, "hoverinfo": "skip", **settings}
    return {"type": kind, "hoverinfo": "text", "hovertext": list(hover), **settings}


def error_bars(errors: Iterable[float], colour: str = INK) -> Spec:
    return {"array": list(errors), "color": colour, "thickness": 1.3, "width": 4}


def panel(number: int) -> Spec:
    """The settings that put a trace in a panel, counted from 0."""
    suffix = str(number + 1) if number else ""
    return {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"}


def panel_axes(number: int, x: Spec, y: Spec) -> Spec:
    """The layout's entries for a panel's two axes."""
    names = panel(number)
    return {
        f"xaxis{names['xaxis'][1:]}": {"anchor": names["yaxis"], **x},
        f"yaxis{names['yaxis'][1:]}": {"anchor": names["xaxis"], **y},
    }


def domain(place: int, n_places: int, gap: float) -> list[float]:
    """One of several equal stretches of the page, as fractions."""
    size = (1 - gap * (n_places - 1)) / n_places
    return [round(place * (size + gap), 4), round(min(place * (size + gap) + size, 1), 4)]


def short(values: Iterable[float]) -> list[float | None]:
    """Numbers that keep JSON small and valid."""
    return [float(f"{value:.7g}") if math.isfinite(value) else None for value in values]
