"""How much a denoiser invents: what it makes of genes that are known to be independent."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mcvopt.counts import BLOCK_GENES, Counts
from mcvopt.denoisers.base import Input
from mcvopt.errors import DenoiserError, failure_reason
from mcvopt.prediction import finish
from mcvopt.search.finalists import Finalist
from mcvopt.search.problem import LAYOUT, Problem, fit_seed, fitted_parts

type ByShrinkage = dict[float, dict[str, float]]


@dataclass(frozen=True)
class InducedCorrelation:
    """Replaces a few genes by pure sampling noise at their own level, and denoises again.

    For each shrinkage, it returns the median absolute correlation between those genes before and
    after, and their median coefficient of variation: a correlation matters only as far as the
    values vary.
    """

    finalist: Finalist

    def __call__(self, problem: Problem) -> ByShrinkage:
        try:
            return self._measure(problem)
        except (DenoiserError, MemoryError) as error:
            return self.failed(failure_reason(error))

    def failed(self, reason: str) -> ByShrinkage:
        return {}

    def _measure(self, problem: Problem) -> ByShrinkage:
        protocol = problem.protocol
        rng = np.random.default_rng((protocol.seed, LAYOUT, 1))
        largest = max(fitted_parts(len(problem.cells), problem.batches, protocol), key=len)
        counts = problem.counts.of_cells(largest)
        n_decoys = int(np.clip(counts.n_genes // 20, 2, BLOCK_GENES))
        well_expressed = np.argsort(-counts.totals, kind="stable")[: max(counts.n_genes // 2, 2)]
        decoys = rng.choice(well_expressed, n_decoys, replace=False)
        columns = np.arange(counts.n_genes)
        columns[decoys] = counts.n_genes + np.arange(n_decoys)
        noise = sparse.csc_array(rng.poisson(counts.null(decoys)).astype(np.int32))
        counts = Counts(sparse.hstack([counts.matrix, noise], format="csc")[:, columns])
        batches = None if problem.batches is None else problem.batches[largest]
        data = Input(counts, fit_seed(protocol), batches, device=problem.device)
        block = self.finalist.denoiser.predict(data, self.finalist.params).block(decoys)
        null = counts.null(decoys)
        raw_correlation, raw_variation = _describe(counts.dense(decoys) / null)

        def at(shrinkage: float) -> dict[str, float]:
            done = finish(block, counts, decoys, calibrate=protocol.calibrate, shrinkage=shrinkage)
            correlation, variation = _describe(done / null)
            return {
                "genes": n_decoys,
                "raw_correlation": raw_correlation,
                "raw_variation": raw_variation,
                "correlation": correlation,
                "variation": variation,
            }

        return {shrinkage: at(shrinkage) for shrinkage in problem.shrinkages}


def _describe(relative: np.ndarray) -> tuple[float, float]:
    centred = relative - relative.mean(axis=0, dtype=float)
    spreads = centred.std(axis=0)
    scaled = centred / np.where(spreads > 1e-5, spreads, np.inf)  # a constant correlates with none
    correlations = (scaled.T @ scaled / len(scaled))[np.triu_indices(len(spreads), 1)]
    return float(np.median(np.abs(correlations))), float(np.median(spreads))
