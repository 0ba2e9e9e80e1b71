"""Keeping users' names as text where markup would be interpreted. Templates escape HTML."""

import html
import re

_MARKDOWN_SIGNS = re.compile(r"[\\`*_{}\[\]<>()#+\-!|~&$=]")
# Markdown links bare addresses even when they are escaped; an invisible joiner stops it.
_ADDRESS_JOINTS = re.compile(r"(?<=www)(?=\.)|(?=://)|(?=@)", re.IGNORECASE)


def plotly_text(text: object) -> str:
    """Text in which plotly finds no tag, entity or formula."""
    return html.escape(str(text), quote=False).replace("$", "&#36;")


def markdown_text(text: object) -> str:
    """Text that Markdown shows as it is, on one line."""
    escaped = _MARKDOWN_SIGNS.sub(r"\\\g<0>", " ".join(str(text).split()))
    return _ADDRESS_JOINTS.sub("\N{WORD JOINER}", escaped)


def spreadsheet_cell(value: object) -> object:
    """A value that a spreadsheet will not run as a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value
