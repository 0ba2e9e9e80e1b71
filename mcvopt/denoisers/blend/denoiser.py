"""Fitting the blend: members on an inner split, the combiner on what that split holds out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcvopt.counts import BLOCK_GENES, Counts
from mcvopt.denoisers.autoencoder import Autoencoder
from mcvopt.denoisers.base import Denoiser, Input, Params, StageCache
from mcvopt.denoisers.blend.combiner import Combiner, Examples
from mcvopt.denoisers.blend.diagnostics import diagnose
from mcvopt.denoisers.blend.evidence import Entries, Evidence
from mcvopt.denoisers.blend.uncertainty import MemberVariance, probe_genes
from mcvopt.denoisers.duplicates import duplicated_share, echo
from mcvopt.denoisers.leave_out import Neighbourhoods, Regression
from mcvopt.prediction import Prediction
from mcvopt.resources import map_threads, one_blas_thread, slices
from mcvopt.scoring import sample_genes
from mcvopt.simd import f32
from mcvopt.splitting import Split, split_molecules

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
_TRAINING_GENES = 3072
_MOST_EXAMPLES = 1_500_000
_CELLS_PER_CHUNK = 128


class Blend(Denoiser):
    """Combine the members entry by entry, then pull toward the cell's own count where that helps.

    Its parameters are its members' parameters, by name. Beside them it has members of its own, which
    suit blending better than those tuned to stand alone: a regression on the other genes, two pools
    of neighbouring cells, and a small autoencoder.
    """

    name = "blend"
    combines = True
    has_deviations = True

    def __init__(self, members: Sequence[Denoiser] = ()) -> None:
        self.members = members

    def with_members(self, members: Sequence[Denoiser]) -> Denoiser:
        return Blend(members)

    def fit(self, data: Input, params: Params, path: Sequence[int]) -> Prediction:
        probes = probe_genes(data.counts)
        combiner, diagnostics, before, network = self._learn(data, params, probes)
        combined = _Combined(data.counts, [*self._fit_members(data, params), network], combiner)

        def measure(block: int) -> np.ndarray:
            priors, surprises = before[block]
            moved = _INNER * combined.priors(probes[block]) / priors - 1
            added = priors * (1 / _INNER - 1)
            return np.array([moved * surprises, added]).sum(axis=1, dtype=float)

        sums = np.hstack(list(map_threads(measure, range(len(probes)))))
        variance = MemberVariance.fit(data.counts.totals[np.concatenate(probes)], *sums)
        return Blended(combined, variance, diagnostics)

    def _fit_members(self, data: Input, params: Params) -> list[Prediction]:
        tuned = [member.predict(data, params.get(member.name, {})) for member in self.members]
        return [*tuned, Regression(data), Neighbourhoods(data)]

    def _learn(
        self, data: Input, params: Params, probes: Sequence[np.ndarray]
    ) -> tuple[Combiner, dict[str, Any], list[tuple[np.ndarray, np.ndarray]], Prediction]:
        """All that needs the inner split: the combiner, diagnostics and the probes' priors.

        The network trains on one thread, so its fit to the whole input runs alongside.
        """
        split = split_molecules(data.counts, (data.seed, _INNER_STREAM), train_fraction=_INNER)
        train, held_out = split.train, Counts(split.validation)
        inner_data = replace(data, counts=train, cache=StageCache())
        inner_network, network = map_threads(
            lambda part: Autoencoder().predict(replace(part, cache=StageCache()), _NETWORK),
            [inner_data, data],
        )
        members = [*self._fit_members(inner_data, params), inner_network]
        duplicated = duplicated_share(data.counts)
        rng = np.random.default_rng(data.seed)
        examples, genes = _draw_examples(split, members, echo(duplicated, _INNER), rng)
        with one_blas_thread():
            combiner = Combiner(examples, rng)
        inner = _Combined(train, members, combiner)

        def probe(genes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return inner.priors(genes), held_out.dense(genes) - split.ratio * inner.means(genes)

        names = [*(member.name for member in self.members), *_OWN_MEMBERS]
        diagnostics = diagnose(combiner, examples, genes, train, names)
        return combiner, diagnostics, list(map_threads(probe, probes)), network


@dataclass(frozen=True)
class _Combined:
    """A combiner applied to the members of one fit, in blocks of genes."""

    counts: Counts
    members: Sequence[Prediction]
    combiner: Combiner

    def priors(self, genes: np.ndarray) -> np.ndarray:
        return self.for_each_entry(genes, self.combiner.prior)

    def means(self, genes: np.ndarray) -> np.ndarray:
        return self.for_each_entry(genes, self.combiner.posterior)

    def for_each_entry(
        self, genes: np.ndarray, compute: Callable[[Entries], np.ndarray]
    ) -> np.ndarray:
        evidence = Evidence(self.counts, self.members, genes)
        block = np.empty((self.counts.n_cells, len(genes)), f32)
        for cells in slices(len(block), _CELLS_PER_CHUNK):
            block[cells] = compute(evidence.entries(cells, slice(None))).reshape(-1, len(genes))
        return block


class Blended(Prediction):
    """The combiner's posterior, given members fitted on all of the input."""

    def __init__(
        self, combined: _Combined, variance: MemberVariance, diagnostics: dict[str, Any]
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
        return self._diagnostics


def _draw_examples(
    split: Split, members: Sequence[Prediction], echoed: float, rng: np.random.Generator
) -> tuple[Examples, np.ndarray]:
    """Sample entries by how much they can matter to the loss; also return each one's gene."""
    train, held_out = split.train, Counts(split.validation)
    genes, gene_weights = sample_genes(train.totals, _TRAINING_GENES, rng)
    share = min(1, _MOST_EXAMPLES / (4 * split.validation[:, genes].nnz + 1))
    parts = slices(len(genes), BLOCK_GENES)

    def draw(task: tuple[slice, np.random.Generator]) -> list[np.ndarray]:
        part, stream = task
        evidence, targets = Evidence(train, members, genes[part]), held_out.dense(genes[part])
        chances = np.minimum(0.3 * evidence.consensus + 0.15 * evidence.own + targets + 0.003, 1)
        chances = np.minimum(chances * (share * (1 + 0.1 * targets)), 1)
        cells, columns = np.nonzero(stream.random(chances.shape, f32) < chances)
        entries = evidence.entries(cells, columns)
        return [
            *vars(entries).values(),
            targets[cells, columns] - f32(echoed) * entries.own,
            (gene_weights[part][columns] / chances[cells, columns]).astype(f32),
            genes[part][columns],
        ]

    drawn = list(map_threads(draw, zip(parts, rng.spawn(len(parts)), strict=True)))
    order = rng.permutation(sum(len(arrays[-1]) for arrays in drawn))
    *entries, targets, weights, example_genes = (
        np.concatenate(arrays, axis=-1).take(order, axis=-1) for arrays in zip(*drawn, strict=True)
    )
    return Examples(Entries(*entries), targets, weights, split.ratio), example_genes
