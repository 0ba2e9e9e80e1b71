"""Willwerscheid's 2019 comparison of ways to fit EBMF to counts, with its errors corrected.

    python studies/ebmf_comparison.py pbmc3k.h5ad

Each trial draws 200 cells and 500 genes, and changes one thing at a time from a reference fit.
Every option is scored on 1% of entries, masked, and again by molecular cross-validation.
Run it again to resume.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import ebmf_scores as shared
import numpy as np
from matplotlib.figure import Figure
from scipy import sparse

from mcvopt import ebmf
from mcvopt.counts import Counts
from mcvopt.masking import MASK_FRACTION, draw_entries, hide_entries
from mcvopt.resources import one_blas_thread
from mcvopt.splitting import Split, split_molecules

N_CELLS, N_GENES = 200, 500
REFERENCE = ebmf.Settings(
    max_factors=6,
    cell_prior="normal_mix_shrink",
    gene_prior="normal_mix_shrink",
    backfit_sweeps=100,
)
OPTIONS = {
    "reference": {},
    "gene-wise variance": {"variance": "gene"},
    "gene-wise, flashier's starts": {"variance": "gene", "weighted_starts": False},
    "fixed variance": {"variance": "fixed"},
    "noisy, zeros filled": {"variance": "noisy_filled"},
    "noisy, zeros kept": {"variance": "noisy_zero"},
    "Anscombe": {"transform": "anscombe"},
    "arcsine": {"transform": "arcsine"},
    "proportions": {"transform": "proportions"},
    "Pearson": {"transform": "pearson"},
    "ones factors": {"scaling": "ones", "max_factors": 5},
    "pre-scaled cells": {"scaling": "prescaled", "max_factors": 5},
    "non-negative genes, shrink": {"gene_prior": "nonneg_shrink"},
    "non-negative genes, fdr": {"gene_prior": "nonneg_fdr"},
    "non-negative cells, shrink": {"cell_prior": "nonneg_shrink"},
    "non-negative cells, fdr": {"cell_prior": "nonneg_fdr"},
    "11 factors, greedy": {"max_factors": 11},
    "16 factors, greedy": {"max_factors": 16},
}
PANELS = {**shared.SCORES, "elbo": "adjusted ELBO (higher is better)"}

type Trial = dict[str, dict[str, float | None]]


def fits(split: Split, seed: int) -> Iterator[tuple[str, ebmf.Factorisation]]:
    for name, changes in OPTIONS.items():
        settings = replace(REFERENCE, **changes)
        model = shared.start_model(split, settings, seed)
        model.add_factors(settings.max_factors)
        model.drop_null_factors()
        yield name, model.result()
    model = shared.start_model(split, REFERENCE, seed)
    for size, more in (6, 6), (11, 5), (16, 5):  # Each backfit grows from the one before.
        model.add_factors(more)
        model.backfit()
        model.drop_null_factors()
        yield f"{size} factors, backfit", model.result()


def run_trial(whole: sparse.csr_array, seed: int, number: int) -> Trial:
    rng = np.random.default_rng((seed, number))
    cells = whole[rng.choice(whole.shape[0], N_CELLS, replace=False)]
    eligible = np.flatnonzero((cells > 0).sum(axis=0) >= shared.MIN_CELLS)
    counts = Counts(cells[:, rng.choice(eligible, N_GENES, replace=False)])
    entries = draw_entries(counts.shape, MASK_FRACTION, (seed, number, 1))
    masked, thinned = hide_entries(counts, *entries), split_molecules(counts, (seed, number, 2))
    trial: Trial = {}
    with one_blas_thread():
        for name, fit in fits(masked, number):
            trial[name] = {
                "n_factors": fit.n_factors,
                "elbo": None if fit.log_jacobian is None else fit.elbo + fit.log_jacobian,
                "log1p_error": shared.log1p_errors(counts, entries, fit, [fit.n_factors])[0],
                "masked_loss": shared.poisson_losses(masked, fit, [fit.n_factors])[0],
            }
        for name, fit in fits(thinned, number):
            trial[name]["mcv_loss"] = shared.poisson_losses(thinned, fit, [fit.n_factors])[0]
    return trial


def values(trials: list[Trial], name: str, score: str) -> np.ndarray:
    return np.array([trial[name][score] for trial in trials], float)


def differences(trials: list[Trial], name: str, score: str) -> np.ndarray:
    return values(trials, name, score) - values(trials, "reference", score)


def table(trials: list[Trial]) -> str:
    """Median differences from the reference, each with the number of trials that it won."""
    lines = [
        "| option | factors | log1p MSE | 10%, 90% | masked Poisson | MCV Poisson | ELBO |",
        "|---|---|---|---|---|---|---|",
    ]
    for name in list(trials[0])[1:]:
        error, masked, mcv, elbo = (differences(trials, name, score) for score in PANELS)
        cells = [
            name,
            f"{np.median(values(trials, name, 'n_factors')):g}",
            f"{np.median(error):+.4f} ({(error < 0).sum()})",
            "{:+.4f}, {:+.4f}".format(*np.quantile(error, [0.1, 0.9])),
            f"{np.median(masked):+.1f} ({(masked < 0).sum()})",
            f"{np.median(mcv):+.1f} ({(mcv < 0).sum()})",
            "none" if np.isnan(elbo).any() else f"{np.median(elbo):+,.0f} ({(elbo > 0).sum()})",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    reference = np.median(values(trials, "reference", "log1p_error"))
    return "\n".join([*lines, f"\n{len(trials)} trials; the reference's MSE is {reference:.4f}.\n"])


def draw(trials: list[Trial], path: Path) -> None:
    """Every trial's difference from the reference, with the median and the middle 80%."""
    names = list(trials[0])[1:]
    figure = Figure(figsize=(12, 6), layout="constrained")
    panels = figure.subplots(1, len(PANELS), sharey=True)
    for axes, (score, title) in zip(panels, PANELS.items(), strict=True):
        found = np.array([differences(trials, name, score) for name in names])
        rows, (low, median, high) = np.arange(len(names)), np.quantile(found, [0.1, 0.5, 0.9], 1)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.plot(found, rows, "|", color="0.75", markersize=7)
        axes.errorbar(
            median, rows, xerr=[median - low, high - median], fmt="o", markersize=4, zorder=3
        )
        # Linear near zero and logarithmic beyond, so that no trial falls outside the axes.
        linear = 10 ** np.ceil(np.log10(np.nanmedian(np.abs(found))))
        axes.set_xscale("symlog", linthresh=linear)
        axes.set_title(title, fontsize=10)
        axes.tick_params(labelsize=8)
    panels[0].set_yticks(range(len(names)), names)
    panels[0].invert_yaxis()
    figure.supxlabel("difference from the reference (Poisson: millinats per molecule)", fontsize=10)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = shared.parser_for(__doc__.splitlines()[0], "ebmf_comparison")
    parser.add_argument("--trials", type=int, default=50)
    args = parser.parse_args()
    counts = shared.read_counts(args.counts)
    if counts.shape[0] < N_CELLS or counts.shape[1] < N_GENES or args.trials < 1:
        parser.error(f"need a trial, {N_CELLS} cells and {N_GENES} genes; found {counts.shape}")
    folder = shared.steps_folder(args.out, counts, args.seed)
    trials = shared.run_steps(partial(run_trial, counts, args.seed), range(args.trials), folder)
    (args.out / "ebmf_comparison.md").write_text(table(trials))
    draw(trials, args.out / "ebmf_comparison.png")
    print(table(trials))


if __name__ == "__main__":
    main()
