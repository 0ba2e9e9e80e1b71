"""Turning the gene names that a user gives into positions."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from mcvopt.errors import InputError
from mcvopt.io.dataset import Dataset
from mcvopt.io.messages import listing, near_matches
from mcvopt.io.text_files import read_lines


def resolve_genes(dataset: Dataset, genes: str | Path | Iterable[str] | None) -> np.ndarray | None:
    """Find genes by name or by ID.

    Parameters
    ----------
    genes
        Names, as a list, as comma-separated text, or in a file (one a line, or with commas).

    Returns
    -------
    Their positions, in the order given and without repeats; None for all genes.
    """
    if genes is None:
        return None
    positions: dict[str, list[int]] = {}
    for at, name in enumerate(dataset.gene_names):
        positions.setdefault(name, []).append(at)
    if (ids := dataset.source.var.get("gene_ids")) is not None:
        for at, name in enumerate(ids):
            positions.setdefault(str(name), [at])
    entries = [str(genes)] if isinstance(genes, str | Path) else list(map(str, genes))
    if len(entries) == 1 and entries[0] not in positions and os.path.isfile(entries[0]):  # noqa: PTH113
        entries = read_lines(Path(entries[0]))
    names = [
        name for entry in entries for name in ([entry] if entry in positions else _split(entry))
    ]
    if not names:
        raise InputError("--genes names no gene. Give names such as CD3E,MS4A1, or leave it out.")
    if unknown := [name for name in names if name not in positions]:
        near = [match for name in unknown[:3] for match in near_matches(name, positions)]
        raise InputError(
            f"{dataset.name} has no gene {listing(unknown)}. "
            + (f"Did you mean {listing(near)}? " if near else "")
            + f"--genes takes names such as {listing(dataset.gene_names[:2])}, or an existing file."
        )
    return np.array(list(dict.fromkeys(at for name in names for at in positions[name])))


def _split(entry: str) -> list[str]:
    return [name for part in re.split(r"[,\t]", entry) if (name := part.strip().strip('"'))]
