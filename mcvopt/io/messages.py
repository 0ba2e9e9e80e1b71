"""Pieces of error messages that several readers and writers share."""

from collections.abc import Iterable
from difflib import get_close_matches


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few names, and count the rest."""
    quoted = [repr(str(name)[:80]) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return (", ".join(quoted[:most]) or "none") + rest


def near_matches(name: str, known: Iterable[str]) -> list[str]:
    """The known names that are spelled most like `name`, whatever their case."""
    folded = {candidate.casefold(): candidate for candidate in known}
    return [folded[match] for match in get_close_matches(name.casefold(), folded, cutoff=0.7)]


def size_text(n_bytes: float) -> str:
    """A size in MB or GB."""
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:,.1f} MB"
