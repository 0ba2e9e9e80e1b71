"""The figures of the report and the dashboard, as plotly figures.

Each function takes what `mcvopt.tune` returned, or its database. A figure shows itself in a
notebook; ``figure.write_html`` saves it.
"""

from typing import Any, Literal

from plotly.graph_objects import Figure

from mcvopt.api.denoising import dataset_as_tuned
from mcvopt.api.report import Genes, draw_markers
from mcvopt.api.result import Result, as_result
from mcvopt.errors import InputError
from mcvopt.report import comparison
from mcvopt.report.charts import Spec
from mcvopt.report.curves import search_of
from mcvopt.search.config import Config, suggest
from mcvopt.search.storage import Location

__all__ = ["blend", "curves", "epochs", "gain", "markers", "methods", "parameters", "tuning"]


def methods(result: Result | Location) -> Figure:
    """Each method's gain, and its paired distance from the best, with standard errors."""
    return _figure(comparison.methods_figure(as_result(result)))


def tuning(result: Result | Location) -> Figure:
    """Each method's gain at its default and at its best parameters."""
    return _figure(comparison.tuning_figure(as_result(result)))


def curves(result: Result | Location, method: str) -> Figure:
    """The loss along a method's rank or number of steps, with the values that tie."""
    return _of_search(as_result(result), method, "curves")


def parameters(result: Result | Location, method: str) -> Figure:
    """Each trial's loss against each of a method's other parameters, with the trials that tie."""
    return _of_search(as_result(result), method, "parameters")


def epochs(result: Result | Location, method: str = "autoencoder") -> Figure:
    """Each trial's loss while it trained."""
    return _of_search(as_result(result), method, "epochs")


def gain(
    result: Result | Location, by: Literal["expression", "depth", "batch"] = "expression"
) -> Figure:
    """Each method's gain within groups of genes or of cells."""
    if by not in comparison.BREAKDOWNS:
        raise InputError(f"by = {by!r} cannot be used.{suggest(str(by), comparison.BREAKDOWNS)}")
    if figure := comparison.breakdown_figure(as_result(result), by):
        return _figure(figure)
    needs = "a finished run" + " that was given `batch`" * (by == "batch")
    raise InputError(f"the run has no gain by {by}: that needs {needs}.")


def blend(result: Result | Location) -> Figure:
    """The weights of a blend's members, and the share of its gain from each cell's own counts."""
    if figure := comparison.blend_figure(as_result(result)):
        return _figure(figure)
    raise InputError("the run has no blend. Add blend to its methods.")


def markers(
    result: Result | Location, adata: Any, genes: Genes = None, *, method: str | None = None
) -> Figure:
    """Heat maps of some genes before and after denoising.

    Parameters
    ----------
    adata
        The counts that were tuned on. The method is refitted, unless `mcvopt.denoise` has written
        its values there.
    genes
        Names of genes. By default, those that mark clusters of cells.
    method
        Another of the run's methods to use instead of the winner.
    """
    result = as_result(result)
    return _figure(draw_markers(result, dataset_as_tuned(adata, result), genes, Config(), method))


def _of_search(result: Result, method: str, kind: str) -> Figure:
    if method not in result.trials:
        raise InputError(f"the run has no search of {method!r}.{suggest(method, result.trials)}")
    figures = search_of(result, method).figures()
    if kind not in figures:
        others = " or ".join(f"plot.{other}" for other in figures)
        raise InputError(f"the search of {method} has no {kind} to draw. Use {others}.")
    return _figure(figures[kind])


def _figure(spec: Spec) -> Figure:
    return Figure(data=spec["data"], layout=spec["layout"] | {"template": "none"})
