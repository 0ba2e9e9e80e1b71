"""Held-out error against the number of EBMF factors, on a whole data set.

    python studies/ebmf_curve.py pbmc3k.h5ad

Two mean factors and 60 greedy ones are fitted twice: with 1% of entries masked, as in
Willwerscheid's 2019 study, and with 10% of molecules held out. Run it again to resume.
"""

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
from mcvopt.splitting import split_molecules

PANELS = {**shared.SCORES, "elbo": "ELBO of the masked fit"}

type Curves = dict[str, list[float]]


def run_fit(matrix: sparse.csr_array, n_factors: int, seed: int, step: str) -> Curves:
    counts, masking = Counts(matrix), step.startswith("entries")
    entries = draw_entries(counts.shape, MASK_FRACTION, seed)
    split = hide_entries(counts, *entries) if masking else split_molecules(counts, seed)
    with one_blas_thread():
        model = shared.start_model(split, ebmf.Settings(scaling="ones"), seed)
        model.add_factors(n_factors)
    fit = model.result()
    ranks = list(range(fit.n_fixed + 1, fit.n_factors + 1))
    if not masking:
        return {"mcv_loss": shared.poisson_losses(split, fit, ranks)}
    return {
        "log1p_error": shared.log1p_errors(counts, entries, fit, ranks),
        "masked_loss": shared.poisson_losses(split, fit, ranks),
        "elbo": fit.greedy_elbos[1:].tolist(),
    }


def best_size(score: str, curve: list[float]) -> int:
    return 1 + int(np.argmax(curve) if score == "elbo" else np.argmin(curve))


def summary(curves: Curves) -> str:
    lines = []
    for score, title in PANELS.items():
        curve, best = curves[score], best_size(score, curves[score])
        sizes = sorted({size for size in (1, 10, 20, 40, best, len(curve)) if size <= len(curve)})
        points = ", ".join(f"{size}: {curve[size - 1]:.6g}" for size in sizes)
        lines.append(f"{title}; best at {best} factors. {points}")
    return "\n".join(lines)


def draw(curves: Curves, path: Path) -> None:
    figure = Figure(figsize=(12, 3.2), layout="constrained")
    for axes, (score, title) in zip(figure.subplots(1, len(PANELS)), PANELS.items(), strict=True):
        curve, best = curves[score], best_size(score, curves[score])
        axes.plot(range(1, len(curve) + 1), curve, ".-", markersize=3)
        axes.plot(best, curve[best - 1], "o", label=f"best: {best}")
        axes.set_title(title, fontsize=10)
        axes.set_xlabel("greedy factors")
        axes.legend()
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = shared.parser_for(__doc__.splitlines()[0], "ebmf_curve")
    parser.add_argument("--factors", type=int, default=60)
    args = parser.parse_args()
    counts = shared.read_counts(args.counts)
    masked, thinned = shared.run_steps(
        partial(run_fit, counts, args.factors, args.seed),
        [f"entries-{args.factors}", f"molecules-{args.factors}"],
        shared.steps_folder(args.out, counts, args.seed),
    )
    draw(masked | thinned, args.out / "ebmf_curve.png")
    print(summary(masked | thinned))


if __name__ == "__main__":
    main()
