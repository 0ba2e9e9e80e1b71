"""Estimates of peak memory, so that what cannot fit is refused before it starts.

The constants are those of blend, the hungriest built-in method, on the simulated atlas.
"""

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
        n_searched = min(self.config.search_cells or self.n_cells, self.n_cells)
        per_process = _SEARCH_PER_NONZERO * self.n_nonzeros * n_searched / self.n_cells
        n_workers = 1 if self.config.scheduler else self.config.workers
        needed = _INPUT_PER_NONZERO * self.n_nonzeros + n_workers * (_LIBRARIES + per_process)
        fewer = "fewer --workers" if n_workers > 1 else "a lower search_cells in a configuration"
        self._check("The search", needed, f"use {fewer}")

    def refit_threads(self, *, frees_input: bool) -> int:
        """How many blocks of genes to compute at once; refuses if not even one fits."""
        copy = _INPUT_PER_NONZERO * self.n_nonzeros  # the counts are held again, gene by gene
        held = _LIBRARIES + (1 if frees_input else 2) * copy + _REFIT_PER_CELL * self.n_cells
        held += _INNER_PER_NONZERO * self.n_nonzeros * min(MOST_INNER_CELLS / self.n_cells, 1)
        per_thread = _THREAD_PER_CELL * self.n_cells
        transposing, fitting = _LIBRARIES + 2 * copy, held + _FIT_PER_NONZERO * self.n_nonzeros
        needed = max(transposing, fitting, held + per_thread)
        self._check("Denoising every cell", needed, "denoise each sample alone")
        return int(min(n_threads(), (memory_limit(self.config.memory) - held) // per_thread))

    def _check(self, job: str, needed: float, fix: str) -> None:
        limit = memory_limit(self.config.memory)
        if needed > limit:
            n_fitting = int(self.n_cells * max(limit - _LIBRARIES, 0) / (needed - _LIBRARIES))
            raise InputError(
                f"{job} needs about {needed / 1e9:.1f} GB of memory for {self.n_cells:,} cells, "
                f"and the limit is {limit / 1e9:.1f} GB, which about {n_fitting:,} such cells "
                f"would fit. Raise --memory or the job's allowance, or {fix}."
            )
