"""Finding the denoiser that a name stands for."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from mcvopt.denoisers.base import Denoiser
from mcvopt.denoisers.devices import resolve_device
from mcvopt.denoisers.registry import BUILT_IN
from mcvopt.errors import InputError
from mcvopt.search.config import Config, FunctionSpec, suggest
from mcvopt.search.finalists import Finalist
from mcvopt.search.own import as_denoiser, import_reference, load_denoiser, registered
from mcvopt.search.result import RunResult

type Method = str | Denoiser | Callable[..., Any]


def find_denoiser(name: str, config: Config, own: Mapping[str, Denoiser]) -> Denoiser:
    """The denoiser of that name: among the user's `own`, configured, built in or registered."""
    if name in own:
        denoiser = own[name]
    elif name in config.denoisers:
        denoiser = load_denoiser(name, config.denoisers[name])
    elif name.lower() in BUILT_IN:
        denoiser = BUILT_IN[name.lower()]
    elif name in (offered := registered()):
        denoiser = load_denoiser(name, offered[name])
    else:
        known = [*BUILT_IN, *own, *config.denoisers, *offered]
        raise InputError(f"unknown method {name!r}.{suggest(name, known)}")
    denoiser.check_available()
    resolve_device(config.device)
    return denoiser


def resolve_method(method: Method, config: Config, space: Mapping[str, Any] | None) -> Denoiser:
    """A method in any form as a denoiser. `space` is for a plain function."""
    if isinstance(method, str):
        return find_denoiser(method, config, {})
    return method if isinstance(method, Denoiser) else as_denoiser(method, space)


def resolve_methods(
    methods: Method | Sequence[Method] | None, config: Config
) -> tuple[list[str] | str | None, dict[str, Denoiser]]:
    """The methods' names, and those given as objects."""
    own: dict[str, Denoiser] = {}
    if methods is None or isinstance(methods, str):
        return methods, own
    names = []
    for method in methods if isinstance(methods, Iterable) else [methods]:
        if not isinstance(method, str):
            space = config.space.get(getattr(method, "__name__", ""))
            method = resolve_method(method, config, space)
            if own.setdefault(method.name, method) is not method:
                raise InputError(
                    f"two methods are named {method.name!r}. Tell them apart with "
                    "mcvopt.as_denoiser(function, name=...)."
                )
            method = method.name
        names.append(method)
    return names, own


def stored_finalist(result: RunResult, name: str, config: Config) -> Finalist:
    """One of a result's methods, ready to fit again."""
    if name not in result.methods:
        raise InputError(f"the run has no result for {name!r}.{suggest(name, result.methods)}")
    params = result.methods[name].params
    denoiser = _stored_denoiser(result, name, config)
    if denoiser.combines:
        members = [Finalist(_stored_denoiser(result, m, config), params[m]) for m in params]
        return Finalist.combining(denoiser, members)
    return Finalist(denoiser, params)


def _stored_denoiser(result: RunResult, name: str, config: Config) -> Denoiser:
    method = result.methods.get(name)
    if method is None or name in result.denoisers or name in BUILT_IN:
        return find_denoiser(name, config, result.denoisers)
    if method.is_outside:
        raise InputError(
            f"{name} ran outside mcvopt, which cannot run it again. Run it on all the counts "
            "yourself, or choose another method."
        )
    spec = config.denoisers.get(name)
    if spec is None and method.function is None:
        raise InputError(
            f"{name} was given as an object that cannot be imported. Pass the result of "
            "mcvopt.tune to mcvopt.denoise, or name its function in a configuration, under "
            f"[denoisers.{name}]."
        )
    spec = spec or FunctionSpec(str(method.function), folder=method.origin.get("folder"))
    found = import_reference(name, spec.function, spec.folder)
    if isinstance(found, Denoiser):
        return load_denoiser(name, FunctionSpec(spec.function, folder=spec.folder))
    return as_denoiser(found, method.params, name=name)
