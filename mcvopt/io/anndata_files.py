"""Reading ``.h5ad`` files and Zarr stores, in every layout that anndata has written."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from mcvopt.errors import InputError
from mcvopt.io.messages import listing
from mcvopt.io.source import ReadOptions, Source
from mcvopt.io.stored_arrays import (
    Node,
    decoded,
    holds_counts,
    is_array,
    read_array,
    read_names,
    read_stored_matrix,
    text,
)

if TYPE_CHECKING:
    from anndata import AnnData

# The pipeline that anndata itself chooses, as it is the faster.
ZARR_SETTINGS = {"codec_pipeline.path": "zarr.core.codec_pipeline.FusedCodecPipeline"}


@contextmanager
def open_store(path: Path) -> Iterator[Node]:
    """Open the root group of a Zarr folder or an HDF5 file."""
    if path.is_dir():
        import zarr

        with zarr.config.set(ZARR_SETTINGS):
            yield zarr.open_group(path, mode="r")
    else:
        # Many cluster disks have no locks.
        with h5py.File(path, "r", locking="best-effort") as file:
            yield file


def has_plain_layout(root: Node) -> bool:
    """Whether a store is modern and files its elements by name, so that more can be added."""
    groups = (root[key] for key in ("layers", "obsm", "varm", "uns") if key in root)
    return "encoding-type" in root.attrs and not any(map(_is_numbered, groups))


def read_anndata(path: Path, options: ReadOptions) -> Source:
    """Read one matrix and the names, and leave the rest on disk until it is written out."""
    with open_store(path) as root:
        if "obs" not in root or "var" not in root:
            raise InputError(f"{path.name} is not AnnData: it holds {listing(root)}.")
        matrices = _matrices(root)
        layer = choose_layer(matrices, options.layer, path.name)
        cell_names, obs = read_frame(root["obs"], options.columns)
        gene_names, var = read_frame(root["var"], (*options.columns, "feature_types"))
        main_genes = None
        if from_raw := layer == "raw" and "raw" not in _layers(root):
            main_names = gene_names
            raw_var = root["raw.var" if "raw.var" in root else "raw/var"]
            gene_names, var = read_frame(raw_var, (*options.columns, "feature_types"))
            from_raw = gene_names != main_names
            position = {name: at for at, name in enumerate(gene_names)}
            if from_raw and all(name in position for name in main_names):
                main_genes = np.array([position[name] for name in main_names])
        return Source(
            "Zarr" if path.is_dir() else "h5ad",
            read_stored_matrix(matrices[layer]),
            cell_names,
            gene_names,
            slot=f"{'X' if layer is None else f'layer {layer!r}'} of {path.name}",
            obs=obs,
            var=var,
            count_layers=partial(_count_layers, path, layer),
            load=partial(_load_around_raw, path, main_genes) if from_raw else partial(_load, path),
            main_genes=main_genes,
            copyable=layer != "raw" and has_plain_layout(root),
        )


def choose_layer(matrices: dict[str | None, Node], layer: str | None, name: str) -> str | None:
    """Return the key of the matrix asked for (None for the main one), or say what there is."""
    if layer == "X" and "X" not in matrices:
        layer = None
    if layer in matrices:
        return layer
    if not matrices:
        raise InputError(f"{name} has no X and no layers, so it holds no counts.")
    options = layer_options(matrices, layer)
    raise InputError(
        f"{name} has no {'X' if layer is None else f'layer {layer!r}'}. "
        f"It has {listing(key or 'X' for key in matrices)}. "
        + (f"These look like counts: {', '.join(options)}." if options else "None holds counts.")
    )


def layer_options(matrices: dict[str | None, Node], tried: str | None) -> list[str]:
    """The options that choose each other matrix that looks like counts."""
    others = {key: matrix for key, matrix in matrices.items() if key != tried}
    return [f"--layer {key or 'X'}" for key, matrix in others.items() if holds_counts(matrix)]


def _count_layers(path: Path, tried: str | None) -> list[str]:
    with open_store(path) as root:
        return layer_options(_matrices(root), tried)


def _is_numbered(group: Node) -> bool:
    return not is_array(group) and group.attrs.get("encoding-version") == "0.2.0"


def _layers(root: Node) -> dict[str, Node]:
    if "layers" not in root:
        return {}
    group = root["layers"]
    if _is_numbered(group):
        return {key: group[f"item_{at}"] for at, key in enumerate(read_names(group["keys"]))}
    return {key: group[key] for key in sorted(group)}


def _matrices(root: Node) -> dict[str | None, Node]:
    places = ((None, "X"), ("raw", "raw.X"), ("raw", "raw/X"))
    found: dict[str | None, Node] = {key: root[place] for key, place in places if place in root}
    found.update(_layers(root).items())
    return {key: node for key, node in found.items() if node.attrs.get("encoding-type") != "null"}


def read_frame(node: Node, wanted: tuple[str, ...] = ()) -> tuple[list[str], dict[str, Any]]:
    """Read a data frame's index and the wanted columns. The other columns map to None."""
    if is_array(node):  # Before anndata 0.7: an array of records.
        records = read_array(node)
        index, *keys = records.dtype.names or ()
        return list(map(text, records[index])), {key: decoded(records[key]) for key in keys}
    if "df:index" in node.attrs:
        labelled = list(enumerate(read_names(node["columns"])))
        index = f"column_{node.attrs['df:index']}"
        places = {key: f"column_{at}" for at, key in labelled if f"column_{at}" != index}
    else:
        index = text(node.attrs["_index"])
        places = {text(key): text(key) for key in node.attrs.get("column-order", ())}
    columns = {key: _read_column(node[at]) if key in wanted else None for key, at in places.items()}
    names = node[index]
    return read_names(names) if is_array(names) else list(map(text, _read_column(names))), columns


