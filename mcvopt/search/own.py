"""Users' own denoisers: made from a function, imported by reference, or registered by a package."""

import inspect
import math
import re
import sys
from collections.abc import Callable, Mapping
from copy import copy
from importlib import import_module, invalidate_caches
from importlib.metadata import entry_points
from operator import attrgetter
from pathlib import Path
from typing import Any

from optuna.distributions import BaseDistribution

from mcvopt.denoisers.base import Denoiser
from mcvopt.denoisers.function import FunctionDenoiser, describe_exception
from mcvopt.denoisers.registry import BUILT_IN
from mcvopt.errors import InputError
from mcvopt.search.config import FunctionSpec, suggest
from mcvopt.search.space import extremes, parse_distribution, tidy

ENTRY_POINTS = "mcvopt.denoisers"


def as_denoiser(
    function: Callable[..., Any],
    space: Mapping[str, Any] | None = None,
    *,
    defaults: Mapping[str, Any] | None = None,
    name: str | None = None,
) -> Denoiser:
    """Make a method of a plain function, for `mcvopt.tune` and `mcvopt.MCVObjective`.

    Parameters
    ----------
    function
        Called as ``function(counts, **params)`` with its own copy of the counts: a float64
        ``scipy.sparse.csr_array``, cells × genes, with no empty row or column. It returns expected
        counts of the same shape, finite and not negative. If it has a parameter ``seed`` or
        ``batches``, it gets the run's seed, or an integer code for each cell (or None).
    space
        For each parameter a list of choices, a range such as ``{"low": 1, "high": 50}`` (also with
        ``log`` or ``step``), one fixed value, or an Optuna distribution.
    defaults
        Where the search starts. By default at the function's own default values, or else in the
        middle of a range and at the first of a list.
    name
        The method's name in results; by default the function's.
    """
    if not callable(function):
        raise InputError(f"a method is a name, a function or a denoiser, but found {function!r}.")
    name = name or getattr(function, "__name__", type(function).__name__).strip("<>")
    check_method_name(name)
    distributions = {key: _storable(f"{name}'s {key}", spec) for key, spec in (space or {}).items()}
    parameters = inspect.signature(function).parameters
    start = {
        key: parameters[key].default
        for key in distributions.keys() & parameters.keys()
        if parameters[key].default is not inspect.Parameter.empty
        and _suits(parameters[key].default, distributions[key])
    }
    for key, value in (defaults or {}).items():
        if key not in distributions:
            hint = suggest(key, distributions)
            raise InputError(f"{name} has a default for {key!r}, which is not in its space.{hint}")
        if not _suits(value, distributions[key]):
            raise InputError(f"{name}'s default {key} = {value!r} does not suit its space.")
        start[key] = value
    start = {key: start.get(key, _middle(d)) for key, d in distributions.items()}
    return FunctionDenoiser(function, name, distributions, start, reference=_reference(function))


def check_method_name(name: str) -> None:
    """Refuse a name that is taken, or that could not be given to ``--methods``."""
    if name.lower() in BUILT_IN:
        raise InputError(f"{name!r} is the name of a built-in method. Give yours another name.")
    if not re.fullmatch(r"\w[\w.+-]{0,59}", name):
        raise InputError(f"{name!r} cannot name a method: use up to 60 letters, digits and _.+-")


def _storable(label: str, spec: Any) -> BaseDistribution:
    distribution = parse_distribution(label, spec)
    for value in extremes(distribution):
        if not isinstance(value, str | int | float | None) or value in (math.inf, -math.inf):
            raise InputError(
                f"{label} holds {value!r}, which a study cannot store. Use finite Python numbers, "
                "text, booleans or None, and turn them into other things inside the function."
            )
    return distribution


def _suits(value: Any, distribution: Any) -> bool:
    if hasattr(distribution, "choices"):
        return isinstance(value, str | int | float | None) and value in distribution.choices
    return type(value) in (int, float) and math.isfinite(value)


def _middle(distribution: Any) -> Any:
    if hasattr(distribution, "choices"):
        return distribution.choices[0]
    low, high = distribution.low, distribution.high
    middle = math.sqrt(low * high) if distribution.log else (low + high) / 2
    step = distribution.step
    return tidy(low + step * round((middle - low) / step) if step else middle)


def _reference(function: Callable[..., Any]) -> str | None:
    """``module:function``, if that leads back to this very function."""
    module, name = getattr(function, "__module__", ""), getattr(function, "__qualname__", "")
    found = getattr(sys.modules.get(module), name, None)
    return f"{module}:{name}" if found is function else None


def load_denoiser(name: str, spec: FunctionSpec) -> Denoiser:
    """The denoiser that a configuration describes, under the given name."""
    found = import_reference(name, spec.function, spec.folder)
    if not isinstance(found, Denoiser):
        denoiser = as_denoiser(found, spec.space, defaults=spec.defaults, name=name)
    elif spec.space or spec.defaults:
        raise InputError(f"{spec.function} has a space of its own. Narrow it under [space.{name}].")
    else:
        check_method_name(name)
        denoiser = copy(found)
    denoiser.name, denoiser.reference = name, spec.function
    denoiser.origin = {**denoiser.origin, "folder": spec.folder}
    return denoiser


def import_reference(name: str, reference: str, folder: str | None) -> Any:
    """Import ``module:function``: installed, in `folder`, or in the current folder."""
    module_name, _, attribute = reference.partition(":")
    if not all(map(str.isidentifier, [*module_name.split("."), *attribute.split(".")])):
        raise InputError(f"{name}'s function is {reference!r}; expected 'module:function'.")
    if module_name.partition(".")[0] in sys.stdlib_module_names:
        raise InputError(f"{reference} lies in Python's own library. Rename {name}'s module.")
    folders = list(dict.fromkeys(filter(None, (folder, str(Path.cwd())))))
    # They stay, for the module's later imports, and come last, so as to hide no installed package.
    sys.path += [place for place in folders if place not in sys.path]
    invalidate_caches()
    fix = f"Say where it is in a configuration: [denoisers.{name}] function = 'module:function'."
    try:
        module = import_module(module_name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == module_name.partition(".")[0]:
            raise InputError(
                f"{name} is {reference}, but no module {error.name} is installed or lies in "
                f"{' or '.join(folders)}. {fix}"
            ) from None
        raise InputError(f"importing {reference} raised {describe_exception(error)}.") from error
    try:
        found = attrgetter(attribute)(module)
    except AttributeError:
        found = None
    if not (callable(found) or isinstance(found, Denoiser)):
        raise InputError(f"{name} is {reference}, but {module!r} has no such function. {fix}")
    return found


def registered() -> dict[str, FunctionSpec]:
    """The denoisers that installed packages offer, none of which is imported yet."""
    found = entry_points(group=ENTRY_POINTS)
    return {point.name: FunctionSpec(f"{point.module}:{point.attr}") for point in found}
