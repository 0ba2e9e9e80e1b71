"""The names and encoding of what mcvopt keeps in Optuna's user attributes (format 1)."""

import base64

import numpy as np

FORMAT_VERSION = 1

# On studies.
FORMAT = "mcvopt:format"
RUN = "mcvopt:run"  # name, method (null for a selection), identity, data, versions, finalists
INDUCED = "mcvopt:induced"  # on a finished selection: what the winner does to independent genes
RESCORED = "mcvopt:rescored"  # [parameters, path] of each job that led back to a stored trial
OUTSIDE = "outside"  # in a finalist's origin: a tool that `mcvopt score` entered

# On trials. Beside these stand the plain numbers gain, gain_se, shrinkage, splits and seconds.
GROUPS = "mcvopt:groups"  # packed: a row a split (a row a quantity, in a selection) × groups
CURVE = "mcvopt:curve"  # packed: path values, losses and gains, as three rows
TIES = "mcvopt:ties"  # as steps=2,3: the path's values within one paired error of the lowest
DETAILS = "mcvopt:details"  # in a selection: gain by expression, depth and batch; diagnostics
DEFAULT = "default"  # the published setting, or the nearest to it in the searched space
STOPPED = "stopped_early"  # the value is an estimate from the first splits
ERROR = "error"


def pack(table: np.ndarray) -> str:
    """A matrix as short text: its number of rows, a colon, then base64 of little-endian float64."""
    return f"{len(table)}:{base64.b64encode(np.asarray(table, '<f8').tobytes()).decode()}"


def unpack(text: str) -> np.ndarray:
    n_rows, _, encoded = text.partition(":")
    return np.frombuffer(base64.b64decode(encoded), "<f8").reshape(int(n_rows), -1)
