import re

import numpy as np
import pytest

from mcvopt.errors import InputError
from mcvopt.io import as_dataset, check_suitable, read_dataset


@pytest.fixture(scope="module")
def umis():
    rng = np.random.default_rng(0)
    shares = rng.lognormal(0, 2, 800)
    return rng.multinomial(rng.integers(500, 2000, 400), shares / shares.sum())


def amplified(molecules, reads_each=5):
    return molecules + np.random.default_rng(1).poisson((reads_each - 1) * molecules)


def notes(data, allow_reads=False, **options):
    dataset = as_dataset(data, **options)
    check_suitable(dataset, allow_reads=allow_reads)
    return " ".join(dataset.notes)


def test_umis_pass_and_reads_stop(umis):
    assert notes(umis) == ""
    with pytest.raises(InputError, match=r"read counts.*--allow-reads"):
        notes(amplified(umis))
    assert "read counts" in notes(amplified(umis), allow_reads=True)


def test_the_umi_test_admits_when_no_gene_is_rare(umis):
    assert "could not decide" in notes(umis[:, umis.mean(axis=0) > 3])


def test_droplets_are_recognised_and_the_suggested_cutoff_works(umis):
    empties = np.random.default_rng(2).poisson(umis.mean(axis=0) / 200, (2000, 800))
    droplets = np.vstack([umis, empties])
    with pytest.raises(InputError, match="unfiltered") as caught:
        notes(droplets)
    cutoff = int(re.search(r"--min-counts (\d+)", str(caught.value))[1])
    dataset = as_dataset(droplets, min_counts=cutoff)
    check_suitable(dataset)
    np.testing.assert_array_equal(dataset.cell_mask, np.arange(2400) < 400)
    assert dataset.counts.shape == droplets.shape


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (np.zeros((5, 4)), {}, "no molecules"),
        (np.zeros((0, 4)), {}, "empty"),
        (np.zeros((4, 0)), {}, "empty"),
        (np.ones((1, 4)), {}, "one cell"),
        (np.ones((4, 1)), {}, "only 1 of the genes"),
        (np.ones(4), {}, "cells × genes"),
        (np.ones((5, 4)), {"min_counts": 5}, "deepest has 4"),
    ],
)
def test_impossible_input(data, options, cause):
    with pytest.raises(InputError, match=cause):
        notes(data, **options)


def test_real_umis_pass_even_cut_to_variable_genes_but_not_amplified(real_data):
    for path in sorted((real_data / "counts").glob("*.h5ad")):
        counts = read_dataset(path).counts
        notes(counts)
        mean = counts.mean(axis=0)
        dispersion = (counts.astype(float).power(2).mean(axis=0) - mean**2) / (mean + 1e-9)
        for n_genes in (500, 2000):
            notes(counts[:, np.argsort(-dispersion)[:n_genes]])
        counts.data = amplified(counts.data)
        with pytest.raises(InputError, match="read counts"):
            notes(counts)
