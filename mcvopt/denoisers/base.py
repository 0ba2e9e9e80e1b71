"""The contract that every denoiser keeps."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass
from functools import wraps
from typing import Any, Concatenate

import numpy as np
from cachetools import LRUCache
from optuna.distributions import BaseDistribution
from scipy import sparse

from mcvopt.counts import Counts
from mcvopt.prediction import Prediction

type Params = Mapping[str, Any]
type Space = Mapping[str, BaseDistribution]


def _size_of(value: object) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, sparse.sparray):
        return value.data.nbytes + value.indices.nbytes
    if isinstance(value, tuple | list):
        return sum(map(_size_of, value))
    if isinstance(value, Counts) or is_dataclass(value):
        return sum(map(_size_of, vars(value).values()))
    return sys.getsizeof(value)


class StageCache:
    """Keeps the most recently used intermediate results within a budget of bytes."""

    def __init__(self, budget: int = 1 << 29) -> None:
        self._results: LRUCache[Hashable, Any] = LRUCache(budget, getsizeof=_size_of)

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return StageCache, (self._results.maxsize,)  # another process starts with an empty one

    def get[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        if key in self._results:
            return self._results[key]
        result = compute()
        if _size_of(result) <= self._results.maxsize:
            self._results[key] = result
        return result


@dataclass(frozen=True)
class Input:
    """All that a denoiser may look at. It never holds the validation counts.

    Attributes
    ----------
    batches
        An integer code for each cell's batch, if there are batches.
    missing
        Entries that were hidden, and are zero in `counts`. Only methods whose `handles_missing`
        is true are given any.
    key
        Tells these counts from the others whose stages are in the same `cache`.
    """

    counts: Counts
    seed: int = 0
    batches: np.ndarray | None = None
    missing: sparse.csc_array | None = None
    device: str = "cpu"
    cache: StageCache = field(default_factory=StageCache)
    key: Hashable = ()


def stage[**P, T](
    compute: Callable[Concatenate[Input, P], T],
) -> Callable[Concatenate[Input, P], T]:
    """Cache a function of an `Input` and hashable arguments. Callers must not alter its result."""

    @wraps(compute)
    def cached(data: Input, /, *args: P.args, **kwargs: P.kwargs) -> T:
        key = data.key, compute, args, tuple(kwargs.items())
        return data.cache.get(key, lambda: compute(data, *args, **kwargs))

    return cached


class Denoiser(ABC):
    """A method, with the space of its parameters.

    Attributes
    ----------
    space, defaults
        The parameters to search, and the published setting from which the search starts.
    starts
        Changes to the defaults that usually do well, which the search tries next.
    path
        The integer parameter, if any, whose values are nested so that one fit predicts them all.
    widens
        Parameters whose upper bound may safely be raised when the optimum lies on it.
    n_trials
        The most trials that a search makes unless it is told a number.
    iterative
        Whether `checkpoints` yields after epochs, which a pruner may then cut short.
    is_dense
        Whether a fit holds a whole cells × genes matrix, for which there must be memory.
    combines
        Whether it is built from the other tuned methods, through `with_members`.
    reference
        ``module:function``, by which a user's denoiser can be found again.
    origin
        JSON values on where a user's denoiser comes from: its ``folder``, and its ``revision``,
        after a change of which earlier trials no longer count.
    """

    name: str
    space: Space = {}
    defaults: Params = {}
    starts: tuple[Params, ...] = ()
    path: str | None = None
    widens: tuple[str, ...] = ()
    n_trials: int = 30
    iterative: bool = False
    handles_missing: bool = False
    has_deviations: bool = False
    is_dense: bool = False
    combines: bool = False
    reference: str | None = None
    origin: Params = {}

    def limits(self, n_cells: int, n_genes: int) -> dict[str, int]:
        """The largest value that makes sense for integer parameters, on counts of this shape."""
        return {}

    def check_available(self) -> None:  # noqa: B027
        """Raise `InputError` if the method cannot run here, such as for a missing extra."""

    def check_values(self, name: str, values: Sequence[Any]) -> None:  # noqa: B027
        """Raise `InputError` for values of a parameter that the method cannot take."""

    def conflict(self, params: Params) -> str | None:
        """Why these values cannot go together, if they cannot. A search skips such points."""
        return None

    def n_epochs(self, params: Params) -> int:
        """The last checkpoint of an iterative method."""
        return 0

    def with_members(self, members: Sequence[Denoiser]) -> Denoiser:
        """This method built from others, if it `combines` them."""
        return self

    @abstractmethod
    def fit(self, data: Input, params: Params, path: Sequence[int]) -> Prediction:
        """Predict `data.counts`. `path` holds increasing values of the path parameter, if any."""

    def checkpoints(
        self, data: Input, params: Params, path: Sequence[int]
    ) -> Iterator[tuple[int, Prediction]]:
        """Yield (epochs done, prediction) while fitting; the last is what `fit` returns."""
        yield 0, self.fit(data, params, path)

    def predict(self, data: Input, params: Params) -> Prediction:
        """Fit at one point of the space; parameters left out take their defaults."""
        params = {**self.defaults, **params}
        return self.fit(data, params, [params[self.path]] if self.path else [])
