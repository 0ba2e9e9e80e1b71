"""Writing ``.h5ad`` files and Zarr stores."""

import shutil
import warnings
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mcvopt.denoised import Denoised
from mcvopt.errors import InputError
from mcvopt.io.anndata_files import ZARR_SETTINGS, read_frame
from mcvopt.io.hdf5_output import writable_hdf5
from mcvopt.io.source import Source
from mcvopt.io.stored_arrays import Node
from mcvopt.io.stripes import stream_layers

if TYPE_CHECKING:
    from anndata import AnnData

# A root attribute, which anndata drops when a user saves their own work under the same name.
SIGNATURE = "written-by-mcvopt"


def write_denoised_anndata(
    source: Source, denoised: Denoised, path: Path, genes: np.ndarray | None
) -> None:
    """Write all that the source holds for these genes, and add the denoised values."""
    from anndata.io import write_elem

    copied = genes is None and source.copyable and source.paths[0].is_dir() == _is_zarr(path)
    if copied:
        _copy_store(source.paths[0], path)
    with _output_store(path) as (root, check_writes):
        if not copied:
            _save(to_anndata(source, genes), root)
        genes = np.arange(len(source.gene_names)) if genes is None else genes
        _check_unchanged(source, root, genes)
        if "uns/mcvopt" in root and "layers/denoised_sd" in root:
            del root["layers/denoised_sd"]  # an earlier output's, which does not describe this one
        additions: dict[str, dict[str, Any]] = {
            "layers": {},
            "obsm": denoised.obsm,
            "varm": {key: loadings[genes] for key, loadings in denoised.varm.items()},
            "uns": {"mcvopt": {"params": denoised.settings}},
        }
        for key, elements in additions.items():
            if key not in root:
                write_elem(root, key, {})
            for name, element in elements.items():
                write_elem(root[key], name, element)
        for _ in stream_layers(root["layers"], denoised, len(source.cell_names), genes):
            check_writes()


def write_anndata(adata: AnnData, path: Path) -> None:
    """Write an AnnData that is in memory."""
    with _output_store(path) as (root, _):
        _save(adata, root)


def to_anndata(source: Source, genes: np.ndarray | None = None) -> AnnData:
    """All that a source holds, for these genes or for all."""
    import pandas as pd
    from anndata import AnnData

    with _quiet():
        if source.load is not None:
            return source.load(genes)
        adata = AnnData(
            source.matrix,
            obs=pd.DataFrame(source.obs, index=source.cell_names),
            var=pd.DataFrame(source.var, index=source.gene_names),
        )
        for key, (values, names) in source.other_features.items():
            adata.obsm[key] = values
            adata.uns[f"{key}_names"] = names
        return adata if genes is None else adata[:, genes].copy()


def _quiet() -> warnings.catch_warnings:
    """Silence anndata about old layouts and repeated names, which users cannot act on here."""
    return warnings.catch_warnings(action="ignore")


def _is_zarr(path: Path) -> bool:
    return path.suffix.lower() == ".zarr"


def _save(adata: AnnData, root: Node) -> None:
    from anndata.io import write_elem

    for frame in (adata.obs, adata.var, *([adata.raw.var] if adata.raw is not None else [])):
        frame.columns = [str(key).replace("/", "_") for key in frame.columns]
    for slot in ("layers", "obsm", "varm", "obsp", "varp", "uns"):
        _replace_slashes(getattr(adata, slot))
    with _quiet():
        write_elem(root, "/", adata)


def _replace_slashes(mapping: MutableMapping) -> None:
    """Rename the keys that anndata's default layout cannot hold."""
    for key, value in list(mapping.items()):
        if isinstance(value, MutableMapping):
            _replace_slashes(value)
        if isinstance(key, str) and "/" in key:
            mapping[key.replace("/", "_")] = mapping.pop(key)


def _check_unchanged(source: Source, root: Node, genes: np.ndarray) -> None:
    """Annotations are read again for writing, which may be hours after the counts were."""
    expected = source.cell_names, [source.gene_names[gene] for gene in genes.tolist()]
    if source.load and (read_frame(root["obs"])[0], read_frame(root["var"])[0]) != expected:
        raise InputError("The input's cells or genes changed after it was read. Run this again.")


def _copy_store(original: Path, path: Path) -> None:
    """Copy contents only: the permissions of a read-only input must not come along."""
    if not original.is_dir():
        shutil.copyfile(original, path)
        return
    for folder, _, names in original.walk(follow_symlinks=True):
        target = path / folder.relative_to(original)
        target.mkdir()
        for name in names:
            shutil.copyfile(folder / name, target / name)


@contextmanager
def _output_store(path: Path) -> Iterator[tuple[Node, Callable[[], None]]]:
    """Open a store as `writable_hdf5` does, and sign it once it is filled."""
    if not _is_zarr(path):
        with writable_hdf5(path) as (root, check_writes):
            yield root, check_writes
            root.attrs[SIGNATURE] = True
        return
    import zarr

    # One write at a time, so that none is still under way when a failure is cleaned up.
    with zarr.config.set({**ZARR_SETTINGS, "async.concurrency": 1}):
        root = zarr.open_group(path, mode="a", use_consolidated=False)
        yield root, lambda: None
        root.attrs[SIGNATURE] = True
        with _quiet():  # Readers trust consolidated metadata, and would miss the additions.
            zarr.consolidate_metadata(path)
