"""The result that users hold."""

from dataclasses import asdict, dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any

from optuna.storages import BaseStorage

from mcvopt.api.inputs import quiet_optuna
from mcvopt.errors import InputError
from mcvopt.report.summary import summary_of, warnings_of
from mcvopt.report.trial_table import trial_rows, trials_csv
from mcvopt.search.result import RunResult, read_result
from mcvopt.search.storage import Location, open_storage

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, kw_only=True, repr=False)
class Result(RunResult):
    """The answer of a run: ``winner``, ``ties``, and each of ``methods`` at its best parameters.

    Print it for a summary, and pass it to `mcvopt.denoise`.
    """

    arguments: dict[str, Any] = field(default_factory=dict)  # arrays given to `tune`

    @classmethod
    def of(cls, result: RunResult, **changes: Any) -> Result:
        return cls(**vars(result) | changes)

    @property
    def params(self) -> dict[str, Any]:
        """The winner's parameters."""
        return self.methods[self.winner].params

    @property
    def warnings(self) -> list[str]:
        """What a reader should know before trusting the answer."""
        return warnings_of(self)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the trials, as JSON values."""
        return {
            "winner": self.winner,
            "ties": list(self.ties),
            "selected": self.selected,
            "methods": {name: asdict(method) for name, method in self.methods.items()},
            "induced": self.induced,
            "warnings": self.warnings,
            "name": self.run.name,
            "data": dict(self.run.data),
            "settings": dict(self.run.identity),
            "versions": self.versions,
        }

    def trials_dataframe(self) -> DataFrame:
        """A row for each finished trial of every search, with its gain and its parameters."""
        from pandas import DataFrame

        return DataFrame(trial_rows(self))

    def trials_csv(self) -> str:
        """The same rows as CSV text that is safe to open in a spreadsheet."""
        return trials_csv(self)

    def __repr__(self) -> str:
        return summary_of(self)

    def _repr_html_(self) -> str:
        from mcvopt.report.page import notebook_html

        return notebook_html(self)


def as_result(result: Result | Location) -> Result:
    """A result as it is, or the one in a database."""
    return result if isinstance(result, Result) else load_result(result)


def load_result(storage: Location, *, name: str | None = None) -> Result:
    """Read a run, finished or not, from a database. `name` chooses among several."""
    if not isinstance(storage, str | PathLike | BaseStorage):
        raise InputError(
            "Expected what mcvopt.tune returned, or a database's path, URL or Optuna storage, but "
            f"got {type(storage).__name__}. For a study, pass the storage that it was made with."
        )
    with quiet_optuna(), open_storage(storage) as opened:
        return Result.of(read_result(opened, name))
