"""Marker genes before and after denoising, as two heat maps of the same cells."""

from collections.abc import Sequence

import numpy as np
from scipy.cluster import hierarchy

from mcvopt.counts import Counts
from mcvopt.denoisers.base import Input
from mcvopt.denoisers.components import components
from mcvopt.modelled import Modelled
from mcvopt.report import charts
from mcvopt.report.charts import Spec, axis, figure, named_axis, trace
from mcvopt.report.escaping import plotly_text

MOST_GENES = 60
_MOST_CELLS, _N_COMPONENTS, _N_CLUSTERS, _MARKERS_EACH = 800, 15, 6, 3
_BLUES = [[0, "#F7FBFF"], [0.35, "#9ECAE1"], [0.7, "#2171B5"], [1, "#08204B"]]


def arrange(modelled: Modelled, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A sample of cells with similar ones side by side, and the genes that mark their clusters.

    Both come from the counts alone, so that they favour no denoiser.
    """
    rng = np.random.default_rng(seed)
    cells = np.sort(rng.permutation(modelled.cells)[:_MOST_CELLS])
    counts = modelled.counts(cells)
    rank = min(_N_COMPONENTS, *counts.shape)
    tree = hierarchy.ward(components(Input(counts), "log1p", rank).scores[:, :rank])
    order = hierarchy.leaves_list(tree)
    clusters = hierarchy.fcluster(tree, _N_CLUSTERS, "maxclust")
    genes: list[int] = []
    for cluster in dict.fromkeys(clusters[order]):
        ranked = np.argsort(-_enrichment(counts, clusters == cluster), kind="stable")
        genes += [g for g in ranked[: len(genes) + _MARKERS_EACH] if g not in genes][:_MARKERS_EACH]
    return cells[order], modelled.genes[genes]


def _enrichment(counts: Counts, inside: np.ndarray) -> np.ndarray:
    """Each gene's log fold change in some cells, times the share of them in which it is seen."""
    expected = counts.depths[inside].sum() / counts.depths.sum()
    within = counts.matrix.T @ inside.astype(float)
    rates = (within + 1) / expected, (counts.totals - within + 1) / max(1 - expected, 1e-9)
    seen = (counts.matrix > 0).T @ inside.astype(float) / inside.sum()
    return seen * np.log(rates[0] / rates[1])


def markers_figure(
    names: Sequence[str], *, raw: np.ndarray, denoised: np.ndarray, depths: np.ndarray, method: str
) -> Spec:
    """Two matrices of cells × genes, on one colour scale a gene, after evening out depths."""
    sizes = (depths / np.median(depths))[:, None]
    levels = np.log1p([raw / sizes, denoised / sizes])
    tops = np.quantile(levels, 0.99, axis=1).max(axis=0)
    percents = np.minimum(100 * levels / np.where(tops > 0, tops, np.inf), 100).round().astype(int)
    titles = "before: the counts", f"after: denoised by {plotly_text(method)}"
    traces, headings = [], []
    axes: Spec = {}
    for place, title in enumerate(titles):
        x = axis("cells, similar ones side by side", showticklabels=False, zeroline=False, ticks="")
        x["domain"] = charts.domain(place, 2, 0.02)
        y = named_axis("" if place else "gene", names, downwards=True, showticklabels=not place)
        y["ticks"] = ""
        axes |= charts.panel_axes(place, x, y)
        z = percents[place].T.tolist()
        traces.append(trace("heatmap", z=z, coloraxis="coloraxis", **charts.panel(place)))
        headings.append(
            {"text": title, "showarrow": False, "xref": "paper", "yref": "paper"}
            | {"x": sum(x["domain"]) / 2, "xanchor": "center", "y": 1, "yanchor": "bottom"}
        )
    bar = {"text": "log expression, % of the gene's top", "side": "right"}
    return figure(
        f"Marker genes in {len(depths):,} cells",
        traces,
        height=max(150 + 20 * len(names), 380),
        annotations=headings,
        coloraxis={"colorscale": _BLUES, "cmin": 0, "cmax": 100}
        | {"colorbar": {"title": bar, "thickness": 12, "outlinewidth": 0}},
        **axes,
    )
