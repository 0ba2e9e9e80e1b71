"""Molecules that were counted twice, as when a sequencing error changes a UMI.

A split can put the two copies on opposite sides, and then a cell's own noise predicts its held-out
molecules. Copies add pairs within an entry in proportion to a gene's molecules, while real
variation between cells adds them in proportion to the square, so rare genes tell them apart.
"""

import numpy as np

from mcvopt.counts import Counts, arrays_of
from mcvopt.simd import kernel

_FEWEST_MOLECULES = 40  # below this a gene's pairs are too few for a median
_LARGEST_EXCESS = 0.8


def excess_pairs(counts: Counts) -> float:
    """Ordered pairs of copies per molecule: twice the share of molecules that are second copies."""
    pairs = np.zeros(counts.n_genes)
    indptr, _, molecules = arrays_of(counts.matrix)
    _add_pairs(indptr, molecules, pairs)
    totals, depths = counts.totals, counts.depths
    by_chance = totals * (totals - 1) * (depths @ (depths - 1)) / depths.sum() ** 2
    excess = (pairs - by_chance) / totals
    genes = np.argsort(totals, kind="stable")
    genes = genes[totals[genes] >= min(_FEWEST_MOLECULES, np.median(totals))]
    if len(genes) < 6:
        return 0.0
    # Extend the line through the two rarest thirds down to a gene that is never seen.
    (x0, y0), (x1, y1) = (
        (np.median(totals[third]), np.median(excess[third]))
        for third in np.array_split(genes, 3)[:2]
    )
    slope = max(y1 - y0, 0) / (x1 - x0) if x1 > 1.5 * x0 else 0
    return float(np.clip(y0 - slope * x0, 0, _LARGEST_EXCESS))


@kernel
def _add_pairs(indptr: np.ndarray, molecules: np.ndarray, pairs: np.ndarray) -> None:
    for gene in range(len(pairs)):
        for entry in range(indptr[gene], indptr[gene + 1]):
            pairs[gene] += molecules[entry] * (molecules[entry] - 1.0)
