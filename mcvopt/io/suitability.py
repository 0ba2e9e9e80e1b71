"""Catching counts on which molecular cross-validation would be impossible or quietly wrong."""

import numpy as np
from scipy import sparse

from mcvopt.errors import InputError
from mcvopt.io.dataset import Dataset
from mcvopt.io.values import cell_depths

_TESTED_NONZEROS = 5_000_000


def check_suitable(dataset: Dataset, *, allow_reads: bool = False) -> None:
    """Raise `InputError` unless MCV suits the counts, and add any doubts to their notes.

    Parameters
    ----------
    allow_reads
        Go on, with a note, when the values look like reads instead of UMIs.
    """
    counts = dataset.counts
    depths = cell_depths(counts)
    cells = (
        np.arange(depths.size) if dataset.cell_mask is None else np.flatnonzero(dataset.cell_mask)
    )
    if cells.size < min(2, depths.size):
        raise InputError(
            f"Only {cells.size} of {depths.size:,} barcodes in {dataset.name} reach --min-counts; "
            f"the deepest has {depths.max():,} molecules. Lower it."
        )
    occupied = cells[depths[cells] > 0]
    if occupied.size < 2:
        raise InputError(
            f"{dataset.name} has only one cell with any molecules. Denoising borrows from other "
            "cells, so it needs at least two, and is useful from about a hundred."
        )
    _check_filtered(depths[cells], dataset.name)
    sample = counts[occupied[:: -(-counts.nnz // _TESTED_NONZEROS)]]
    _check_genes(dataset, sample)
    note = _test_umis(sample, dataset.name, allow_reads)
    if note and note not in dataset.notes:
        dataset.notes.append(note)


def _check_genes(dataset: Dataset, sample: sparse.csr_array) -> None:
    def n_expressed(counts: sparse.csr_array) -> int:
        seen = np.zeros(counts.shape[1], bool)
        seen[counts.indices] = True
        return int((seen if dataset.gene_mask is None else seen & dataset.gene_mask).sum())

    if n_expressed(sample) < 2 and (n_genes := n_expressed(dataset.counts)) < 2:
        raise InputError(
            f"{dataset.name} has molecules in only {n_genes} of the genes to model. Denoising "
            "needs at least two: give more genes, or a wider mask."
        )


def _check_filtered(depths: np.ndarray, name: str) -> None:
    """Refuse a matrix whose typical barcode is far emptier than those that hold the molecules."""
    ordered = np.sort(depths)
    running = np.cumsum(ordered)
    full = int(ordered[np.searchsorted(running, 0.75 * running[-1])])
    typical = int(ordered[ordered.size // 2])
    if ordered.size < 200 or typical >= 200 or full < max(100, 20 * typical):
        return
    cutoff = int(float(f"{max(min(full / 10, 500), 3 * typical):.1g}"))
    raise InputError(
        f"{name} looks like an unfiltered droplet matrix: half of its {ordered.size:,} barcodes "
        f"have at most {typical} molecules, while its cells have about {full:,}. Empty droplets "
        f"would decide the tuning. Use the filtered matrix, or add --min-counts {cutoff} "
        f"(min_counts={cutoff}), which keeps {int((ordered >= cutoff).sum()):,} barcodes."
    )


def _test_umis(counts: sparse.csr_array, name: str, allow_reads: bool) -> str | None:
    """Raise or return a doubt. A rare gene's UMI count is nearly always 1; its reads are not."""
    n_cells, n_genes = counts.shape
    n_seen = np.bincount(counts.indices, minlength=n_genes)
    n_ones = np.bincount(counts.indices[counts.data == 1], minlength=n_genes)
    common = np.flatnonzero(n_seen >= 10)
    tested = common[np.argsort(n_seen[common], kind="stable")[: common.size // 4]]
    undecided = "The test for UMIs against read counts could not decide, as {}. MCV needs UMIs."
    if tested.size < 5:
        return undecided.format("too few genes are seen in 10 cells")
    share = float(np.median(n_ones[tested] / n_seen[tested]))
    if share >= 0.6:
        return None
    if np.median(n_seen[tested]) >= 0.2 * n_cells:
        return undecided.format("too few genes are rare")
    evidence = (
        f"in the rarest genes {share:.0%} of the non-zero values are 1, where UMI data has 70% or "
        "more"
    )
    if share >= 0.4:
        return undecided.format(f"{evidence}, unless it is cut down to variable genes")
    if allow_reads:
        return f"The values look like read counts: {evidence}. Expect too little smoothing."
    raise InputError(
        f"{name} looks like read counts, not UMIs: {evidence}. Reads of one molecule fall on both "
        "sides of a split, so MCV would reward copying noise. Use UMI counts; if these are UMIs, "
        "add --allow-reads (allow_reads=True)."
    )
