"""Figures that compare the methods."""

from collections.abc import Mapping, Sequence

from mcvopt.report import charts
from mcvopt.report.charts import Spec, axis, error_bars, figure, named_axis, trace
from mcvopt.report.escaping import plotly_text
from mcvopt.report.summary import gain_unit, has_net_gains
from mcvopt.search.result import MethodResult, RunResult

BREAKDOWNS = {
    "expression": ("Gain by expression", "genes, by mean count in a cell", "genes"),
    "depth": ("Gain by depth", "cells, by molecules in the cell", "cells"),
    "batch": ("Gain by batch", "batch", "cells"),
}
_BASELINES = {"mean": "mean (no structure)", "raw": "raw (own counts)"}


def gain_axis(loss: str, *, net: bool = False, **settings: object) -> Spec:
    name = "gain net of duplicates" if net else "gain"
    return axis(_with_remark(f"{name} (higher is better)", gain_unit(loss)), **settings)


def _with_remark(title: str, remark: str) -> str:
    return f'{title}<br><span style="font-size:11px">{remark}</span>'


def methods_figure(result: RunResult) -> Spec:
    """A run's methods, best first, by the gain on which they were judged."""
    winner, net = result.winner if result.selected else None, has_net_gains(result)
    return standings_figure(result.methods, result.protocol.loss, winner, result.ties, net=net)


def standings_figure(
    methods: Mapping[str, MethodResult],
    loss: str,
    winner: str | None,
    ties: Sequence[str] = (),
    *,
    net: bool = False,
) -> Spec:
    """Each method's gain and, once there is a winner, its paired distance from the best."""
    roles = {name: "tie" * (name in ties) for name in methods} | {winner: "winner"}
    labels = [f"{n} ({roles[n]})" if roles[n] else _BASELINES.get(n, n) for n in methods]
    palette = {"winner": charts.ORANGE, "tie": charts.BLUE, "": charts.GREY}
    colours = [palette[roles[name]] if winner else charts.SKY for name in methods]
    rows = list(range(len(methods)))

    def hover(values: Sequence[tuple[float, float]]) -> list[str]:
        pairs = zip(methods, values, strict=True)
        return [f"{plotly_text(name)}: {value:z.1f} ± {se:.1f}" for name, (value, se) in pairs]

    gains = [
        (m.net_gain or 0.0, m.net_gain_se or 0.0) if net else (m.gain, m.gain_se)
        for m in methods.values()
    ]
    bars = trace(
        "bar",
        hover(gains),
        orientation="h",
        x=[gain for gain, _ in gains],
        y=rows,
        error_x=error_bars(error for _, error in gains),
        marker={"color": colours},
        width=0.62,
    )
    names = named_axis("method", labels, downwards=True)
    size: Spec = {"height": min(190 + 42 * len(rows), 450), "showlegend": False}
    size["margin"] = {"l": 70, "r": 20, "t": 50, "b": 70}
    if winner is None:
        return figure("The methods so far", [bars], xaxis=gain_axis(loss), yaxis=names, **size)
    behind = [(method.behind or 0.0, method.behind_se or 0.0) for method in methods.values()]
    points = trace(
        "scatter",
        hover(behind),
        mode="markers+text",
        text=[f"{gap:z.1f} ± {error:.1f}" if gap else "best" for gap, error in behind],
        textposition="top center",
        textfont={"size": 11},
        cliponaxis=False,
        x=[gap for gap, _ in behind],
        y=rows,
        error_x=error_bars(error for _, error in behind),
        marker={"color": colours, "size": 7},
        **charts.panel(1),
    )
    paired = axis(_with_remark("behind the best", "paired, on the same cells"))
    return figure(
        "The methods on new splits (± 1 standard error)",
        [bars, points],
        **charts.panel_axes(0, gain_axis(loss, net=net, domain=[0, 0.5]), names),
        **charts.panel_axes(
            1,
            paired | {"domain": [0.56, 1]},
            {**names, "title": {}, "showticklabels": False, "showline": False, "showgrid": True},
        ),
        **size,
    )


