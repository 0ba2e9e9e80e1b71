"""Applying a result to the counts."""

import json
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from mcvopt.api.inputs import describe_counts, modelled_part
from mcvopt.api.result import Result, as_result
from mcvopt.denoised import Denoised
from mcvopt.errors import InputError
from mcvopt.io import Dataset, as_dataset, check_slot, dense_layers, read_dataset, store_denoised
from mcvopt.modelled import Modelled
from mcvopt.report.summary import outside_note
from mcvopt.search.attributes import FORMAT_VERSION
from mcvopt.search.budget import Budget, check_dense
from mcvopt.search.config import Config
from mcvopt.search.methods import stored_finalist
from mcvopt.search.problem import identity_of
from mcvopt.search.refit import LAYER, Whole, refit
from mcvopt.search.runs import Run
from mcvopt.search.storage import Location


def denoise(
    adata: Any,
    result: Result | Location,
    *,
    method: str | None = None,
    use: Any = None,
    mask: Any = None,
    batch: Any = None,
    out: Any = None,
    sd: bool = False,
    device: str = "cpu",
) -> np.ndarray | None:
    """Refit a run's winner on all molecules.

    Parameters
    ----------
    adata
        The counts that were tuned on.
    result
        What `tune` returned, or its database.
    method
        Another of the run's methods to use instead of the winner.
    use, mask, batch
        As in `tune`, whose values they take by default.
    out
        Where to write, ``"layers.denoised"`` by default; with True the matrix is returned instead.
    sd
        Also write the posterior standard deviation, beside the values, as ``denoised_sd``.

    Returns
    -------
    Float32 expected counts at each cell's full depth, if `out` is True or `adata` is not an
    AnnData. Otherwise None, and the settings are in ``uns["mcvopt"]["params"]``.
    """
    result = as_result(result)
    use = _tuned_layer(adata, result) if use is None else use
    returns = out is True or not hasattr(adata, "layers")
    if not returns:
        check_slot(adata, out, use=use)
    elif sd:
        raise InputError("`sd` is written as a second layer: pass an AnnData, without out=True.")
    dataset = dataset_as_tuned(adata, result, use=use, mask=mask, batch=batch)
    if method is None and (note := outside_note(result)):
        warnings.warn(note, stacklevel=2)
    denoised = denoise_dataset(dataset, result, Config(device=device), method=method, sd=sd)
    if returns:
        n_cells, n_genes = dataset.counts.shape
        return dense_layers(denoised, n_cells, np.arange(n_genes))[LAYER]
    return store_denoised(adata, denoised, out=out, use=use)


def dataset_as_tuned(
    adata: Any, result: Result, *, use: Any = None, mask: Any = None, batch: Any = None
) -> Dataset:
    """Counts in memory, taken as the run took them except where an argument says otherwise."""
    reading = result.run.data["reading"]
    if hasattr(adata, "layers"):
        mask = f"var.{reading['mask']}" if mask is None and "mask" in reading else mask
        batch = reading.get("batch") if batch is None else batch
    return as_dataset(
        adata,
        use=_tuned_layer(adata, result) if use is None else use,
        mask=result.arguments.get("mask") if mask is None else mask,
        batch=result.arguments.get("batch") if batch is None else batch,
        round_counts=reading.get("round_counts", False),
        min_counts=reading.get("min_counts", 0),
    )


def _tuned_layer(adata: Any, result: Result) -> str | None:
    layer = result.run.data["reading"].get("layer", "")
    return f"layers.{layer}" if layer in getattr(adata, "layers", ()) else None


def read_as_tuned(path: Path, result: Result, **given: Any) -> Dataset:
    """Counts from a file, read as the run read them except for the options `given`."""
    reading = dict(result.run.data["reading"])
    if path.suffix != Path(result.run.data["name"]).suffix != "":  # the counts in another format
        reading = {k: v for k, v in reading.items() if k not in ("layer", "cells_in", "genome")}
    return read_dataset(path, **reading | {k: v for k, v in given.items() if v})


def denoise_dataset(
    dataset: Dataset,
    result: Result,
    config: Config,
    *,
    method: str | None,
    sd: bool,
    last_use: bool = False,
) -> Denoised:
    """`denoise` for counts that have been read; the values are computed as they are written.

    With `last_use` the dataset will only be written, so its counts are freed where they can be.
    """
    method = method or result.runnable_winner
    finalist, modelled = stored_finalist(result, method, config), modelled_part(dataset)
    if sd and not finalist.denoiser.has_deviations:
        raise InputError(f"{method} gives no standard deviation. Use the method blend.")
    if finalist.denoiser.is_dense:
        check_dense(method, (len(modelled.cells), len(modelled.genes)), config.memory)
    settings = output_settings(dataset, modelled, result, method)
    frees_input = last_use and dataset.is_reloadable
    n_threads = Budget.of(dataset.counts, config).refit_threads(frees_input=frees_input)
    whole = Whole.of(modelled, result.protocol)
    if frees_input:
        del modelled
        dataset.free_counts()
    return refit(
        whole,
        result.protocol,
        finalist,
        shrinkage=settings["shrinkage"],
        settings=settings,
        n_threads=n_threads,
        sd=sd,
        device=config.device,
    )


def output_settings(
    dataset: Dataset, modelled: Modelled, result: Result, method: str
) -> dict[str, Any]:
    """What an output records of how it was made. Counts that were not tuned on are refused."""
    current = Run(result.run.name, identity_of(modelled, result.protocol), describe_counts(dataset))
    current.check(vars(result.run), "Denoise the counts that were tuned on, or tune on these.")
    chosen = result.methods[method]
    return {
        "format": FORMAT_VERSION,
        "version": version("mcvopt"),
        "method": method,
        "parameters": json.dumps(chosen.params),
        "shrinkage": chosen.shrinkage,
        "gain": chosen.gain,
        "gain_se": chosen.gain_se,
        "rounded": dataset.rounded,
        "fingerprint": result.run.identity["counts"],
        **{key: result.run.identity[key] for key in ("loss", "seed", "splits", "calibrate")},
    }
