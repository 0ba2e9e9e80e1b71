"""AnnData, data frames and arrays in and out, by scanpy's conventions."""

import sys
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from mcvopt.denoised import Denoised
from mcvopt.errors import InputError
from mcvopt.io.dataset import Dataset, make_dataset
from mcvopt.io.messages import listing
from mcvopt.io.source import Source, numbered
from mcvopt.io.stored_arrays import holds_counts, read_dense, read_stored_matrix

if TYPE_CHECKING:
    from anndata import AnnData


def as_dataset(
    data: Any,
    *,
    use: Any = None,
    mask: Any = None,
    batch: Any = None,
    round_counts: bool = False,
    min_counts: int = 0,
) -> Dataset:
    """Check counts that are in memory. The caller's object is never changed.

    Parameters
    ----------
    data
        Cells × genes: an AnnData (also a view or backed), a DataFrame, or a sparse or dense array.
    use
        Where an AnnData holds its counts: ``A.layers["counts"]`` or ``"layers.counts"``.
        By default, X.
    mask
        The genes to model: a boolean array, ``A.var["name"]`` or ``"var.name"``.
    batch
        Each cell's batch: an array, ``A.obs["name"]``, ``"obs.name"`` or ``"name"``.
    round_counts
        Round fractional counts, which are otherwise refused.
    min_counts
        Model only the cells with at least this many molecules.
    """
    if _is_instance(data, "anndata", "AnnData"):
        source = _anndata_source(data, use)
        mask, batch = _column(data, mask, "mask", "var"), _column(data, batch, "batch", "obs")
    elif use is not None or isinstance(mask, str) or isinstance(batch, str):
        raise InputError(
            f"`use`, and names in `mask` or `batch`, need an AnnData, not a {type(data).__name__}. "
            "Pass the counts themselves, and arrays for `mask` and `batch`."
        )
    elif _is_instance(data, "pandas", "DataFrame"):
        source = _frame_source(data)
    else:
        matrix, shared = _as_csr(data)
        names = map(numbered, matrix.shape)
        source = Source("array", matrix, next(names), next(names), shared=shared)
    return make_dataset(
        source,
        "in-memory counts",
        batch=batch,
        mask=mask,
        round_counts=round_counts,
        min_counts=min_counts,
    )


def dense_layers(denoised: Denoised, n_cells: int, genes: np.ndarray) -> dict[str, np.ndarray]:
    """Compute each layer for these gene indices, as a float32 array of cells × genes."""
    layers = {name: np.empty((n_cells, len(genes)), np.float32) for name in denoised.layers}
    for span, blocks in denoised.blocks(np.asarray(genes)):
        for name, layer in layers.items():
            layer[:, span] = blocks[name]
    return layers


def check_slot(adata: AnnData, out: Any, *, use: Any = None) -> tuple[str, str]:
    """Return the attribute and key that `out` names, unless writing there would destroy counts."""
    from anndata.acc import LayerAcc, MultiAcc

    slot = _accessor("layers.denoised" if out is None or out is False else out, "out", "layers")
    if adata.is_view and adata.isbacked:
        raise InputError(
            "A view of a backed AnnData cannot be written to. Call .to_memory() first."
        )
    if isinstance(slot, MultiAcc) and slot.dim == "obs":
        return "obsm", slot.k
    if not isinstance(slot, LayerAcc) or slot.k is None:
        raise InputError(
            f"`out` must be a layer other than X, such as 'layers.denoised', not {out!r}: "
            "mcvopt never overwrites X or raw."
        )
    is_input = use is not None and _accessor(use, "use", "layers") == slot
    written_before = adata.uns.get("mcvopt", {}).get("layer") == slot.k
    has_counts = slot.k in adata.layers and holds_counts(adata.layers[slot.k])
    if is_input or (has_counts and not written_before):
        raise InputError(
            f"The layer {slot.k!r} holds counts, which mcvopt never overwrites. "
            "Choose another `out`, such as 'layers.smoothed'."
        )
    return "layers", slot.k


def store_denoised(
    adata: AnnData, denoised: Denoised, *, out: Any = None, use: Any = None
) -> np.ndarray | None:
    """Write the denoised values into `adata`, or with ``out=True`` return them instead.

    Parameters
    ----------
    out
        ``A.layers["name"]``, ``"layers.name"`` or a place in ``obsm``. By default,
        ``layers["denoised"]``. Standard deviations go beside it, under ``name_sd``.
    use
        Where the counts were read from, which is refused as `out`.
    """
    genes = np.arange(adata.n_vars)
    if out is True:
        return dense_layers(denoised, adata.n_obs, genes)["denoised"]
    attribute, key = check_slot(adata, out, use=use)
    layers = dense_layers(denoised, adata.n_obs, genes)
    if "mcvopt" in adata.uns:  # an earlier output's deviations do not describe these values
        getattr(adata, attribute).pop(f"{key}_sd", None)
    for name, layer in layers.items():
        getattr(adata, attribute)[key + name.removeprefix("denoised")] = layer
    adata.obsm.update(denoised.obsm)
    adata.varm.update(denoised.varm)
    adata.uns["mcvopt"] = {"params": dict(denoised.settings), attribute.removesuffix("s"): key}
    return None


