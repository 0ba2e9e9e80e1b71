"""Figures 1, S1 and S2 of Batson, Royer and Webber (2019): does MCV follow the ground truth?

    python studies/paper_curves.py 1 --deep deep_cells.h5ad     # thinned deep cells, squared error
    python studies/paper_curves.py S1                           # the simulation, squared error
    python studies/paper_curves.py S2 --deep deep_cells.h5ad    # both, Poisson loss

Each finished sweep is kept in the results folder, so a second run only draws. The exit status is 1
if a method's choice has more than 1% regret.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure, SubFigure
from paper_sweep import RESULTS, SWEPT, Truth, save_figure, simulated, sweep, thinned

FIGURES = {
    "1": ("mse", ["deep"]),
    "S1": ("mse", ["simulation"]),
    "S2": ("poisson", ["deep", "simulation"]),
}
ROWS = {"reconstruction": "reconstruction", "mcv": "MCV", "truth": "ground truth"}
MOST_REGRET = 0.01

type Curves = dict[str, list[float]]


def regret(curves: Curves, against: str) -> float:
    """The share of the best value's true improvement on the null model that MCV's choice loses."""
    truth, [null] = curves[against], curves[f"{against}_of_null"]
    return (truth[np.argmin(curves["mcv"])] - min(truth)) / abs(null - min(truth))


def kept_sweep(path: Path, truth: Truth, method: str, loss: str, splits: int) -> Curves:
    if not path.exists():
        path.write_text(json.dumps(sweep(truth, method, loss, splits)))
    return json.loads(path.read_text())


def draw(figure: SubFigure, title: str, methods: dict[str, Curves]) -> None:
    figure.suptitle(title)
    grid = figure.subplots(len(ROWS), len(methods), sharex="col", sharey="row")
    for axes_row, (row, label) in zip(grid, ROWS.items(), strict=True):
        lowest = min(min(curves[row]) for curves in methods.values())
        for axes, curves in zip(axes_row, methods.values(), strict=True):
            values, losses = curves["values"], curves[row]
            axes.plot(values, losses, ".-", markersize=4, linewidth=1)
            if row != "reconstruction":
                best = values[np.argmin(losses)], min(losses)
                colour = "crimson" if best[1] == lowest else "black"
                axes.plot(*best, "v", color=colour)
                axes.annotate(str(best[0]), best, (0, 7), textcoords="offset points", ha="center")
        axes_row[0].set_ylabel(label)
        if row != "reconstruction":  # undenoised counts would flatten everything else
            span = max(max(methods[m][row]) for m in ("pca", "autoencoder")) - lowest
            axes_row[0].set_ylim(lowest - 0.08 * span, lowest + 1.1 * span)
    for top, bottom, method in zip(grid[0], grid[-1], methods, strict=True):
        top.set_title(method)
        bottom.set_xlabel(SWEPT[method])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("figure", choices=FIGURES)
    parser.add_argument("--deep", type=Path, help="UMI counts with about 20,000 in a cell")
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--autoencoder-splits", type=int, default=2)
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()
    loss, sources = FIGURES[args.figure]
    if "deep" in sources and args.deep is None:
        parser.error(f"figure {args.figure} needs --deep")
    args.results.mkdir(parents=True, exist_ok=True)
    figure = Figure((7.5, 5.5 * len(sources)), layout="constrained")
    panels, regrets = figure.subfigures(len(sources), squeeze=False)[:, 0], []
    for panel, source in zip(panels, sources, strict=True):
        name = args.deep.stem if source == "deep" else source
        truth = thinned(args.deep) if source == "deep" else simulated()
        print(f"{name}, {loss}")
        print("method       MCV's choice  truth's  regret  on the target  MCV loss  true loss")
        methods = {}
        for method in SWEPT:
            splits = args.autoencoder_splits if method == "autoencoder" else args.splits
            path = args.results / f"paper_{name}_{loss}_{method}_{splits}.json"
            curves = methods[method] = kept_sweep(path, truth, method, loss, splits)
            chosen, best = (curves["values"][np.argmin(curves[row])] for row in ("mcv", "truth"))
            regrets.append(regret(curves, "truth"))
            print(
                f"{method:12} {chosen:12} {best:8} {regrets[-1]:7.2%} "
                f"{regret(curves, 'target'):14.2%} "
                f"{min(curves['mcv']):9.5f} {min(curves['truth']):10.5f}",
                flush=True,
            )
        draw(panel, f"{name}, {loss} loss", methods)
    save_figure(figure, args.results / f"paper_figure_{args.figure}.png")
    return int(max(regrets) > MOST_REGRET)


if __name__ == "__main__":
    sys.exit(main())
