"""A sequential search that is killed at random moments, against one that is never interrupted.

    python benchmarks/kills.py [--kills 100]

Each attempt is forked after the imports, so that the kills fall in the search, its commits and the
selection. A search that ends is compared, and a new one takes the remaining kills. The exit status
is 1 if any differs.
"""

import argparse
import multiprocessing
import random
import sys
import tempfile
import time
from pathlib import Path

from scipy import sparse

import mcvopt
from mcvopt.simulate import simulate


def tune(counts: sparse.csr_array, database: Path) -> mcvopt.Result:
    return mcvopt.tune(counts, storage=database, methods="pca,diffusion", trials=60, quiet=True)


def outcome(result: mcvopt.Result) -> tuple:
    trials = [
        (method, trial.number, trial.state, trial.params, trial.value, trial.intermediate_values)
        for method, found in result.trials.items()
        for trial in found
    ]
    return trials, result.winner, {name: method.loss for name, method in result.methods.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="of the moments")
    args = parser.parse_args()
    counts, rng = simulate(n_cells=300, n_genes=100).counts, random.Random(args.seed)
    with tempfile.TemporaryDirectory() as folder:
        reference = Path(folder, "uninterrupted.db")
        expected = outcome(tune(counts, reference))
        started = time.perf_counter()
        tune(counts, reference)
        # A life lasts up to a few times as long as a resume with nothing left to do.
        longest_life = 3 * (time.perf_counter() - started)
        n_left, n_different = args.kills, 0
        while n_left:
            database, n_kills, n_in_commits = Path(folder, f"{n_left}.db"), 0, 0
            while True:
                attempt = multiprocessing.get_context("fork").Process(
                    target=tune, args=(counts, database)
                )
                attempt.start()
                attempt.join(rng.uniform(0, longest_life) if n_kills < n_left else None)
                attempt.kill()
                attempt.join()
                if attempt.exitcode >= 0:
                    break
                n_kills += 1
                n_in_commits += Path(f"{database}-journal").exists()
            same = attempt.exitcode == 0 and outcome(mcvopt.load_result(database)) == expected
            n_left, n_different = n_left - n_kills, n_different + (not same)
            print(
                f"{n_kills} kills, {n_in_commits} of which left a journal: {len(expected[0])} "
                f"trials and the winner are {'the same' if same else 'DIFFERENT'}"
            )
    return int(n_different > 0)


if __name__ == "__main__":
    sys.exit(main())
