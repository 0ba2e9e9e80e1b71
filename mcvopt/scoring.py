"""Scoring a prediction on held-out molecules, at every path point and shrinkage in one pass."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from mcvopt.counts import BLOCK_GENES, arrays_of
from mcvopt.losses import DEFAULT_DISPERSION, kernels_for
from mcvopt.prediction import NullPrediction, Prediction, calibration
from mcvopt.resources import map_threads, slices
from mcvopt.simd import f32
from mcvopt.splitting import Split

SHRINKAGE_FLOOR = 0.001
_SHRINKAGES = (
    *(SHRINKAGE_FLOOR, 0.002, 0.005, 0.01, 0.02, 0.035, 0.05, 0.075),
    *(0.1, 0.15, 0.2, 0.3, 0.45, 0.6, 0.8, 0.95),
)


def shrinkage_grid(loss: str, fixed: float | None = None) -> tuple[float, ...]:
    """The shrinkages to score. Only the Poisson loss tries many at no extra cost."""
    if fixed is not None:
        return (fixed if loss == "mse" else max(fixed, SHRINKAGE_FLOOR),)
    return _SHRINKAGES if loss == "poisson" else (SHRINKAGE_FLOOR, 0.02, 0.06, 0.15, 0.4, 0.8)


@dataclass(frozen=True)
class Scores:
    """Sums over the scored entries. Tables are path points × shrinkages × groups of cells.

    Attributes
    ----------
    loss
        The loss, with `leak` added back.
    gain
        The improvement on the null model. For the Poisson loss each cell's prediction is first
        scaled to one total, so that evening out depths does not pass for structure.
    leak
        The part of the improvement that molecules counted twice explain.
    molecules, entries
        Held-out molecules and scored entries in each group.
    gene_gain
        Path points × shrinkages × genes, where the scorer was asked for it.
    """

    loss: np.ndarray
    gain: np.ndarray
    leak: np.ndarray
    molecules: np.ndarray
    entries: np.ndarray
    gene_gain: np.ndarray

    def __add__(self, other: Scores) -> Scores:
        return Scores(**{name: value + getattr(other, name) for name, value in vars(self).items()})


@dataclass
class _Sums:
    """Running sums for one path point."""

    zeros: np.ndarray  # groups × shrinkages
    observed: np.ndarray  # held-out, then training counts × groups × shrinkages
    cell_totals: np.ndarray
    by_gene: list[np.ndarray] = field(default_factory=list)

    def absorb(self, other: _Sums) -> None:
        self.zeros += other.zeros
        self.observed += other.observed
        self.cell_totals += other.cell_totals
        self.by_gene += other.by_gene


@dataclass(frozen=True, kw_only=True)
class Scorer:
    """Scores predictions made from a split's training molecules.

    Attributes
    ----------
    groups, n_groups
        The group of each cell.
    genes, weights
        The genes to score, and how many genes each stands for.
    echo
        Held-out molecules that are copies of a training molecule, per training molecule.
    """

    split: Split
    groups: np.ndarray
    n_groups: int
    genes: np.ndarray
    weights: np.ndarray
    loss: str = "poisson"
    dispersion: float = DEFAULT_DISPERSION
    calibrate: bool = True
    shrinkages: tuple[float, ...] = _SHRINKAGES
    echo: float = 0.0
    by_gene: bool = False

    def score(self, prediction: Prediction) -> Scores:
        """Score every point of a prediction's path."""
        points, null = self._sum(prediction, self.shrinkages), self._null
        shrinkages = np.array(self.shrinkages)
        held_out, training = self._cell_molecules
        losses, gains, leaks = [], [], []
        for point in points:
            improvement = null.observed - point.observed
            totals = np.outer(point.cell_totals, 1 - shrinkages)
            totals += np.outer(null.cell_totals, shrinkages)
            log_totals = np.log(np.maximum(totals, 1e-30) / null.cell_totals[:, None])
            if self.loss == "poisson":
                zeros = self._membership @ totals
                gains.append(improvement[0] - self._membership @ (held_out[:, None] * log_totals))
            else:
                zeros = point.zeros
                gains.append(improvement[0] + null.zeros - zeros)
            echoed = improvement[1] - self._membership @ (training[:, None] * log_totals)
            leaks.append(self.echo * echoed)
            losses.append(zeros + point.observed[0] + leaks[-1])
        gene_gain = np.zeros(0)
        if self.by_gene:
            null_by_gene = np.concatenate(null.by_gene)
            gene_gain = np.array([(null_by_gene - np.concatenate(p.by_gene)).T for p in points])
        loss, gain, leak = (np.array(table).swapaxes(1, 2) for table in (losses, gains, leaks))
        return Scores(
            loss=loss,
            gain=gain,
            leak=leak,
            molecules=self._membership @ held_out,
            entries=self._membership.sum(axis=1) * self.split.train.n_genes,
            gene_gain=gene_gain,
        )

    @cached_property
    def _null(self) -> _Sums:
        return self._sum(NullPrediction(self.split.train), (0.0,))[0]

    @cached_property
    def _membership(self) -> sparse.csr_array:
        cells = np.arange(len(self.groups))
        shape = self.n_groups, len(cells)
        return sparse.csr_array((np.ones(len(cells)), (self.groups, cells)), shape)

    @cached_property
    def _cell_molecules(self) -> tuple[np.ndarray, np.ndarray]:
        weights = np.zeros(self.split.train.n_genes)
        weights[self.genes] = self.weights
        return self.split.validation @ weights, self.split.train.depths

    def _sum(self, prediction: Prediction, shrinkages: tuple[float, ...]) -> list[_Sums]:
        train, ratio = self.split.train, f32(self.split.ratio)
        depths, grid = train.depths.astype(f32), np.array(shrinkages, f32)
        add_zeros, add_observed = kernels_for(self.loss)
        held_out, training = arrays_of(self.split.validation), arrays_of(train.matrix)

        def sum_block(part: slice) -> list[_Sums]:
            genes, weights = self.genes[part], self.weights[part].astype(f32)
            shares, points = (train.shares[genes] * ratio).astype(f32), []
            for block in prediction.along_path(genes):
                scales = np.full(len(genes), ratio)
                if self.calibrate:
                    block, factors = calibration(block, train, genes)
                    scales *= factors
                tables = np.zeros((3, self.n_groups, len(grid)))
                by_gene = np.zeros((2, len(genes), len(grid)))
                model = block, scales, depths, shares, grid, f32(self.dispersion), weights
                add_observed(*model, self.groups, tables[1], by_gene[0], *held_out, genes)
                if self.echo:
                    add_poisson = kernels_for("poisson")[1]
                    add_poisson(*model, self.groups, tables[2], by_gene[1], *training, genes)
                if self.loss != "poisson":  # whose zeros need only each cell's total
                    add_zeros(*model, self.groups, tables[0], by_gene[0])
                needs_totals = self.loss == "poisson" or self.echo
                totals = block @ (scales * weights) if needs_totals else depths
                kept = [by_gene[0]] if self.by_gene else []
                points.append(_Sums(tables[0], tables[1:], totals.astype(float), kept))
            return points

        blocks = map_threads(sum_block, slices(len(self.genes), BLOCK_GENES))
        points = next(blocks)
        for block_points in blocks:
            for point, more in zip(points, block_points, strict=True):
                point.absorb(more)
        return points


def sample_genes(
    totals: np.ndarray, n_genes: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """About `n_genes` genes, and weights that make sums over them unbiased for sums over all.

    A gene's chance is proportional to its total, so those that carry the loss are all kept.
    """
    if n_genes >= len(totals):
        return np.arange(len(totals)), np.ones(len(totals))
    order = np.argsort(-totals, kind="stable")
    ranked = totals[order]
    # With the first k genes certain, the rest share n_genes - k places; take the first k that fits.
    scales = (n_genes - np.arange(n_genes)) / np.cumsum(ranked[::-1])[::-1][:n_genes]
    chances = np.minimum(ranked * scales[np.argmax(ranked[:n_genes] * scales <= 1)], 1)
    picked = np.diff(np.floor(np.append(0, np.cumsum(chances)) + rng.random())) > 0
    return order[picked], 1 / chances[picked]
