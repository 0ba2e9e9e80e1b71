"""Deciding whether values are counts, and bringing counts to one canonical form."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from scipy import sparse

from mcvopt.errors import InputError
from mcvopt.io.limits import MAX_COUNT
from mcvopt.io.source import Source

_PIECE = 1 << 18


def looks_like_counts(values: np.ndarray) -> bool:
    """Whether a sample of values is whole, non-negative and not all zero."""
    if values.dtype.kind not in "iuf" or not values.any():
        return False
    return bool(values.min() >= 0 and values.max() < np.inf and (values == np.rint(values)).all())


def canonical_counts(source: Source, *, round_counts: bool) -> tuple[sparse.csr_array, bool]:
    """Return int32 counts with sorted indices and no zeros, and whether any value was rounded.

    The source's own memory is reused unless it is shared or its values had to be rounded.
    """
    matrix = source.matrix
    rounded = _check_values(source, round_counts)
    keep_original = source.shared or rounded
    reuse = matrix.dtype.itemsize == 4 and not keep_original
    data = matrix.data.view(np.int32) if reuse else np.empty(matrix.data.size, np.int32)
    if not (reuse and matrix.dtype == np.int32):
        for piece in _pieces(data.size):
            data[piece] = np.rint(matrix.data[piece]) if rounded else matrix.data[piece]
    index_type = sparse.get_index_dtype(maxval=max(data.size, *matrix.shape))
    indices = matrix.indices.astype(index_type, copy=keep_original)
    indptr = matrix.indptr.astype(index_type, copy=keep_original)
    counts = sparse.csr_array((data, indices, indptr), shape=matrix.shape)
    if not counts.has_canonical_format:
        total = data.sum(dtype=np.int64)
        counts.sum_duplicates()
        if counts.data.sum(dtype=np.int64) != total:
            raise InputError(f"Repeated entries in {source.slot} add up to over {MAX_COUNT:,}.")
    if not counts.data.all():
        counts.eliminate_zeros()
    return counts, rounded


def cell_depths(counts: sparse.csr_array) -> np.ndarray:
    """Molecules in each cell, without the 64-bit copy of all values that ``sum`` makes."""
    depths = np.zeros(counts.shape[0], np.int64)
    filled = np.flatnonzero(np.diff(counts.indptr))
    for start in range(0, filled.size, 1024):
        cells = filled[start : start + 1024]
        starts = counts.indptr[cells]
        values = counts.data[starts[0] : counts.indptr[cells[-1] + 1]]
        depths[cells] = np.add.reduceat(values, starts - starts[0], dtype=np.int64)
    return depths


def _pieces(size: int) -> Iterator[slice]:
    return (slice(start, start + _PIECE) for start in range(0, size, _PIECE))


def _check_values(source: Source, round_counts: bool) -> bool:
    """Raise unless the values are counts or may be rounded. Return whether any is fractional."""
    data = source.matrix.data
    if data.dtype.kind not in "iuf":
        raise InputError(f"Expected counts in {source.slot}, but its type is {data.dtype}.")
    if not data.size:
        return False
    low, high = float(data.min()), float(data.max())
    if not np.isfinite([low, high]).all():
        found = _first(source, lambda values: ~np.isfinite(values))
        raise _not_counts(source, f"has missing or infinite values (NaN or inf), such as {found}")
    if low < 0:
        found = _first(source, lambda values: values < 0)
        raise _not_counts(source, f"has negative values, such as {found}, as scaled data does")
    if high > MAX_COUNT:
        found = _first(source, lambda values: values >= high)
        raise _not_counts(source, f"holds {found}, too large a count (the limit is {MAX_COUNT:,})")
    if data.dtype.kind != "f":
        return False
    fractional = _first(source, lambda values: values != np.rint(values))
    if fractional is None:
        return False
    if transform := _normalisation(source.matrix):
        raise _not_counts(
            source, f"looks normalised ({transform}): it has fractions such as {fractional}"
        )
    if not round_counts:
        raise _not_counts(
            source,
            f"has fractional values, such as {fractional}, so it may be normalised",
            " If these are counts after ambient correction, round them with --round-counts "
            "(round_counts=True).",
        )
    return True


def _first(source: Source, offends: Callable[[np.ndarray], np.ndarray]) -> str | None:
    """Describe the first offending value and its place."""
    matrix = source.matrix
    for piece in _pieces(matrix.data.size):
        if (found := offends(matrix.data[piece])).any():
            at = piece.start + int(found.argmax())
            cell = source.cell_names[np.searchsorted(matrix.indptr, at, side="right") - 1]
            gene = source.gene_names[matrix.indices[at]]
            return f"{matrix.data[at]!s} (cell {cell!r}, gene {gene!r})"
    return None


def _not_counts(source: Source, fault: str, alternative: str = "") -> InputError:
    if options := source.count_layers():
        fix = f"These look like counts: {', '.join(options)}."
    else:
        fix = "No other matrix in this input looks like counts: use the pipeline's own output."
    return InputError(f"Expected raw UMI counts, but {source.slot} {fault}. {fix}{alternative}")


def _normalisation(matrix: sparse.csr_array) -> str | None:
    """Name the transform that the first cells show, since rounding cannot undo one."""
    filled = np.flatnonzero(np.diff(matrix.indptr) >= 3)[:100]
    sample = matrix[filled]
    cells = [sample.data[a:b].astype(np.float64) for a, b in pairwise(sample.indptr)]
    cells = [values[values > 0] for values in cells if values.any()]
    if len(cells) < 3 or _whole(np.concatenate(cells)):
        return None
    if _equal_totals(cells):
        return "every cell has the same total"
    if all(_whole(values**2) for values in cells):
        return "square roots of counts"
    if sum(map(_whole, cells)) > len(cells) / 2:
        return None
    if _mostly_multiples(cells):
        units = [values.min() for values in cells]
        return "counts times a size factor" if max(units) > 2 * min(units) else None
    if max(values.max() for values in cells) < 30:
        for base in (np.e, 2.0, 10.0):
            unlogged = [base**values - 1 for values in cells]
            if _equal_totals(unlogged) or _mostly_multiples(unlogged):
                return "logarithms"
    return None


def _whole(values: np.ndarray) -> bool:
    return np.allclose(values, np.rint(values), rtol=1e-5, atol=2e-3)


def _equal_totals(cells: list[np.ndarray]) -> bool:
    totals = np.array([values.sum() for values in cells])
    return bool(np.ptp(totals) < 1e-3 * totals.mean())


def _mostly_multiples(cells: list[np.ndarray]) -> bool:
    """Whether most cells hold only multiples of their smallest value."""
    varied = [values for values in cells if np.ptp(values) > 0]
    return sum(_whole(values / values.min()) for values in varied) > len(varied) / 2
