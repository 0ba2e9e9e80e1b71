"""What the terminal is told while a run searches, selects and writes."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import optuna

from mcvopt.denoised import Denoised, LayerBlocks
from mcvopt.report.terminal import Display, open_display
from mcvopt.search.method_search import MethodSearch
from mcvopt.search.observer import Observer


class Progress(Observer):
    """Shows each method's trials, its best gain so far and the time that it has left."""

    def __init__(self, display: Display) -> None:
        self.display = display
        self._searches: Sequence[MethodSearch] = ()
        self._durations: dict[str, list[float]] = {}
        self._began = self._last_trial_at = time.monotonic()

    def started(self, searches: Sequence[MethodSearch]) -> None:
        self._searches = searches
        self._began = self._last_trial_at = time.monotonic()
        if searches:
            self._show_running(searches[0])

    def trial_finished(self, search: MethodSearch) -> None:
        now = time.monotonic()
        if search.name not in self._durations:  # methods take turns, so the earlier ones are over
            for earlier in itertools.takewhile(lambda other: other is not search, self._searches):
                self._show_finished(earlier)
        self._durations.setdefault(search.name, []).append(now - self._last_trial_at)
        self._last_trial_at = now
        self._show_running(search)

    def searches_finished(self, searches: Sequence[MethodSearch]) -> None:
        for search in searches:
            self._show_finished(search)

    def selecting(self, study: optuna.Study, n_done: int, n_finalists: int) -> None:
        # The last step is the check of the winner.
        status = f"{n_done} of {n_finalists} methods scored on new splits"
        self.display.show("selection", n_done, n_finalists + 1, status)

    def selection_finished(self, study: optuna.Study) -> None:
        self.display.show("selection", 1, 1, "done")

    def _show_running(self, search: MethodSearch) -> None:
        n_done, most = len(search.trials), _most_trials(search)
        if n_done >= most:
            self._show_finished(search)
            return
        status = f"{n_done} of up to {most} trials{_best_gain(search)}"
        if durations := self._durations.get(search.name):
            allowed = (search.config.timeout or math.inf) - (time.monotonic() - self._began)
            left = min((most - n_done) * float(np.mean(durations)), allowed)
            status += f", {describe_duration(left)} left"
        self.display.show(search.name, n_done, most, status)

    def _show_finished(self, search: MethodSearch) -> None:
        n_done = len(search.trials)
        status = f"{n_done} trial{'s' * (n_done != 1)}{_best_gain(search)}"
        self.display.show(search.name, n_done, n_done, status)


def _most_trials(search: MethodSearch) -> int:
    """The budget, or less if a small grid and the default's own trial come to less."""
    grid = search.space.grid()
    if grid is None:
        return search.budget
    n_points = sum(1 for _ in itertools.islice(grid, search.budget))
    return min(max(n_points + 1, len(search.trials)), search.budget)


def _best_gain(search: MethodSearch) -> str:
    return f", best gain {search.best.user_attrs['gain']:z.1f}" if search.best else ""


def describe_duration(seconds: float) -> str:
    """A rough length of time."""
    if seconds < 100:
        return f"about {max(seconds, 1):.0f} s"
    return f"about {seconds / 60:.0f} min" if seconds < 6000 else f"about {seconds / 3600:.1f} h"


@contextmanager
def output_progress(method: str, *, quiet: bool) -> Iterator[Callable[[Denoised], Denoised]]:
    """Show that a method is being refitted. The function given makes writing show too."""
    with open_display(quiet=quiet) as display:
        display.show("refit", 0, None, f"fitting {method} to all molecules")

        def followed(denoised: Denoised) -> Denoised:
            display.show("refit", 1, 1, "done")

            def blocks(genes: np.ndarray) -> LayerBlocks:
                began = time.monotonic()
                for span, layers in denoised.blocks(genes):
                    yield span, layers
                    done = min(span.stop, len(genes))
                    status = f"{done:,} of {len(genes):,} genes"
                    if done < len(genes):
                        left = (time.monotonic() - began) * (len(genes) - done) / done
                        status += f", {describe_duration(left)} left"
                    display.show("output", done, len(genes), status)

            return replace(denoised, blocks=blocks)

        yield followed
