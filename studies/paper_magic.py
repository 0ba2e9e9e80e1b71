"""Figure 3 of Batson, Royer and Webber (2019): MAGIC at its default, and tuned by MCV.

    python studies/paper_magic.py paul15_myeloid.h5ad

Any continuum of cells can stand in for the paper's transition from epithelium to mesenchyme. By
default the genes mark the two ends of myeloid differentiation, and the progenitors between them.
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from paper_sweep import RESULTS, columns_of, mcv_losses, paper_problem, save_figure

from mcvopt.denoisers.base import Input
from mcvopt.denoisers.magic import Magic
from mcvopt.io import read_dataset

GRID = {"n_components": (5, 10, 20, 50, 100), "n_neighbors": (2, 5, 10, 20), "steps": range(1, 8)}
DEFAULTS = {"default in 2019": (100, 10, 7), "default of MAGIC 3": (100, 5, 3)}

type Point = tuple[int, ...]


def draw(losses: dict[Point, float], views: dict[str, np.ndarray], genes: list[str]) -> Figure:
    figure = Figure((10, 5.4), layout="constrained")
    top, bottom = figure.subfigures(2)
    best, slices = min(losses, key=losses.get), top.subplots(1, len(GRID), sharey=True)
    for place, (axes, (name, values)) in enumerate(zip(slices, GRID.items(), strict=True)):
        axes.plot(values, [losses[(*best[:place], v, *best[place + 1 :])] for v in values], ".-")
        axes.plot(best[place], losses[best], "v", color="crimson")
        axes.set_xlabel(name)
    slices[0].set_ylabel("MCV loss")
    panels = bottom.subplots(1, len(views), sharex=True, sharey=True)
    highest = np.quantile(np.sqrt(views["raw"][:, 2]), 0.99)
    for axes, (title, values) in zip(panels, views.items(), strict=True):
        x, y, colour = np.sqrt(values).T
        points = axes.scatter(x, y, 2, colour, vmin=0, vmax=highest)
        axes.set_title(title, fontsize=9)
        axes.set_xlabel(f"√{genes[0]}")
    panels[0].set_ylabel(f"√{genes[1]}")
    bottom.colorbar(points, ax=panels, label=f"√{genes[2]}")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("counts", type=Path)
    parser.add_argument("--genes", nargs=3, default=["Car2", "Mpo", "Apoe"])
    parser.add_argument("--splits", type=int, default=2)
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()
    dataset, magic = read_dataset(args.counts), Magic()
    problem = paper_problem(dataset.counts, "mse", args.splits)
    genes, losses = columns_of(args.genes, dataset, problem), {}
    for rank, k in product(GRID["n_components"], GRID["n_neighbors"]):
        params = {**magic.defaults, "n_components": rank, "n_neighbors": k}
        path = mcv_losses(problem, partial(magic.fit, params=params, path=GRID["steps"]))
        losses |= {(rank, k, t): loss for t, loss in zip(GRID["steps"], path, strict=True)}
    whole = Input(problem.counts)
    sizes = whole.counts.depths[:, None] / np.median(whole.counts.depths)
    views = {"raw": whole.counts.dense(genes) / sizes}
    print("setting             PCs, neighbours, steps  MCV loss")
    for label, point in {**DEFAULTS, "tuned": min(losses, key=losses.get)}.items():
        prediction = magic.predict(whole, dict(zip(GRID, point, strict=True)))
        views[f"{label} {point}"] = prediction.block(genes) / sizes
        print(f"{label:19} {point!s:22} {losses[point]:9.6f}")
    save_figure(draw(losses, views, args.genes), args.results / "paper_figure_3.png")


if __name__ == "__main__":
    main()
