"""Time and memory of the default run on simulated atlases, and what its sampling costs.

    python benchmarks/atlas.py scale 10000 100000 [--genes-written 256]
    python benchmarks/atlas.py sampling 30000 [--genes 20000]

`scale` times the search, then the refit with its output. `sampling` compares the default with a
search of every cell and gene: both are refitted on all cells and judged against the true rates.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from measure import mcvopt
from scipy.special import rel_entr

RARE_SHARE = 0.005


def scale(sizes: list[int], n_genes: int, n_written: int) -> None:
    for n_cells in sizes:
        with tempfile.TemporaryDirectory() as folder:
            counts, db, out = (Path(folder, name) for name in ("in.h5ad", "run.db", "out.h5ad"))
            shape = "--cells", n_cells, "--genes", n_genes
            mcvopt("simulate", "--model", "atlas", *shape, "--out", counts)
            print(f"{n_cells:,} cells, tune: {mcvopt('tune', counts, '--db', db)}", flush=True)
            names = ",".join(f"gene{index}" for index in range(n_written))
            genes = ("--genes", names) if n_written else ()
            written = mcvopt("denoise", counts, "--db", db, "--out", out, *genes)
            print(f"{n_cells:,} cells, refit and write {n_written or 'all'} genes: {written}")


def sampling(n_cells: int, n_genes: int, methods: str | None) -> None:
    from mcvopt import denoise, tune
    from mcvopt.resources import slices
    from mcvopt.simulate import simulate

    drawn = simulate("atlas", n_cells=n_cells, n_genes=n_genes)
    rare = np.bincount(drawn.cell_types)[drawn.cell_types] < RARE_SHARE * n_cells
    shares = (drawn.counts.sum(axis=0) + 0.5) / drawn.counts.sum()
    gains = {}
    for label, settings in (("default", {}), ("full", {"search_cells": 0, "search_genes": 0})):
        result = tune(drawn.counts, methods=methods, quiet=True, **settings)
        denoised, by_cell = denoise(drawn.counts, result), np.zeros(n_cells)
        for cells in slices(n_cells, 1000):
            truth, found = drawn.true_rates(cells), denoised[cells] + 1e-12
            null = np.outer(drawn.depths[cells], shares)
            found *= (drawn.depths[cells] / found.sum(axis=1))[:, None]
            by_cell[cells] = (rel_entr(truth, null) - rel_entr(truth, found)).sum(axis=1)
        gains[label] = np.array([by_cell.sum(), by_cell[rare].sum()])
        print(
            f"{label}: {result.winner}, true gain {1000 * by_cell.sum() / drawn.depths.sum():.2f}"
        )
    kept = gains["default"] / gains["full"]
    print(f"regret {1 - kept[0]:.2%}; the {rare.sum()} cells of rare types keep {kept[1]:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["scale", "sampling"])
    parser.add_argument("cells", type=int, nargs="+")
    parser.add_argument("--genes", type=int, default=20_000)
    parser.add_argument("--genes-written", type=int, default=256, help="0 writes all")
    parser.add_argument("--methods")
    args = parser.parse_args()
    if args.job == "scale":
        scale(args.cells, args.genes, args.genes_written)
    else:
        sampling(args.cells[0], args.genes, args.methods)
