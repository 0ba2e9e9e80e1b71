"""The speed and the answer of two one-thread Dask workers, against one.

    python benchmarks/workers.py [--cells 10000 --genes 20000 --trials N --methods ...]

It needs two idle cores. Each cluster first tunes on a tiny matrix, which loads the libraries and
the compiled code; that fixed cost is printed apart. The exit status is 1 if two workers are less
than 1.7 times as fast, or if their gain is lower by more than its standard error.
"""

import argparse
import sys
import time

import mcvopt
from mcvopt.search.local_cluster import local_cluster
from mcvopt.simulate import simulate

MIN_SPEEDUP = 1.7


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cells", type=int, default=10_000)
    parser.add_argument("--genes", type=int, default=20_000)
    parser.add_argument("--trials", type=int)
    parser.add_argument("--methods")
    args = parser.parse_args()
    counts = simulate("atlas", n_cells=args.cells, n_genes=args.genes).counts
    options = {"methods": args.methods, "splits": 1, "quiet": True}

    print("workers  start s  tune s  winner        gain")
    seconds, winners = {}, {}
    for n_workers in (1, 2):
        began = time.perf_counter()
        with local_cluster(n_workers, n_threads=1) as (client, start_workers):
            start_workers()
            client.wait_for_workers(n_workers)
            mcvopt.tune(counts[:200], client=client, trials=3, **options)
            ready = time.perf_counter()
            result = mcvopt.tune(counts, client=client, trials=args.trials, **options)
            seconds[n_workers] = time.perf_counter() - ready
        winner = winners[n_workers] = result.methods[result.winner]
        print(
            f"{n_workers:7} {ready - began:8.1f} {seconds[n_workers]:7.1f}  {result.winner:10} "
            f"{winner.gain:7.2f} ± {winner.gain_se:.2f}"
        )
    speedup = seconds[1] / seconds[2]
    print(f"Two workers are {speedup:.2f} times as fast as one.")
    return int(speedup < MIN_SPEEDUP or winners[2].gain < winners[1].gain - winners[1].gain_se)


if __name__ == "__main__":
    sys.exit(main())