def _read_column(node: Node) -> np.ndarray:
    """Read a plain, categorical or nullable column, with None for what is missing."""
    if is_array(node):
        if "categories" not in node.attrs or not isinstance(node, h5py.Dataset):
            return decoded(read_array(node))
        codes, categories = node, node.file[node.attrs["categories"]]
    elif "codes" in node:
        codes, categories = node["codes"], node["categories"]
    else:
        values = decoded(read_array(node["values"])).astype(object)
        values[read_array(node["mask"])] = None
        return values
    return np.array([*_read_column(categories).tolist(), None], object)[read_array(codes)]


def _load(path: Path, genes: np.ndarray | None) -> AnnData:
    """Load all that a store holds. Of its matrices, only the genes asked for enter memory."""
    import anndata

    with open_store(path) as root:
        if genes is None or "encoding-type" not in root.attrs:
            whole = anndata.read_zarr(path) if path.is_dir() else anndata.read_h5ad(path)
            return whole if genes is None else whole[:, genes].copy()
        keys = set(root) - {"X", "layers"}
        rest: dict[str, Any] = {key: anndata.io.read_elem(root[key]) for key in keys}
        adata = anndata.AnnData(**rest)[:, genes].copy()
        for key, node in [(None, _matrices(root).get(None)), *_layers(root).items()]:
            if node is not None:
                matrix = read_stored_matrix(node, genes)
                adata.layers[key] = matrix.toarray() if is_array(node) else matrix
        return adata


def _load_around_raw(
    path: Path, main_genes: np.ndarray | None, genes: np.ndarray | None
) -> AnnData:
    """Load genes that are numbered as in ``raw``: from X if it has them all, or else from raw."""
    adata = _load(path, None)
    if main_genes is not None and genes is not None:
        position = {gene: at for at, gene in enumerate(main_genes.tolist())}
        if all(gene in position for gene in genes.tolist()):
            return adata[:, [position[gene] for gene in genes.tolist()]].copy()
    assert adata.raw is not None
    raw = adata.raw.to_adata()
    return raw if genes is None else raw[:, genes].copy()
