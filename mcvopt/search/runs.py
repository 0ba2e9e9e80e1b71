"""A run: a named group of studies that share one set of counts and one protocol."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import msgspec
import optuna
from optuna.storages import BaseStorage

from mcvopt.denoisers.base import Denoiser
from mcvopt.errors import StorageError
from mcvopt.search.attributes import FORMAT, FORMAT_VERSION, RUN
from mcvopt.search.config import Protocol

_FINGERPRINTED = ("counts", "modelled cells", "modelled genes", "batches")
_INERT_BRACKETS = str.maketrans("<>", "\N{FULLWIDTH LESS-THAN SIGN}\N{FULLWIDTH GREATER-THAN SIGN}")


@dataclass(frozen=True)
class Run:
    """What each of a run's studies is stamped with.

    Attributes
    ----------
    identity
        Fingerprints and protocol, which must match for a run to go on.
    data
        A description of the input, for people.
    """

    name: str
    identity: Mapping[str, Any]
    data: Mapping[str, Any]

    def check(self, stamp: Mapping[str, Any], fix: str) -> None:
        """Refuse a study that was made from other counts or under another protocol."""
        stored, differences = stamp["identity"], []
        for key, value in self.identity.items():
            if stored.get(key, value) == value:
                continue
            if key not in _FINGERPRINTED:
                differences.append(f"{key} was {stored[key]} and is now {value}")
            elif key == "counts":
                differences = [
                    f"the counts differ ({_shape(stamp['data'])}, now {_shape(self.data)})"
                ]
                break
            else:
                differences.append(f"the {key} differ")
        if differences:
            raise StorageError(
                f"the run {stamp['name']!r} does not match: {'; '.join(differences)}. {fix}"
            )

    def stamp(self, study: optuna.Study, **fields: Any) -> None:
        versions = {name: version(name) for name in ("mcvopt", "optuna", "numpy", "scipy", "numba")}
        study.set_user_attr(FORMAT, FORMAT_VERSION)
        study.set_user_attr(RUN, {**vars(self), "versions": versions, **fields})

    def claim(self, study: optuna.Study, denoiser: Denoiser) -> None:
        """Stamp a study as this run's search of a method, or check that it already is."""
        if study.directions != [optuna.study.StudyDirection.MINIMIZE]:
            raise StorageError("the study must minimise one value: the objective returns a loss.")
        stamp = stamp_of(study.user_attrs)
        if stamp is None:
            source = {"function": denoiser.reference, "origin": denoiser.origin}
            self.stamp(study, method=denoiser.name, **source)
        elif stamp["method"] != denoiser.name:
            raise StorageError(
                f"the study {study.study_name!r} searches {stamp['method']}, not {denoiser.name}. "
                "Give each method its own study."
            )
        else:
            self.check(stamp, "Use the earlier counts and settings, or a new study.")

    def study(self, storage: BaseStorage, title: str) -> optuna.Study:
        """Load or create the study of this run that has a given title."""
        return optuna.create_study(
            storage=storage, study_name=self.study_name(title), load_if_exists=True
        )

    def study_name(self, title: str) -> str:
        """The dashboard puts this in plotly's legends, which would obey tags such as <a href>."""
        return f"{self.name}: {title}".translate(_INERT_BRACKETS)


def _shape(data: Mapping[str, Any]) -> str:
    return f"{data['cells']:,} cells × {data['genes']:,} genes with {data['molecules']:,} molecules"


def stamp_of(attributes: Mapping[str, Any]) -> dict[str, Any] | None:
    """A study's stamp, if it has one that this release can read."""
    if attributes.get(FORMAT, FORMAT_VERSION) != FORMAT_VERSION:
        raise StorageError(
            f"the database holds a study of format {attributes[FORMAT]!r}, and this mcvopt reads "
            f"format {FORMAT_VERSION}. Upgrade mcvopt."
        )
    stamp = attributes.get(RUN)
    if stamp is not None:
        settings = {k: v for k, v in stamp["identity"].items() if k in Protocol.__struct_fields__}
        try:
            msgspec.convert(settings, Protocol)
        except msgspec.ValidationError as error:
            raise StorageError(
                f"the database holds impossible settings ({error}). Give --db another one."
            ) from None
    return stamp


def stamps_by_run(storage: BaseStorage) -> dict[str, dict[str, dict[str, Any]]]:
    """The stamps in a storage by run, then by study name, oldest first."""
    runs: dict[str, dict[str, dict[str, Any]]] = {}
    for study in storage.get_all_studies():
        if stamp := stamp_of(study.user_attrs):
            runs.setdefault(stamp["name"], {})[study.study_name] = stamp
    return runs
