"""Nearest neighbours: exact by matrix products, or approximate where that is faster."""

import numpy as np

from mcvopt.resources import n_threads, run_threads, slices
from mcvopt.simd import f32, kernel

EXACT_CELLS = 250_000  # two exact graphs then take as long as compiling pynndescent
_FEWEST_SEARCHED = 30  # a sparser graph leads pynndescent to miss a sixth of the nearest
_QUERIES, _CANDIDATES = 128, 1024  # a tile of distances that stays in cache


def nearest_neighbours(points: np.ndarray, k: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Indices and Euclidean distances of each point's `k` nearest, itself first."""
    points = np.ascontiguousarray(points - points.mean(axis=0), f32)
    k = min(k, len(points))
    if len(points) <= EXACT_CELLS:
        return _exact(points, k)
    from pynndescent import NNDescent

    index = NNDescent(
        points, n_neighbors=max(k, _FEWEST_SEARCHED), random_state=seed, n_jobs=n_threads()
    )
    indices, distances = (table[:, :k] for table in index.neighbor_graph)
    own = np.arange(len(points), dtype=np.int32)[:, None]
    return np.where(indices < 0, own, indices), np.where(indices < 0, 0, distances)


def _exact(points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    norms = np.einsum("ij,ij->i", points, points)
    # One product then gives |b|² - 2ab, which ranks the candidates b of a query a.
    queries = np.column_stack([points, np.ones(len(points), f32)])
    candidates = np.column_stack([-2 * points, norms])
    indices = np.zeros((len(points), k), np.int32)
    ranks = np.full((len(points), k), np.inf, f32)

    def search(rows: slice) -> None:
        for columns in slices(len(points), _CANDIDATES):
            tile = queries[rows] @ candidates[columns].T
            _keep_nearest(tile, rows.start, columns.start, indices[rows], ranks[rows])
        order = np.argsort(ranks[rows], axis=1, kind="stable")
        indices[rows] = np.take_along_axis(indices[rows], order, axis=1)
        ranks[rows] = np.take_along_axis(ranks[rows], order, axis=1)

    run_threads(search, slices(len(points), _QUERIES))
    return indices, np.sqrt(np.maximum(ranks + norms[:, None], 0))


@kernel
def _keep_nearest(
    tile: np.ndarray, first_row: int, first_column: int, indices: np.ndarray, ranks: np.ndarray
) -> None:
    """Push a tile's candidates into each row's max-heap of the nearest so far."""
    k = ranks.shape[1]
    for row in range(tile.shape[0]):
        itself = first_row + row - first_column
        if 0 <= itself < tile.shape[1]:
            tile[row, itself] = -np.inf  # first even among identical cells
        worst = ranks[row, 0]
        for column in range(tile.shape[1]):
            rank = tile[row, column]
            if rank >= worst:
                continue
            place = 0
            while 2 * place + 1 < k:
                child = 2 * place + 1
                if child + 1 < k and ranks[row, child + 1] > ranks[row, child]:
                    child += 1
                if ranks[row, child] <= rank:
                    break
                ranks[row, place], indices[row, place] = ranks[row, child], indices[row, child]
                place = child
            ranks[row, place], indices[row, place] = rank, first_column + column
            worst = ranks[row, 0]
