"""Showing how far tasks are on stderr: bars in a terminal, and plain lines anywhere else."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID


class Display:
    """Shows tasks by name. This one shows nothing."""

    def show(self, task: str, done: int, total: int | None, status: str) -> None:
        """Say where a task stands; it has ended when `done` reaches `total`."""


class Lines(Display):
    """A line when a task begins and when it ends, and between them one every few seconds."""

    def __init__(self, interval: float = 5.0) -> None:
        self.interval = interval
        self._last: dict[str, tuple[float, str]] = {}

    def show(self, task: str, done: int, total: int | None, status: str) -> None:
        printed_at, printed = self._last.get(task, (-math.inf, ""))
        if status != printed and (done == total or time.monotonic() - printed_at >= self.interval):
            print(f"{task}: {status}", file=sys.stderr, flush=True)
            self._last[task] = time.monotonic(), status


class Bars(Display):
    """A bar for each task."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self._tasks: dict[str, TaskID] = {}

    def show(self, task: str, done: int, total: int | None, status: str) -> None:
        if task not in self._tasks:
            self._tasks[task] = self.progress.add_task(task, total=total, status=status)
        self.progress.update(self._tasks[task], completed=done, total=total, status=status)


@contextmanager
def open_display(*, quiet: bool) -> Iterator[Display]:
    """The display that suits stderr."""
    if quiet or not sys.stderr.isatty():
        yield Display() if quiet else Lines()
        return
    from rich import console, progress

    with progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=12, complete_style="blue", finished_style="blue"),
        progress.TextColumn("{task.fields[status]}", markup=False),
        console=console.Console(stderr=True),
        refresh_per_second=4,
        redirect_stdout=False,  # results stay on stdout
    ) as bars:
        yield Bars(bars)
