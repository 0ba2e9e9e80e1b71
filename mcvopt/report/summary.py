"""A run in words and one table, for a reader who is not a statistician."""

import textwrap
from collections import Counter
from collections.abc import Mapping
from typing import Any

from mcvopt.search.result import RunResult
from mcvopt.search.runs import Run
from mcvopt.search.verdict import NULL_METHOD

_WIDTH = 100


def found_no_structure(result: RunResult) -> bool:
    """Whether the selection chose the null model."""
    return result.selected and result.winner == NULL_METHOD


def has_net_gains(result: RunResult) -> bool:
    """Whether the selection's gains have a second form, less what duplicated molecules explain."""
    return result.selected and bool(result.run.data["duplication"])


def answer_of(result: RunResult) -> str:
    """The result in a sentence or two."""
    winner = result.methods[result.winner]
    if found_no_structure(result):
        return (
            "No structure was found: no method predicts held-out molecules clearly better than the "
            "gene means do. The answer is the null model (mean), cell depth × gene share."
        )
    ties = f" It ties with {', '.join(result.ties)}, and is the simplest." if result.ties else ""
    net = f", or {winner.net_gain:.1f} net of duplicates" if has_net_gains(result) else ""
    return (
        f"The {'winner' if result.selected else 'best so far'} is {result.winner}, with a gain of "
        f"{winner.gain:.1f} ± {winner.gain_se:.1f} over the gene means{net}.{ties}"
    )


def gain_unit(loss: str) -> str:
    """What a gain measures under a loss."""
    unit = "thousandths of squared error" if loss == "mse" else "millinats"
    return f"{unit} per held-out molecule"


def warnings_of(result: RunResult) -> list[str]:
    """All that qualifies the answer."""
    data, found = result.run.data, list(result.run.data["notes"])
    if not result.selected:
        found.append(
            "No selection has been made, so the methods are not yet compared on new splits."
        )
    for name, method in result.methods.items():
        found += [
            f"{name}'s best {parameter} ({method.params[parameter]:.4g}) is at the end of its "
            "range; a wider range in a configuration may do better."
            for parameter in method.on_bound
            if not found_no_structure(result)
        ]
    for name, reasons in result.failures.items():
        commonest = "; or ".join(reason for reason, _ in Counter(reasons).most_common(3))
        found.append(f"{name} failed in {len(reasons)} trial(s): {commonest}")
    if note := outside_note(result):
        found.append(note)
    if result.winner == "raw":
        found.append("No denoiser beat the counts themselves. Check that these are UMI counts.")
    if result.protocol.hold_out == "entries":
        found.append(
            "These gains are on masked entries: do not compare them with gains on molecules."
        )
    elif data["duplication"]:
        found.append(
            f"About {data['duplication']:.0%} of the molecules look counted twice, which lets a "
            "cell's own noise predict its held-out molecules. Every choice discounts them. The "
            '"final" gains, and those by expression, depth and batch, do not.'
        )
    if data["searched_cells"] == result.protocol.search_cells < data["cells"]:
        found.append(
            f"The gains are those of a sample of {data['searched_cells']:,} cells. The output is "
            "fitted on all cells."
        )
    return found


def outside_note(result: RunResult) -> str:
    """What gets written when the winner is a tool that mcvopt cannot run; otherwise empty."""
    if not result.methods[result.winner].is_outside:
        return ""
    return (
        f"The winner, {result.winner}, ran outside mcvopt: run it on all the counts yourself. "
        f"mcvopt denoises with {result.runnable_winner}, the best method that it can run."
    )


def describe_params(params: Mapping[str, Any]) -> str:
    """``name=value`` pairs; for a method built from others, their names."""
    return ", ".join(
        name if isinstance(value, Mapping) else f"{name}={describe_value(value)}"
        for name, value in params.items()
    )


