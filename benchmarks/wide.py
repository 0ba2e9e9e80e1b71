"""Every method through every interface, and every other command, on inputs of many shapes.

    python benchmarks/wide.py [--shapes small panel ...] [--methods pca,diffusion] [--trials 3]
    python benchmarks/wide.py --counts COUNTS.h5ad --peers

Each job stands beside a floor for the hardware, measured in the same run: the time to write one
dense float32 matrix of the input's shape to memory, once for each trial. With --peers it also runs
the benchmarks that set a job beside its fastest peer; give each peer's Python to include it.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anndata
import numpy as np
import optuna
from measure import mcvopt as command
from scipy import sparse

import mcvopt
from mcvopt.simulate import simulate

# name: cells, genes, molecules a cell
SHAPES = {
    "small": (300, 5_000, 2_000),
    "usual": (3_000, 20_000, 3_000),
    "tenfold": (30_000, 20_000, 3_000),
    "few-cells": (80, 30_000, 5_000),
    "deep": (500, 8_000, 50_000),
    "shallow": (5_000, 8_000, 150),
    "panel": (20_000, 300, 200),
}
METHODS = "pca,diffusion,magic,autoencoder,ebmf,blend"


def draw(n_cells: int, n_genes: int, depth: int) -> anndata.AnnData:
    drawn, rng = simulate("atlas", n_cells=n_cells, n_genes=n_genes), np.random.default_rng(0)
    parts = [
        sparse.csr_array(rng.poisson(drawn.true_rates(cells) * depth / drawn.depths.mean()))
        for cells in np.array_split(np.arange(n_cells), -(-n_cells // 1000))
    ]
    return anndata.AnnData(sparse.vstack(parts, format="csr").astype(np.int32))


def seconds(work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def floor(shape: tuple[int, int]) -> float:
    memory = np.ones(1 << 26, np.float32)
    return min(seconds(lambda: memory.fill(2)) for _ in range(3)) * np.prod(shape) / len(memory)


def time_methods(adata: anndata.AnnData, path: Path, methods: list[str], n_trials: int) -> None:
    limit = n_trials * floor(adata.shape)
    print(f"  {'method':<12}{'command':>9}{'Python':>9}{'Optuna':>9}   floor {limit:.3f} s")
    for method in methods:
        db = path.with_name(f"{method}.db")
        options = "--methods", method, "--trials", n_trials, "--db", db, "--quiet"
        by_command = command("tune", path, *options).seconds
        by_api = seconds(
            lambda m=method: mcvopt.tune(adata, methods=m, trials=n_trials, quiet=True)
        )
        study = optuna.create_study(
            sampler=optuna.samplers.TPESampler(seed=0), pruner=mcvopt.PairedPruner()
        )
        by_optuna = seconds(
            lambda m=method, s=study: s.optimize(mcvopt.MCVObjective(adata, m), n_trials)
        )
        print(f"  {method:<12}{by_command:>9.1f}{by_api:>9.1f}{by_optuna:>9.1f}", flush=True)
    jobs = {
        "inspect": (path,),
        "pcs": (path,),
        "best": (db,),
        "denoise": (path, "--db", db, "--out", path.with_name("out.h5ad"), "--quiet"),
        "report": (db, "--out", path.with_name("report.html")),
        "split": (path, "--db", db, "--out", path.with_name("splits")),
    }
    print(" ", ", ".join(f"{name} {command(name, *jobs[name]).seconds:.1f}" for name in jobs))


def run_peers(args: argparse.Namespace) -> None:
    scripts = [("reading.py", args.counts), ("ebmf.py", args.counts)]
    if args.dense:
        scripts.append(("sweep.py", args.dense, args.counts))
    if args.magic_python:
        scripts.append(("magic.py", "--peer", args.magic_python, args.counts))
    if args.scself_python:
        scripts.append(("pcs.py", args.counts, "--peer-python", args.scself_python))
    for name, *arguments in scripts:
        print(name, flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name(name), *arguments], check=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="*", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--methods", default=METHODS)
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--counts", help="PBMC 3k, for the peers")
    parser.add_argument("--peers", action="store_true")
    parser.add_argument("--dense", help="the dense sweep's script")
    parser.add_argument("--magic-python")
    parser.add_argument("--scself-python")
    args = parser.parse_args()
    if args.peers and not args.counts:
        parser.error("--peers needs --counts")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for shape in args.shapes:
        print("{}: {:,} cells × {:,} genes, depth {:,}".format(shape, *SHAPES[shape]))
        with tempfile.TemporaryDirectory() as folder:
            adata = draw(*SHAPES[shape])
            adata.write_h5ad(path := Path(folder, "counts.h5ad"))
            time_methods(adata, path, args.methods.split(","), args.trials)
    if args.peers:
        run_peers(args)