def _is_instance(data: Any, module: str, name: str) -> bool:
    """``isinstance`` that imports nothing: no object can come from a module that is not loaded."""
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], name))


def _as_csr(matrix: Any) -> tuple[sparse.csr_array, bool]:
    """Compress any matrix, and say whether the result shares the caller's memory."""
    if sparse.issparse(matrix) and matrix.ndim == 2:
        return sparse.csr_array(matrix), matrix.format == "csr"
    if hasattr(matrix, "to_memory") and hasattr(matrix, "group"):
        return read_stored_matrix(matrix.group), False
    if _is_instance(matrix, "h5py", "Dataset") or _is_instance(matrix, "zarr", "Array"):
        return read_dense(matrix), False
    if _is_instance(matrix, "dask.array", "Array"):
        return _as_csr(matrix.compute())
    if not isinstance(matrix, list | tuple) and not hasattr(matrix, "__array__"):
        raise InputError(
            "Expected cells × genes as an AnnData, a DataFrame, or a sparse or dense array, "
            f"but got a {type(matrix).__name__}."
        )
    return read_dense(np.asarray(matrix)), False


def _frame_source(frame: Any) -> Source:
    if words := [name for name, dtype in frame.dtypes.items() if dtype.kind not in "iuf"]:
        raise InputError(
            f"Expected counts in every column, but these are not numbers: {listing(words)}. "
            "Move names to the index, and drop annotations."
        )
    plain = all(isinstance(dtype, np.dtype) for dtype in frame.dtypes)
    matrix = read_dense(frame.to_numpy() if plain else frame.to_numpy(float, na_value=np.nan))
    return Source("DataFrame", matrix, list(map(str, frame.index)), list(map(str, frame.columns)))


def _accessor(spec: Any, option: str, example: str) -> Any:
    from anndata.acc import A

    if not isinstance(spec, str):
        return spec
    try:
        return A.resolve(spec)
    except ValueError:
        hint = "Pass adata.raw.to_adata() to use raw." if spec in {"raw", "raw.X"} else ""
        raise InputError(
            f"`{option}` takes an accessor or its string, such as '{example}.{spec}' or "
            f"A.{example}[{spec!r}], not the bare name {spec!r}. {hint}".strip()
        ) from None


def _anndata_source(adata: AnnData, use: Any) -> Source:
    from anndata.acc import LayerAcc

    slot = _accessor("X" if use is None else use, "use", "layers")
    if not isinstance(slot, LayerAcc):
        raise InputError(f"`use` must be X or a layer, such as 'layers.counts', not {use!r}.")
    place = "X" if slot.k is None else f"layer {slot.k!r}"
    stored = adata.X if slot.k is None else adata.layers.get(slot.k)
    if stored is None:
        options = _count_layers(adata, slot.k)
        raise InputError(
            f"The AnnData has no {place}. Its layers: {listing(filter(None, adata.layers))}."
            + (f" These look like counts: {', '.join(options)}." if options else "")
        )
    matrix, shared = _as_csr(stored)
    return Source(
        "AnnData",
        matrix,
        list(map(str, adata.obs_names)),
        list(map(str, adata.var_names)),
        slot=place,
        var={key: adata.var[key] for key in ("feature_types",) if key in adata.var},
        count_layers=partial(_count_layers, adata, slot.k),
        load=partial(_copy, adata),
        paths=[adata.filename] if adata.filename else [],
        shared=shared,
    )


def _count_layers(adata: AnnData, tried: str | None) -> list[str]:
    matrices = {
        f"use='layers.{key}'": adata.layers[key] for key in adata.layers if key and key != tried
    }
    if tried is not None and adata.X is not None:
        matrices["use='X'"] = adata.X
    if adata.raw is not None:
        matrices["adata.raw.to_adata()"] = adata.raw.X
    return [option for option, matrix in matrices.items() if holds_counts(matrix)]


def _copy(adata: AnnData, genes: np.ndarray | None) -> AnnData:
    adata = adata.to_memory() if adata.isbacked else adata
    return (adata if genes is None else adata[:, genes]).copy()


def _column(adata: AnnData, spec: Any, option: str, axis: str) -> Any:
    """The values that `spec` refers to, or `spec` itself if it holds them."""
    from anndata.acc import A, AdRef

    frame = getattr(adata, axis)
    if isinstance(spec, str) and axis == "obs" and (spec in frame or "." not in spec):
        spec = A.obs[spec]
    reference = _accessor(spec, option, axis)
    if not isinstance(reference, AdRef):
        return reference
    if set(reference.dims) != {axis} or reference not in adata:
        raise InputError(
            f"`{option}` must be a column of {axis}, and {reference} is not. "
            f"The columns: {listing(frame.columns)}."
        )
    return adata[reference]
