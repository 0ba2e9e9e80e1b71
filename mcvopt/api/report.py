"""Writing the report, and drawing marker genes from the counts."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mcvopt.api.denoising import dataset_as_tuned, denoise_dataset, output_settings
from mcvopt.api.inputs import modelled_part
from mcvopt.api.result import Result, as_result
from mcvopt.errors import InputError
from mcvopt.io import Dataset, atomic_path, dense_layers, resolve_genes
from mcvopt.report.charts import Spec
from mcvopt.report.page import report_html
from mcvopt.search.config import Config, suggest
from mcvopt.search.refit import LAYER
from mcvopt.search.storage import Location

type Genes = str | Iterable[str] | None


def write_report(
    result: Result | Location, path: str | Path, *, adata: Any = None, genes: Genes = None
) -> None:
    """Write a run, finished or not, as one HTML file that works offline.

    Parameters
    ----------
    result
        What `tune` returned, or its database.
    path
        The file to write, ending in ``.html``.
    adata
        The counts that were tuned on, to show marker genes. The winner is refitted, unless
        `mcvopt.denoise` has written its values there.
    genes
        The genes to show. By default, those that mark clusters of cells.
    """
    result = as_result(result)
    dataset = None if adata is None else dataset_as_tuned(adata, result)
    write_dataset_report(result, Path(path), dataset, genes, Config())


def write_dataset_report(
    result: Result, path: Path, dataset: Dataset | None, genes: Genes, config: Config
) -> None:
    """`write_report` for counts that have been read."""
    path = path.expanduser()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"cannot write the report to {path}: give a file that ends in .html.")
    if genes is not None and dataset is None:
        raise InputError("genes can be shown only with the counts. Add --counts, or `adata`.")
    with atomic_path(path) as staged:
        markers = None if dataset is None else draw_markers(result, dataset, genes, config)
        staged.write_text(report_html(result, markers), "utf-8", "replace")


def draw_markers(
    result: Result, dataset: Dataset, genes: Genes, config: Config, method: str | None = None
) -> Spec:
    """Set some genes' values from a method, by default the winner, beside their counts."""
    from mcvopt.report.markers import MOST_GENES, arrange, markers_figure

    chosen = resolve_genes(dataset, genes)
    if chosen is not None and len(chosen) > MOST_GENES:
        raise InputError(f"{len(chosen)} genes do not fit in a figure. Name at most {MOST_GENES}.")
    method, modelled = method or result.runnable_winner, modelled_part(dataset)
    if method not in result.methods:
        raise InputError(f"the run has no result for {method!r}.{suggest(method, result.methods)}")
    settings = output_settings(dataset, modelled, result, method)
    cells, markers = arrange(modelled, result.protocol.seed)
    shown, counts = markers if chosen is None else chosen, dataset.counts[cells]
    values = _written_values(dataset, shown, settings)
    if values is None:
        denoised = denoise_dataset(dataset, result, config, method=method, sd=False)
        values = dense_layers(denoised, dataset.counts.shape[0], shown)[LAYER]
    return markers_figure(
        [dataset.gene_names[gene] for gene in shown],
        raw=counts[:, shown].toarray(),
        denoised=values[cells],
        depths=counts.sum(axis=1),
        method=method,
    )


def _written_values(
    dataset: Dataset, genes: np.ndarray, settings: Mapping[str, Any]
) -> np.ndarray | None:
    """Some genes' denoised values, if the counts came with an output made under these settings."""
    if dataset.source.load is None:
        return None
    adata = dataset.source.load(genes)
    written = adata.uns.get("mcvopt", {}).get("params", {})
    values = adata.layers.get(LAYER)
    if not isinstance(values, np.ndarray) or any(written.get(k) != v for k, v in settings.items()):
        return None
    # Calibration keeps each gene's total, and a later normalisation or logarithm does not.
    totals = dataset.counts[:, genes].sum(axis=0)
    return values if np.allclose(values.sum(axis=0, dtype=float), totals, rtol=0.01) else None
