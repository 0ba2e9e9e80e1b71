"""The entries of an inner split on which the combiner learns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcvopt.counts import BLOCK_GENES, Counts
from mcvopt.denoisers.blend.evidence import Entries, Evidence
from mcvopt.prediction import Prediction
from mcvopt.resources import map_threads, slices
from mcvopt.scoring import sample_genes
from mcvopt.simd import f32
from mcvopt.splitting import Split

_TRAINING_GENES = 3072
_MOST_EXAMPLES = 1_500_000


@dataclass(frozen=True)
class Examples:
    """Entries with their held-out counts, each standing for `weights` entries of the matrix.

    `echoed` is the number of held-out copies to expect for each of an entry's own molecules.
    """

    entries: Entries
    targets: np.ndarray
    weights: np.ndarray
    ratio: float
    echoed: float

    def __getitem__(self, which: slice | np.ndarray) -> Examples:
        parts = self.entries[which], self.targets[which], self.weights[which]
        return Examples(*parts, self.ratio, self.echoed)

    def expected(self, rates: np.ndarray) -> np.ndarray:
        """The held-out counts to expect from these rates: new molecules, and copies."""
        return f32(self.ratio) * rates + f32(self.echoed) * self.entries.own


def draw_examples(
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
            targets[cells, columns],
            (gene_weights[part][columns] / chances[cells, columns]).astype(f32),
            genes[part][columns],
        ]

    drawn = list(map_threads(draw, zip(parts, rng.spawn(len(parts)), strict=True)))
    order = rng.permutation(sum(len(arrays[-1]) for arrays in drawn))
    *entries, targets, weights, example_genes = (
        np.concatenate(arrays, axis=-1).take(order, axis=-1) for arrays in zip(*drawn, strict=True)
    )
    return Examples(Entries(*entries), targets, weights, split.ratio, echoed), example_genes
