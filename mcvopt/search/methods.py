"""Finding the denoiser that a name stands for."""

from collections.abc import Mapping

from mcvopt.denoisers.base import Denoiser
from mcvopt.denoisers.registry import BUILT_IN
from mcvopt.errors import InputError
from mcvopt.search.config import Config, suggest
from mcvopt.search.finalists import Finalist
from mcvopt.search.result import RunResult


def find_denoiser(name: str, config: Config, own: Mapping[str, Denoiser]) -> Denoiser:
    """The denoiser of that name: among the user's `own`, or built in."""
    denoiser = own.get(name) or BUILT_IN.get(name.lower())
    if denoiser is None:
        raise InputError(f"unknown method {name!r}.{suggest(name, [*BUILT_IN, *own])}")
    denoiser.check_available()
    return denoiser


def stored_finalist(result: RunResult, name: str, config: Config) -> Finalist:
    """One of a result's methods, ready to fit again."""
    if name not in result.methods:
        raise InputError(f"the run has no result for {name!r}.{suggest(name, result.methods)}")
    denoiser, params = find_denoiser(name, config, result.denoisers), result.methods[name].params
    if denoiser.combines:
        members = [Finalist(find_denoiser(m, config, result.denoisers), params[m]) for m in params]
        return Finalist.combining(denoiser, members)
    return Finalist(denoiser, params)
