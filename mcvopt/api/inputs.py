"""From the user's counts and arguments to what the search works on."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import optuna

from mcvopt.io import Dataset
from mcvopt.modelled import Modelled
from mcvopt.search.problem import Problem
from mcvopt.search.runs import Run

type Seed = int | np.random.Generator | np.random.BitGenerator | np.random.SeedSequence | None


def resolve_seed(rng: Seed) -> int | None:
    """A seed that can be stored; a generator is asked for one."""
    if isinstance(rng, np.random.Generator | np.random.BitGenerator | np.random.SeedSequence):
        return int(np.random.default_rng(rng).integers(2**31))
    return rng


def modelled_part(dataset: Dataset) -> Modelled:
    return Modelled(
        dataset.counts,
        batches=dataset.batches,
        cell_mask=dataset.cell_mask,
        gene_mask=dataset.gene_mask,
    )


def describe_run(name: str, dataset: Dataset, problem: Problem, reading: Mapping[str, Any]) -> Run:
    """A run's stamp. `reading` holds the options with which the counts were read."""
    data = {
        **describe_counts(dataset),
        "modelled_genes": len(problem.genes),
        "searched_cells": len(problem.cells),
        "duplication": problem.duplication,
        "notes": dataset.notes,
        "reading": {key: value for key, value in reading.items() if value},
    }
    return Run(name, problem.identity, data)


def describe_counts(dataset: Dataset) -> dict[str, Any]:
    n_cells, n_genes = dataset.counts.shape
    molecules = int(dataset.counts.data.sum(dtype=np.int64))
    return {"name": dataset.name, "cells": n_cells, "genes": n_genes, "molecules": molecules}


def slot_names(*, use: Any, mask: Any, batch: Any) -> dict[str, str | None]:
    """The layer and columns that accessors name, as the command line would give them."""

    def name(spec: Any, prefix: str) -> str | None:
        if isinstance(spec, str):
            return None if spec == "X" else spec.removeprefix(prefix)
        key = getattr(spec, "k", None) or getattr(spec, "idx", None)
        return key if isinstance(key, str) else None

    return {"layer": name(use, "layers."), "mask": name(mask, "var."), "batch": name(batch, "obs.")}


@contextmanager
def quiet_optuna() -> Iterator[None]:
    """Keep Optuna's logging and its warnings about experimental features from the user."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
            warnings.filterwarnings("ignore", module="optuna")
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)
