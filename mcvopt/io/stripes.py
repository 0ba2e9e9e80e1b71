"""Filling arrays on disk from blocks of genes, in tiles that also read quickly by cells."""

from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from mcvopt.denoised import Denoised, LayerBlocks

_STRIPE_BYTES = 128 << 20
_TILE_ENTRIES = 1 << 16
_SHARD_TILES = 256


def stream_layers(
    group: Any, denoised: Denoised, n_cells: int, genes: np.ndarray
) -> Iterator[dict[str, np.ndarray]]:
    """Write each layer into an HDF5 or Zarr group, yielding every stripe once it is stored."""
    affordable = _STRIPE_BYTES // (4 * n_cells * len(denoised.layers))
    width = min(genes.size, int(np.clip(affordable // 64 * 64, 64, 1024)))
    tile = (min(n_cells, _TILE_ENTRIES // width), width)
    arrays = {name: _create(group, name, (n_cells, genes.size), tile) for name in denoised.layers}
    for span, stripes in _regroup(denoised, n_cells, genes, width):
        for name, array in arrays.items():
            array[:, span] = stripes[name]
        yield stripes


def _create(group: Any, name: str, shape: tuple[int, int], tile: tuple[int, int]) -> Any:
    if name in group:
        del group[name]
    if isinstance(group, h5py.Group):
        array = group.create_dataset(name, shape, np.float32, chunks=tile, fill_time="never")
    else:
        n_tiles = min(_SHARD_TILES, -(-shape[0] // tile[0]))
        shards = (tile[0] * n_tiles, tile[1]) if group.metadata.zarr_format > 2 else None
        array = group.create_array(
            name, shape=shape, dtype="float32", chunks=tile, shards=shards, compressors=None
        )
    array.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
    return array


def _regroup(denoised: Denoised, n_cells: int, genes: np.ndarray, width: int) -> LayerBlocks:
    """Join blocks into stripes of exactly `width` genes, so that no tile is written twice."""
    buffers = {name: np.empty((n_cells, width), np.float32) for name in denoised.layers}
    done = 0
    for span, blocks in denoised.blocks(genes):
        start, stop, _ = span.indices(genes.size)
        if start != done:
            raise ValueError(f"Expected a block that starts at gene {done}, not {start}.")
        while done < stop:
            offset = done % width
            n = min(stop - done, width - offset)
            for name, buffer in buffers.items():
                buffer[:, offset : offset + n] = blocks[name][:, done - start : done - start + n]
            done += n
            if done % width == 0 or done == genes.size:
                filled = {name: buffer[:, : offset + n] for name, buffer in buffers.items()}
                yield slice(done - offset - n, done), filled
    if done != genes.size:
        raise ValueError(f"The blocks covered {done} of {genes.size} genes.")
