"""Agreement and CPU time of one `magic` fit, against the magic-impute package.

    python benchmarks/magic.py --peer OTHER_VENV/bin/python counts.h5ad ...

magic-impute is under the GPL, so it lives in an environment of its own and runs in a subprocess.
Both sides get the modelled genes, one thread and a warm-up, and are timed from counts to a dense
matrix. They are compared on magic-impute's scale, the square roots of depth-normalised counts.
The exit status is 1 if a target is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import numpy as np
from scipy import sparse

from mcvopt.counts import BLOCK_GENES, Counts
from mcvopt.denoisers.base import Input
from mcvopt.denoisers.magic import Magic
from mcvopt.expectation import poisson_expectation
from mcvopt.io import read_dataset
from mcvopt.modelled import Modelled
from mcvopt.resources import slices

MIN_CORRELATION, MIN_SPEEDUP = 0.99, 3
SETTINGS = {
    "default": {"n_components": 100, "n_neighbors": 5, "decay": 1.0, "steps": 3},
    "other": {"n_components": 20, "n_neighbors": 10, "decay": 2.0, "steps": 2},
}
PEER = """
import json, sys, time
import magic, numpy as np
from scipy import sparse

def fit(counts, n_components, n_neighbors, decay, steps):
    depths = counts.sum(axis=1)
    roots = (sparse.diags_array(np.median(depths) / depths) @ counts).sqrt()
    model = magic.MAGIC(knn=n_neighbors, decay=decay, t=steps, n_pca=n_components,
                        random_state=int(sys.argv[4]), verbose=0)
    return model.fit_transform(roots.toarray(), genes="all_genes")

counts, params = sparse.load_npz(sys.argv[1]), json.loads(sys.argv[3])
fit(sparse.csr_array(np.random.default_rng(0).poisson(1, (200, 300))), **params)
start = time.process_time()
smoothed = fit(counts, **params)
print(time.process_time() - start)
np.save(sys.argv[2], smoothed.astype(np.float32))
"""


def run_peer(python: str, counts: Counts, params: dict, seed: int) -> tuple[np.ndarray, float]:
    with TemporaryDirectory() as folder:
        given, returned = Path(folder, "counts.npz"), Path(folder, "smoothed.npy")
        sparse.save_npz(given, counts.matrix.tocsr(), compressed=False)
        # -P keeps this folder, and so this script, from being imported as `magic`.
        command = [python, "-P", "-c", PEER, given, returned, json.dumps(params), str(seed)]
        seconds = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        return np.load(returned), float(seconds.split()[-1])


def run_ours(counts: Counts, params: dict) -> tuple[np.ndarray, float]:
    start = time.process_time()
    prediction = Magic().predict(Input(counts), params)
    genes, rates = np.arange(counts.n_genes), np.empty(counts.shape, np.float32)
    for part in slices(counts.n_genes, BLOCK_GENES):
        rates[:, part] = prediction.block(genes[part])
    return rates, time.process_time() - start


def as_roots(rates: np.ndarray, counts: Counts) -> np.ndarray:
    """Expected counts back on the scale that was diffused."""
    grid = np.geomspace(1e-6, 1.01 * rates.max(), 1000)
    roots = np.interp(rates, grid, poisson_expectation(np.sqrt, grid))
    return roots * np.sqrt(np.median(counts.depths) / counts.depths)[:, None]


def correlations(a: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    """Over all entries; and the same once gene means, which any method gets right, are removed."""
    centred = (a - a.mean(axis=0)).ravel(), (b - b.mean(axis=0)).ravel()
    return np.corrcoef(a.ravel(), b.ravel())[0, 1], np.corrcoef(*centred)[0, 1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("counts", nargs="+", help="files of UMI counts")
    parser.add_argument("--peer", required=True, help="a Python that has magic-impute")
    parser.add_argument("--reseed", action="store_true", help="also compare the peer with itself")
    args = parser.parse_args()
    missed = False
    print("data             setting  CPU s  peer s  ratio  correlation  centred  peer reseeded")
    for path in args.counts:
        modelled = Modelled(read_dataset(path).counts)
        counts = modelled.counts(modelled.cells)
        run_ours(counts.of_cells(np.arange(200)), {})
        for label, params in SETTINGS.items():
            rates, seconds = run_ours(counts, params)
            theirs, their_seconds = run_peer(args.peer, counts, params, seed=0)
            overall, centred = correlations(as_roots(rates, counts), theirs)
            itself = ""
            if args.reseed:
                again, _ = run_peer(args.peer, counts, params, seed=1)
                itself = f"{correlations(again, theirs)[1]:.4f}"
            missed |= centred < MIN_CORRELATION or their_seconds < MIN_SPEEDUP * seconds
            print(
                f"{Path(path).stem:16} {label:7} {seconds:6.2f} {their_seconds:7.2f} "
                f"{their_seconds / seconds:6.1f} {overall:12.4f} {centred:8.4f} {itself:>14}",
                flush=True,
            )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
