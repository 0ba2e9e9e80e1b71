"""Writing the report, and drawing marker genes from the counts."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mcvopt.api.denoising import dataset_as_tuned, denoise_dataset
from mcvopt.api.inputs import modelled_part
from mcvopt.api.result import Result, as_result
from mcvopt.errors import InputError
from mcvopt.io import Dataset, atomic_path, dense_layers, resolve_genes
from mcvopt.report.charts import Spec
from mcvopt.report.page import report_html
from mcvopt.search.config import Config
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
        The counts that were tuned on. With them the winner is refitted, to show marker genes.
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
    """Refit a method, by default the winner, and set some genes' values beside their counts."""
    from mcvopt.report.markers import MOST_GENES, arrange, markers_figure

    chosen = resolve_genes(dataset, genes)
    if chosen is not None and len(chosen) > MOST_GENES:
        raise InputError(f"{len(chosen)} genes do not fit in a figure. Name at most {MOST_GENES}.")
    denoised = denoise_dataset(dataset, result, config, method=method, sd=False)
    cells, markers = arrange(modelled_part(dataset), result.protocol.seed)
    shown, counts = markers if chosen is None else chosen, dataset.counts[cells]
    return markers_figure(
        [dataset.gene_names[gene] for gene in shown],
        raw=counts[:, shown].toarray(),
        denoised=dense_layers(denoised, dataset.counts.shape[0], shown)[LAYER][cells],
        depths=counts.sum(axis=1),
        method=denoised.settings["method"],
    )
