"""Fitting the blend: members on an inner split, the combiner on what that split holds out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mcvopt.counts import BLOCK_GENES, Counts
from mcvopt.denoisers.base import Denoiser, Input, Params
from mcvopt.denoisers.blend.combiner import Combiner, Examples
from mcvopt.denoisers.blend.evidence import Entries, Evidence
from mcvopt.denoisers.leave_out import Neighbourhoods, Regression
from mcvopt.duplicates import duplicated_share, echo
from mcvopt.prediction import Prediction
from mcvopt.resources import map_threads, one_blas_thread, slices
from mcvopt.scoring import sample_genes
from mcvopt.simd import f32
from mcvopt.splitting import TRAIN_FRACTION, Split, split_molecules

_OWN_MEMBERS = ("regression", "near cells", "far cells")
_INNER_STREAM = 1000  # apart from the streams of the search's splits
_TRAINING_GENES = 3072
_MOST_EXAMPLES = 1_500_000
_CELLS_PER_CHUNK = 128


class Blend(Denoiser):
    """Combine the members entry by entry, then pull toward the cell's own count where that helps.

    Its parameters are its members' parameters, by name. Beside the members it uses a regression on
    the other genes and two pools of neighbouring cells, none of which sees the entry it predicts.
    """

    name = "blend"
    combines = True
    has_deviations = True

    def __init__(self, members: Sequence[Denoiser] = ()) -> None:
        self.members = members

    def with_members(self, members: Sequence[Denoiser]) -> Denoiser:
        return Blend(members)

    def fit(self, data: Input, params: Params, path: Sequence[int]) -> Prediction:
        combiner, diagnostics = self._learn(data, params)
        return Blended(data.counts, self._fit_members(data, params), combiner, diagnostics)

    def _fit_members(self, data: Input, params: Params) -> list[Prediction]:
        tuned = [member.predict(data, params.get(member.name, {})) for member in self.members]
        return [Regression(data), Neighbourhoods(data), *tuned]

    def _learn(self, data: Input, params: Params) -> tuple[Combiner, dict[str, Any]]:
        split = split_molecules(data.counts, (data.seed, _INNER_STREAM))
        members = self._fit_members(
            replace(data, counts=split.train, key=(data.key, "inner")), params
        )
        duplicated = duplicated_share(split.train, members[0]) / TRAIN_FRACTION
        rng = np.random.default_rng(data.seed)
        examples, genes = _draw_examples(split, members, echo(duplicated, TRAIN_FRACTION), rng)
        with one_blas_thread():
            combiner = Combiner(examples, rng)
        names = [*_OWN_MEMBERS, *(member.name for member in self.members)]
        return combiner, _diagnose(combiner, examples, genes, split.train, names)


class Blended(Prediction):
    """The combiner's posterior, given members fitted on all of the input."""

    def __init__(
        self,
        counts: Counts,
        members: Sequence[Prediction],
        combiner: Combiner,
        diagnostics: dict[str, Any],
    ) -> None:
        self.counts, self.members, self.combiner = counts, members, combiner
        self._diagnostics = diagnostics

    def along_path(self, genes: np.ndarray) -> Iterator[np.ndarray]:
        yield self._for_each_entry(self.combiner.posterior, genes)

    def relative_deviations(self, genes: np.ndarray) -> np.ndarray:
        return self._for_each_entry(self.combiner.relative_deviations, genes)

    def diagnostics(self) -> dict[str, object]:
        return self._diagnostics

    def _for_each_entry(
        self, compute: Callable[[Entries], np.ndarray], genes: np.ndarray
    ) -> np.ndarray:
        evidence = Evidence(self.counts, self.members, genes)
        block = np.empty((self.counts.n_cells, len(genes)), f32)
        for cells in slices(len(block), _CELLS_PER_CHUNK):
            block[cells] = compute(evidence.entries(cells, slice(None))).reshape(-1, len(genes))
        return block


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


def _diagnose(
    combiner: Combiner, examples: Examples, genes: np.ndarray, train: Counts, names: Sequence[str]
) -> dict[str, Any]:
    """On the inner split: the pull's share of the gain by expression, and the members' weights."""
    some = slice(200_000)
    entries, targets, weights = (
        examples.entries[some],
        examples.targets[some],
        examples.weights[some],
    )
    prior, posterior = combiner.prior(entries), combiner.posterior(entries)
    null = entries.consensus / np.exp(entries.features[len(names)])

    def improvement(rates: np.ndarray, on: np.ndarray) -> np.ndarray:
        return weights * (targets * np.log(rates / on) - examples.ratio * (rates - on))

    pull, whole = improvement(posterior, prior), improvement(posterior, null)
    shares = [
        {"label": label, "share": float(np.clip(pull[inside].sum() / whole[inside].sum(), 0, 1))}
        for label, mask in train.expression_bins().items()
        if whole[inside := mask[genes[some]]].sum() > 0
    ]
    # A member's weight is how far the prior follows when that member alone predicts 10% more.
    member_weights = {}
    for row, name in enumerate(names):
        features = entries.features.copy()
        shift = np.log1p(0.1 * np.exp(features[row]) / len(names))
        features[: len(names)] -= shift
        features[row] += np.log(1.1)
        features[len(names)] += shift
        moved = combiner.prior(Entries(features, entries.consensus * np.exp(shift), entries.own))
        member_weights[name] = float(weights @ (moved - prior) / (weights @ prior) / 0.1)
    return {"pull_by_expression": shares, "member_weights": member_weights}