def tuning_figure(result: RunResult) -> Spec:
    """Each searched method at its published default and at its best parameters."""
    title = "Default against tuned"
    searched = {name: m for name, m in result.methods.items() if m.search_gain is not None}
    if not searched:
        return charts.message_figure(title, "No method of this run has parameters to tune.")
    series = {
        "default": (charts.GREY, [method.default_gain for method in searched.values()]),
        "tuned": (charts.BLUE, [method.search_gain for method in searched.values()]),
    }
    bars = [
        trace(
            "bar",
            name=name,
            orientation="h",
            x=gains,
            y=list(range(len(gains))),
            text=["" if gain is None else f"{gain:z.1f}" for gain in gains],
            textposition="outside",
            cliponaxis=False,
            marker={"color": colour},
        )
        for name, (colour, gains) in series.items()
    ]
    return figure(
        title,
        bars,
        height=190 + 56 * len(searched),
        xaxis=gain_axis(result.protocol.loss),
        yaxis=named_axis("method", list(searched), downwards=True),
    )


def breakdown_figure(result: RunResult, by: str) -> Spec | None:
    """The gain within groups of genes or cells; `by` is a key of `BREAKDOWNS`."""
    title, axis_title, members = BREAKDOWNS[by]
    tables = {
        name: method.details[f"by_{by}"]
        for name in dict.fromkeys([result.winner, *result.methods])
        if (method := result.methods[name]).details.get(f"by_{by}")
        and (name == result.winner or name not in _BASELINES)
    }
    if not tables:
        return None
    traces = []
    for place, (name, rows) in enumerate(tables.items()):
        style = place % len(charts.SERIES_COLOURS)
        colour, offset = charts.SERIES_COLOURS[style], 0.4 * ((place + 0.5) / len(tables) - 0.5)
        traces.append(
            trace(
                "scatter",
                (
                    plotly_text(
                        f"{name}: {row['gain']:z.1f} ± {row['gain_se']:.1f} "
                        f"in {row['size']:,} {members}"
                    )
                    for row in rows
                ),
                name=plotly_text(name),
                mode="markers" if by == "batch" else "lines+markers",
                x=[index + offset for index in range(len(rows))],
                y=[row["gain"] for row in rows],
                error_y=error_bars((row["gain_se"] for row in rows), colour),
                marker={"color": colour, "symbol": charts.SERIES_SYMBOLS[style], "size": 8},
                line={"color": colour, "width": 1.3},
            )
        )
    return figure(
        title,
        traces,
        showlegend=True,
        height=380,
        xaxis=named_axis(axis_title, [row["label"] for row in rows]),
        yaxis=gain_axis(result.protocol.loss, rangemode="tozero"),
        **charts.legend_beside(),
    )


def blend_figure(result: RunResult) -> Spec | None:
    """What a blend is made of, and how much it owes to each cell's own counts."""
    details = next(
        (m.details for m in result.methods.values() if "member_weights" in m.details), {}
    )
    if not details:
        return None
    pull = {row["label"]: row["share"] for row in details.get("pull_by_expression", [])}
    parts = [("member", "weight in the blend", details["member_weights"])]
    if pull:
        parts.append((BREAKDOWNS["expression"][1], "gain from a cell's own counts", pull))
    traces = []
    axes: Spec = {}
    for place, (x_title, y_title, shares) in enumerate(parts):
        traces.append(
            trace(
                "bar",
                x=list(range(len(shares))),
                y=list(shares.values()),
                text=[f"{share:z.0%}" for share in shares.values()],
                textposition="outside",
                cliponaxis=False,
                marker={"color": charts.BLUE},
                **charts.panel(place),
            )
        )
        axes |= charts.panel_axes(
            place,
            named_axis(x_title, list(shares), domain=charts.domain(place, len(parts), 0.14)),
            axis(y_title, tickformat=".0%"),
        )
    return figure("Inside the blend", traces, height=380, showlegend=False, **axes)
