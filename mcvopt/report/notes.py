"""The Markdown notes that explain each study in the dashboard."""

from collections.abc import Mapping, Sequence

from mcvopt.report.curves import SearchView
from mcvopt.report.escaping import markdown_text
from mcvopt.report.glossary import describe_method
from mcvopt.report.summary import (
    answer_of,
    checks_of,
    comparison_rows,
    describe_data,
    describe_params,
    gain_unit,
    legend_of,
    warnings_of,
)
from mcvopt.search.result import MethodResult, RunResult
from mcvopt.search.runs import Run

_SELECTION = (
    "Each trial here is one method at its best parameters, scored on new splits that all share. "
    "Among methods within one paired standard error of the lowest loss, the simplest wins. A run "
    "that is continued can have several selections: the one with the highest number counts."
)


def method_note(run: Run, view: SearchView) -> str:
    """What a method's study is, and where its search stands."""
    name, best = markdown_text(view.name), view.best
    blocks = [f"## Tuning {name}", describe_method(view.name), _subject(run)]
    if best is None:
        blocks.append("No trial is complete yet.")
    else:
        gain, error = best.user_attrs["gain"], best.user_attrs["gain_se"]
        standing = f"**Best of {len(view.trials)} trials: a gain of {gain:z.1f} ± {error:.1f}.**"
        if default := view.default:
            standing += f" The default setting gains {default.user_attrs['gain']:z.1f}."
        blocks += [standing, _table(view.parameter_rows())]
    blocks.append(
        "Each trial fits the method to part of the counts, and its loss says how badly that fit "
        "predicts the rest. Ties are within one paired standard error of the best. The methods are "
        "compared in the run's selection study."
    )
    return "\n\n".join(filter(None, [*blocks, _columns(run)]))


def unfinished_selection_note(run: Run, scored: Mapping[str, MethodResult], n_methods: int) -> str:
    """A selection that is under way."""
    standing = f"**{len(scored)} of {n_methods} methods are scored; there is no winner yet.**"
    return "\n\n".join(["## Choosing a method", _subject(run), standing, _SELECTION, _columns(run)])


def selection_note(result: RunResult) -> str:
    """The answer, with the table and the warnings behind it."""
    params = result.methods[result.winner].params
    remarks = [*checks_of(result), *warnings_of(result)]
    blocks = [
        "## Choosing a method",
        f"**{markdown_text(answer_of(result))}**",
        markdown_text(describe_method(result.winner)),
        markdown_text(f"Its parameters: {describe_params(params)}.") if params else "",
        _subject(result.run),
        _table(comparison_rows(result)),
        legend_of(result),
        "\n".join(f"- {markdown_text(remark)}" for remark in remarks),
        _SELECTION,
        _columns(result.run),
    ]
    return "\n\n".join(filter(None, blocks))


def _subject(run: Run) -> str:
    return markdown_text(f"Run {run.name}, on {describe_data(run)}")


def _columns(run: Run) -> str:
    return (
        "The figures are on the History page. The sortable table is under Smart Selection:\n\n"
        f"- `gain`: the improvement on the gene means, in {gain_unit(run.identity['loss'])}; "
        "higher is better.\n"
        "- `gain_se`: its standard error over groups of cells.\n"
        "- `seconds`: the time that the trial took.\n"
        "- `shrinkage`: the share of the gene means that is mixed into the prediction."
    )


def _table(rows: Sequence[Sequence[str]]) -> str:
    # The dashboard does not style tables, so the cells bring their own spacing.
    lines = ["| " + " | ".join(f"{markdown_text(c)}&emsp;" for c in row) + " |" for row in rows]
    return "\n".join([lines[0], "|" + " :-- |" * len(rows[0]), *lines[1:]])
