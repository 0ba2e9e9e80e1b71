"""Reading what an outside tool made of a training matrix, and lining it up with that matrix."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import sparse

from mcvopt.errors import InputError
from mcvopt.io.messages import listing
from mcvopt.io.reading import read_matrix
from mcvopt.io.source import numbered


def exchange_names(names: Sequence[str]) -> list[str]:
    """Names that survive a round trip through text: on one line, and each used once."""
    plain = [re.sub(r"\s", "_", name) for name in names]
    if len(set(plain)) == len(plain) and all(plain):
        return plain
    return [f"{name}_{number}" for number, name in enumerate(plain, 1)]


def read_returned(
    path: Path,
    cells: Sequence[str],
    genes: Sequence[str],
    *,
    layer: str | None = None,
    cells_in: str | None = None,
) -> tuple[sparse.sparray, np.ndarray]:
    """A file's values with `cells` in rows, and the place in `genes` of each of its columns.

    The file may have either orientation. With names it may have any order, and lack some genes.
    """
    if cells_in not in {None, "rows", "columns"}:
        raise InputError(f"--cells-in must be rows or columns, not {cells_in!r}.")
    try:
        matrix, rows, columns = read_matrix(path, layer=layer, cells_in="rows")
    except InputError:  # files of names beside a Matrix Market file can insist on the other way
        matrix, columns, rows = read_matrix(path, layer=layer, cells_in="columns")
        matrix = matrix.T
    ways = {"rows": (matrix, rows, columns), "columns": (matrix.T, columns, rows)}
    fitting = {
        way: (values, cell_places, gene_places)
        for way, (values, its_cells, its_genes) in ways.items()
        if cells_in in (None, way)
        and len(its_cells) == len(cells)
        and (cell_places := _places(its_cells, cells)) is not None
        and (gene_places := _places(its_genes, genes)) is not None
    }
    if not fitting:
        raise InputError(
            f"{path.name} does not match its training matrix. It has {len(rows):,} rows "
            f"({listing(rows, 2)}) and {len(columns):,} columns ({listing(columns, 2)}); expected "
            f"all {len(cells):,} cells ({listing(cells, 2)}) and any of {len(genes):,} genes "
            f"({listing(genes, 2)}). Keep the names unchanged, and give the files in order."
        )
    if len(fitting) > 1:
        raise InputError(
            f"{path.name} is square, and no names show which side is the cells. Add --cells-in "
            "rows or --cells-in columns."
        )
    [(values, cell_places, gene_places)] = fitting.values()
    return values.tocsr()[np.argsort(cell_places)], gene_places


def _places(found: list[str], known: Sequence[str]) -> np.ndarray | None:
    """Where each found name is among the known; with no names, the order must be the same."""
    if found == numbered(len(known)):
        return np.arange(len(known))
    if found == numbered(len(found)) and found != list(known[: len(found)]):
        return None
    place_of = {name: place for place, name in enumerate(known)}
    places = [place_of.get(name, -1) for name in found]
    return np.array(places) if -1 not in places and len(set(places)) == len(places) else None
