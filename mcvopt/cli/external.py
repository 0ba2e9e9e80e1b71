"""The commands split and score, for tools that mcvopt cannot call."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mcvopt.cli import options as o

_Database = Annotated[str, Option(help="The path or URL given to `tune --db`.")]


def split(
    path: o.InputPath,
    db: _Database,
    out: Annotated[Path, Option(help="The folder to write the training matrices in.")],
    file_format: Annotated[
        str, Option("--format", metavar="mtx|csv|h5ad", help="Their format.")
    ] = "mtx",
    name: o.RunName = None,
) -> None:
    """Write a run's training matrices, for a tool outside Python. INPUT is what was tuned on."""
    from mcvopt.api.denoising import read_as_tuned
    from mcvopt.api.external import Exchange
    from mcvopt.api.result import load_result

    result = load_result(db, name=name)
    written = Exchange(read_as_tuned(path, result), result).write(out.expanduser(), file_format)
    print("Wrote, with cells in rows:", *written, sep="\n  ")
    print("Run your tool on each, and give its expected counts to `mcvopt score` in this order.")


def score(
    path: o.InputPath,
    outputs: Annotated[
        list[Path], Argument(help="The tool's expected counts for each training matrix, in order.")
    ],
    db: _Database,
    method: Annotated[str, Option(help="The name under which to enter the tool.")],
    name: o.RunName = None,
    layer: Annotated[str | None, Option(help="The outputs' layer that holds the values.")] = None,
    cells_in: o.CellsIn = None,
    check_leaks: Annotated[
        bool, Option(help="Refuse outputs that do not seem to come from their training matrix.")
    ] = True,
) -> None:
    """Enter what a tool made of `split`'s matrices in the run's selection."""
    from mcvopt.api.denoising import read_as_tuned
    from mcvopt.api.external import Exchange
    from mcvopt.api.result import load_result

    result = load_result(db, name=name)
    exchange = Exchange(read_as_tuned(path, result), result)
    print(
        exchange.score(db, method, outputs, layer=layer, cells_in=cells_in, check_leaks=check_leaks)
    )
