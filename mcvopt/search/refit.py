"""Fitting the chosen method on all molecules of all cells."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcvopt.counts import BLOCK_GENES, Counts
from mcvopt.denoised import Denoised, LayerBlocks
from mcvopt.denoisers.base import Input
from mcvopt.modelled import Modelled
from mcvopt.prediction import Prediction, finish
from mcvopt.resources import map_threads, slices
from mcvopt.search.config import Protocol
from mcvopt.search.finalists import Finalist
from mcvopt.search.problem import fit_seed, fitted_parts
from mcvopt.simd import f32

LAYER, SD_LAYER = "denoised", "denoised_sd"


@dataclass(frozen=True)
class Whole:
    """All that a refit needs of the input, whose own matrix can then be freed.

    Attributes
    ----------
    parts
        The cells that are fitted together: their places in the input, counts and batches.
    genes
        The places of the modelled genes.
    pools, depths, totals
        The null model that each cell of the input belongs to, and the margins that define it.
    """

    parts: list[tuple[np.ndarray, Counts, np.ndarray | None]]
    genes: np.ndarray
    pools: np.ndarray
    depths: np.ndarray
    totals: np.ndarray

    @classmethod
    def of(cls, modelled: Modelled, protocol: Protocol) -> Whole:
        n_cells = modelled.matrix.shape[0]
        pools = modelled.batches_of(np.arange(n_cells)) if protocol.separate_batches else None
        pools = np.zeros(n_cells, int) if pools is None else pools
        together = fitted_parts(len(modelled.cells), modelled.batches_of(modelled.cells), protocol)
        places = (modelled.cells[rows] for rows in together)
        parts = [(cells, modelled.counts(cells), modelled.batches_of(cells)) for cells in places]
        return cls(parts, modelled.genes, pools, *modelled.margins(pools))


def refit(
    whole: Whole,
    protocol: Protocol,
    finalist: Finalist,
    *,
    shrinkage: float,
    settings: dict[str, Any],
    n_threads: int,
    sd: bool = False,
    device: str = "cpu",
) -> Denoised:
    """Expected counts for the whole input; cells and genes not modelled get the null model."""
    parts = []
    for cells, counts, batches in whole.parts:
        data = Input(counts, fit_seed(protocol), batches, device=device)
        parts.append((cells, counts, finalist.denoiser.predict(data, finalist.params)))
    pools, depths, totals = whole.pools, whole.depths.astype(f32), whole.totals
    n_genes = totals.shape[1]
    columns = np.full(n_genes, -1)
    columns[whole.genes] = np.arange(len(whole.genes))
    shares = (totals / np.maximum(totals.sum(axis=1, keepdims=True), 1)).astype(f32)

    def compute(genes: np.ndarray) -> dict[str, np.ndarray]:
        layers = {LAYER: depths[:, None] * shares[:, genes][pools]}
        if sd:  # the null model's error is that of the gene's total
            roots = np.sqrt(np.maximum(totals[:, genes], 1), dtype=f32)
            layers[SD_LAYER] = layers[LAYER] / roots[pools]
        places = np.flatnonzero(columns[genes] >= 0)
        fitted = columns[genes[places]]
        for cells, counts, prediction in parts if len(places) else ():
            block = prediction.block(fitted)
            block = finish(block, counts, fitted, calibrate=protocol.calibrate, shrinkage=shrinkage)
            _place(layers[LAYER], cells, places, block)
            if sd:
                _place(
                    layers[SD_LAYER], cells, places, block * prediction.relative_deviations(fitted)
                )
        return layers

    def blocks(genes: np.ndarray) -> LayerBlocks:
        return map_threads(
            lambda part: (part, compute(genes[part])), slices(len(genes), BLOCK_GENES), n_threads
        )

    def extras(of: Callable[[Prediction], dict[str, np.ndarray]], rows: np.ndarray, n: int) -> Any:
        found = of(parts[0][2]) if len(parts) == 1 else {}  # batches' factors do not line up
        return {name: _padded(values, rows, n) for name, values in found.items()}

    return Denoised(
        layers=(LAYER, SD_LAYER) if sd else (LAYER,),
        blocks=blocks,
        obsm=extras(lambda prediction: prediction.cell_extras(), parts[0][0], len(depths)),
        varm=extras(lambda prediction: prediction.gene_extras(), whole.genes, n_genes),
        settings=settings,
    )


def _place(layer: np.ndarray, cells: np.ndarray, columns: np.ndarray, block: np.ndarray) -> None:
    if block.shape == layer.shape:
        layer[:] = block
    elif len(cells) == len(layer):
        layer[:, columns] = block
    else:
        layer[np.ix_(cells, columns)] = block


def _padded(values: np.ndarray, rows: np.ndarray, n_rows: int) -> np.ndarray:
    padded = np.zeros((n_rows, *values.shape[1:]), values.dtype)
    padded[rows] = values
    return padded
