"""Finding the separator, the header and the columns of names in the first lines of a table."""

import csv
import re
from dataclasses import dataclass

from mcvopt.errors import InputError

type Line = tuple[int, str]  # its number in the file, and its text

_NUMBER = re.compile(r"\s*[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?\s*")
_MISSING = {"", "na", "nan", "n/a", "#n/a", "null", "inf", "-inf"}
# Titles of a column that holds names or annotations even if they are numbers.
_NAME_TITLE = re.compile(
    r"|x|unnamed: 0|mcvopt_cell|id|index|names?|row\.?names|"
    r"(cell|barcode|gene|feature|sample|symbol|entrez)s?([ _.]?(id|index|name|barcode|symbol)s?)?",
    re.I,
)
_ANNOTATION_TITLE = re.compile(r"Chr|Start|End|Length|(?i:batch|cluster|entrez[ _]?id)")


@dataclass(frozen=True)
class Layout:
    """How to read a table.

    Attributes
    ----------
    separator
        None for runs of spaces.
    header
        A title for every column, or None if there is no header.
    text_columns
        The columns that hold no counts. If 0 is among them, it names the rows.
    first_row
        The position of the first row of values among the lines given.
    n_titles
        How many lines above the values are not the header.
    """

    separator: str | None
    decimal_comma: bool
    width: int
    header: list[str] | None
    text_columns: list[int]
    first_row: int
    n_titles: int


def split_fields(line: str, separator: str | None) -> list[str]:
    """The unquoted fields of one line."""
    if separator is None:
        line = line.strip().replace("\t", " ")
    return next(csv.reader([line], delimiter=separator or " ", skipinitialspace=True), [])


def is_number(field: str) -> bool:
    """Whether a field is a finite number."""
    return field.isdecimal() or _NUMBER.fullmatch(field) is not None


def find_layout(name: str, lines: list[Line]) -> Layout:
    """Work out a table's layout from its first lines that are not blank."""
    texts = [text for _, text in lines]
    separator, n_numbers = _find_separator(texts[-3:])
    if not n_numbers:
        raise InputError(
            f"{name} has no rows of numbers. Expected a table of counts, separated by commas, "
            "tabs, semicolons or spaces."
        )
    first = next(
        at
        for at, text in enumerate(texts)
        if _holds_values(text, separator, n_numbers)
        and not (text.startswith("#") and at + 1 < len(texts))
    )
    if first + 1 < len(texts) and _is_numeric_header(texts, first, separator):
        first += 1
    rows = [split_fields(text, separator) for text in texts[first : first + 5]]
    width = len(rows[0])
    header = _find_header(name, lines[:first], rows[0], separator)
    full_rows = [row for row in rows if len(row) == width]
    return Layout(
        separator,
        separator == ";" and any(re.search(r";\d+,\d", text) for text in texts[first:]),
        width,
        header,
        _text_columns(header, full_rows),
        first,
        first - (header is not None),
    )


def _count_numbers(text: str, separator: str | None) -> int:
    if separator is not None and separator not in text:
        return 0
    try:
        return sum(map(is_number, split_fields(text, separator)))
    except csv.Error:  # One enormous field: not this separator.
        return 0


def _holds_values(text: str, separator: str | None, n_numbers: int) -> bool:
    """Whether a line is a row of the table, even one with missing values."""
    if _count_numbers(text, separator) > n_numbers / 2:
        return True
    values = [field.strip().lower() for field in split_fields(text, separator)[1:]]
    is_wide = len(values) >= n_numbers - 1 and any(values)
    return is_wide and all(is_number(value) or value in _MISSING for value in values)


def _find_separator(texts: list[str]) -> tuple[str | None, int]:
    found = {s: max((_count_numbers(text, s) for text in texts), default=0) for s in "\t;,|"}
    best = max(found, key=found.__getitem__)
    if found[best]:
        return best, found[best]
    return None, max((_count_numbers(text, None) for text in texts), default=0)


def _is_numeric_header(texts: list[str], at: int, separator: str | None) -> bool:
    """Whether the first line of numbers is a header, as when cells or genes are numbered."""
    fields, below = (split_fields(text, separator) for text in texts[at : at + 2])
    if at and len([*filter(None, split_fields(texts[at - 1], separator))]) >= max(
        2, len(fields) - 1
    ):
        return False
    if len(set(fields)) < len(fields):
        return False
    counting = [[str(n + origin) for n in range(len(fields))] for origin in (0, 1)]
    return (
        _NAME_TITLE.fullmatch(fields[0]) is not None
        or (len(fields) == len(below) - 1 and not is_number(below[0]))
        or (len(fields) > 3 and fields in counting)
    )


def _find_header(
    name: str, above: list[Line], row: list[str], separator: str | None
) -> list[str] | None:
    n_filled = len([*filter(None, row)])
    for number, text in reversed(above):
        fields = split_fields(text, separator)
        n_titles = len([*filter(None, fields)])
        if n_titles < n_filled / 2 or (n_titles == 1 and len(fields) == 1 < n_filled):
            continue
        if len(fields) == len(row):
            return fields
        if len(fields) == len(row) - 1:  # No title over the row names (R), or a final separator.
            return ["", *fields] if row[-1] else [*fields, ""]
        if len(fields) == len(row) + 1 and not fields[-1]:
            return fields[:-1]
        if not text.startswith("#"):
            raise InputError(
                f"The header of {name} (line {number}) has {len(fields):,} fields, but the first "
                f"row has {len(row):,}. Quote any name that contains the separator."
            )
    return None


def _text_columns(header: list[str] | None, rows: list[list[str]]) -> list[int]:
    def is_text(at: int) -> bool:
        title = header[at] if header else None
        if title is not None and (_ANNOTATION_TITLE if at else _NAME_TITLE).fullmatch(title):
            return True
        if at == 0:
            return not all(is_number(row[0]) for row in rows)
        if is_number(rows[0][at]):
            return False
        fields = [row[at].strip().lower() for row in rows]
        if not title and not any(fields):
            return True
        return not any(map(is_number, fields)) and not _MISSING.issuperset(fields)

    return [*filter(is_text, range(len(rows[0])))]
