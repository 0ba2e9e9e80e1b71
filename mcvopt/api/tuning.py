"""Searching and selecting."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from optuna.storages import BaseStorage

from mcvopt.api.inputs import (
    Seed,
    describe_run,
    modelled_part,
    quiet_optuna,
    resolve_seed,
    slot_names,
)
from mcvopt.api.result import Result
from mcvopt.denoisers.base import Denoiser
from mcvopt.denoisers.registry import BUILT_IN, DEFAULT_METHODS
from mcvopt.errors import InputError
from mcvopt.io import Dataset, as_dataset, check_suitable
from mcvopt.report.live import observer_for
from mcvopt.search.budget import Budget, check_dense
from mcvopt.search.config import Config, load_config
from mcvopt.search.methods import Method, find_denoiser, resolve_methods
from mcvopt.search.problem import Problem
from mcvopt.search.result import read_result
from mcvopt.search.runs import Run, stamps_by_run
from mcvopt.search.space import SearchSpace
from mcvopt.search.storage import Location, open_storage
from mcvopt.search.tuning import tune_run
from mcvopt.search.workers import check_workers, open_workers


def tune(
    adata: Any,
    *,
    storage: Location = None,
    methods: Method | Sequence[Method] | None = None,
    use: Any = None,
    mask: Any = None,
    batch: Any = None,
    rng: Seed = None,
    config: str | Path | Mapping[str, Any] | None = None,
    round_counts: bool = False,
    min_counts: int = 0,
    allow_reads: bool = False,
    client: Any = None,
    quiet: bool = False,
    **settings: Any,
) -> Result:
    """Search each method's parameters by molecular cross-validation, and select among them.

    Parameters
    ----------
    adata
        UMI counts, cells × genes: an AnnData, a DataFrame, or a sparse or dense array.
    storage
        A path, a database URL or an Optuna storage. The same call again resumes from it. By
        default nothing is kept.
    methods
        Names of methods, or your own: what `mcvopt.as_denoiser` returns, or a plain function,
        whose space is then ``space={"its_name": {...}}``.
    use, mask, batch
        The layer that holds the counts, the genes to model and each cell's batch, as accessors
        (``A.layers["counts"]``), their strings (``"layers.counts"``) or, for the last two, arrays.
    rng
        A seed or a generator; 0 by default.
    config
        A TOML file, or a mapping with the same keys.
    round_counts, min_counts, allow_reads
        Round fractional counts; model only cells this deep; go on although the counts look like
        reads rather than UMIs.
    client
        A ``distributed.Client`` whose workers run the trials. The setting ``workers`` starts a
        local cluster instead, and ``scheduler`` joins one by its address.
    quiet
        Show no progress.
    **settings
        Any key of a configuration, such as ``trials``, ``loss``, ``timeout`` or ``space``.
    """
    if rng is not None:
        settings["seed"] = resolve_seed(rng)
    if misplaced := {"db", "out", "layer"} & settings.keys():
        raise InputError(
            f"`{misplaced.pop()}` is the command line's. In Python, `storage` names the database, "
            "`use` the layer, and mcvopt.denoise writes the output."
        )
    names, own = resolve_methods(methods, load_config(config, **settings))
    loaded = load_config(config, methods=names, **settings)
    if use is None and loaded.layer:
        use = f"layers.{loaded.layer}"
    options: dict[str, Any] = {"round_counts": round_counts, "min_counts": min_counts}
    dataset = as_dataset(adata, use=use, mask=mask, batch=batch, **options)
    check_suitable(dataset, allow_reads=allow_reads)
    reading = slot_names(use=use, mask=mask, batch=batch) | options
    result = tune_dataset(
        dataset, storage, loaded, reading=reading, own=own, quiet=quiet, client=client
    )
    result.arguments.update(mask=dataset.gene_mask, batch=dataset.batches)
    return result


def tune_dataset(
    dataset: Dataset,
    location: Location,
    config: Config,
    *,
    reading: Mapping[str, Any],
    own: Mapping[str, Denoiser],
    quiet: bool,
    client: Any = None,
) -> Result:
    """`tune` for counts that have been read and checked. All is validated before storage opens."""
    check_workers(config, client)
    budget = Budget.of(dataset.counts, config)
    budget.check_search()
    if config.out is not None:
        budget.refit_threads(frees_input=dataset.is_reloadable)
    modelled = modelled_part(dataset)
    problem = Problem(modelled, config.protocol, device=config.device)
    spaces = _spaces(problem, config, own)
    fitted = problem if config.out is None else modelled  # an output is fitted on all cells
    for space in spaces:
        if space.denoiser.is_dense:
            check_dense(space.denoiser.name, (len(fitted.cells), len(fitted.genes)), config.memory)
    with quiet_optuna(), open_storage(location, write=True, run=config.name) as storage:
        stamp = _earlier_stamp(storage, config.name)
        if stamp and config.splits is None and stamp["identity"]["splits"] != problem.n_splits:
            protocol = msgspec.structs.replace(config.protocol, splits=stamp["identity"]["splits"])
            problem = Problem(modelled, protocol, device=config.device)
        if stamp:  # a run's losses all discount the same share, whatever a later estimate is
            problem.duplication = stamp["data"]["duplication"]
        run: Run = describe_run(config.name, dataset, problem, reading)
        if stamp:
            run.check(stamp, "Use the earlier counts and settings, or another --name or --db.")
        with (
            open_workers(problem, config, client) as workers,
            observer_for(storage, run, quiet=quiet) as observer,
        ):
            tune_run(storage, run, spaces, config, workers, observer)
            result = read_result(storage, config.name)
            observer.concluded(result)
        return Result.of(result, denoisers=own)


def _spaces(problem: Problem, config: Config, own: Mapping[str, Denoiser]) -> list[SearchSpace]:
    shape = problem.counts.shape
    changed = [
        SearchSpace.of(find_denoiser(name, config, own), shape, part)
        for name, part in config.space.items()
    ]
    imputers = [name for name, denoiser in BUILT_IN.items() if denoiser.handles_missing]
    names = config.methods or [*(imputers if problem.masks else DEFAULT_METHODS), *config.denoisers]
    if [name.lower() for name in names] == ["blend"]:  # which needs members
        names = list(DEFAULT_METHODS)
    denoisers = {d.name: d for d in (find_denoiser(name, config, own) for name in names)}
    for denoiser in denoisers.values():
        problem.check_accepts(denoiser)
    spaces = {space.denoiser.name: space for space in changed}
    return [spaces.get(name) or SearchSpace.of(d, shape) for name, d in denoisers.items()]


def _earlier_stamp(storage: BaseStorage, name: str) -> dict[str, Any] | None:
    return next(iter(stamps_by_run(storage).get(name, {}).values()), None)
