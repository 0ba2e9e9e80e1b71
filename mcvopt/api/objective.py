"""The way in for plain Optuna."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from mcvopt.api.inputs import Seed, describe_run, modelled_part, resolve_seed, slot_names
from mcvopt.errors import InputError
from mcvopt.io import as_dataset, check_suitable
from mcvopt.search.budget import check_dense
from mcvopt.search.config import Protocol, load_config
from mcvopt.search.methods import Method, resolve_method
from mcvopt.search.objective import Objective
from mcvopt.search.problem import Problem
from mcvopt.search.space import SearchSpace

_SETTINGS = {*Protocol.__struct_fields__, "name", "device", "memory", "denoisers"}


class MCVObjective(Objective):
    """One method's loss on held-out molecules, for ``study.optimize`` to minimise.

    Any sampler, pruner and storage will do. Steps are splits, or epochs for the autoencoder. The
    study is stamped with the counts and settings, so that it resumes only with the same ones, and
    so that ``mcvopt best`` and ``mcvopt denoise`` can read it.

    Parameters
    ----------
    adata, use, mask, batch, rng, round_counts, min_counts, allow_reads
        As in `mcvopt.tune`.
    method
        A method's name, what `mcvopt.as_denoiser` returns, or a plain function of `space`.
    space
        Parameters to fix or narrow: a value, a list, ``{"low": 1, "high": 20}`` or a distribution.
    **settings
        The keys of a configuration that define the loss, such as ``loss`` and ``splits``; also
        ``name``, ``device``, ``memory`` and ``denoisers``.

    Examples
    --------
    >>> study = optuna.create_study(pruner=mcvopt.PairedPruner())
    >>> study.optimize(mcvopt.MCVObjective(adata, "diffusion"), n_trials=40)
    """

    def __init__(
        self,
        adata: Any,
        method: Method,
        *,
        space: Mapping[str, Any] | None = None,
        use: Any = None,
        mask: Any = None,
        batch: Any = None,
        rng: Seed = None,
        round_counts: bool = False,
        min_counts: int = 0,
        allow_reads: bool = False,
        **settings: Any,
    ) -> None:
        config = load_config(settings, seed=resolve_seed(rng))
        if unused := sorted(settings.keys() - _SETTINGS):
            raise InputError(
                f"MCVObjective does not take `{unused[0]}`. Name a layer with `use`, and give the "
                "storage, sampler, pruner and trials to Optuna."
            )
        denoiser = resolve_method(method, config, space)
        options: dict[str, Any] = {"round_counts": round_counts, "min_counts": min_counts}
        dataset = as_dataset(adata, use=use, mask=mask, batch=batch, **options)
        check_suitable(dataset, allow_reads=allow_reads)
        problem = Problem(modelled_part(dataset), config.protocol, device=config.device)
        if denoiser.is_dense:
            check_dense(denoiser.name, problem.counts.shape, config.memory)
        # Studies whose losses can be compared get one name, and so form one run.
        digest = hashlib.sha256(json.dumps(problem.identity).encode()).hexdigest()
        name = settings.get("name", f"optuna-{digest[:6]}")
        reading = slot_names(use=use, mask=mask, batch=batch) | options
        super().__init__(
            problem,
            SearchSpace.of(denoiser, problem.counts.shape, space),
            describe_run(name, dataset, problem, reading),
        )
