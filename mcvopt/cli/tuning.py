"""The commands tune, best and denoise."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from mcvopt.cli import options as o
from mcvopt.errors import InputError

_OUT_HELP = "Write the denoised values here: .h5ad, .zarr, .mtx or .csv."


def tune(
    path: o.InputPath,
    db: Annotated[str | None, Option(help="A path or URL [default: INPUT.mcvopt.db here].")] = None,
    out: Annotated[str | None, Option(help=_OUT_HELP)] = None,
    name: o.RunName = None,
    methods: Annotated[str | None, Option(help="Methods, with commas between them.")] = None,
    loss: Annotated[str | None, Option(metavar="poisson|mse|nb", help="The loss.")] = None,
    hold_out: Annotated[
        str | None, Option(metavar="molecules|entries", help="What a split holds out.")
    ] = None,
    trials: Annotated[int | None, Option(help="Trials per method, in total.")] = None,
    splits: Annotated[int | None, Option(help="Splits per trial [default: adaptive].")] = None,
    timeout: Annotated[float | None, Option(help="Seconds after which no trial starts.")] = None,
    seed: Annotated[int | None, Option(help="The seed of everything random [default: 0].")] = None,
    config: o.ConfigFile = None,
    workers: Annotated[int | None, Option(help="Worker processes (needs Dask).")] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Use a running Dask cluster's workers.")
    ] = None,
    memory: o.Memory = None,
    device: o.Device = None,
    layer: o.Layer = None,
    batch: o.Batch = None,
    separate_batches: Annotated[
        bool | None, Option("--separate-batches", help="Never borrow across batches.")
    ] = None,
    mask: o.Mask = None,
    cells_in: o.CellsIn = None,
    genome: o.Genome = None,
    round_counts: o.RoundCounts = False,
    min_counts: o.MinCounts = 0,
    allow_reads: o.AllowReads = False,
    genes: o.Genes = None,
    sd: o.Deviation = False,
    quiet: o.Quiet = False,
) -> None:
    """Search, select, and with --out write the denoised matrix. Run it again to resume."""
    from mcvopt import io
    from mcvopt.api.denoising import denoise_dataset
    from mcvopt.api.tuning import tune_dataset
    from mcvopt.search.config import load_config

    settings = load_config(
        config,
        db=db,
        out=out,
        name=name,
        methods=methods,
        loss=loss,
        hold_out=hold_out,
        trials=trials,
        splits=splits,
        timeout=timeout,
        seed=seed,
        workers=workers,
        scheduler=scheduler,
        memory=memory,
        device=device,
        layer=layer,
        separate_batches=separate_batches,
    )
    if settings.out is None and (genes or sd):
        raise InputError("--genes and --sd describe the output. Add --out.")
    if sd and "blend" not in (settings.methods or ["blend"]):
        raise InputError("--sd needs the method blend. Add it to --methods.")
    reading: dict[str, Any] = {
        "layer": settings.layer,
        "batch": batch,
        "mask": mask,
        "cells_in": cells_in,
        "genome": genome,
        "round_counts": round_counts,
        "min_counts": min_counts,
    }
    dataset = io.read_dataset(path, **reading)
    io.check_suitable(dataset, allow_reads=allow_reads)
    written = io.resolve_genes(dataset, genes)
    location = settings.db or f"{Path(path.resolve().name.removesuffix('.gz')).stem}.mcvopt.db"
    if settings.out is not None:
        io.check_output(settings.out, dataset, genes=written, n_layers=1 + sd)
        if Path(settings.out).resolve() == Path(location).resolve():
            raise InputError("--out and --db are the same file. Give them different names.")
    try:
        result = tune_dataset(dataset, location, settings, reading=reading, own={}, quiet=quiet)
    except KeyboardInterrupt:
        print("Stopped. Finished trials are kept: the same command resumes.", file=sys.stderr)
        raise
    print(result, flush=True)
    if settings.out is not None:
        denoised = denoise_dataset(dataset, result, settings, method=None, sd=sd)
        io.write_denoised(dataset, denoised, settings.out, genes=written)
        print(f"\nWrote {settings.out}.")


def best(db: o.Database, name: o.RunName = None, as_json: o.Json = False) -> None:
    """Show a run's winner and each method's best parameters."""
    from mcvopt.api.result import load_result

    result = load_result(db, name=name)
    print(json.dumps(result.to_dict(), indent=2) if as_json else result)


def denoise(
    path: o.InputPath,
    db: Annotated[str, Option(help="The path or URL given to `tune --db`.")],
    out: Annotated[Path, Option(help=_OUT_HELP)],
    method: Annotated[str | None, Option(help="Another method than the winner.")] = None,
    name: o.RunName = None,
    genes: o.Genes = None,
    sd: o.Deviation = False,
    config: o.ConfigFile = None,
    memory: o.Memory = None,
    device: o.Device = None,
    layer: o.Layer = None,
    batch: o.Batch = None,
    mask: o.Mask = None,
    cells_in: o.CellsIn = None,
    genome: o.Genome = None,
) -> None:
    """Refit a run's winner on all molecules and write it. INPUT is read as `tune` read it."""
    from mcvopt import io
    from mcvopt.api.denoising import denoise_dataset
    from mcvopt.api.result import load_result
    from mcvopt.search.config import load_config

    settings = load_config(config, memory=memory, device=device)
    result = load_result(db, name=name)
    reading = dict(result.run.data["reading"])
    if path.suffix != Path(result.run.data["name"]).suffix != "":  # the counts in another format
        reading = {k: v for k, v in reading.items() if k not in ("layer", "cells_in", "genome")}
    given: dict[str, Any] = {
        "layer": layer,
        "batch": batch,
        "mask": mask,
        "cells_in": cells_in,
        "genome": genome,
    }
    dataset = io.read_dataset(path, **reading | {k: v for k, v in given.items() if v})
    written = io.resolve_genes(dataset, genes)
    io.check_output(out, dataset, genes=written, n_layers=1 + sd)
    denoised = denoise_dataset(dataset, result, settings, method=method, sd=sd)
    io.write_denoised(dataset, denoised, out, genes=written)
    print(f"Wrote {out}, denoised by {denoised.settings['method']}.")
