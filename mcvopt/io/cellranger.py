"""Reading the HDF5 matrices of Cell Ranger and Space Ranger."""

from pathlib import Path

import h5py

from mcvopt.errors import InputError
from mcvopt.io.features import genes_only
from mcvopt.io.messages import listing
from mcvopt.io.source import ReadOptions, Source
from mcvopt.io.stored_arrays import decoded, is_array, read_array, read_compressed, read_names

# Annotations take the names that scanpy gives them.
_COLUMNS = {"id": "gene_ids", "genes": "gene_ids", "feature_type": "feature_types"}


def is_cellranger(root: h5py.File) -> bool:
    """Whether a file holds a matrix in Cell Ranger's layout."""
    return bool(_matrix_groups(root))


def read_cellranger(path: Path, root: h5py.File, options: ReadOptions) -> Source:
    """Read one matrix of features (version 3 and later), or one genome's (earlier)."""
    groups = _matrix_groups(root)
    if "matrix" in groups and "features" in root["matrix"]:
        group, genome = root["matrix"], options.genome
        features = dict(group["features"])
        gene_names = read_names(features.pop("name"))
    else:
        group, genome = root[_choose_genome(path, groups, options.genome)], None
        features = {"genes": group["genes"]}
        gene_names = read_names(group["gene_names"])
    var = {
        _COLUMNS.get(key, key): decoded(read_array(node))
        for key, node in features.items()
        if is_array(node) and node.shape == (len(gene_names),) and not key.startswith("_")
    }
    matrix = read_compressed(group, read_array(group["shape"])[::-1], by_cells=True)
    cell_names = read_names(group["barcodes"])
    source = Source("Cell Ranger HDF5", matrix, cell_names, gene_names, slot=path.name, var=var)
    return genes_only(source, genome)


def _matrix_groups(root: h5py.File) -> list[str]:
    groups = {key: node for key, node in root.items() if isinstance(node, h5py.Group)}
    return [key for key, group in groups.items() if "barcodes" in group and "indptr" in group]


def _choose_genome(path: Path, genomes: list[str], genome: str | None) -> str:
    if genome is None and len(genomes) == 1:
        return genomes[0]
    if genome is None or genome not in genomes:
        found = "several genomes" if genome is None else f"no genome {genome!r}"
        raise InputError(f"{path.name} has {found}. Choose with --genome from {listing(genomes)}.")
    return genome
