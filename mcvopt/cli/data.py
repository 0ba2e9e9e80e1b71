"""The commands that look at counts or make them: inspect, simulate and demo."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from mcvopt.cli import options as o


def inspect(
    path: o.InputPath,
    as_json: o.Json = False,
    layer: o.Layer = None,
    batch: o.Batch = None,
    cells_in: o.CellsIn = None,
    genome: o.Genome = None,
    round_counts: o.RoundCounts = False,
    min_counts: o.MinCounts = 0,
) -> None:
    """Show what is read from a file, and whether it suits molecular cross-validation."""
    from mcvopt.io import inspect_file

    found = inspect_file(
        path,
        layer=layer,
        batch=batch,
        cells_in=cells_in,
        genome=genome,
        round_counts=round_counts,
        min_counts=min_counts,
    )
    if as_json:
        print(json.dumps(found, indent=2))
        return
    print(f"{found['name']} ({found['format']})")
    print(f"{found['cells']:,} cells × {found['genes']:,} genes, {found['molecules']:,} molecules")
    print(f"Median molecules in a cell: {found['median_depth']:,.0f}")
    print(f"First cells: {', '.join(found['first_cells'])}")
    print(f"First genes: {', '.join(found['first_genes'])}")
    for label, n_cells in (found["batches"] or {}).items():
        print(f"Batch {label}: {n_cells:,} cells")
    for note in found["notes"]:
        print(f"Note: {note}")
    print("Suits MCV." if found["suitable"] else f"Does not suit MCV: {found['problem']}")


def simulate(
    out: Annotated[Path, Option(help="The file to write, usually .h5ad.")],
    model: Annotated[str, Option(metavar="paper|atlas", help="What to simulate.")] = "paper",
    cells: Annotated[int | None, Option(help="[default: 4,096; atlas 10,000]")] = None,
    genes: Annotated[int | None, Option(help="[default: 512; atlas 20,000]")] = None,
    seed: Annotated[int, Option(help="The seed.")] = 0,
) -> None:
    """Write counts whose true rates are known, and stored beside them as factors."""
    from mcvopt.api.simulation import write_simulation

    n_cells, n_genes = write_simulation(out, model, n_cells=cells, n_genes=genes, seed=seed)
    print(f"Wrote {out}: {n_cells:,} cells × {n_genes:,} genes.")


def demo(quiet: o.Quiet = False) -> None:
    """Simulate counts, tune on them, and compare the choice with the truth. Writes nothing."""
    from mcvopt.api.simulation import run_demo

    print(run_demo(quiet=quiet))
