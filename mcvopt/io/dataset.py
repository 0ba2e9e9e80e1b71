"""Counts that have been checked, with their names and the user's selections."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from mcvopt.errors import InputError
from mcvopt.io.features import expression_features
from mcvopt.io.source import Source
from mcvopt.io.values import canonical_counts, cell_depths


@dataclass
class Dataset:
    """UMI counts from a file or from memory.

    Attributes
    ----------
    counts
        Cells × genes, int32, with sorted indices and no duplicates or stored zeros, so that the
        same counts in any format give identical arrays.
    name
        The file's name, for messages.
    source
        The input as it was found, which the writers carry over to the output.
    batches
        A label for each cell.
    gene_mask
        The genes to model.
    cell_mask
        The cells that reach ``min_counts``. The others keep their rows in `counts`.
    rounded
        Whether fractional values were rounded.
    notes
        Sentences for the user: what was left out, changed or could not be checked.
    """

    counts: sparse.csr_array
    cell_names: list[str] = field(repr=False)
    gene_names: list[str] = field(repr=False)
    name: str
    source: Source = field(repr=False)
    batches: np.ndarray | None = None
    gene_mask: np.ndarray | None = None
    cell_mask: np.ndarray | None = None
    rounded: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def is_reloadable(self) -> bool:
        """Whether the writers take the counts from the input's file, and not from memory."""
        return bool(self.source.paths and self.source.load)

    def free_counts(self) -> None:
        """Keep only the shape of reloadable counts. The dataset is then fit only for writing."""
        self.counts = self.source.matrix = sparse.csr_array(self.counts.shape, dtype=np.int32)


def make_dataset(
    source: Source, name: str, *, batch: Any, mask: Any, round_counts: bool, min_counts: int
) -> Dataset:
    """Check a source's values, and apply a batch label a cell and a mask value a gene."""
    if min_counts < 0:
        raise InputError(f"--min-counts must be 0 or more, not {min_counts}.")
    n_cells, n_genes = source.matrix.shape
    if (len(source.cell_names), len(source.gene_names)) != (n_cells, n_genes):
        raise InputError(
            f"{name} has a matrix of {n_cells:,} cells × {n_genes:,} genes, but names for "
            f"{len(source.cell_names):,} × {len(source.gene_names):,}. Write it again."
        )
    counts, rounded = canonical_counts(source, round_counts=round_counts)
    if not counts.nnz:
        raise InputError(
            f"{name} is empty: there are no molecules at all in its {n_cells:,} cells × "
            f"{n_genes:,} genes. Expected UMI counts; check the step that wrote it."
        )
    dataset = Dataset(counts, source.cell_names, source.gene_names, name, source, rounded=rounded)
    dataset.notes += source.notes
    if rounded:
        dataset.notes.append("Fractional values were rounded to the nearest whole count.")
    else:
        source.matrix = counts
    if batch is not None:
        dataset.batches = _batch_labels(batch, n_cells)
    if mask is not None:
        dataset.gene_mask = _gene_mask(mask, n_genes)
    _mask_other_features(dataset)
    if min_counts:
        dataset.cell_mask = cell_depths(counts) >= min_counts
        if n_left_out := n_cells - int(dataset.cell_mask.sum()):
            dataset.notes.append(
                f"{n_left_out:,} of {n_cells:,} barcodes have fewer than {min_counts:,} molecules "
                "and are not modelled. They keep their place in the output."
            )
    return dataset


def _one_each(values: Any, n: int, option: str, unit: str) -> np.ndarray:
    array = np.asarray(values)
    if array.shape != (n,):
        raise InputError(
            f"`{option}` needs one value for each of the {n:,} {unit}, but has shape {array.shape}."
        )
    return array


def _batch_labels(values: Any, n_cells: int) -> np.ndarray:
    labels = _one_each(values, n_cells, "batch", "cells").astype(str)
    if n_missing := int(np.isin(labels, ["nan", "None", "<NA>"]).sum()):
        raise InputError(
            f"`batch` is missing for {n_missing:,} cells. Give them a label, or remove them."
        )
    return labels


def _gene_mask(values: Any, n_genes: int) -> np.ndarray:
    mask = _one_each(values, n_genes, "mask", "genes")
    if odd := [value for value in mask.tolist() if str(value) not in {"True", "False", "0", "1"}]:
        raise InputError(f"`mask` must be true or false for every gene, but holds {odd[0]!r}.")
    mask = np.isin(mask.astype(str), ["True", "1"])
    if not mask.any():
        raise InputError("`mask` is false for every gene. It must be true for the genes to model.")
    return mask


def _mask_other_features(dataset: Dataset) -> None:
    """Keep proteins and peaks out of the model where they must keep their columns."""
    types = dataset.source.var.get("feature_types")
    if types is None:
        return
    is_gene, note = expression_features(np.asarray(types).astype(str))
    if note:
        dataset.gene_mask = is_gene if dataset.gene_mask is None else is_gene & dataset.gene_mask
        dataset.notes.append(note)
