"""Predictions that other people's code makes: whole dense matrices, which must be checked."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from mcvopt.counts import Counts
from mcvopt.errors import DenoiserError
from mcvopt.prediction import Prediction
from mcvopt.simd import f32


def occupied(counts: Counts) -> tuple[np.ndarray, np.ndarray]:
    """The cells and genes that have a molecule. A split can empty some, which upsets most tools."""
    return np.flatnonzero(counts.depths >= 1), np.flatnonzero(counts.totals >= 1)


def plain_matrix(counts: Counts, dtype: type) -> sparse.csr_array:
    """A copy of the `occupied` counts, with no stored zeros."""
    cells, genes = occupied(counts)
    matrix = counts.matrix[:, genes].tocsr()[cells].astype(dtype, copy=False)
    matrix.eliminate_zeros()
    return matrix


class DensePrediction(Prediction):
    """Given values for some cells and genes, and the null model for the others.

    Raises `DenoiserError` unless `values` is a cells × genes matrix of expected counts. They are
    copied, so their owner may reuse them.
    """

    def __init__(self, values: Any, counts: Counts, cells: np.ndarray, genes: np.ndarray) -> None:
        self.counts, self.cells = counts, cells
        self.by_gene = _checked_copy(values, (len(cells), len(genes))).T
        self.places = np.full(counts.n_genes, -1)
        self.places[genes] = np.arange(len(genes))

    def along_path(self, genes: np.ndarray) -> Iterator[np.ndarray]:
        places = self.places[genes]
        if len(self.cells) == self.counts.n_cells and places.min() >= 0:
            yield np.ascontiguousarray(self.by_gene[places].T)
            return
        block, given = self.counts.null(genes), np.flatnonzero(places >= 0)
        block[np.ix_(self.cells, given)] = self.by_gene[places[given]].T
        yield block


def _checked_copy(values: Any, shape: tuple[int, int]) -> np.ndarray:
    expected = f"expected an array of {shape[0]:,} cells × {shape[1]:,} genes"
    try:
        array = values.toarray() if sparse.issparse(values) else np.asarray(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise DenoiserError(
            f"the output is a {type(values).__name__} that is no array ({error}); {expected}"
        ) from error
    if array.dtype.kind not in "iuf":
        found = "None" if values is None else f"a {type(values).__name__} of {array.dtype} values"
        raise DenoiserError(f"the output is {found}; {expected}, of real numbers")
    if array.shape != shape:
        hint = ". Transpose it" if array.shape == shape[::-1] else ""
        raise DenoiserError(f"the output has shape {array.shape}; {expected}{hint}")
    with np.errstate(over="ignore"):
        copy = np.array(array, f32, order="F")
    lowest, highest = copy.min(), copy.max()
    if not np.isfinite([lowest, highest]).all():
        n_bad = copy.size - np.count_nonzero(np.isfinite(copy))
        raise DenoiserError(
            f"the output holds NaN or infinity in {n_bad:,} entries; expected finite counts"
        )
    if lowest < 0:
        raise DenoiserError(
            f"the output holds negative values, down to {lowest:.3g}; expected counts. Undo any "
            "transform, and clip at 0"
        )
    return copy
