"""Writing ``.h5ad`` files and Zarr stores."""

import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mcvopt.denoised import Denoised
from mcvopt.io.anndata_files import open_store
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

    if genes is None and source.copyable and source.paths[0].is_dir() == _is_zarr(path):
        _copy_store(source.paths[0], path)
    else:
        _save(to_anndata(source, genes), path)
    n_cells, n_genes = source.matrix.shape
    genes = np.arange(n_genes) if genes is None else genes
    additions = {
        "layers": {},
        "obsm": denoised.obsm,
        "varm": {key: loadings[genes] for key, loadings in denoised.varm.items()},
        "uns": {"mcvopt": {"params": denoised.settings}},
    }
    with _finishing(path) as root:
        for key, elements in additions.items():
            if key not in root:
                write_elem(root, key, {})
            for name, element in elements.items():
                write_elem(root[key], name, element)
        for _ in stream_layers(root["layers"], denoised, n_cells, genes):
            pass


def write_anndata(adata: AnnData, path: Path) -> None:
    """Write an AnnData that is in memory."""
    with _quiet():
        _save(adata, path)
    with _finishing(path):
        pass


def to_anndata(source: Source, genes: np.ndarray | None = None) -> AnnData:
    """All that a source holds, for these genes or for all."""
    if source.load is not None:
        return source.load(genes)
    import pandas as pd
    from anndata import AnnData

    with _quiet():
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


def _save(adata: AnnData, path: Path) -> None:
    write = adata.write_zarr if _is_zarr(path) else adata.write_h5ad
    with _quiet():
        write(path, convert_strings_to_categoricals=False)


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
def _finishing(path: Path) -> Iterator[Node]:
    """Open a store to add to it, then sign it."""
    with open_store(path, "r+") as root:
        yield root
        root.attrs[SIGNATURE] = True
    if _is_zarr(path):
        import zarr

        with _quiet():  # Readers trust consolidated metadata, and would miss the additions.
            zarr.consolidate_metadata(path)
