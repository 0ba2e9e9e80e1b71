"""Choosing the number of principal components, and of neighbours among them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcvopt.denoisers.embedding import Embedding, embed
from mcvopt.denoisers.pca import LowRank
from mcvopt.denoisers.walk import Walk, transition_matrix
from mcvopt.neighbours import nearest_neighbours
from mcvopt.preprocessing import Preprocessing
from mcvopt.scoring import Scorer
from mcvopt.search.evaluation import per_molecule
from mcvopt.search.problem import SEARCH, Problem, fit_seed, fitted_parts
from mcvopt.search.verdict import shows_structure

TIE_REGRET = 0.01
_WIDENING_RANKS = (50, 100, 200)
_NEAR_THE_END = 0.9  # a flat, noisy curve that is still rising need not peak on its last point
_GRAPH_RANKS = (5, 10, 20, 30, 50)
_NEIGHBOURS = (5, 10, 15, 20, 30, 50, 75, 100, 200)


@dataclass(frozen=True)
class Curve:
    """The gain at each value of a parameter, in millinats per held-out molecule.

    Attributes
    ----------
    gains, errors, shrinkages
        At each value's best shrinkage; the standard errors are over groups of cells.
    batch_gains
        Values × batches. Without batches there is one.
    """

    values: np.ndarray
    gains: np.ndarray
    errors: np.ndarray
    shrinkages: np.ndarray
    batch_gains: np.ndarray

    @property
    def peak(self) -> int:
        """The index of the highest gain."""
        return int(self.gains.argmax())

    @property
    def has_structure(self) -> bool:
        return shows_structure(self.gains[self.peak], self.errors[self.peak])

    @property
    def best(self) -> int:
        """The value with the highest gain, or 0 if that is no better than the null model."""
        return int(self.values[self.peak]) if self.has_structure else 0

    @property
    def ties(self) -> tuple[int, int]:
        """The lowest and highest values that give up at most 1% of the best gain."""
        if not self.has_structure:
            return 0, 0
        tied = self.values[self.gains >= (1 - TIE_REGRET) * self.gains[self.peak]]
        return int(tied[0]), int(tied[-1])

    @property
    def peaks_at_the_end(self) -> bool:
        return bool(self.best > _NEAR_THE_END * self.values[-1])


@dataclass(frozen=True)
class Graph:
    """The number of components on which neighbours do best, and their curve there."""

    n_pcs: int
    curve: Curve


class RankSearch:
    """Scores a recipe's principal components on a problem's splits.

    Parameters
    ----------
    allowed
        The problem's genes that PCA may use.

    Attributes
    ----------
    limit
        The most components that there can be.
    """

    def __init__(self, problem: Problem, recipe: Preprocessing, allowed: np.ndarray) -> None:
        self.problem, self.recipe, self.allowed = problem, recipe, allowed
        n_selected = min(recipe.n_top_genes or len(allowed), len(allowed))
        self.limit = max(min(problem.counts.n_cells, n_selected) - 1, 1)
        # Sums are kept for each group of cells within each batch, and added up both ways.
        batches = 0 if problem.batches is None else problem.batches
        codes = batches * problem.n_groups + problem.groups
        codes, self._strata = np.unique(codes, return_inverse=True)
        self._batches, self._groups = np.divmod(codes, problem.n_groups)

    def ranks(self, largest: int | None = None) -> Curve:
        """Score every rank up to `largest`, or by default until the gain has turned down."""
        for rank in _WIDENING_RANKS if largest is None else (largest,):
            ranks = range(1, min(rank, self.limit) + 1)
            gains = molecules = np.zeros(())
            for scorer, embedding in self._fits(ranks[-1]):
                scores = scorer.score(LowRank(embedding.components, ranks))
                gains, molecules = gains + scores.gain, molecules + scores.molecules
            curve = self._curve(ranks, gains, molecules)
            if rank >= self.limit or not curve.peaks_at_the_end:
                break
        return curve

    def graph(self, by_rank: Curve) -> Graph:
        """Score the average of each cell's neighbours, on a grid of ranks × neighbours.

        The best rank of `by_rank` is kept unless another beats it by more than a tie.
        """
        largest = int(by_rank.values[-1])
        ranks = sorted({by_rank.best, *(rank for rank in _GRAPH_RANKS if rank <= largest)})
        sizes = sorted({min(k, self.problem.counts.n_cells) for k in _NEIGHBOURS})
        shape = len(ranks), len(sizes), len(self.problem.shrinkages), len(self._groups)
        gains, molecules = np.zeros(shape), np.zeros(shape[-1])
        for scorer, embedding in self._fits(largest):
            for row, rank in enumerate(ranks):
                points, seed = embedding.points[:, :rank], fit_seed(self.problem.protocol)
                nearest, _ = nearest_neighbours(points, sizes[-1], seed)
                for column, k in enumerate(sizes):
                    edges = nearest[:, :k]
                    walk = transition_matrix(edges, np.ones(edges.shape, np.float32))
                    scores = scorer.score(Walk(scorer.split.train, walk, "pooled", [1]))
                    gains[row, column] += scores.gain[0]
            molecules += scores.molecules
        graphs = [
            Graph(rank, self._curve(sizes, table, molecules))
            for rank, table in zip(ranks, gains, strict=True)
        ]
        kept = graphs[ranks.index(by_rank.best)]
        best = max(graphs, key=lambda graph: graph.curve.gains.max())
        return kept if kept.curve.gains.max() >= (1 - TIE_REGRET) * best.curve.gains.max() else best

    def _fits(self, rank: int) -> Iterator[tuple[Scorer, Embedding]]:
        problem = self.problem
        parts = fitted_parts(len(problem.cells), problem.batches, problem.protocol)
        for index in range(problem.n_splits):
            for rows, fold in zip(parts, problem.folds(SEARCH, index), strict=True):
                counts, seed = fold.data.counts, fold.data.seed
                yield (
                    replace(fold.scorer, groups=self._strata[rows], n_groups=len(self._groups)),
                    embed(counts, self.recipe, self.allowed, rank=rank, seed=seed),
                )

    def _curve(self, values: Sequence[int], gains: np.ndarray, molecules: np.ndarray) -> Curve:
        """Reduce a table of values × shrinkages × strata."""
        chosen = gains.sum(axis=2).argmax(axis=1)
        rows = gains[np.arange(len(values)), chosen]
        by_group, by_batch = (np.bincount(of, molecules) for of in (self._groups, self._batches))
        overall = np.array([per_molecule(np.bincount(self._groups, row), by_group) for row in rows])
        batch_sums = np.array([np.bincount(self._batches, row) for row in rows])
        return Curve(
            values=np.array(values),
            gains=overall[:, 0],
            errors=overall[:, 1],
            shrinkages=np.array(self.problem.shrinkages)[chosen],
            batch_gains=1000 * batch_sums / np.maximum(by_batch, 1),
        )
