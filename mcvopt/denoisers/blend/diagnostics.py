"""Where a blend's gain comes from."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcvopt.counts import Counts
from mcvopt.denoisers.blend.combiner import Combiner
from mcvopt.denoisers.blend.evidence import Entries
from mcvopt.denoisers.blend.examples import Examples


def diagnose(
    combiner: Combiner, examples: Examples, genes: np.ndarray, train: Counts, names: Sequence[str]
) -> dict[str, Any]:
    """On the inner split: the pull's share of the gain by expression, and the members' weights."""
    entries, weights = examples.entries, examples.weights
    prior, posterior = combiner.prior(entries), combiner.posterior(entries)
    null = entries.consensus / np.exp(entries.features[len(names)])

    def improvement(rates: np.ndarray, on: np.ndarray) -> np.ndarray:
        new, old = examples.expected(rates), examples.expected(on)
        return weights * (examples.targets * np.log(new / old) - (new - old))

    pull, whole = improvement(posterior, prior), improvement(posterior, null)
    shares = [
        {"label": label, "share": float(np.clip(pull[inside].sum() / whole[inside].sum(), 0, 1))}
        for label, mask in train.expression_bins().items()
        if whole[inside := mask[genes]].sum() > 0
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
