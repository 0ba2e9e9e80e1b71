"""Fitting the blend: members on an inner split, the combiner on what that split holds out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mcvopt.denoisers.autoencoder import Autoencoder
from mcvopt.denoisers.base import Denoiser, Input, Params, StageCache
from mcvopt.denoisers.blend.combiner import Combined, Combiner
from mcvopt.denoisers.blend.diagnostics import diagnose
from mcvopt.denoisers.blend.evidence import Entries
from mcvopt.denoisers.blend.examples import draw_examples
from mcvopt.denoisers.blend.uncertainty import MemberVariance
from mcvopt.denoisers.duplicates import duplicated_share, echo
from mcvopt.denoisers.leave_out import Neighbourhoods, Regression
from mcvopt.prediction import Prediction
from mcvopt.resources import map_threads, one_blas_thread
from mcvopt.splitting import split_molecules

_OWN_MEMBERS = ("regression", "near cells", "far cells", "network")
_NETWORK = {
    "bottleneck": 32,
    "width": 128,
    "transform": "log1p",
    "holdout": 0.3,
    "dropout": 0.1,
    "optimiser": "adam",
    "learning_rate": 5e-3,
    "weight_decay": 1.0,
    "epochs": 30,
}
_INNER = 0.8  # the share of molecules on which members are fitted while the combiner learns
_INNER_STREAM = 1000  # apart from the streams of the search's splits
MOST_INNER_CELLS = 20_000
_DIAGNOSED_EXAMPLES = 200_000


class Blend(Denoiser):
    """Combine the members entry by entry, then pull toward the cell's own count where that helps.

    Its parameters are its members' parameters, by name. It also has members of its own, which
    blend better than those tuned to stand alone: a regression on the other genes, two pools of
    neighbouring cells, and a small autoencoder.
    """

    name = "blend"
    combines = True
    has_deviations = True

    def __init__(self, members: Sequence[Denoiser] = ()) -> None:
        self.members = members
        self.is_dense = any(member.is_dense for member in members)

    def with_members(self, members: Sequence[Denoiser]) -> Denoiser:
        return Blend(members)

    def fit(self, data: Input, params: Params, path: Sequence[int]) -> Prediction:
        rng, n_cells = np.random.default_rng(data.seed), data.counts.n_cells
        cells = np.sort(rng.permutation(n_cells)[:MOST_INNER_CELLS])
        sample = data.counts.of_cells(cells)
        split = split_molecules(sample, (data.seed, _INNER_STREAM), train_fraction=_INNER)
        batches = None if data.batches is None else data.batches[cells]
        inner_data = replace(data, counts=split.train, batches=batches, cache=StageCache())
        inner_network, network = map_threads(_fit_network, [inner_data, data])  # a thread each
        members = [*self._fit_members(inner_data, params), inner_network]
        examples, genes = draw_examples(split, members, echo(duplicated_share(sample), _INNER), rng)
        with one_blas_thread():
            combiner = Combiner(examples, rng)
        names = [*(member.name for member in self.members), *_OWN_MEMBERS]
        some = np.arange(min(len(genes), _DIAGNOSED_EXAMPLES))  # a copy, so that the rest can go
        diagnostics = partial(diagnose, combiner, examples[some], genes[some], split.train, names)
        del examples, genes
        inner = Combined(split.train, members, combiner)
        whole = Combined(data.counts, [*self._fit_members(data, params), network], combiner)
        return Blended(whole, MemberVariance.measure(split, inner, whole, cells), diagnostics)

    def _fit_members(self, data: Input, params: Params) -> list[Prediction]:
        tuned = [member.predict(data, params.get(member.name, {})) for member in self.members]
        return [*tuned, Regression(data), Neighbourhoods(data)]


def _fit_network(data: Input) -> Prediction:
    return Autoencoder().predict(replace(data, cache=StageCache(0)), _NETWORK)


class Blended(Prediction):
    """The combiner's posterior, given members fitted on all of the input."""

    def __init__(
        self,
        combined: Combined,
        variance: MemberVariance,
        diagnostics: Callable[[], dict[str, Any]],
    ) -> None:
        self._combined, self._variance, self._diagnostics = combined, variance, diagnostics

    def along_path(self, genes: np.ndarray) -> Iterator[np.ndarray]:
        yield self._combined.means(genes)

    def relative_deviations(self, genes: np.ndarray) -> np.ndarray:
        of_priors = self._variance(self._combined.counts.totals[genes])

        def variances(entries: Entries) -> np.ndarray:
            by_entry = np.tile(of_priors, len(entries.own) // len(genes))
            return self._combined.combiner.relative_variances(entries, by_entry)

        return np.sqrt(self._combined.for_each_entry(genes, variances))

    def diagnostics(self) -> dict[str, object]:
        return self._diagnostics()
