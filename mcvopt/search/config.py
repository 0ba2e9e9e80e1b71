"""A run's settings, from a TOML file or from arguments."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from mcvopt.errors import InputError
from mcvopt.resources import parse_size

type Positive = Annotated[int, Meta(ge=1)]


class Protocol(Struct, kw_only=True, forbid_unknown_fields=True):
    """Every setting that changes the meaning of a loss. A run cannot change these."""

    loss: Literal["poisson", "mse", "nb"] = "poisson"
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    splits: Annotated[int, Meta(ge=1, le=1000)] | None = None
    train_fraction: Annotated[float, Meta(ge=0.05, le=0.99)] = 0.9
    hold_out: Literal["molecules", "entries"] = "molecules"
    mask_fraction: Annotated[float, Meta(gt=0, le=0.5)] = 0.01
    capture_efficiency: Annotated[float, Meta(ge=0, le=1)] = 0.0
    dispersion: Annotated[float, Meta(gt=0, le=1e6)] = 100.0
    calibrate: bool = True
    shrinkage: Annotated[float, Meta(ge=0, le=1)] | None = None
    separate_batches: bool = False
    search_cells: Annotated[int, Meta(ge=0)] = 10_000
    search_genes: Annotated[int, Meta(ge=0)] = 2048


class FunctionSpec(Struct, forbid_unknown_fields=True):
    """A user's denoiser: ``module:function``, its space and where the search starts."""

    function: str
    space: dict[str, Any] = {}
    defaults: dict[str, Any] = {}
    folder: str | None = None  # where else the module may lie, relative to the configuration


class Config(Protocol, kw_only=True, forbid_unknown_fields=True):
    """A protocol, and what to search under it. See ``docs/reference.md``."""

    name: Annotated[str, Meta(min_length=1, max_length=200)] = "mcvopt"
    methods: Annotated[list[str], Meta(min_length=1)] | None = None
    trials: Positive | None = None
    timeout: Annotated[float, Meta(gt=0)] | None = None
    sampler: Literal["tpe", "gp", "random", "grid"] = "tpe"
    pruner: Literal["paired", "wilcoxon", "hyperband", "none"] = "paired"
    device: str = "cpu"
    space: dict[str, dict[str, Any]] = {}
    denoisers: dict[str, FunctionSpec] = {}
    workers: Positive = 1
    scheduler: str | None = None
    memory: str | None = None
    # For the command line only.
    db: str | None = None
    out: str | None = None
    layer: str | None = None

    def __post_init__(self) -> None:
        if self.memory is not None:
            parse_size(self.memory)

    @property
    def protocol(self) -> Protocol:
        return Protocol(**{key: getattr(self, key) for key in Protocol.__struct_fields__})


def load_config(source: str | Path | Mapping[str, Any] | None = None, **overrides: Any) -> Config:
    """Settings from a TOML file or a mapping, replaced by the overrides that are not None."""
    values = dict(_read_toml(Path(source)) if isinstance(source, str | Path) else source or {})
    values |= {key: value for key, value in overrides.items() if value is not None}
    for key, value in values.items():
        if key not in Config.__struct_fields__:
            raise InputError(f"unknown setting {key!r}.{suggest(key, Config.__struct_fields__)}")
        if hasattr(value, "tolist"):  # from NumPy
            values[key] = value.tolist()
    if isinstance(values.get("methods"), str):
        values["methods"] = values["methods"].replace(",", " ").split()
    for field in msgspec.structs.fields(Config):
        if field.name in values:
            values[field.name] = convert_setting(field.name, values[field.name], field.type)
    home = Path(source).parent if isinstance(source, str | Path) else Path()
    for spec in values.get("denoisers", {}).values():
        spec.folder = str((home / (spec.folder or "")).resolve())
    return Config(**values)


def convert_setting(key: str, value: object, kind: Any) -> Any:
    """`value` as the type `kind`, or an error that names the setting."""
    choices = kind.__args__ if getattr(kind, "__origin__", None) is Literal else ()
    try:
        return msgspec.convert(str(value).lower() if choices else value, kind)
    except msgspec.ValidationError as error:
        reason = f"expected one of {', '.join(choices)}" if choices else str(error)
        raise InputError(f"{key} = {value!r} cannot be used: {reason}.") from None


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read the configuration {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"the configuration {path} is not TOML in UTF-8: {error}.") from None


def suggest(found: str, known: Any) -> str:
    """The end of a message about a mistyped name: the nearest known one, and all of them."""
    nearest = difflib.get_close_matches(found.lower(), list(known), n=1)
    guess = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"{guess} Choose from: {', '.join(known) or 'none'}."
