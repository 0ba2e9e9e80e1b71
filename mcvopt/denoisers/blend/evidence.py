"""What the blend knows about each entry: its members' opinions, its gene and its cell."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcvopt import simd
from mcvopt.counts import Counts
from mcvopt.prediction import Prediction, calibration
from mcvopt.simd import f32, kernel

_NULL_WEIGHT = f32(0.03)  # keeps logarithms finite where a member predicts nothing


@dataclass(frozen=True)
class Entries:
    """Any set of entries, flat.

    Attributes
    ----------
    features
        Features × entries. The first rows are each member's log ratio to `consensus`.
    consensus
        The members' mean prediction.
    own
        The observed counts.
    """

    features: np.ndarray
    consensus: np.ndarray
    own: np.ndarray

    def __getitem__(self, which: slice | np.ndarray) -> Entries:
        return Entries(self.features[:, which], self.consensus[which], self.own[which])


class Evidence:
    """The evidence on a block of genes. Nothing in it names a gene or a cell."""

    def __init__(self, counts: Counts, members: Sequence[Prediction], genes: np.ndarray) -> None:
        self.own, null = counts.dense(genes), counts.null(genes)
        floor, self.opinions = null * _NULL_WEIGHT, []
        for member in members:
            for block in member.along_path(genes):
                block, scales = calibration(block, counts, genes)
                opinion = block * (scales * (1 - _NULL_WEIGHT))
                opinion += floor
                self.opinions.append(opinion)
        self.consensus = floor  # reused, since a block of a large input is hundreds of megabytes
        self.consensus[:] = 0
        for opinion in self.opinions:
            self.consensus += opinion
        self.consensus /= len(self.opinions)
        self.contrast = np.log(np.divide(self.consensus, null, out=null), out=null)
        self.of_genes = self._describe_genes(counts.totals[genes])
        self.of_cells = np.log(counts.depths / np.median(counts.depths)).astype(f32)

    def _describe_genes(self, totals: np.ndarray) -> np.ndarray:
        """Expression, variation that the members miss, and variation that they claim."""
        own, consensus = self.own, self.consensus
        precision = 1 / (1 + consensus)
        information = _column_dot(consensus, consensus * precision)
        excess = _column_dot(np.square(own - consensus) - own, precision)
        missed = np.maximum(excess / information, 0) + 0.02 + 0.3 / np.sqrt(information + 0.1)
        claimed = np.maximum(_column_dot(consensus, self.contrast) / totals, 0) + 0.01
        return np.log([totals / len(own), missed, claimed]).astype(f32)

    def entries(self, cells: slice | np.ndarray, columns: slice | np.ndarray) -> Entries:
        """A rectangle given by slices, or scattered entries given by two index arrays."""
        consensus, n_members = self.consensus[cells, columns], len(self.opinions)
        features = np.empty((n_members + len(self.of_genes) + 2, *consensus.shape), f32)
        for row, opinion in zip(features, self.opinions, strict=False):
            _log_ratios(opinion[cells, columns].ravel(), consensus.ravel(), row.ravel())
        features[n_members] = self.contrast[cells, columns]
        for row, values in zip(features[n_members + 1 :], self.of_genes, strict=False):
            row[:] = values[columns]
        features[-1].T[:] = self.of_cells[cells]
        own = self.own[cells, columns].ravel()
        return Entries(features.reshape(len(features), -1), consensus.ravel(), own)


@kernel
def _log_ratios(above: np.ndarray, below: np.ndarray, out: np.ndarray) -> None:
    for entry in range(len(out)):
        out[entry] = simd.log(above[entry] / below[entry])


def _column_dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right).astype(float)
