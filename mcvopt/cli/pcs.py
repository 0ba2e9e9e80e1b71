"""The command pcs."""

import json
from typing import Annotated

from typer import Option

from mcvopt.cli import options as o
from mcvopt.errors import InputError


def pcs(
    path: o.InputPath,
    as_json: o.Json = False,
    normalize: Annotated[
        str, Option(metavar="log1p|pearson|sqrt", help="Your normalisation.")
    ] = "log1p",
    target_sum: Annotated[
        str, Option(metavar="NUMBER|median", help="The depth to which cells are normalised.")
    ] = "10000",
    n_top_genes: Annotated[
        int | None, Option(help="Highly variable genes; 0 for all genes [default: 2000].")
    ] = None,
    flavor: Annotated[
        str, Option(metavar="seurat_v3|seurat", help="Seurat's vst, or scanpy's default.")
    ] = "seurat_v3",
    scale: Annotated[
        bool | None, Option(help="Scale genes to unit variance [default: only after log1p].")
    ] = None,
    min_cells: Annotated[int, Option(help="Leave out genes seen in fewer cells.")] = 3,
    mask: Annotated[
        str | None, Option(help="The true/false gene annotation of the genes for PCA.")
    ] = None,
    max_comps: Annotated[
        int | None, Option(help="The largest rank [default: 50, widened as needed to 200].")
    ] = None,
    neighbors: Annotated[
        bool, Option("--neighbors", help="Also choose the number of neighbours.")
    ] = False,
    splits: Annotated[int | None, Option(help="Splits to score on [default: adaptive].")] = None,
    seed: Annotated[int, Option(help="The seed of everything random.")] = 0,
    layer: o.Layer = None,
    batch: o.Batch = None,
    separate_batches: Annotated[
        bool, Option("--separate-batches", help="Preprocess and run PCA within each batch.")
    ] = False,
    cells_in: o.CellsIn = None,
    genome: o.Genome = None,
    round_counts: o.RoundCounts = False,
    min_counts: o.MinCounts = 0,
    allow_reads: o.AllowReads = False,
) -> None:
    """Find how many principal components to keep under your preprocessing. Writes nothing."""
    from mcvopt import io
    from mcvopt.api.pcs import pcs_dataset, protocol_of, recipe_of

    recipe = recipe_of(
        masked=mask is not None,
        normalize=normalize,
        target_sum=_target_sum(target_sum),
        n_top_genes=n_top_genes,
        flavor=flavor,
        scale=scale,
        min_cells=min_cells,
    )
    protocol = protocol_of(seed=seed, splits=splits, separate_batches=separate_batches)
    dataset = io.read_dataset(
        path,
        layer=layer,
        batch=batch,
        mask=mask,
        cells_in=cells_in,
        genome=genome,
        round_counts=round_counts,
        min_counts=min_counts,
    )
    io.check_suitable(dataset, allow_reads=allow_reads)
    found = pcs_dataset(
        dataset,
        recipe,
        protocol,
        max_comps=max_comps,
        neighbors=neighbors,
        layer=layer,
        mask=mask and mask.removeprefix("var."),
    )
    print(json.dumps(found.to_dict(), indent=2) if as_json else found)


def _target_sum(text: str) -> float | None:
    try:
        return None if text.lower() == "median" else float(text)
    except ValueError:
        raise InputError(f"--target-sum takes a number or 'median', not {text!r}.") from None
