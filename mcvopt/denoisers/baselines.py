"""The two extremes that any denoiser must beat: no smoothing, and total smoothing."""

from collections.abc import Iterator, Sequence

import numpy as np

from mcvopt.counts import Counts
from mcvopt.denoisers.base import Denoiser, Input, Params
from mcvopt.prediction import NullPrediction, Prediction


class Mean(Denoiser):
    """The null model: cell depth × gene share."""

    name = "mean"
    handles_missing = True

    def fit(self, data: Input, params: Params, path: Sequence[int]) -> Prediction:
        return NullPrediction(data.counts)


class Raw(Denoiser):
    """The counts themselves."""

    name = "raw"
    handles_missing = True  # as zeros, which leaves the null model

    def fit(self, data: Input, params: Params, path: Sequence[int]) -> Prediction:
        return _OwnCounts(data.counts)


class _OwnCounts(Prediction):
    def __init__(self, counts: Counts) -> None:
        self.counts = counts

    def along_path(self, genes: np.ndarray) -> Iterator[np.ndarray]:
        yield self.counts.dense(genes)
