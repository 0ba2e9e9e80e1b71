"""How many principal components to keep."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from mcvopt.api.inputs import Seed, describe_counts, resolve_seed, slot_names
from mcvopt.errors import InputError
from mcvopt.io import Dataset, as_dataset, check_suitable
from mcvopt.io.features import expression_features
from mcvopt.modelled import Modelled
from mcvopt.preprocessing import Preprocessing
from mcvopt.report.pcs_calls import Calls
from mcvopt.report.pcs_summary import pcs_summary
from mcvopt.search.config import Positive, Protocol, convert_setting, load_config
from mcvopt.search.problem import Problem
from mcvopt.search.ranks import Curve, Graph, RankSearch


@dataclass(frozen=True, kw_only=True, repr=False)
class PCsResult:
    """The answer of `mcvopt.pcs`. Print it for a summary.

    Attributes
    ----------
    n_comps, ties
        The best number of components, and the lowest and highest within 1% of its gain. All are 0
        where the counts show no structure.
    gain, gain_se
        The highest gain over the null model, in millinats per held-out molecule.
    curve
        The columns ``n_comps``, ``gain``, ``gain_se`` and ``shrinkage``, for every rank scored.
    neighbors
        If asked for: ``n_neighbors``, its ``ties``, the ``n_pcs`` to find them in, their ``gain``
        and their ``curve``.
    batches
        If there are any: the columns ``name``, ``gain`` and ``n_comps``, where that batch's peaks.
    scanpy, seurat
        The calls that apply the answer.
    """

    n_comps: int
    ties: tuple[int, int]
    gain: float
    gain_se: float
    curve: dict[str, list[Any]]
    neighbors: dict[str, Any] | None
    batches: dict[str, list[Any]] | None
    scanpy: str
    seurat: str
    warnings: list[str]
    settings: dict[str, Any]
    data: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        """Everything, as JSON values that can also be saved in ``adata.uns``."""
        return msgspec.json.decode(msgspec.json.encode(self))

    def __repr__(self) -> str:
        return pcs_summary(self.to_dict())


def pcs(
    adata: Any,
    *,
    normalize: str = "log1p",
    target_sum: float | None = 1e4,
    n_top_genes: int | None = None,
    flavor: str = "seurat_v3",
    scale: bool | None = None,
    min_cells: int = 3,
    max_comps: int | None = None,
    neighbors: bool = False,
    use: Any = None,
    mask: Any = None,
    batch: Any = None,
    separate_batches: bool = False,
    splits: int | None = None,
    rng: Seed = None,
    round_counts: bool = False,
    min_counts: int = 0,
    allow_reads: bool = False,
) -> PCsResult:
    """Find the number of principal components that best predicts held-out molecules.

    Pass counts, and describe your preprocessing: it is redone on the training molecules. The
    defaults are Seurat's. Nothing is written to `adata`.

    Parameters
    ----------
    adata, use, rng, round_counts, min_counts, allow_reads
        As in `mcvopt.tune`.
    normalize
        ``"log1p"``, ``"pearson"`` (analytic Pearson residuals) or ``"sqrt"``.
    target_sum
        The depth to which cells are normalised; None for the median, as in scanpy.
    n_top_genes
        The number of highly variable genes, 2,000 by default; 0 for all genes.
    flavor
        How they are chosen: ``"seurat_v3"`` is Seurat's vst, ``"seurat"`` is scanpy's default.
    scale
        Scale each gene to unit variance and cut at 10. By default, only after log1p.
    min_cells
        Leave out the genes seen in fewer cells.
    max_comps
        The largest rank to score. By default 50, doubled up to 200 while the gain still rises.
    neighbors
        Also choose the number of neighbours.
    mask
        The genes for PCA, instead of highly variable ones. The rest still count toward depths.
    batch, separate_batches
        Report each batch's gain; and run the preprocessing and PCA within each batch.
    splits
        The number of splits; by default 1 to 5, more for fewer molecules.

    Examples
    --------
    >>> found = mcvopt.pcs(adata, target_sum=None, flavor="seurat", scale=False)
    >>> sc.pp.neighbors(adata, n_pcs=found.n_comps)
    """
    recipe = recipe_of(
        masked=mask is not None,
        normalize=normalize,
        target_sum=target_sum,
        n_top_genes=n_top_genes,
        flavor=flavor,
        scale=scale,
        min_cells=min_cells,
    )
    protocol = protocol_of(seed=resolve_seed(rng), splits=splits, separate_batches=separate_batches)
    dataset = as_dataset(
        adata, use=use, mask=mask, batch=batch, round_counts=round_counts, min_counts=min_counts
    )
    check_suitable(dataset, allow_reads=allow_reads)
    names = slot_names(use=use, mask=mask, batch=batch)
    return pcs_dataset(
        dataset,
        recipe,
        protocol,
        max_comps=max_comps,
        neighbors=neighbors,
        layer=names["layer"],
        mask=None if mask is None else names["mask"] or "",
    )


def recipe_of(*, masked: bool, **given: Any) -> Preprocessing:
    """Check the user's description of their preprocessing, and fill in what depends on the rest."""
    if masked and given["n_top_genes"]:
        raise InputError("mask and n_top_genes both choose the genes for PCA. Give only one.")
    if given["n_top_genes"] is None:
        given["n_top_genes"] = 0 if masked else Preprocessing().n_top_genes
    if given["scale"] is None:
        given["scale"] = str(given["normalize"]).lower() == "log1p"
    kinds = {field.name: field.type for field in msgspec.structs.fields(Preprocessing)}
    recipe = Preprocessing(**{key: _checked(key, given[key], kinds[key]) for key in kinds})
    if recipe.normalize == "pearson" and recipe.scale:
        raise InputError("Pearson residuals are standardised already. Leave out scale.")
    if recipe.n_top_genes == 1:
        raise InputError("n_top_genes = 1 is too few for PCA. Give at least 2, or 0 for all genes.")
    return recipe


