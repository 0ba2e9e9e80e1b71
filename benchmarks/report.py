"""Time the report, and what notes, figures and progress add to a run.

    python benchmarks/report.py COUNTS.h5ad RUN.db

RUN.db is a finished run on the counts; it is only read. COUNTS.h5ad may be that run's output, which
saves the refit. The additions are timed inside a new run of the paper's sweep. The report is timed
as a whole command, beside `mcvopt best`.
"""

import argparse
import os
import subprocess
import sys
import time
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from mcvopt.cli import app
from mcvopt.report.annotations import Annotator
from mcvopt.report.progress import Progress
from mcvopt.search.observer import Observer

SWEEP = Path(__file__).parents[1] / "studies" / "paper_sweep.toml"


def time_command(*arguments):
    """Wall and CPU seconds of one command."""
    wall, before = time.perf_counter(), os.times()
    subprocess.run([sys.executable, "-m", "mcvopt", *arguments], check=True, capture_output=True)
    after = os.times()
    cpu = sum(after[2:4]) - sum(before[2:4])
    return time.perf_counter() - wall, cpu


def time_observers(counts, db):
    """Wall and CPU seconds within the observers' hooks, and the wall seconds of the whole run."""
    spent = np.zeros(2)

    def clocks():
        return np.array([time.perf_counter(), time.thread_time()])

    def timed(hook):
        @wraps(hook)
        def timed_hook(*arguments):
            began = clocks()
            hook(*arguments)
            spent[:] += clocks() - began

        return timed_hook

    for observer in (Annotator, Progress):
        for name in (name for name in vars(Observer) if not name.startswith("_")):
            setattr(observer, name, timed(getattr(observer, name)))
    began = time.perf_counter()
    app(["tune", counts, "--db", str(db), "--config", str(SWEEP)], standalone_mode=False)
    return *spent, time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("counts")
    parser.add_argument("db")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        wall, cpu, whole = time_observers(options.counts, Path(folder) / "sweep.db")
        print(f"\nNotes, figures, progress: {wall:.2f} s ({cpu:.2f} CPU), {wall / whole:.1%} of it")
        page, (peer, _) = Path(folder) / "report.html", time_command("best", options.db)
        for label, more in {"report": [], "with --counts": ["--counts", options.counts]}.items():
            wall, cpu = time_command("report", options.db, "--out", page, *more)
            size = page.stat().st_size / 1e6
            print(f"{label}: {wall:.1f} s ({cpu:.1f} CPU), {wall / peer:.1f} × best, {size:.1f} MB")


if __name__ == "__main__":
    main()
