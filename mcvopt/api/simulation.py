"""Simulated counts as a file, and the demonstration on them."""

from pathlib import Path

import numpy as np
from scipy.special import rel_entr

from mcvopt.api.denoising import denoise
from mcvopt.api.tuning import tune
from mcvopt.io import write_counts
from mcvopt.simulate import simulate

_TRUTH = "depth × softmax over genes of obsm['true_factors'] @ varm['true_loadings'].T"


def write_simulation(
    path: Path, model: str, *, n_cells: int | None, n_genes: int | None, seed: int
) -> tuple[int, int]:
    """Write simulated counts with their truth, and return their shape."""
    drawn = simulate(model, n_cells=n_cells, n_genes=n_genes, seed=seed)
    n_cells, n_genes = drawn.counts.shape
    write_counts(
        path,
        drawn.counts,
        cell_names=[f"cell{index}" for index in range(n_cells)],
        gene_names=[f"gene{index}" for index in range(n_genes)],
        obs={"cell_type": np.char.add("type", drawn.cell_types.astype(str)), "depth": drawn.depths},
        obsm={"true_factors": drawn.cell_factors},
        varm={"true_loadings": drawn.gene_factors},
        uns={"simulation": {"model": model, "seed": seed, "true_rates": _TRUTH}},
    )
    return n_cells, n_genes


def run_demo(*, quiet: bool) -> str:
    """Tune on the paper's simulation, and set each method's gain beside its real error."""
    drawn = simulate("paper")
    result = tune(drawn.counts, methods=["pca", "diffusion"], trials=12, quiet=quiet)
    truth = drawn.true_rates()
    lines = [
        "These counts are simulated, so the truth that MCV never saw is known:",
        "",
        f"{'method':<10}{'MCV gain':>10}{'distance from the truth':>26}",
    ]
    for name, method in result.methods.items():
        denoised = np.asarray(denoise(drawn.counts, result, method=name))
        distance = 1000 * (rel_entr(truth, denoised) - truth + denoised).sum() / truth.sum()
        lines.append(f"{name:<10}{method.gain:>z10.1f}{distance:>26.1f}")
    lines += ["", "The distance is the Kullback-Leibler divergence, in millinats per molecule."]
    return "\n".join([str(result), "", *lines])
