"""Reading loom files, whose matrices are dense with genes in rows."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import h5py
import numpy as np
from scipy import sparse

from mcvopt.io.anndata_files import choose_layer, layer_options, open_store
from mcvopt.io.source import ReadOptions, Source, numbered
from mcvopt.io.stored_arrays import decoded, is_array, read_array, read_dense, text

if TYPE_CHECKING:
    from anndata import AnnData

_CELL_NAMES = ("CellID", "obs_names", "cell_id", "cell_names", "barcode", "Cell", "colnames")
_GENE_NAMES = ("Gene", "var_names", "gene_name", "gene_names", "Accession", "gene_id", "rownames")


def read_loom(path: Path, root: h5py.File, options: ReadOptions) -> Source:
    """Read the main matrix or a layer."""
    matrices = _matrices(root)
    layer = choose_layer(matrices, options.layer, path.name)
    matrix = read_dense(matrices[layer], by_cells=False)
    obs, var = _attributes(root, "col_attrs", 1), _attributes(root, "row_attrs", 1)
    source = Source(
        "loom",
        matrix,
        _take_names(obs, _CELL_NAMES, matrix.shape[0]),
        _take_names(var, _GENE_NAMES, matrix.shape[1]),
        slot=path.name if layer is None else f"layer {layer!r} of {path.name}",
        obs=obs,
        var=var,
        count_layers=partial(_count_layers, path, layer),
    )
    source.load = partial(_load, path, source)
    return source


def _matrices(root: h5py.File) -> dict[str | None, h5py.Dataset]:
    return {None: root["matrix"], **root.get("layers", {})}


def _count_layers(path: Path, tried: str | None) -> list[str]:
    with open_store(path) as root:
        return layer_options(_matrices(root), tried)


def _attributes(root: h5py.File, group: str, ndim: int) -> dict[str, np.ndarray]:
    nodes = root.get(group, {}).items()
    return {
        key: decoded(read_array(node))
        for key, node in nodes
        if is_array(node) and node.ndim == ndim
    }


def _take_names(columns: dict[str, np.ndarray], keys: tuple[str, ...], n: int) -> list[str]:
    key = next((key for key in keys if key in columns), None)
    return numbered(n) if key is None else list(map(text, columns.pop(key).tolist()))


def _graphs(root: h5py.File, group: str, n: int) -> dict[str, sparse.csr_array]:
    def graph(edges: h5py.Group) -> sparse.csr_array:
        a, b, weights = (read_array(edges[key]).ravel() for key in "abw")
        return sparse.csr_array((weights, (a.astype(int), b.astype(int))), shape=(n, n))

    return {key: graph(edges) for key, edges in root.get(group, {}).items()}


def _load(path: Path, source: Source, genes: np.ndarray | None) -> AnnData:
    import pandas as pd
    from anndata import AnnData

    with open_store(path) as root:
        matrices = {key: read_dense(node, by_cells=False) for key, node in _matrices(root).items()}
        adata = AnnData(
            matrices.pop(None),
            obs=pd.DataFrame(source.obs, index=source.cell_names),
            var=pd.DataFrame(source.var, index=source.gene_names),
            layers=matrices,
            obsm=_attributes(root, "col_attrs", 2),
            varm=_attributes(root, "row_attrs", 2),
            obsp=_graphs(root, "col_graphs", len(source.cell_names)),
            varp=_graphs(root, "row_graphs", len(source.gene_names)),
            uns={key: value.item() for key, value in _attributes(root, "attrs", 0).items()},
        )
    return adata if genes is None else adata[:, genes].copy()
