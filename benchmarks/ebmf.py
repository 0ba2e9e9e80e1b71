"""CPU time and ELBO of 20 EBMF factors on 10x Genomics' PBMC 3k, against R's flashier.

    python benchmarks/ebmf.py pbmc3k.h5ad [--greedy-only]

flashier is not run here. Its figures are recorded ones: version 1.0.60 on R 4.5.3, one thread of
a busy two-core Linux machine, log1p, point-normal priors, default tolerance. So the ELBOs compare
exactly, and the times only as far as the machines do. The exit status is 1 if a target is missed.
"""

import argparse
import sys
import time

import anndata
from scipy import sparse
from threadpoolctl import threadpool_limits

from mcvopt import ebmf

# (variance, backfit): CPU seconds from the start, and ELBO.
FLASHIER = {
    ("constant", False): (26.6, 14_370_434.17),
    ("gene", False): (16.6, 34_368_749.32),
    ("constant", True): (26.6 + 324.4, 14_415_010.64),
    ("gene", True): (16.6 + 176.8, 34_454_899.64),
}
SHAPE = (2_700, 13_714)
MIN_SPEEDUP, MAX_ELBO_SHORTFALL = 5, 1e-4


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pbmc3k", help=".h5ad with raw counts in X")
    parser.add_argument("--greedy-only", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    counts = sparse.csr_array(anndata.read_h5ad(args.pbmc3k).X)
    counts = counts[:, (counts > 0).sum(axis=0) >= 3]
    if counts.shape != SHAPE:
        parser.error(f"found {counts.shape} after the gene filter; flashier's figures need {SHAPE}")
    ebmf.fit(counts[:50], max_factors=1)  # Loads the compiled kernels.

    print("variance  fit      CPU s  flashier  ratio           ELBO  against flashier")
    missed = False
    for (variance, backfit), (their_seconds, their_elbo) in FLASHIER.items():
        if backfit and args.greedy_only:
            continue
        with threadpool_limits(1):
            start = time.process_time()
            fit = ebmf.fit(counts, variance=variance, backfit=backfit, seed=args.seed)
            seconds = time.process_time() - start
        ratio, excess = their_seconds / seconds, fit.elbo / their_elbo - 1
        missed |= ratio < MIN_SPEEDUP or excess < -MAX_ELBO_SHORTFALL
        print(
            f"{variance:9} {'backfit' if backfit else 'greedy':7} {seconds:6.1f} "
            f"{their_seconds:9.1f} {ratio:6.1f} {fit.elbo:14,.1f} {excess:+17.4%}"
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
