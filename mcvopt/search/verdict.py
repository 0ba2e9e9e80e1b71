"""Naming a winner from the finalists' trials."""

from collections.abc import Mapping
from dataclasses import dataclass

from optuna.trial import FrozenTrial

from mcvopt.denoisers.registry import complexity
from mcvopt.search.attributes import GROUPS, unpack
from mcvopt.search.evaluation import per_molecule

NULL_METHOD = "mean"
_STRUCTURE_ERRORS, _STRUCTURE_GAIN = 3, 1.0


@dataclass(frozen=True)
class Verdict:
    """The outcome of a selection. All figures discount duplicated molecules.

    Attributes
    ----------
    winner
        The simplest method within one paired standard error of the lowest loss; the null model if
        no gain exceeds both three standard errors and one millinat.
    ties
        The other methods within that error.
    net_gains
        Each method's gain and its standard error.
    behind
        How far each method's loss is above the lowest, in the units of gain, and the paired error.
    """

    winner: str
    ties: tuple[str, ...]
    net_gains: dict[str, tuple[float, float]]
    behind: dict[str, tuple[float, float]]


def shows_structure(gain: float, error: float) -> bool:
    """Whether a gain over the null model is both beyond chance and worth having."""
    return gain > max(_STRUCTURE_ERRORS * error, _STRUCTURE_GAIN)


def decide(trials: Mapping[str, FrozenTrial]) -> Verdict:
    """Judge the finalists that were scored, given by name; the null model must be among them."""
    net_gains, losses, real = {}, {}, []
    for name, trial in trials.items():
        losses[name], gain, leak, molecules = unpack(trial.user_attrs[GROUPS])
        net_gains[name] = per_molecule(gain - leak, molecules)
        # Duplicates are only estimated: the gain must stand with none, and with a quarter more.
        if all(shows_structure(*per_molecule(gain - k * leak, molecules)) for k in (0, 1.25)):
            real.append(name)
    real = real or [NULL_METHOD]
    lowest = min((losses[name] for name in real), key=sum)
    behind = {name: per_molecule(loss - lowest, molecules) for name, loss in losses.items()}
    winner, *ties = sorted((n for n in real if behind[n][0] <= behind[n][1]), key=complexity)
    return Verdict(winner, tuple(ties), net_gains, behind)
