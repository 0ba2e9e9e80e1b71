"""The commands that show a run: report and dashboard."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from mcvopt.cli import options as o


def report(
    db: o.Database,
    out: Annotated[Path, Option(help="The HTML file to write.")] = Path("report.html"),
    name: o.RunName = None,
    counts: Annotated[
        Path | None,
        Option(help="To show marker genes: the counts, or (quicker) the .h5ad that --out wrote."),
    ] = None,
    genes: Annotated[
        str | None, Option(help="The genes to show: names with commas, or a file of names.")
    ] = None,
    config: o.ConfigFile = None,
) -> None:
    """Write a run, finished or not, as one HTML file that works offline."""
    from mcvopt.api.denoising import read_as_tuned
    from mcvopt.api.report import write_dataset_report
    from mcvopt.api.result import load_result
    from mcvopt.search.config import load_config

    settings, result = load_config(config), load_result(db, name=name)
    dataset = None if counts is None else read_as_tuned(counts, result)
    if dataset is not None:
        print(
            "Drawing marker genes; this refits the winner unless it is in the file.",
            file=sys.stderr,
        )
    write_dataset_report(result, out, dataset, genes, settings)
    print(f"Wrote {out}.")


def dashboard(
    db: o.Database,
    port: Annotated[int, Option(min=0, max=65535, help="The port; 0 for any free one.")] = 8080,
) -> None:
    """Watch a run in optuna-dashboard, in a browser on this computer."""
    from mcvopt.api.dashboard import dashboard_server

    with dashboard_server(db, port) as server:
        address = f"http://{server.socket.getsockname()[0]}:{server.server_port}/"
        print(f"The dashboard is at {address} until you press Ctrl-C.", flush=True)
        server.serve_forever()
