"""Figure 2 of Batson, Royer and Webber (2019): too little, the chosen and too much denoising.

    python studies/paper_myeloid.py paul15_myeloid.h5ad

The counts are mouse myeloid progenitors from Paul et al. (2015). MCV chooses the rank of PCA on
square roots, under squared error.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from paper_sweep import RESULTS, columns_of, mcv_losses, paper_problem, save_figure
from scipy.cluster import hierarchy

from mcvopt.denoisers.base import Input
from mcvopt.denoisers.pca import PCA
from mcvopt.io import read_dataset

RANKS = range(1, 51)
TOO_FEW, TOO_MANY = 3, 50
PAIR = ["Gata1", "Apoe"]
MARKERS = [
    *("Gata1", "Klf1", "Zfpm1", "Gfi1b", "Car1", "Car2", "Ermap", "Cpox", "Blvrb", "Hba-a2"),
    *("Apoe", "Gata2", "Pf4", "Mpl", "Meis1", "Cd34", "Flt3", "Lmo4", "Prss34", "Prg2"),
    *("Mpo", "Elane", "Prtn3", "Ctsg", "Cebpa", "Cebpe", "Gfi1", "Ly6c2"),
    *("Irf8", "Csf1r", "Ly86", "Cd74", "H2-Aa"),
]


def standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-9)


def draw(levels: dict[str, np.ndarray], chosen: np.ndarray) -> Figure:
    cells, genes = (
        hierarchy.leaves_list(hierarchy.linkage(table, "average"))
        for table in (standardised(chosen), standardised(chosen).T)
    )
    figure = Figure((10, 6.4), layout="constrained")
    maps, pairs = figure.subplots(2, len(levels), sharey="row", height_ratios=(2, 1))
    x, y = map(MARKERS.index, PAIR)
    for heat, pair, (title, values) in zip(maps, pairs, levels.items(), strict=True):
        shown = standardised(values)[np.ix_(cells, genes)].T
        heat.imshow(shown, "RdBu_r", vmin=-3, vmax=3, aspect="auto", interpolation="nearest")
        heat.set(title=title, xticks=[], xlabel="cells")
        pair.hexbin(values[:, x], values[:, y], gridsize=30, bins="log", linewidths=0.1)
        pair.set_xlabel(f"√{PAIR[0]}")
    maps[0].set_yticks(range(len(genes)), [MARKERS[gene] for gene in genes], fontsize=7)
    pairs[0].set_ylabel(f"√{PAIR[1]}")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("counts", type=Path)
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()
    dataset = read_dataset(args.counts)
    problem = paper_problem(dataset.counts, "mse", args.splits)
    markers = columns_of(MARKERS, dataset, problem)
    fit = partial(PCA().fit, params={"transform": "sqrt"})
    losses = mcv_losses(problem, partial(fit, path=RANKS))
    best, whole = RANKS[losses.argmin()], Input(problem.counts)
    levels = {"raw": np.sqrt(problem.counts.dense(markers))}
    print("rank  MCV loss  variance of the markers, as a share of the raw")
    for label, rank in {"too many": TOO_MANY, "MCV's choice": best, "too few": TOO_FEW}.items():
        values = levels[f"{rank} PCs: {label}"] = np.sqrt(fit(whole, path=[rank]).block(markers))
        share = np.median(values.var(axis=0) / levels["raw"].var(axis=0))
        print(f"{rank:4} {losses[RANKS.index(rank)]:9.6f} {share:5.0%}")
    figure = draw(levels, levels[f"{best} PCs: MCV's choice"])
    save_figure(figure, args.results / "paper_figure_2.png")


if __name__ == "__main__":
    main()
