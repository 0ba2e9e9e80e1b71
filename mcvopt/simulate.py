"""Counts with known truth: the MCV paper's simulation, and an atlas with rare cell types."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mcvopt.errors import InputError
from mcvopt.resources import map_threads, slices

MODELS = {"paper": (4096, 512), "atlas": (10_000, 20_000)}  # default cells and genes
_ENTRIES_PER_TASK = 1 << 22


@dataclass(frozen=True)
class Simulation:
    """Counts drawn from `depths` × softmax(`cell_factors` @ `gene_factors`.T), row by row."""

    counts: sparse.csr_array
    cell_factors: np.ndarray
    gene_factors: np.ndarray
    depths: np.ndarray
    cell_types: np.ndarray

    def true_rates(self, cells: slice | np.ndarray = slice(None)) -> np.ndarray:
        """The expected counts of some cells, dense."""
        return self.depths[cells, None] * _proportions(self.cell_factors[cells], self.gene_factors)


def simulate(
    model: str = "paper", *, n_cells: int | None = None, n_genes: int | None = None, seed: int = 0
) -> Simulation:
    """Draw from one of `MODELS`."""
    if model not in MODELS:
        raise InputError(f"unknown model {model!r}. Choose from: {', '.join(MODELS)}.")
    n_cells = MODELS[model][0] if n_cells is None else n_cells
    n_genes = MODELS[model][1] if n_genes is None else n_genes
    if not (2 <= n_cells <= 5_000_000 and 2 <= n_genes <= 100_000 and seed >= 0):
        raise InputError(
            f"cannot simulate {n_cells:,} cells × {n_genes:,} genes with seed {seed}: give 2 to "
            "5,000,000 cells, 2 to 100,000 genes and a seed of at least 0."
        )
    rng = np.random.default_rng(seed)
    *factors, depths, types = (_paper if model == "paper" else _atlas)(rng, n_cells, n_genes)
    cell_factors, gene_factors = (factor.astype(np.float32) for factor in factors)
    depths = np.maximum(depths.round(), 1).astype(np.int64)
    tasks = slices(n_cells, max(_ENTRIES_PER_TASK // n_genes, 1))

    def draw(task: tuple[slice, np.random.Generator]) -> sparse.csr_array:
        cells, stream = task
        return _multinomial(stream, depths[cells], _proportions(cell_factors[cells], gene_factors))

    parts = map_threads(draw, zip(tasks, rng.spawn(len(tasks)), strict=True))
    counts = _stacked(parts, n_genes, most_entries=np.minimum(depths, n_genes).sum())
    return Simulation(counts, cell_factors, gene_factors, depths, types)


def _stacked(
    parts: Iterable[sparse.csr_array], n_genes: int, most_entries: int
) -> sparse.csr_array:
    """Stack parts as they come, in half the memory of ``vstack``. Unused room takes no pages."""
    values, genes = np.empty(most_entries, np.int32), np.empty(most_entries, np.int32)
    ends, n_entries = [np.zeros(1, np.int64)], 0
    for part in parts:
        span = slice(n_entries, n_entries := n_entries + part.nnz)
        values[span], genes[span] = part.data, part.indices
        ends.append(part.indptr[1:].astype(np.int64) + span.start)
    for array in (values, genes):
        array.resize(n_entries, refcheck=False)
    indptr = np.concatenate(ends).astype(sparse.get_index_dtype(maxval=n_entries))
    return sparse.csr_array((values, genes, indptr), (len(indptr) - 1, n_genes))


def _proportions(cell_factors: np.ndarray, gene_factors: np.ndarray) -> np.ndarray:
    weights = cell_factors @ gene_factors.T
    weights -= weights.max(axis=1, keepdims=True)
    np.exp(weights, out=weights)
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def _multinomial(
    rng: np.random.Generator, depths: np.ndarray, proportions: np.ndarray
) -> sparse.csr_array:
    """Draw molecules one by one, which is quicker than genes one by one when most are zero."""
    genes = np.concatenate(
        [
            np.searchsorted(bounds, np.sort(rng.random(depth)) * bounds[-1]).astype(np.int32)
            for bounds, depth in zip(np.cumsum(proportions, 1, float), depths, strict=True)
        ]
    )
    indptr = np.append(0, np.cumsum(depths)).astype(np.int32)
    counts = sparse.csr_array((np.ones(len(genes), np.int32), genes, indptr), proportions.shape)
    counts.sum_duplicates()
    return counts


def _paper(rng: np.random.Generator, n_cells: int, n_genes: int) -> tuple[np.ndarray, ...]:
    """Eight classes in eight dimensions. The noise is latent, as in the authors' code."""
    n_latent = n_classes = 8
    gene_factors = rng.normal(0, 3 / np.sqrt(512), (n_genes, n_latent))
    centres = rng.normal(0, 3 / np.sqrt(n_latent), (n_classes, n_latent))
    types = rng.integers(n_classes, size=n_cells)
    cell_factors = centres[types] + rng.normal(size=(n_cells, n_latent))
    deviates = rng.normal(size=n_cells)
    while (low := deviates < -1).any():
        deviates[low] = rng.normal(size=low.sum())
    return cell_factors, gene_factors, 256 * np.exp(0.2 * deviates), types


def _atlas(rng: np.random.Generator, n_cells: int, n_genes: int) -> tuple[np.ndarray, ...]:
    """Twenty types, from a fifth of the cells to one in 500, that mix sparse gene programmes."""
    n_types, n_programmes = 20, 30
    frequencies = np.geomspace(100, 1, n_types)
    types = rng.choice(n_types, n_cells, p=frequencies / frequencies.sum())
    active = rng.random((n_types, n_programmes)) < 0.12
    centres = active * rng.normal(0, 0.6, active.shape)
    centres[np.arange(n_types), np.arange(n_types)] = 1.2  # each type has a programme of its own
    activities = centres[types] + rng.normal(0, 0.15, (n_cells, n_programmes))
    members = rng.random((n_genes, n_programmes)) < 0.1
    gene_factors = np.column_stack(
        [rng.normal(0, 2, n_genes).clip(max=6), members * rng.normal(0, 1, members.shape)]
    )
    depths = rng.lognormal(np.log(0.14 * n_genes + 100), 0.4, n_cells)
    return np.column_stack([np.ones(n_cells), activities]), gene_factors, depths, types
