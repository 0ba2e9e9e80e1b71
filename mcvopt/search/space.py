"""The part of a denoiser's space that a run searches."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeIs

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from mcvopt.denoisers.base import Denoiser, Params, Space
from mcvopt.errors import InputError
from mcvopt.search.config import suggest

type Range = IntDistribution | FloatDistribution

_LONGEST_PATH = 64


def parse_distribution(
    label: str, spec: Any, like: BaseDistribution | None = None
) -> BaseDistribution:
    """Read one value, a list of choices, or a table with low, high and optionally log and step.

    `like` is the declared distribution, whose type the result must suit.
    """
    try:
        distribution = _parse(spec, like)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{label} = {spec!r} cannot be used: {str(error).rstrip('.')}. Give one value, "
            "a list of values, or a range such as { low = 1, high = 50 }."
        ) from None
    return distribution


def _parse(spec: Any, like: BaseDistribution | None) -> BaseDistribution:
    spec = _plain(spec)
    if isinstance(spec, Mapping):
        if unknown := set(spec) - {"low", "high", "log", "step"}:
            raise ValueError(f"unknown key {unknown.pop()!r}")
        inherited = {"low": like.low, "high": like.high} if _is_range(like) else {}
        bounds = {**inherited, **spec}
        if _is_range(like) and "step" not in spec:
            bounds.setdefault("log", like.log and bounds["low"] > 0)
        whole = all(isinstance(bounds.get(key), int) for key in ("low", "high"))
        is_float = isinstance(like, FloatDistribution) or not whole
        spec = (FloatDistribution if is_float else IntDistribution)(**bounds)
    elif not isinstance(spec, BaseDistribution):
        choices = list(spec) if isinstance(spec, list | tuple | range) else [spec]
        spec = CategoricalDistribution(tuple(dict.fromkeys(choices)))
    if like is not None:
        for value in extremes(spec):
            _check_value(value, like)
    return spec


def _plain(spec: Any) -> Any:
    """NumPy's arrays and numbers as Python's, which a database can hold."""
    if isinstance(spec, Mapping):
        return {key: _plain(value) for key, value in spec.items()}
    if isinstance(spec, list | tuple):
        return type(spec)(map(_plain, spec))
    return spec.tolist() if isinstance(spec, np.ndarray | np.generic) else spec


def _check_value(value: Any, like: BaseDistribution) -> None:
    if isinstance(like, CategoricalDistribution):
        if value not in like.choices:
            raise ValueError(f"expected one of {', '.join(map(repr, like.choices))}")
    elif _is_range(like):
        whole = isinstance(like, IntDistribution)
        if isinstance(value, bool) or not isinstance(value, int if whole else int | float):
            raise ValueError("expected a whole number" if whole else "expected a number")
        if not math.isfinite(value) or value < 0 <= like.low or value <= 0 < like.low:
            raise ValueError(f"expected a value {'above' if like.low else 'of at least'} 0")


def _is_range(distribution: object) -> TypeIs[Range]:
    return isinstance(distribution, IntDistribution | FloatDistribution)


def extremes(distribution: Any) -> tuple[Any, ...]:
    """A range's two ends, or all the choices."""
    if _is_range(distribution):
        return distribution.low, distribution.high
    return tuple(distribution.choices)


def values_of(distribution: Any) -> list[Any] | None:
    """Every value, or None for a continuum."""
    if not _is_range(distribution):
        return list(distribution.choices)
    if distribution.step is None:
        return [distribution.low] if distribution.single() else None
    n_steps = round((distribution.high - distribution.low) / distribution.step)
    return [tidy(distribution.low + index * distribution.step) for index in range(n_steps + 1)]


def tidy(value: Any) -> Any:
    """Drop the rounding error of a float on a grid, so that equal points compare equal."""
    return float(f"{value:.12g}") if isinstance(value, float) else value


def _holds(distribution: Any, value: Any) -> bool:
    if not _is_range(distribution):
        return value in distribution.choices
    if not distribution.low <= value <= distribution.high:
        return False
    steps = (value - distribution.low) / distribution.step if distribution.step else 0
    return abs(steps - round(steps)) < 1e-8


def _nearest(distribution: Any, value: Any) -> Any:
    if _holds(distribution, value):
        return value
    values = values_of(distribution)
    if values is None:
        return min(max(value, distribution.low), distribution.high)
    numeric = all(isinstance(other, int | float) for other in (value, *values))
    return min(values, key=lambda other: abs(other - value)) if numeric else values[0]


def _with_high(distribution: Any, high: int) -> IntDistribution:
    return IntDistribution(min(distribution.low, high), high, distribution.log, distribution.step)


