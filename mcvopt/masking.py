"""Masked-entry validation: hide whole entries, zeros included, and score their prediction."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from mcvopt.counts import BLOCK_GENES, Counts
from mcvopt.errors import DenoiserError
from mcvopt.losses import kernels_for
from mcvopt.prediction import NullPrediction, Prediction
from mcvopt.resources import map_threads, slices
from mcvopt.scoring import Scorer, Scores
from mcvopt.simd import f32
from mcvopt.splitting import Split

MASK_FRACTION = 0.01
_ENTRIES_PER_DRAW = 1 << 22  # NumPy may list all that it draws from


@dataclass(frozen=True)
class MaskedSplit(Split):
    """`missing` is true at the hidden entries: zeros in `train`, their counts in `validation`."""

    missing: sparse.csc_array


def draw_entries(
    shape: tuple[int, int], fraction: float, seed: int | tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Cells and genes of a uniform sample of at least one entry, in no particular order."""
    rng, drawn = np.random.default_rng(seed), []
    for part in slices(shape[0] * shape[1], _ENTRIES_PER_DRAW):
        length = part.stop - part.start
        size = max(1, round(fraction * length))
        drawn.append(part.start + rng.choice(length, size, replace=False))
    return np.divmod(np.concatenate(drawn), shape[1])


def hide_entries(counts: Counts, cells: np.ndarray, genes: np.ndarray) -> MaskedSplit:
    """Split counts by a list of entries, which may come in any order."""
    missing = sparse.csc_array((np.ones(len(cells), bool), (cells, genes)), counts.shape)
    hidden = sparse.csc_array(counts.matrix.multiply(missing))
    return MaskedSplit(Counts(counts.matrix - hidden), hidden, 1.0, missing)


def log1p_error(*, predicted: np.ndarray, held_out: np.ndarray) -> float:
    """Mean squared error on the log1p scale, the score of Willwerscheid's 2019 comparison."""
    return float(np.mean((np.log1p(held_out) - np.log1p(np.maximum(predicted, 0))) ** 2))


@dataclass(frozen=True, kw_only=True)
class MaskedScorer(Scorer):
    """Scores predictions at a split's hidden entries alone.

    Genes are calibrated over their observed cells. The gain is the plain improvement on the null
    model under every loss, and nothing leaks: a molecule's copy is hidden with it.
    """

    split: MaskedSplit

    def score(self, prediction: Prediction) -> Scores:
        """Score every point of a prediction's path."""
        loss, by_gene = self._losses(prediction, self.shrinkages)
        null_loss, null_by_gene = self._null_losses
        return Scores(
            loss=loss,
            gain=null_loss - loss,
            leak=np.zeros_like(loss),
            molecules=self._membership @ self._cell_molecules[0],
            entries=self._membership @ self.split.missing.sum(axis=1),
            gene_gain=null_by_gene - by_gene if self.by_gene else np.zeros(0),
        )

    @cached_property
    def _null_losses(self) -> tuple[np.ndarray, np.ndarray]:
        return self._losses(NullPrediction(self.split.train), (0.0,))

    def _losses(
        self, prediction: Prediction, shrinkages: tuple[float, ...]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Path points × shrinkages × groups of cells, and the same × genes."""
        train, grid = self.split.train, np.array(shrinkages, f32)

        def sum_block(part: slice) -> tuple[np.ndarray, np.ndarray]:
            genes = self.genes[part]
            cells, columns = self.split.missing[:, genes].tocoo().coords
            held_out = self.split.validation[:, genes].toarray()[cells, columns]
            entries = np.arange(len(cells))
            to_groups = sparse.csc_array(
                (self.weights[part][columns], (self.groups[cells], entries)),
                (self.n_groups, len(cells)),
            )
            to_genes = sparse.csc_array(
                (np.ones(len(cells)), (columns, entries)), (len(genes), len(cells))
            )
            null = train.depths[cells] * train.shares[genes[columns]]
            null = self._finished(train.null(genes), genes, cells, columns, null)
            by_group, by_gene = [], []
            for block in prediction.along_path(genes):
                predicted = self._finished(block, genes, cells, columns, null)
                losses = self._entry_losses(predicted, null, held_out, grid)
                by_group.append((to_groups @ losses).T)
                by_gene.append((to_genes @ losses).T)
            return np.array(by_group), np.array(by_gene)

        total, parts = np.zeros(1), []
        for by_group, by_gene in map_threads(sum_block, slices(len(self.genes), BLOCK_GENES)):
            total = total + by_group
            parts += [by_gene] if self.by_gene else []
        return total, np.concatenate(parts, axis=2) if parts else np.zeros(0)

    def _finished(
        self,
        block: np.ndarray,
        genes: np.ndarray,
        cells: np.ndarray,
        columns: np.ndarray,
        null: np.ndarray,
    ) -> np.ndarray:
        """A block's hidden entries, calibrated; `null` where a gene is predicted to be absent."""
        hidden, sums = block[cells, columns], block.sum(axis=0, dtype=float)
        if not np.isfinite(sums).all():
            raise DenoiserError("the prediction holds NaN or infinity; expected finite counts")
        if not self.calibrate:
            return hidden
        seen = sums - np.bincount(columns, hidden, len(genes))
        present = seen > 1e-20 + 1e-9 * sums
        scales = self.split.train.totals[genes] / np.where(present, seen, 1)
        return np.where(present[columns], hidden * scales[columns], null)

    def _entry_losses(
        self, predicted: np.ndarray, null: np.ndarray, held_out: np.ndarray, grid: np.ndarray
    ) -> np.ndarray:
        """Entries × shrinkages. The kernels see one gene, with each entry a cell and a group."""
        n_entries, one = len(predicted), np.ones(1, f32)
        entries, losses = np.arange(n_entries), np.zeros((n_entries, len(grid)))
        model = predicted.astype(f32)[:, None].copy(), one, null.astype(f32), one, grid
        arguments = *model, f32(self.dispersion), one, entries, losses, np.zeros((1, len(grid)))
        add_zeros, add_observed = kernels_for(self.loss)
        add_zeros(*arguments)
        column = np.array([0, n_entries]), entries.astype(np.int32), held_out
        add_observed(*arguments, *column, np.zeros(1, np.int64))
        return losses
