"""Estimates of peak memory, so that what cannot fit is refused before it starts.

The constants are those of blend, the hungriest built-in method, on the simulated atlas.
"""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass

from scipy import sparse

from mcvopt.counts import BLOCK_GENES
from mcvopt.denoisers.blend.denoiser import MOST_INNER_CELLS
from mcvopt.errors import InputError
from mcvopt.resources import memory_limit, n_threads
from mcvopt.search.config import Config

_LIBRARIES = 0.6e9
_INPUT_PER_NONZERO = 8
_SEARCH_PER_NONZERO = 80
_FIT_PER_NONZERO = 4
_INNER_PER_NONZERO = 35  # of the cells on which the combiner learns
_REFIT_PER_CELL = 7000  # components, graphs and the network's last layer
_THREAD_PER_CELL = 20 * 4 * BLOCK_GENES  # about twenty float32 blocks
_DENSE_PER_ENTRY = 12  # a float64 matrix, and our float32 copy of it


def check_dense(name: str, shape: tuple[int, int], memory: str | None) -> None:
    """Refuse a method's cells × genes output that could not be held."""
    needed, limit = _DENSE_PER_ENTRY * shape[0] * shape[1], memory_limit(memory)
    if needed > limit:
        raise InputError(
            f"{name} holds a dense matrix of {shape[0]:,} cells × {shape[1]:,} genes, which needs "
            f"{needed / 1e9:,.1f} GB of memory, and the limit is {limit / 1e9:,.1f} GB. Raise "
            "--memory or the job's allowance, or model fewer genes with --mask."
        )


@dataclass(frozen=True)
class Budget:
    """The memory that a run on these counts needs, and the memory that it has."""

    n_cells: int
    n_nonzeros: int
    config: Config

    @classmethod
    def of(cls, matrix: sparse.csr_array, config: Config) -> Budget:
        return cls(matrix.shape[0], matrix.nnz, config)

    def check_search(self) -> None:
        n_workers = 1 if self.config.scheduler else self.config.workers

        def peak(n_cells: int) -> float:
            searched = self._nonzeros(min(self.config.search_cells or n_cells, n_cells))
            per_process = _LIBRARIES + _SEARCH_PER_NONZERO * searched
            return _INPUT_PER_NONZERO * self._nonzeros(n_cells) + n_workers * per_process

        fewer = "fewer --workers" if n_workers > 1 else "a lower search_cells in a configuration"
        self._check("The search", peak, f"use {fewer}")

    def refit_threads(self, *, frees_input: bool) -> int:
        """How many blocks of genes to compute at once; refuses if not even one fits."""

        def held(n_cells: int) -> float:
            copies = (1 if frees_input else 2) * _INPUT_PER_NONZERO * self._nonzeros(n_cells)
            inner = _INNER_PER_NONZERO * self._nonzeros(min(n_cells, MOST_INNER_CELLS))
            return _LIBRARIES + copies + inner + _REFIT_PER_CELL * n_cells

        def peak(n_cells: int) -> float:
            transposing = _LIBRARIES + 2 * _INPUT_PER_NONZERO * self._nonzeros(n_cells)
            fitting, writing = (
                _FIT_PER_NONZERO * self._nonzeros(n_cells),
                _THREAD_PER_CELL * n_cells,
            )
            return max(transposing, held(n_cells) + max(fitting, writing))

        self._check("Denoising every cell", peak, "denoise each sample alone")
        spare = memory_limit(self.config.memory) - held(self.n_cells)
        return int(min(n_threads(), spare // (_THREAD_PER_CELL * self.n_cells)))

    def _nonzeros(self, n_cells: int) -> float:
        return self.n_nonzeros * n_cells / self.n_cells

    def _check(self, job: str, peak: Callable[[int], float], fix: str) -> None:
        needed, limit = peak(self.n_cells), memory_limit(self.config.memory)
        if needed > limit:
            n_fitting = bisect_right(range(1, self.n_cells), float(limit), key=peak)
            raise InputError(
                f"{job} needs about {needed / 1e9:.1f} GB of memory for {self.n_cells:,} cells, "
                f"and the limit is {limit / 1e9:.1f} GB, which about {n_fitting:,} such cells "
                f"would fit. Raise --memory or the job's allowance, or {fix}."
            )