@dataclass(frozen=True)
class SearchSpace:
    """A denoiser's space, cut to the size of the counts and narrowed by the user.

    Attributes
    ----------
    limits
        The largest value that each integer parameter can take on these counts.
    chosen
        Parameters whose range the user set, and which are therefore never widened.
    """

    denoiser: Denoiser
    distributions: Space
    limits: Mapping[str, int]
    chosen: frozenset[str]

    @classmethod
    def of(
        cls, denoiser: Denoiser, shape: tuple[int, int], changes: Params | None = None
    ) -> SearchSpace:
        distributions, limits = dict(denoiser.space), denoiser.limits(*shape)
        for name, spec in (changes or {}).items():
            if name not in distributions:
                hint = suggest(name, distributions)
                raise InputError(f"{denoiser.name} has no parameter {name!r}.{hint}")
            label = f"{denoiser.name}'s {name}"
            distributions[name] = parse_distribution(label, spec, distributions[name])
            denoiser.check_values(name, extremes(distributions[name]))
        for name, limit in limits.items():
            ends = extremes(distributions[name])
            if min(ends) > limit and name in (changes or {}):
                raise InputError(
                    f"{denoiser.name}'s {name} starts at {min(ends)}, but can be at most {limit} "
                    f"for {shape[0]:,} cells × {shape[1]:,} modelled genes. Lower it."
                )
            if max(ends) > limit:
                distributions[name] = (
                    _with_high(distributions[name], limit)
                    if _is_range(distributions[name])
                    else CategoricalDistribution([value for value in ends if value <= limit])
                )
        space = cls(denoiser, distributions, limits, frozenset(changes or ()))
        reason = denoiser.conflict(space.nearest({}))
        if reason and all(map(denoiser.conflict, space.grid() or [space.nearest({})])):
            raise InputError(f"no point of {denoiser.name}'s space can be used. {reason}")
        return space

    @property
    def sampled(self) -> dict[str, BaseDistribution]:
        """The parameters left to a sampler once the path is scored whole."""
        return {n: d for n, d in self.distributions.items() if n != self.denoiser.path}

    @property
    def path(self) -> tuple[int, ...]:
        """The values of the path parameter to score; a long path is thinned geometrically."""
        if self.denoiser.path is None:
            return ()
        values = sorted(values_of(self.distributions[self.denoiser.path]) or ())
        if len(values) > _LONGEST_PATH:
            places = np.unique(np.geomspace(1, len(values), _LONGEST_PATH).round().astype(int))
            values = [values[place - 1] for place in places]
        return tuple(values)

    def nearest(self, params: Params) -> dict[str, Any]:
        """The point of this space closest to the defaults updated with `params`."""
        wanted = {**self.denoiser.defaults, **params}
        return {name: _nearest(d, wanted[name]) for name, d in self.distributions.items()}

    def holds(self, params: Params) -> bool:
        return params.keys() == self.distributions.keys() and all(
            _holds(distribution, params[name]) for name, distribution in self.distributions.items()
        )

    def grid(self) -> Iterator[dict[str, Any]] | None:
        """Every combination of the sampled parameters, or None if one is continuous."""
        axes = [values_of(distribution) for distribution in self.sampled.values()]
        finite = [axis for axis in axes if axis is not None]
        if len(finite) < len(axes):
            return None
        return (dict(zip(self.sampled, point, strict=True)) for point in itertools.product(*finite))

    def widened_for(self, best: Params) -> SearchSpace:
        """Double each upper bound that the best point has reached, where that is safe."""
        distributions: dict[str, Any] = dict(self.distributions)
        for name in set(self.denoiser.widens) - self.chosen:
            while distributions[name].high < self.limits[name] and (
                best[name] >= 0.95 * distributions[name].high
            ):
                high = min(2 * distributions[name].high, self.limits[name])
                distributions[name] = _with_high(distributions[name], high)
        return replace(self, distributions=distributions)

    def covering(self, params: Params) -> dict[str, BaseDistribution]:
        """Distributions under which to store a point.

        Optuna refuses a study whose choices or scales change, so these keep the declared kind
        whatever the user narrowed.
        """
        stored: dict[str, Any] = dict(self.denoiser.space)
        for name, declared in stored.items():
            if _is_range(declared):
                ends = (*extremes(self.distributions[name]), params[name])
                step: dict[str, Any] = (
                    {"step": None} if isinstance(declared, FloatDistribution) else {}
                )
                stored[name] = type(declared)(min(ends), max(ends), log=declared.log, **step)
        return stored


def bounds_reached(params: Params, distributions: Space) -> list[str]:
    """Parameters that lie at an end of their range beyond which there could be more."""
    return [
        name
        for name, d in distributions.items()
        if _is_range(d)
        and not d.single()
        and (params[name] == d.high or (params[name] == d.low and d.low not in (0, 1)))
    ]
