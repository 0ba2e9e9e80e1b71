"""Losses of expected counts against held-out counts. The true rates minimise each of them.

Each loss is its value at a count of zero plus a correction where the count is not zero, so only
the first part visits every entry.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import sparse

from mcvopt import simd
from mcvopt.expectation import expected_sqrt
from mcvopt.simd import ONE, TWO, ZERO, f32, inline, kernel

LOSSES = ("poisson", "mse", "nb")
POISSON, MSE, NB = range(3)
DEFAULT_DISPERSION = 100.0
_TINY = f32(1e-30)


@inline
def _at_zero(kind: int, mean: f32, dispersion: f32) -> f32:
    if kind == MSE:
        root = expected_sqrt(mean)
        return root * root
    if kind == NB:
        return dispersion * simd.log1p(mean / dispersion)
    return mean


@inline
def _beyond_zero(kind: int, mean: f32, count: f32, dispersion: f32) -> f32:
    if kind == MSE:
        return count - TWO * expected_sqrt(mean) * np.sqrt(count)
    surprise = -count * simd.log(mean + _TINY)
    if kind == NB:  # half the deviance, which is in nats like the Poisson loss
        saturated = count * simd.log(count) - (count + dispersion) * simd.log1p(count / dispersion)
        return surprise + count * simd.log1p(mean / dispersion) + saturated
    return surprise


@cache
def kernels_for(loss: str) -> tuple[Callable[..., None], Callable[..., None]]:
    """The two parts of a loss, summed over a block of genes for each of several shrinkages.

    An entry's mean is (1 - shrinkage) × block × `scales`[gene] + shrinkage × `depths`[cell] ×
    `shares`[gene]. Sums by group of cells are weighted by gene; sums by gene are not.
    """
    kind = LOSSES.index(loss)

    @kernel
    def add_zeros(  # type: ignore[no-untyped-def]
        block, scales, depths, shares, shrinkages, dispersion, weights, groups, by_group, by_gene
    ) -> None:
        column_sums = np.zeros(block.shape[1], np.float32)
        for s in range(len(shrinkages)):
            own = ONE - shrinkages[s]
            for cell in range(block.shape[0]):
                null, total = shrinkages[s] * depths[cell], ZERO
                for gene in range(block.shape[1]):
                    mean = own * scales[gene] * block[cell, gene] + null * shares[gene]
                    value = _at_zero(kind, mean, dispersion)
                    column_sums[gene] += value
                    total += weights[gene] * value
                by_group[groups[cell], s] += total
            for gene in range(block.shape[1]):
                by_gene[gene, s] += column_sums[gene]
                column_sums[gene] = ZERO

    @kernel
    def add_observed(  # type: ignore[no-untyped-def]
        block, scales, depths, shares, shrinkages, dispersion, weights, groups, by_group, by_gene,
        indptr, cells, counts, genes,
    ) -> None:  # fmt: skip
        for column in range(len(genes)):
            weight = weights[column]
            for entry in range(indptr[genes[column]], indptr[genes[column] + 1]):
                cell, count = cells[entry], f32(counts[entry])
                if count == 0:
                    continue
                own, null = scales[column] * block[cell, column], depths[cell] * shares[column]
                group = groups[cell]
                for s in range(len(shrinkages)):
                    mean = (ONE - shrinkages[s]) * own + shrinkages[s] * null
                    value = _beyond_zero(kind, mean, count, dispersion)
                    by_group[group, s] += weight * value
                    by_gene[column, s] += value

    return add_zeros, add_observed


def mean_loss(
    loss: str,
    *,
    predicted: np.ndarray,
    held_out: sparse.sparray | np.ndarray,
    dispersion: float = DEFAULT_DISPERSION,
) -> float:
    """Mean loss per entry of a dense matrix of expected counts, at the depth of `held_out`."""
    held_out = sparse.csc_array(held_out, dtype=np.int32)
    n_cells, n_genes = held_out.shape
    ones, total = np.ones(n_genes, f32), np.zeros((1, 1))
    arguments = (
        *(np.ascontiguousarray(predicted, f32), ones, np.zeros(n_cells, f32), ones),
        *(np.zeros(1, f32), f32(dispersion), ones, np.zeros(n_cells, np.int64)),
        *(total, np.zeros((n_genes, 1))),
    )
    add_zeros, add_observed = kernels_for(loss)
    add_zeros(*arguments)
    indptr = held_out.indptr.astype(np.int64)
    add_observed(*arguments, indptr, held_out.indices, held_out.data, np.arange(n_genes))
    return float(total[0, 0] / (n_cells * n_genes))