def protocol_of(**settings: Any) -> Protocol:
    """A protocol on all cells, since more cells support more components."""
    return load_config(search_cells=0, **settings).protocol


def pcs_dataset(
    dataset: Dataset,
    recipe: Preprocessing,
    protocol: Protocol,
    *,
    max_comps: int | None,
    neighbors: bool,
    layer: str | None,
    mask: str | None,
) -> PCsResult:
    """`pcs` for counts that have been read and checked. `layer` and `mask` are as in `Calls`."""
    max_comps = _checked("max_comps", max_comps, Positive | None)
    modelled, allowed = _modelled(dataset, recipe)
    n_top_genes = recipe.n_top_genes if recipe.n_top_genes < len(allowed) else 0
    recipe = msgspec.structs.replace(recipe, n_top_genes=n_top_genes, min_cells=modelled.min_cells)
    problem = Problem(modelled, protocol)
    search = RankSearch(problem, recipe, allowed)
    curve = search.ranks(max_comps)
    graph = search.graph(curve) if neighbors and curve.best else None
    warnings = [*dataset.notes, *_warnings(curve, graph, search.limit, masked=mask is not None)]
    if protocol.separate_batches and curve.best:
        warnings.append("The answer is for PCA within batches: run the calls on each batch alone.")
    graph = graph if graph and graph.curve.best else None
    n_pcs, n_neighbors = (graph.n_pcs, graph.curve.best) if graph else (curve.best, None)
    calls = Calls(recipe, curve.best, n_pcs, n_neighbors, layer, mask)
    return PCsResult(
        **_choice("n_comps", curve),
        neighbors=_choice("n_neighbors", graph.curve) | {"n_pcs": n_pcs} if graph else None,
        batches=_batches(curve, problem),
        scanpy=calls.scanpy() if curve.best else "",
        seurat=calls.seurat() if curve.best else "",
        warnings=warnings,
        settings={
            **msgspec.structs.asdict(recipe),
            "seed": protocol.seed,
            "splits": problem.n_splits,
            "separate_batches": protocol.separate_batches,
        },
        data={
            **describe_counts(dataset),
            "modelled_cells": len(modelled.cells),
            "modelled_genes": len(modelled.genes),
            "pca_genes": n_top_genes or len(allowed),
        },
    )


def _checked(key: str, value: Any, kind: Any) -> Any:
    return convert_setting(key, value.item() if isinstance(value, np.generic) else value, kind)


def _modelled(dataset: Dataset, recipe: Preprocessing) -> tuple[Modelled, np.ndarray]:
    """All expressed genes, and those among them that the user's mask allows in the PCA."""
    types = dataset.source.var.get("feature_types")
    modelled = Modelled(
        dataset.counts,
        batches=dataset.batches,
        cell_mask=dataset.cell_mask,
        gene_mask=None if types is None else expression_features(np.asarray(types).astype(str))[0],
        min_cells=recipe.min_cells,
    )
    if dataset.gene_mask is None:
        return modelled, np.arange(len(modelled.genes))
    allowed = np.flatnonzero(dataset.gene_mask[modelled.genes])
    if len(allowed) < 2:
        raise InputError(
            f"only {len(allowed)} of the mask's genes are seen in {modelled.min_cells} cells, and "
            "PCA needs at least 2. Give a wider mask."
        )
    return modelled, allowed


def _choice(name: str, curve: Curve) -> dict[str, Any]:
    columns: Mapping[str, np.ndarray] = {
        name: curve.values,
        "gain": curve.gains,
        "gain_se": curve.errors,
        "shrinkage": curve.shrinkages,
    }
    return {
        name: curve.best,
        "ties": curve.ties,
        "gain": float(curve.gains[curve.peak]),
        "gain_se": float(curve.errors[curve.peak]),
        "curve": {key: column.tolist() for key, column in columns.items()},
    }


def _batches(curve: Curve, problem: Problem) -> dict[str, list[Any]] | None:
    if problem.batches is None:
        return None
    present = np.unique(problem.batches)
    gains = curve.batch_gains[:, present]
    return {
        "name": [problem.batch_names[batch] for batch in present],
        "gain": gains[curve.peak].tolist(),
        "n_comps": curve.values[gains.argmax(axis=0)].tolist(),
    }


def _warnings(curve: Curve, graph: Graph | None, limit: int, *, masked: bool) -> list[str]:
    found, largest = [], curve.values[-1]
    if curve.peaks_at_the_end and largest < limit:
        found.append(
            f"The best rank is at the end of the {largest} that were scored, so more may do "
            "better. Raise --max-comps (max_comps)."
        )
    elif curve.peaks_at_the_end:
        found.append(
            f"The best rank is at the end of the {largest} that these cells and genes allow, so "
            "PCA removes little. Give it more genes, and check that these are UMI counts."
        )
    if graph and not graph.curve.best:
        found.append("No number of neighbours predicts clearly better than the gene means do.")
    elif graph and graph.curve.peaks_at_the_end:
        found.append(f"{graph.curve.best} neighbours is the most scored; more may do better.")
    if masked:
        found.append(
            "If the mask was chosen from these counts, it has seen the held-out molecules. "
            "--n-top-genes (n_top_genes) chooses variable genes without them."
        )
    return found
