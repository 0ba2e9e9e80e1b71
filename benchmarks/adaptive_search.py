"""How soon the autoencoder's search (TPE, pruned) reaches the best loss of a long random search.

    python benchmarks/adaptive_search.py pbmc3k.h5ad [--cells 400 --genes 200 --seeds 5]

Both use the shipped space on one split of a subsample, and begin alike: either with the published
default and the shipped starts, or with the default alone. Times are CPU seconds on one thread, and
include sampling and scoring. The exit status is 1 if a median ratio is above a fifth.
"""

import argparse
import copy
import math
import os
import statistics
import sys
import time
from collections.abc import Iterator

import anndata
import numpy as np
import optuna
from scipy import sparse

from mcvopt.api.inputs import modelled_part
from mcvopt.denoisers.base import Denoiser
from mcvopt.denoisers.registry import BUILT_IN
from mcvopt.io import as_dataset
from mcvopt.search.config import Config
from mcvopt.search.method_search import MethodSearch
from mcvopt.search.problem import Problem
from mcvopt.search.space import SearchSpace

N_RANDOM_TRIALS, TARGET = 60, 0.2
GIVE_UP_AT = 0.5  # of the random search's time


def trials(problem: Problem, denoiser: Denoiser, config: Config) -> Iterator[tuple[float, float]]:
    """Each trial's CPU seconds and loss, which is infinite unless it finished."""
    space = SearchSpace.of(denoiser, problem.counts.shape)
    search, started = MethodSearch(optuna.create_study(), space, config), time.process_time()
    while job := search.propose():
        search.record(job, trial := job(problem))
        finished = trial.state == optuna.trial.TrialState.COMPLETE
        yield time.process_time() - started, trial.value if finished else math.inf
        started = time.process_time()


def time_ratio(
    problem: Problem, denoiser: Denoiser, seed: int, rival: list[tuple[float, float]]
) -> tuple[float, int]:
    """The share of its `rival`'s time, and the trials, that the search needs to do as well."""
    total, best = sum(seconds for seconds, _ in rival), min(loss for _, loss in rival)
    spent = 0.0
    for number, (seconds, loss) in enumerate(
        trials(problem, denoiser, Config(seed=seed, trials=1000)), 1
    ):
        spent += seconds / total
        if loss <= best or spent > GIVE_UP_AT:
            return spent if loss <= best else math.inf, number
    return math.inf, number


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("counts", help=".h5ad with raw counts in X")
    parser.add_argument("--cells", type=int, default=400)
    parser.add_argument("--genes", type=int, default=200, help="the most expressed are kept")
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    counts = sparse.csr_array(anndata.read_h5ad(args.counts).X)
    counts = counts[np.random.default_rng(0).permutation(counts.shape[0])[: args.cells]]
    modelled = modelled_part(as_dataset(counts[:, np.argsort(-counts.sum(axis=0))[: args.genes]]))
    shipped = BUILT_IN["autoencoder"]
    unaided = copy.copy(shipped)
    unaided.starts = ()

    print("seed  beginning       random's s  ratio  trials")
    ratios: dict[str, list[float]] = {"shipped starts": [], "default alone": []}
    for seed in range(args.seeds):
        n_starts = len(shipped.starts)
        config = Config(
            seed=seed, splits=1, sampler="random", pruner="none", trials=N_RANDOM_TRIALS + n_starts
        )
        problem = Problem(modelled, config.protocol)
        fold = problem.folds(0, 0)[0]
        fold.scorer.score(shipped.predict(fold.data, {"epochs": 1}))  # loads torch and the kernels
        drawn = list(trials(problem, shipped, config))
        rivals = drawn[:N_RANDOM_TRIALS], [drawn[0], *drawn[1 + n_starts :]]
        for label, denoiser, rival in zip(ratios, (shipped, unaided), rivals, strict=True):
            ratio, n_trials = time_ratio(problem, denoiser, seed, rival)
            ratios[label].append(ratio)
            total = sum(seconds for seconds, _ in rival)
            print(f"{seed:4}  {label:14} {total:11.1f} {ratio:6.3f} {n_trials:7}", flush=True)
    medians = {label: statistics.median(values) for label, values in ratios.items()}
    for label, median in medians.items():
        print(f"median from the {label}: {median:.3f} (target: at most {TARGET})")
    return int(max(medians.values()) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
