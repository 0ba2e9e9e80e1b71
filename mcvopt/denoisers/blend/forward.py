"""The combiner's forward pass, on tiles of entries that stay in the fastest cache."""

from typing import Any

import numpy as np

from mcvopt import lanes
from mcvopt.lanes import WIDTH
from mcvopt.simd import ONE, inline, kernel


@kernel
def forward(
    features: np.ndarray,
    centres: np.ndarray,
    scales: np.ndarray,
    inner: np.ndarray,
    outer: np.ndarray,
    layers: np.ndarray,
) -> np.ndarray:
    """Outputs × entries, from features × entries.

    Unless it has no rows, `layers` receives the activations: the scaled features, a row of ones
    and the hidden units.
    """
    n_inputs, n_layers = inner.shape[1], outer.shape[1]
    outputs = np.empty((len(outer), features.shape[1]), np.float32)
    tile = np.zeros((n_layers + len(outer), WIDTH), np.float32)
    tile[n_inputs - 1] = ONE
    for start in range(0, features.shape[1], WIDTH):
        for row in range(len(features)):
            values, centre, scale = features[row, start : start + WIDTH], centres[row], scales[row]
            for entry in range(len(values)):
                tile[row, entry] = (values[entry] - centre) * scale
        for unit in range(len(inner)):
            hidden = lanes.positive_part(_weighted_sum(inner, unit, tile))
            lanes.store(tile, (n_inputs + unit) * WIDTH, hidden)
        for unit in range(len(outer)):
            lanes.store(tile, (n_layers + unit) * WIDTH, _weighted_sum(outer, unit, tile))
        _copy_rows(tile, 0, layers, start)
        _copy_rows(tile, n_layers, outputs, start)
    return outputs


@inline
def _weighted_sum(weights: np.ndarray, unit: int, tile: np.ndarray) -> Any:
    total = lanes.zeros()
    for row in range(weights.shape[1]):
        total = lanes.add_scaled(total, weights[unit, row], lanes.load(tile, row * WIDTH))
    return total


@inline
def _copy_rows(tile: np.ndarray, first_row: int, out: np.ndarray, start: int) -> None:
    for row in range(len(out)):
        values = out[row, start : start + WIDTH]
        for entry in range(len(values)):
            values[entry] = tile[first_row + row, entry]
