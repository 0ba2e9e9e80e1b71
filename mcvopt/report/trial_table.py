"""A run's trials as rows."""

import csv
import io
from typing import Any

from mcvopt.report.escaping import spreadsheet_cell
from mcvopt.search.attributes import DEFAULT, ERROR, STOPPED
from mcvopt.search.result import RunResult

_NUMBERS = ("gain", "gain_se", "shrinkage", "splits", "seconds")


def trial_rows(result: RunResult) -> list[dict[str, Any]]:
    """A row for each finished trial of the searches. All have the same keys; None is missing."""
    trials = [(method, t) for method, searched in result.trials.items() for t in searched]
    parameters = dict.fromkeys(name for _, trial in trials for name in trial.params)
    return [
        {
            "method": method,
            "number": trial.number,
            "state": trial.state.name.lower(),
            "loss": trial.value,
            **{key: trial.user_attrs.get(key) for key in _NUMBERS},
            **{key: trial.user_attrs.get(key, False) for key in (DEFAULT, STOPPED)},
            **{f"params_{name}": trial.params.get(name) for name in parameters},
            ERROR: trial.user_attrs.get(ERROR),
        }
        for method, trial in trials
    ]


def trials_csv(result: RunResult) -> str:
    """The rows as CSV, in which no text can run as a formula."""
    rows, text = trial_rows(result), io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(row.keys() for row in rows[:1])
    writer.writerows(map(spreadsheet_cell, row.values()) for row in rows)
    return text.getvalue()
