"""The largest input that is read. A file that claims more is refused from its header."""

from mcvopt.errors import InputError
from mcvopt.io.messages import size_text

MAX_CELLS = 100_000_000
MAX_GENES = 5_000_000
MAX_NONZEROS = 10_000_000_000
MAX_DENSE_ENTRIES = 100_000_000_000
MAX_COUNT = 2**31 - 1

# Deflate shrinks even constant data only 1,032-fold.
_MAX_COMPRESSION = 2_000
UNSUSPICIOUS_BYTES = 200_000_000


def check_size(n_cells: int, n_genes: int, n_stored: int | None) -> None:
    """Refuse a matrix beyond the limits. `n_stored` is None for a dense one."""
    claims = [
        (n_cells, MAX_CELLS, "cells"),
        (n_genes, MAX_GENES, "genes"),
        (n_cells * n_genes, MAX_DENSE_ENTRIES, "dense entries")
        if n_stored is None
        else (n_stored, MAX_NONZEROS, "non-zero entries"),
    ]
    for claimed, limit, what in claims:
        if not 0 <= claimed <= limit:
            raise InputError(
                f"The matrix claims {claimed:,} {what}, and the limit is {limit:,}. "
                "Check that it is not damaged, or take a subset."
            )


def check_claim(claimed_bytes: int, stored_bytes: int) -> None:
    """Refuse a header that promises far more data than the file can hold."""
    if claimed_bytes > max(UNSUSPICIOUS_BYTES, _MAX_COMPRESSION * stored_bytes):
        raise InputError(
            f"The file claims {size_text(claimed_bytes)} of values but stores "
            f"{size_text(stored_bytes)}. It is damaged or was never finished: write it again."
        )
