"""Tune and select single-cell denoisers by molecular cross-validation.

Names load on first use, so that importing the package and ``mcvopt --help`` stay quick.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "tune": "mcvopt.api.tuning",
    "denoise": "mcvopt.api.denoising",
    "pcs": "mcvopt.api.pcs",
    "PCsResult": "mcvopt.api.pcs",
    "load_result": "mcvopt.api.result",
    "write_report": "mcvopt.api.report",
    "Result": "mcvopt.api.result",
    "MCVObjective": "mcvopt.api.objective",
    "split": "mcvopt.api.external",
    "as_denoiser": "mcvopt.search.own",
    "PairedPruner": "mcvopt.search.pruner",
    "MCVError": "mcvopt.errors",
    "InputError": "mcvopt.errors",
    "StorageError": "mcvopt.errors",
    "DenoiserError": "mcvopt.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("mcvopt")
    if name == "plot":
        return import_module("mcvopt.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'mcvopt' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
