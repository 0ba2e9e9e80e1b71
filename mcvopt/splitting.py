"""Splitting molecules into two independent views of the same cells."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mcvopt.counts import Counts
from mcvopt.resources import run_threads, slices

TRAIN_FRACTION = 0.9
_ENTRIES_PER_STREAM = 1 << 18  # fixed, so that a split does not depend on the number of threads


@dataclass(frozen=True)
class Split:
    """Training and validation molecules; `ratio` is the expected validation ÷ training depth."""

    train: Counts
    validation: sparse.csc_array
    ratio: float


def split_molecules(
    counts: Counts,
    seed: int | tuple[int, ...],
    *,
    train_fraction: float = TRAIN_FRACTION,
    capture_efficiency: float = 0.0,
) -> Split:
    """Give each molecule to training with probability `train_fraction`, else to validation.

    Parameters
    ----------
    capture_efficiency
        The share of each cell's molecules that the counts hold, where it is known. Two independent
        samples of a cell would have some molecules in common, so that many go to both parts.
    """
    ratio = (1 - train_fraction) / train_fraction
    # Solves p = p′ + p″ - p′p″ with p″ = ratio × p′ for p′ / p, in a form that holds at p = 0.
    keep = 2 / (1 + ratio + np.sqrt((1 + ratio) ** 2 - 4 * ratio * capture_efficiency))
    overlap = ratio * keep * capture_efficiency
    molecules = counts.matrix.data
    train = np.empty_like(molecules)
    parts = slices(len(molecules), _ENTRIES_PER_STREAM)
    streams = np.random.SeedSequence(seed).spawn(len(parts))
    held_out: list[tuple[np.ndarray, np.ndarray]] = [(np.empty(0, np.int64), train[:0])]
    held_out *= len(parts) + 1

    def draw(index: int) -> None:
        rng, part = np.random.default_rng(streams[index]), parts[index]
        train[part] = molecules[part] - rng.binomial(molecules[part], 1 - min(keep, 1))
        held = molecules[part] - train[part]
        if overlap:
            held += rng.binomial(train[part], min(overlap, 1))
        entries = np.flatnonzero(held)
        held_out[index] = entries + part.start, held[entries]

    run_threads(draw, range(len(parts)))
    entries, values = (np.concatenate(column) for column in zip(*held_out, strict=True))
    indptr = np.searchsorted(entries, counts.matrix.indptr).astype(counts.matrix.indices.dtype)
    validation = sparse.csc_array((values, counts.matrix.indices[entries], indptr), counts.shape)
    return Split(Counts(counts.with_values(train)), validation, ratio)
