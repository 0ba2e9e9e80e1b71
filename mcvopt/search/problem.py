"""The counts on which a run is scored, and their seeded splits."""

import math
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np
from scipy import sparse

from mcvopt.counts import Counts, fingerprint
from mcvopt.denoisers.base import Denoiser, Input, StageCache
from mcvopt.denoisers.duplicates import duplicated_share, echo
from mcvopt.errors import InputError
from mcvopt.masking import MaskedScorer, MaskedSplit, draw_entries, hide_entries
from mcvopt.modelled import Modelled
from mcvopt.scoring import Scorer, sample_genes, shrinkage_grid
from mcvopt.search.config import Protocol
from mcvopt.splitting import TRAIN_FRACTION, Split, split_molecules

N_GROUPS = 32
SEARCH, SELECTION, LAYOUT = range(3)  # independent random streams

# Splits are repeated until they cover this many molecules. One split of more chooses within about
# 0.1% regret of ten.
_MOLECULES_WANTED = 1_200_000
_MOST_SPLITS = 3


@dataclass(frozen=True)
class Fold:
    """What a denoiser sees of one split, and what scores its prediction."""

    data: Input
    scorer: Scorer


class Problem:
    """The modelled counts, or a sample of their cells, under one protocol.

    Attributes
    ----------
    counts
        The cells that the search and the selection use.
    cells, genes
        Their places in the input.
    groups
        The fixed group of each of these cells, over which errors are estimated.
    """

    def __init__(
        self,
        modelled: Modelled,
        protocol: Protocol,
        *,
        device: str = "cpu",
        cache: StageCache | None = None,
    ) -> None:
        rng = np.random.default_rng((protocol.seed, LAYOUT))
        self.cells, self.genes = modelled.cells, modelled.genes
        if 0 < protocol.search_cells < len(self.cells):
            self.cells = np.sort(rng.choice(self.cells, protocol.search_cells, replace=False))
        self.counts = modelled.counts(self.cells)
        self.batch_names, self.batches = modelled.batch_names, modelled.batches_of(self.cells)
        self._parts = fitted_parts(len(self.cells), self.batches, protocol)
        self.n_groups = min(N_GROUPS, len(self.cells))
        self.groups = rng.permutation(len(self.cells)) % self.n_groups
        self.device, self.cache = device, cache or StageCache()
        self.masks = protocol.hold_out == "entries"
        n_masked = round(protocol.mask_fraction * math.prod(self.counts.shape))
        if self.masks and n_masked < N_GROUPS:  # too few for a standard error
            raise InputError(
                f"mask_fraction = {protocol.mask_fraction:g} hides {n_masked} of the entries, and "
                f"at least {N_GROUPS} are needed. Raise it, or hold out molecules."
            )
        relative_size = protocol.mask_fraction / (1 - TRAIN_FRACTION) if self.masks else 1
        enough = math.ceil(_MOLECULES_WANTED / (relative_size * self.counts.n_molecules))
        self.n_splits = protocol.splits or min(enough, _MOST_SPLITS)
        self.protocol = msgspec.structs.replace(protocol, splits=self.n_splits)
        self.shrinkages = shrinkage_grid(protocol.loss, protocol.shrinkage)
        self.identity = identity_of(modelled, self.protocol)
        n_scored = protocol.search_genes or len(self.genes)
        self._search_genes = sample_genes(self.counts.totals, n_scored, rng)

    @cached_property
    def duplication(self) -> float:
        """The estimated share of molecules that are a second copy of another, if it is discounted.

        The discount is exact only for likelihood losses, and copies share an entry's mask.
        """
        if self.protocol.loss == "mse" or self.masks:
            return 0.0
        return duplicated_share(self.counts)

    def check_accepts(self, denoiser: Denoiser) -> None:
        """Refuse a method that would take masked entries for zeros."""
        if self.masks and not denoiser.handles_missing:
            raise InputError(
                f"{denoiser.name} cannot handle missing entries, which hold_out = 'entries' "
                "needs. Use the method ebmf, or hold out molecules."
            )

    def folds(self, stream: int, index: int) -> list[Fold]:
        """One split of the `SEARCH` or `SELECTION` stream: a fold for each part fitted alone."""
        return [
            self.cache.get(key, lambda: self._fold(key, rows))  # noqa: B023
            for number, rows in enumerate(self._parts)
            for key in [(stream, index, number)]
        ]

    def _split(self, counts: Counts, seed: tuple[int, ...]) -> Split:
        protocol = self.protocol
        if self.masks:
            return hide_entries(counts, *draw_entries(counts.shape, protocol.mask_fraction, seed))
        return split_molecules(
            counts,
            seed,
            train_fraction=protocol.train_fraction,
            capture_efficiency=protocol.capture_efficiency,
        )

    def _fold(self, key: tuple[int, int, int], rows: np.ndarray) -> Fold:
        protocol, selecting = self.protocol, key[0] == SELECTION
        split = self._split(self.counts.of_cells(rows), (protocol.seed, *key))
        missing = split.missing if isinstance(split, MaskedSplit) else None
        batches = None if self.batches is None else self.batches[rows]
        data = Input(
            split.train,
            fit_seed(protocol),
            batches,
            missing,
            device=self.device,
            cache=self.cache,
            key=key,
        )
        # The selection scores every gene, and keeps each cell's sums.
        n_genes = self.counts.n_genes
        genes, weights = (np.arange(n_genes), np.ones(n_genes)) if selecting else self._search_genes
        kind: type[Scorer] = MaskedScorer if self.masks else Scorer
        scorer = kind(
            split=split,
            groups=rows if selecting else self.groups[rows],
            n_groups=self.counts.n_cells if selecting else self.n_groups,
            genes=genes,
            weights=weights,
            loss=protocol.loss,
            dispersion=protocol.dispersion,
            calibrate=protocol.calibrate,
            shrinkages=self.shrinkages,
            echo=echo(self.duplication, protocol.train_fraction),
            by_gene=selecting,
        )
        return Fold(data, scorer)


def fit_seed(protocol: Protocol) -> int:
    """The seed that denoisers get, small enough for every library."""
    return protocol.seed % 2**31


def fitted_parts(n_cells: int, batches: np.ndarray | None, protocol: Protocol) -> list[np.ndarray]:
    """The sets of cells that are denoised together: all of them, or each batch."""
    if not protocol.separate_batches:
        return [np.arange(n_cells)]
    if batches is None:
        raise InputError("separate_batches needs batches: name their column with --batch.")
    return [np.flatnonzero(batches == batch) for batch in np.unique(batches)]


def identity_of(modelled: Modelled, protocol: Protocol) -> dict[str, object]:
    """All that two evaluations must share for their losses to be comparable."""
    matrix: sparse.csr_array = modelled.matrix
    batches = modelled.batches_of(modelled.cells)
    return {
        "counts": fingerprint(np.array(matrix.shape), matrix.indptr, matrix.indices, matrix.data),
        "modelled cells": fingerprint(modelled.cells),
        "modelled genes": fingerprint(modelled.genes),
        "batches": None if batches is None else fingerprint(batches),
        **msgspec.structs.asdict(protocol),
    }
