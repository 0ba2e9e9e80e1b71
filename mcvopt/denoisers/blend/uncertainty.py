"""The uncertainty that the members carry.

For a posterior mean, variance = mean × how far one more molecule in the entry would move it. The
pull toward the cell's own count is known exactly. How far the members move is measured: the
molecules that the inner split held out are such additions, and the members were fitted both
without and with them.
"""

from dataclasses import dataclass

import numpy as np

from mcvopt.counts import BLOCK_GENES, Counts
from mcvopt.denoisers.blend.combiner import Combined
from mcvopt.resources import map_threads
from mcvopt.splitting import Split

_BINS = 8
_SMALLEST_VARIANCE = 1e-5


def _probe_genes(counts: Counts) -> list[np.ndarray]:
    """A few blocks of genes, in order of expression, spread evenly over its logarithm."""
    order = np.argsort(counts.totals, kind="stable")
    levels = np.log(counts.totals[order])
    places = np.searchsorted(levels, np.linspace(levels[0], levels[-1], 2 * BLOCK_GENES))
    by_rank = np.linspace(0, len(order) - 1, 2 * BLOCK_GENES).astype(int)
    genes = order[np.union1d(places.clip(max=len(order) - 1), by_rank)]
    return np.array_split(genes, -(-len(genes) // BLOCK_GENES))


@dataclass(frozen=True)
class MemberVariance:
    """The squared coefficient of variation of the prior mean, as a curve over gene totals."""

    log_totals: np.ndarray
    log_variances: np.ndarray

    @classmethod
    def measure(
        cls, split: Split, inner: Combined, whole: Combined, cells: np.ndarray
    ) -> MemberVariance:
        """How far priors moved per added molecule. `cells` are the split's among the whole's.

        If they are a sample, what the other cells add counts too, which errs on the wide side.
        """
        held_out, probes = Counts(split.validation), _probe_genes(whole.counts)

        def probe(genes: np.ndarray) -> np.ndarray:
            priors = inner.priors(genes)
            surprises = held_out.dense(genes) - split.ratio * inner.means(genes)
            moved = whole.priors(genes)[cells] / ((1 + split.ratio) * priors) - 1
            return np.array([moved * surprises, split.ratio * priors]).sum(axis=1, dtype=float)

        most = 1 if len(cells) < whole.counts.n_cells else None  # an atlas's blocks take gigabytes
        moved, expected = np.hstack(list(map_threads(probe, probes, most)))
        totals = whole.counts.totals[np.concatenate(probes)]
        bins = np.array_split(np.arange(len(totals)), min(_BINS, len(totals)))
        # No gene's level is known better than its total allows.
        variances = [
            max(
                (moved[genes] / expected[genes]).mean(), 1 / totals[genes].max(), _SMALLEST_VARIANCE
            )
            for genes in bins
        ]
        return cls(np.array([np.log(totals[genes]).mean() for genes in bins]), np.log(variances))

    def __call__(self, totals: np.ndarray) -> np.ndarray:
        curve = np.interp(np.log(totals), self.log_totals, self.log_variances)
        return np.exp(curve).astype(np.float32)