def describe_value(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def describe_data(run: Run) -> str:
    """The counts, and how they are scored."""
    data, loss, n_splits = run.data, run.identity["loss"], run.identity["splits"]
    return (
        f"{data['name']}: {data['cells']:,} cells × {data['genes']:,} genes "
        f"({data['modelled_genes']:,} modelled); {loss} loss, "
        f"{n_splits} split{'s' * (n_splits > 1)}."
    )


def summary_of(result: RunResult) -> str:
    """The answer, the methods compared, their parameters, checks and warnings, as plain text."""
    paragraphs = [describe_data(result.run), answer_of(result)]
    settings = [
        f"{name}: {describe_params({**method.params, 'shrinkage': method.shrinkage})}"
        for name, method in result.methods.items()
        if method.params
    ]
    closing = [*checks_of(result), *(f"Note: {warning}" for warning in warnings_of(result))]
    blocks = [
        _wrap(paragraphs),
        _table(result),
        _wrap([legend_of(result)], ""),
        _wrap(settings),
        _wrap(closing),
    ]
    return "\n\n".join(filter(None, blocks))


def legend_of(result: RunResult) -> str:
    """How to read the table of methods."""
    net = ' "net" is "final" less what duplicated molecules explain.' * has_net_gains(result)
    return (
        f"Gain: the improvement on the gene means, in {gain_unit(result.protocol.loss)}; "
        'higher is better. "default" and "tuned" are from the search, "final" from new splits. '
        '"behind" compares losses, which also count errors in the total of a cell.'
    ) + net


def checks_of(result: RunResult) -> list[str]:
    """What was measured about the winner, beyond its gain."""
    if found_no_structure(result):
        return []
    checks, induced = [], result.induced
    details = result.methods[result.winner].details
    if induced:
        checks.append(
            f"Induced correlation: {induced['genes']} genes replaced by pure noise correlate at a "
            f"median |r| of {induced['correlation']:.2f} after denoising "
            f"({induced['raw_correlation']:.2f} before), and vary by {induced['variation']:.0%} of "
            f"their mean ({induced['raw_variation']:.0%} before). Do not test on denoised values."
        )
    if batches := details.get("by_batch"):
        gains = (f"{row['label']}: {row['gain']:.1f} ± {row['gain_se']:.1f}" for row in batches)
        checks.append(f"Gain by batch: {'; '.join(gains)}.")
    if pull := details.get("pull_by_expression"):
        shares = (f"{row['label']}: {row['share']:.0%}" for row in pull)
        checks.append(
            f"Share of the gain from each cell's own counts, by mean count: {'; '.join(shares)}."
        )
    return checks


def _wrap(paragraphs: list[str], indent: str = "  ") -> str:
    return "\n".join(textwrap.fill(text, _WIDTH, subsequent_indent=indent) for text in paragraphs)


def comparison_rows(result: RunResult) -> list[tuple[str, ...]]:
    """The table of methods as text, headings first."""

    def number(value: float | None, error: float | None = None) -> str:
        text = "" if value is None else f"{value:z.1f}"
        return text if error is None else f"{text} ± {error:.1f}"

    leader = "winner" if result.selected else "best so far"
    rows: list[tuple[str, ...]] = [
        ("method", "trials", "default", "tuned", "final", "net", "behind the best", "")
    ]
    for name, method in result.methods.items():
        rows.append(
            (
                name,
                str(method.n_trials),
                number(method.default_gain),
                number(method.search_gain),
                number(method.gain, method.gain_se) if result.selected else "",
                number(method.net_gain),
                number(method.behind, method.behind_se) if method.behind else "",
                leader if name == result.winner else "tie" * (name in result.ties),
            )
        )
    net = rows[0].index("net")
    return rows if has_net_gains(result) else [row[:net] + row[net + 1 :] for row in rows]


def _table(result: RunResult) -> str:
    rows = comparison_rows(result)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]
        ).rstrip()
        for row in rows
    )
