"""Whether the default run's claims hold on real data.

    python benchmarks/honesty.py gain COUNTS.h5ad [--cells 200 --seeds 5]
    python benchmarks/honesty.py types COUNTS.h5ad
    python benchmarks/honesty.py mixtures COUNTS.h5ad

`gain` sets a tenth of the molecules aside before each run, and compares the reported gain with the
gain on those. `types` gives that held-out gain by obs["cell_type"], for every method. `mixtures`
is for cells that are known mixtures, named by obs["cell_type"]: it gives each method's divergence
from the pooled profile of the other cells of the same mixture.
"""

import argparse

import anndata
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import rel_entr

import mcvopt


def set_aside(counts: sparse.csr_array, seed: int) -> tuple[sparse.csr_array, sparse.csr_array]:
    held = counts.copy()
    held.data = np.random.default_rng(seed).binomial(counts.data, 0.1).astype(counts.dtype)
    kept = counts - held
    genes = (kept > 0).sum(axis=0) >= 10
    return kept[:, genes], held[:, genes]


def cell_gains(denoised: np.ndarray, kept: sparse.csr_array, held: sparse.csr_array) -> np.ndarray:
    """Each cell's log likelihood ratio to the gene means, in millinats."""
    shares = kept.sum(axis=0) / kept.sum()
    ratios = denoised / denoised.sum(axis=1, keepdims=True) / shares
    return 1000 * (held * np.log(ratios)).sum(axis=1)


def searched(result: mcvopt.Result) -> list[str]:
    return [name for name, method in result.methods.items() if method.params]


def gain(counts: sparse.csr_array, n_cells: int | None, n_seeds: int) -> None:
    for seed in range(n_seeds):
        cells = np.random.default_rng(seed).permutation(counts.shape[0])[:n_cells]
        kept, held = set_aside(counts[cells], seed)
        result = mcvopt.tune(kept, rng=seed, quiet=True)
        actual = cell_gains(mcvopt.denoise(kept, result), kept, held).sum() / held.sum()
        claim = result.methods[result.winner]
        errors = (claim.gain - actual) / claim.gain_se
        print(f"reported {claim.gain:.1f} ± {claim.gain_se:.1f}, {actual=:.1f}, {errors=:+.1f}")


def types(counts: sparse.csr_array, labels: np.ndarray) -> None:
    kept, held = set_aside(counts, 0)
    result = mcvopt.tune(kept, quiet=True)
    gains = {
        name: cell_gains(mcvopt.denoise(kept, result, method=name), kept, held)
        for name in searched(result)
    }
    sums = pd.DataFrame({**gains, "molecules": held.sum(axis=1)}).groupby(labels).sum()
    print(sums.div(sums.pop("molecules"), axis=0).round(1))


def mixtures(counts: sparse.csr_array, labels: np.ndarray) -> None:
    result = mcvopt.tune(counts, quiet=True)
    others = pd.DataFrame(counts.toarray()).groupby(labels).transform("sum").to_numpy() - counts
    truth = others / others.sum(axis=1, keepdims=True)
    for name in [*searched(result), "mean"]:
        found = mcvopt.denoise(counts, result, method=name)
        divergence = rel_entr(truth, found / found.sum(axis=1, keepdims=True)).sum(axis=1).mean()
        print(f"{name}: {1000 * divergence:.1f} millinats{' (winner)' * (name == result.winner)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["gain", "types", "mixtures"])
    parser.add_argument("counts")
    parser.add_argument("--cells", type=int)
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    adata = anndata.read_h5ad(args.counts)
    if args.check == "gain":
        gain(sparse.csr_array(adata.X), args.cells, args.seeds)
    else:
        check = types if args.check == "types" else mixtures
        check(sparse.csr_array(adata.X), adata.obs["cell_type"].to_numpy(str))
