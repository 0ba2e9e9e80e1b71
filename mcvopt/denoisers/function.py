"""A plain function as a denoiser."""

import hashlib
import inspect
import json
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from optuna.distributions import CategoricalDistribution

from mcvopt.denoisers.base import Denoiser, Input, Params, Space
from mcvopt.denoisers.dense import DensePrediction, occupied, plain_matrix
from mcvopt.errors import DenoiserError, InputError
from mcvopt.prediction import Prediction

_OFFERED = ("seed", "batches")


class FunctionDenoiser(Denoiser):
    """Calls ``function(counts, **params)``, and checks what it returns. See `as_denoiser`."""

    is_dense = True

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        space: Space,
        defaults: Params,
        *,
        reference: str | None = None,
    ) -> None:
        self.function, self.name, self.space, self.defaults = function, name, space, defaults
        signature = inspect.signature(function)
        self._offered = [key for key in _OFFERED if key in signature.parameters.keys() - set(space)]
        try:
            signature.bind("counts", **dict.fromkeys([*space, *self._offered]))
        except TypeError as error:
            raise InputError(
                f"{name}{signature} cannot be called with counts and its space "
                f"({', '.join(space) or 'empty'}): {error}. Make the two agree."
            ) from None
        self.reference = reference
        self.origin = {"revision": _revision(function, space)}

    def fit(self, data: Input, params: Params, path: Sequence[int]) -> Prediction:
        cells, genes = occupied(data.counts)
        offers = {"seed": data.seed, "batches": None}
        if data.batches is not None:
            offers["batches"] = data.batches[cells]
        arguments = {key: offers[key] for key in self._offered} | dict(params)
        counts = plain_matrix(data.counts, float)
        try:
            values = self.function(counts, **arguments)
        except (Exception, SystemExit) as error:
            raise DenoiserError(f"{self.name} raised {describe_exception(error)}") from error
        return DensePrediction(values, data.counts, cells, genes)


def describe_exception(error: BaseException) -> str:
    """An exception from a user's code in one line, with the line of that code where it arose."""
    frames = [f for f in traceback.extract_tb(error.__traceback__)[1:] if "importlib" not in f[0]]
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {str(error)[:500]}".removesuffix(": ") + place


def _revision(function: Callable[..., Any], space: Space) -> str:
    """A digest that changes when earlier trials stop applying, or could not share a study.

    That is after an edit to the function's own text, and after any change to the space except of
    a range's ends: Optuna cannot change a parameter's choices or scale.
    """
    try:
        source = inspect.getsource(function)
    except OSError, TypeError:
        source = ""
    kinds = {
        name: d.choices
        if isinstance(d, CategoricalDistribution)
        else [type(d).__name__, vars(d)["log"]]
        for name, d in space.items()
    }
    return hashlib.sha256(json.dumps([source, kinds], sort_keys=True).encode()).hexdigest()[:6]
