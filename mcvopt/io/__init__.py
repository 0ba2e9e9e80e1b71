"""Counts in and denoised values out: files of any pipeline, AnnData, tables and arrays.

Importing this package loads neither anndata, pandas nor zarr.
"""

from mcvopt.io.atomic import atomic_path
from mcvopt.io.dataset import Dataset
from mcvopt.io.genes import resolve_genes
from mcvopt.io.in_memory import as_dataset, check_slot, dense_layers, store_denoised
from mcvopt.io.reading import inspect_file, read_dataset, read_matrix
from mcvopt.io.suitability import check_suitable
from mcvopt.io.writing import check_output, write_counts, write_denoised

__all__ = [
    "Dataset",
    "as_dataset",
    "atomic_path",
    "check_output",
    "check_slot",
    "check_suitable",
    "dense_layers",
    "inspect_file",
    "read_dataset",
    "read_matrix",
    "resolve_genes",
    "store_denoised",
    "write_counts",
    "write_denoised",
]
