"""Molecules that were counted twice, as when a sequencing error changes a UMI.

A split can put the two copies on opposite sides, and then a cell's own noise predicts its held-out
molecules. Copies add the same number of pairs per molecule to every gene. Real variation between
cells adds more pairs to some genes than to others, and few to rare ones.
"""

import numpy as np

from mcvopt.counts import BLOCK_GENES, Counts
from mcvopt.denoisers.base import Input
from mcvopt.denoisers.components import components
from mcvopt.resources import map_threads, slices

_FEWEST_MOLECULES = 40  # below this a gene's pairs are too few for a median
_MOST_GENES, _MOST_CELLS = 1536, 5000
_RANK = 40
_NEGLIGIBLE = 0.005
_CANDIDATES = np.arange(0, 0.801, 0.002)


def duplicated_share(counts: Counts) -> float:
    """The share of molecules that are a second copy of another; 0 if it is negligible."""
    counts = counts.of_cells(np.arange(0, counts.n_cells, -(-counts.n_cells // _MOST_CELLS)))
    genes = np.argsort(counts.totals, kind="stable")
    genes = genes[counts.totals[genes] >= min(_FEWEST_MOLECULES, np.median(counts.totals))]
    if len(genes) < 9:
        return 0.0
    genes = genes[: 2 * len(genes) // 3]
    genes = genes[:: -(-len(genes) // _MOST_GENES)]
    # Pairs that the other genes' components explain are not copies.
    untested = Counts(counts.matrix[:, np.setdiff1d(np.arange(counts.n_genes), genes)])
    rank = int(np.clip(min(untested.shape) // 2, 1, _RANK))
    scores = components(Input(untested), "pearson", rank).scores[:, :rank]
    basis = np.linalg.qr(scores * counts.depths[:, None]).Q.astype(np.float32)
    leverages = np.square(basis).sum(axis=1)

    def count_pairs(part: slice) -> np.ndarray:
        x = counts.dense(genes[part])
        residuals = x - counts.null(genes[part])
        explained = np.square(basis.T @ residuals).sum(axis=0) - leverages @ np.square(residuals)
        return np.array([(x * (x - 1)).sum(axis=0, dtype=float), explained])

    pairs, explained = np.hstack(list(map_threads(count_pairs, slices(len(genes), BLOCK_GENES))))
    totals, depths = counts.totals[genes], counts.depths
    by_chance = totals * (totals - 1).clip(0) * (depths @ (depths - 1)) / depths.sum() ** 2
    expected = by_chance + explained / _found_share(scores)
    excess = min(
        _at_no_expression((pairs - expected) / totals, totals),
        _lower_envelope(pairs, np.maximum(by_chance + explained, 0), totals),
    )
    return round(float(excess) / 2, 4) if excess / 2 >= _NEGLIGIBLE else 0.0


def echo(duplicated: float, train_fraction: float) -> float:
    """Held-out molecules that copy a training molecule, per training molecule."""
    return 2 * duplicated * (1 - train_fraction)


def _found_share(scores: np.ndarray) -> float:
    """How much of the real variation components find, given that they are noisy and linear."""
    variances = np.square(scores).sum(axis=0, dtype=float) + 1e-9
    signals = np.maximum(variances - variances[-1], 1e-9)
    return max(0.85 * np.average(signals / variances, weights=signals), 0.4)


def _at_no_expression(excess: np.ndarray, totals: np.ndarray) -> float:
    """Extend the line through the rarer and the commoner genes to a gene that is never seen.

    Where the line does not clearly rise, the median is the steadier estimate.
    """
    x0, x1 = map(np.median, np.array_split(totals, 2))
    y0, y1 = map(np.median, np.array_split(excess, 2))
    error = 1.85 * np.median(np.abs(excess - np.median(excess))) * 2 / np.sqrt(len(excess))
    rises = y1 - y0 > 2.5 * error and x1 > 1.5 * x0
    return y0 - (y1 - y0) * x0 / (x1 - x0) if rises else float(np.median(excess))


def _lower_envelope(pairs: np.ndarray, expected: np.ndarray, totals: np.ndarray) -> float:
    """The largest excess that the tenth of genes with the fewest pairs could still have."""
    excess = _CANDIDATES[:, None]
    mean = expected + excess * totals + 1e-9
    dispersion = (expected * (1 + excess) ** 2 + excess * totals + 1e-9) / mean
    scores = 2 * (np.sqrt(pairs / 2 + 3 / 8) - np.sqrt(mean / 2 + 1 / 8)) / np.sqrt(dispersion)
    too_large = np.quantile(scores, 0.1, axis=1) < -1.4
    return _CANDIDATES[too_large.argmax() if too_large.any() else -1]
