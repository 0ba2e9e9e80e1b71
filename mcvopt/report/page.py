"""A run as HTML: the report, and the summary that a notebook shows."""

from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from mcvopt.report import comparison, summary
from mcvopt.report.charts import Spec
from mcvopt.report.curves import search_of
from mcvopt.report.glossary import describe_method
from mcvopt.report.write_up import write_up
from mcvopt.search.result import RunResult

_TEMPLATES = Environment(
    loader=PackageLoader("mcvopt.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["about"] = describe_method
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def notebook_html(result: RunResult) -> str:
    """The answer, the table and the warnings, with no script."""
    return _TEMPLATES.get_template("notebook.html").render(_overview(result))


def report_html(result: RunResult, markers: Spec | None = None) -> str:
    """A whole page that holds all that it needs, plotly's script included."""
    paragraph, references = write_up(result)
    searched = dict.fromkeys([*result.methods, *result.trials])
    breakdowns = (comparison.breakdown_figure(result, by) for by in comparison.BREAKDOWNS)
    return _TEMPLATES.get_template("report.html").render(
        _overview(result),
        methods_figure=comparison.methods_figure(result),
        tuning_figure=comparison.tuning_figure(result),
        blend_figure=None
        if summary.found_no_structure(result)
        else comparison.blend_figure(result),
        searches=[search_of(result, name) for name in searched if result.trials.get(name)],
        breakdowns=list(filter(None, breakdowns)),
        markers=markers,
        paragraph=paragraph,
        references=references,
        plotly_script=files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8"),
    )


def _overview(result: RunResult) -> dict[str, Any]:
    return {
        "result": result,
        "answer": summary.answer_of(result),
        "subject": summary.describe_data(result.run),
        "settings": summary.describe_params(result.methods[result.winner].params),
        "unit": summary.gain_unit(result.protocol.loss),
        "rows": summary.comparison_rows(result),
        "legend": summary.legend_of(result),
        "checks": summary.checks_of(result),
        "warnings": summary.warnings_of(result),
    }
