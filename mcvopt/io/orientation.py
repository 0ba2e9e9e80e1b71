"""Telling from a table's names whether its cells are in rows or in columns."""

import re
from collections.abc import Sequence

from mcvopt.errors import InputError
from mcvopt.io.messages import listing

_CELL = re.compile(r"[ACGT]{8}|^(?i:cell|barcode|bc|spot|well)[ _.-]?\d")
_GENE_ID = re.compile(r"ENS[A-Z]*[GT]\d{6}|WBGene\d|FBgn\d|AT[1-5CM]G\d{5}|^(?i:gene)[ _.-]?\d")
# Large families and markers: one in ten human or mouse symbols has one of these forms.
_SYMBOL = re.compile(
    r"(MT-|HLA-|H2-)[A-Z]+\d*|M?RP[LS]\d+[A-Z]?\d?|(SLC|ZNF|ZFP|TMEM|FAM|CCDC|LINC|NDUF[A-Z]|S100A|"
    r"COL|KRT|CCL|CXCL|IL|CD|ATP|EIF)\d+[A-Z]*\d*|C\d+ORF\d+|\w+RIK|A[CLP]\d{6}\.\d+|RP\d+-\w+\.\d+|"
    r"[A-Z0-9]+-AS\d|ACTB|GAPDH|MALAT1|B2M|LYZ2?|MS4A1|NKG7|GNLY|PPBP|XIST",
    re.I,
)
_CELL_LABEL = re.compile(r"cell|barcode", re.I)
_GENE_LABEL = re.compile(r"gene|feature|symbol|ensembl", re.I)


def find_cells(name: str, corner: str, rows: Sequence[str], columns: Sequence[str]) -> str:
    """Return ``"rows"`` or ``"columns"``, or ask if the names are silent or disagree."""
    for_rows = _are_cells(rows) or _are_genes(columns)
    for_columns = _are_cells(columns) or _are_genes(rows)
    if corner.startswith("mcvopt"):
        return "rows"
    if for_rows == for_columns:
        for_rows, for_columns = bool(_CELL_LABEL.search(corner)), bool(_GENE_LABEL.search(corner))
    if for_rows != for_columns:
        return "rows" if for_rows else "columns"
    raise InputError(
        f"The orientation of {name} is ambiguous: its names do not show which are the cells. "
        f"Rows: {listing(rows, 3)}. Columns: {listing(columns, 3)}. "
        "Add --cells-in rows or --cells-in columns."
    )


def _sample(names: Sequence[str]) -> Sequence[str]:
    return names[:: len(names) // 2000 + 1]


def _most_match(pattern: re.Pattern[str], names: Sequence[str]) -> bool:
    sample = _sample(names)
    return sum(bool(pattern.search(name)) for name in sample) > len(sample) / 2


def _are_cells(names: Sequence[str]) -> bool:
    return _most_match(_CELL, names)


def _are_genes(names: Sequence[str]) -> bool:
    sample = _sample(names)
    symbols = [name for name in sample if _SYMBOL.fullmatch(name)]
    # Cells named after one marker or plate can all have one such form; genes have several.
    families = {re.sub(r"\d.*", "", name) for name in symbols}
    return (len(families) >= 3 and len(symbols) > 0.02 * len(sample)) or _most_match(
        _GENE_ID, names
    )
