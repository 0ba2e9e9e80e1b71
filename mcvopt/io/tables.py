"""Reading CSV, TSV and other delimited tables."""

from collections.abc import Callable, Iterator
from itertools import batched, chain, islice
from pathlib import Path

import numpy as np

from mcvopt.errors import InputError
from mcvopt.io.features import GENE_EXPRESSION, genes_only
from mcvopt.io.limits import check_size
from mcvopt.io.messages import listing
from mcvopt.io.orientation import find_cells
from mcvopt.io.source import ReadOptions, Source, numbered
from mcvopt.io.stored_arrays import stack_dense
from mcvopt.io.table_layout import Layout, Line, find_layout, is_number, split_fields
from mcvopt.io.text_files import open_text
from mcvopt.io.text_writer import FORMULA

_BLOCK_ENTRIES = 1 << 20


def read_table(path: Path, options: ReadOptions) -> Source:
    """Read a table a block of rows at a time, so that it is never dense in memory."""
    with open_text(path) as file:
        lines = (line for line in enumerate(file, 1) if line[1].lstrip(',;|" \t\n'))
        head = list(islice(lines, 100))
        layout = find_layout(path.name, head)
        texts: dict[int, list[str]] = {at: [] for at in layout.text_columns}
        matrix = stack_dense(
            _blocks(path.name, chain(head[layout.first_row :], lines), layout, texts)
        )
    titles = [_unescaped(title.strip()) for title in layout.header or []]
    rows = [_unescaped(name.strip()) for name in texts.pop(0, [])]
    columns = [title for at, title in enumerate(titles) if at not in layout.text_columns]
    annotations = {
        (titles[at] if titles else "").replace("/", "_") or f"column_{at + 1}": np.array(
            values, object
        )
        for at, values in texts.items()
        if any(values)
    }
    if matrix.shape[1] == 1 and annotations:
        raise InputError(
            f"{path.name} has one column of numbers, like a list of cell, gene and count. "
            "Expected a matrix: pivot it, or write Matrix Market."
        )
    corner = titles[0] if titles and rows else ""
    cells_in = options.cells_in or find_cells(path.name, corner, rows, columns)
    rows, columns = rows or numbered(matrix.shape[0]), columns or numbered(matrix.shape[1])
    if cells_in == "rows":
        source = Source("table", matrix, rows, columns, slot=path.name, obs=annotations)
    else:
        source = Source("table", matrix.T.tocsr(), columns, rows, slot=path.name, var=annotations)
    check_size(len(source.cell_names), len(source.gene_names), matrix.nnz)
    if options.cells_in is None:
        source.notes.append(f"The names show that the cells are in {cells_in}.")
    if layout.n_titles:
        source.notes.append(f"Lines skipped above the table: {layout.n_titles}.")
    if annotations:
        source.notes.append(f"Columns read as annotations, not counts: {listing(annotations)}.")
    is_protein = [name.endswith("|pAbO") for name in source.gene_names]  # BD Rhapsody's AbSeq
    if any(is_protein):
        types = np.where(is_protein, "Antibody Capture", GENE_EXPRESSION).astype(object)
        source.var = {**source.var, "feature_types": types}
    return genes_only(source)


def _unescaped(name: str) -> str:
    """Drop the apostrophe that keeps a spreadsheet from running a name as a formula."""
    return name[1:] if name.startswith("'") and FORMULA.match(name) else name


def _blocks(
    name: str, lines: Iterator[Line], layout: Layout, texts: dict[int, list[str]]
) -> Iterator[np.ndarray]:
    """Yield the numbers of each block of lines, and add their other fields to `texts`."""

    def collector(column: list[str]) -> Callable[[str], float]:
        def collect(field: str) -> float:
            column.append(field)
            return 0.0

        return collect

    numeric = np.setdiff1d(np.arange(layout.width), layout.text_columns)
    converters: dict[int | str, Callable[[str], float]] = {}
    if layout.decimal_comma:
        converters = dict.fromkeys(numeric.tolist(), lambda field: float(field.replace(",", ".")))
    converters.update((at, collector(column)) for at, column in texts.items())
    for batch in batched(lines, max(1, _BLOCK_ENTRIES // layout.width), strict=False):
        try:
            block = np.loadtxt(
                [text for _, text in batch],
                delimiter=layout.separator,
                converters=converters,
                comments=None,
                quotechar='"',
                ndmin=2,
            )
        except ValueError as error:
            raise _find_fault(name, batch, layout) or error from None
        if block.shape != (len(batch), layout.width):
            raise _find_fault(name, batch, layout) or InputError(f"{name} has an unclosed quote.")
        yield block.take(numeric, axis=1)


def _find_fault(name: str, lines: tuple[Line, ...], layout: Layout) -> InputError | None:
    for number, text in lines:
        fields = split_fields(text, layout.separator)
        if len(fields) != layout.width:
            return InputError(
                f"Line {number} of {name} has {len(fields):,} fields, but the first row has "
                f"{layout.width:,}. Remove or complete that line; the file may be cut short."
            )
        for at, field in enumerate(fields):
            if not is_number(field) and at not in layout.text_columns:
                column = repr(layout.header[at]) if layout.header else at + 1
                found = repr(field[:40]) if field.strip() else "an empty field (a missing value)"
                return InputError(
                    f"Line {number} of {name} has {found} in column {column}. Expected a number: "
                    "write 0 where there are no molecules."
                )
    return None
