"""The command line. Each command imports what it needs when it runs, so that --help is instant."""

import gc
import sys

import typer

from mcvopt.cli import data, external, pcs, tuning, viewing
from mcvopt.cli.interrupts import interruptible
from mcvopt.errors import MCVError

app = typer.Typer(
    help="Tune and select single-cell denoisers by molecular cross-validation.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    data.demo,
    tuning.tune,
    tuning.best,
    tuning.denoise,
    pcs.pcs,
    viewing.report,
    viewing.dashboard,
    external.split,
    external.score,
    data.inspect,
    data.simulate,
):
    app.command()(command)


def main() -> None:
    """Run a command; a user's error is one message on stderr."""
    # The libraries make a million objects that live to the end. Searching them for garbage while
    # they load, and again at exit, would add seconds.
    gc.set_threshold(100_000)
    try:
        with interruptible():
            app(prog_name="mcvopt")
    except MCVError as error:
        sys.exit(f"Error: {error}")
    finally:
        gc.freeze()
