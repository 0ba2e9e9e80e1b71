from itertools import count

import numpy as np
import pytest

from mcvopt.denoisers.base import Denoiser
from mcvopt.denoisers.pca import PCA
from mcvopt.denoisers.registry import BUILT_IN
from mcvopt.errors import InputError
from mcvopt.prediction import Prediction
from mcvopt.search.finalists import Finalist
from mcvopt.testing import check_denoiser


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_registered_method_keeps_the_contract(name):
    denoiser, params = BUILT_IN[name], {}
    try:
        denoiser.check_available()
    except InputError as error:
        pytest.skip(str(error))
    if denoiser.combines:
        members = [Finalist(BUILT_IN[m], BUILT_IN[m].defaults) for m in ("pca", "diffusion")]
        combined = Finalist.combining(denoiser, members)
        denoiser, params = combined.denoiser, combined.params
    check_denoiser(denoiser, params)


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        (name, parameter, value)
        for name in ("pca", "diffusion", "magic")
        for parameter, distribution in BUILT_IN[name].space.items()
        for value in getattr(distribution, "choices", ())
    ],
)
def test_every_scale_keeps_the_contract(name, parameter, value):
    check_denoiser(name, {parameter: value})


def normalised(counts):
    dense = counts.toarray()
    return dense / dense.sum(axis=1, keepdims=True) * dense.sum(axis=1).mean()


calls = count(1)


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda counts: 100 * counts.toarray(), "times the counts"),
        (normalised, "all cells have one total"),
        (lambda counts: counts.toarray() + 0.01 * next(calls), "two fits with one seed differ"),
    ],
)
def test_a_function_that_breaks_the_contract_is_caught(function, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_denoiser(function)


class Faulty(Denoiser, Prediction):
    name = "faulty"

    def __init__(self, on_block=lambda block: block, on_fit=lambda counts: None):
        self.on_block, self.on_fit = on_block, on_fit

    def fit(self, data, params, path):
        self.counts = data.counts
        self.on_fit(data.counts)
        return self

    def along_path(self, genes):
        yield self.on_block(self.counts.null(genes))


class OffPath(PCA):
    def fit(self, data, params, path):
        return super().fit(data, params, [path[-1]] * len(path))


@pytest.mark.parametrize(
    ("denoiser", "complaint"),
    [
        (Faulty(lambda block: block[1:]), "has shape"),
        (Faulty(lambda block: block.astype(float)), "expected float32"),
        (Faulty(np.asfortranarray), "C order"),
        (Faulty(lambda block: block * np.nan), "NaN"),
        (Faulty(lambda block: block - 0.01), "negative"),
        (Faulty(lambda block: block + 0.1 * block.mean()), "which genes are asked for"),
        (Faulty(on_fit=lambda counts: counts.matrix.data.fill(1)), "changed the counts"),
        (OffPath(), "on a path differs"),
    ],
)
def test_a_class_that_breaks_the_contract_is_caught(denoiser, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_denoiser(denoiser)
