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
    from mcvopt.report.progress import output_progress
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
    wants_blend = "blend" in map(str.lower, settings.methods or ["blend"])
    wants_blend &= settings.hold_out == "molecules"
    if sd and not wants_blend:
        raise InputError("--sd needs blend among the --methods, which holds out molecules.")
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
    if wants_blend and "blend" not in {*result.methods, *result.failures}:
        print("Note: the time ran out before blend. Run again to add it.", file=sys.stderr)
    if sd and result.runnable_winner != "blend":
        sd = False
        hint = " For blend's, run `mcvopt denoise --method blend --sd`." * (
            "blend" in result.methods
        )
        print(f"Note: {result.runnable_winner} gives no standard deviation.{hint}", file=sys.stderr)
    if settings.out is not None:
        with output_progress(result.runnable_winner, quiet=quiet) as followed:
            denoised = denoise_dataset(dataset, result, settings, method=None, sd=sd, last_use=True)
            io.write_denoised(dataset, followed(denoised), settings.out, genes=written)
        print(f"\nWrote {settings.out}.")


def best(
    db: o.Database,
    name: o.RunName = None,
    as_json: o.Json = False,
    as_csv: Annotated[bool, Option("--csv", help="Print every trial as CSV.")] = False,
) -> None:
    """Show a run's winner and each method's best parameters."""
    from mcvopt.api.result import load_result

    if as_json and as_csv:
        raise InputError("--json and --csv are two forms of the output. Give one of them.")
    result = load_result(db, name=name)
    if as_csv:
        print(result.trials_csv(), end="")
    else:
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
    quiet: o.Quiet = False,
) -> None:
    """Refit a run's winner on all molecules and write it. INPUT is read as `tune` read it."""
    from mcvopt import io
    from mcvopt.api.denoising import denoise_dataset, read_as_tuned
    from mcvopt.api.result import load_result
    from mcvopt.report.progress import output_progress
    from mcvopt.report.summary import outside_note
    from mcvopt.search.config import load_config

    settings = load_config(config, memory=memory, device=device)
    result = load_result(db, name=name)
    dataset = read_as_tuned(
        path, result, layer=layer, batch=batch, mask=mask, cells_in=cells_in, genome=genome
    )
    written = io.resolve_genes(dataset, genes)
    io.check_output(out, dataset, genes=written, n_layers=1 + sd)
    if method is None and (note := outside_note(result)):
        print(f"Note: {note}", file=sys.stderr)
    with output_progress(method or result.runnable_winner, quiet=quiet) as followed:
        denoised = denoise_dataset(dataset, result, settings, method=method, sd=sd, last_use=True)
        io.write_denoised(dataset, followed(denoised), out, genes=written)
    print(f"Wrote {out}, denoised by {denoised.settings['method']}.")
