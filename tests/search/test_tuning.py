"""The tuning loop, selection and output, through the Python interface."""

import weakref

import anndata
import numpy as np
import optuna
import pytest

import mcvopt
from mcvopt import io
from mcvopt.api.denoising import denoise_dataset
from mcvopt.search.attributes import CURVE, unpack
from mcvopt.search.config import Config
from mcvopt.simulate import simulate


@pytest.fixture(scope="module")
def counts():
    return simulate(n_cells=400, n_genes=100).counts


def tune(counts, **options):
    return mcvopt.tune(counts, **{"methods": "pca", "splits": 1, "quiet": True} | options)


def points(result, method):
    return [(trial.params, trial.value) for trial in result.trials[method]]


def test_trials_are_a_total_and_resuming_changes_nothing(counts, tmp_path):
    options = {"methods": "diffusion", "storage": tmp_path / "run.db"}
    tune(counts, trials=4, **options)
    resumed = tune(counts, trials=10, **options)
    assert points(resumed, "diffusion") == points(tune(counts, trials=10, **options), "diffusion")
    at_once = tune(counts, methods="diffusion", trials=10)
    assert points(resumed, "diffusion") == points(at_once, "diffusion")
    assert len({str(sorted(params.items())) for params, _ in points(resumed, "diffusion")}) == 10


def test_the_search_starts_from_the_default_and_ends_when_the_space_is_exhausted(counts):
    result = tune(counts, trials=50)
    assert result.trials["pca"][0].params == {"n_components": 50, "transform": "log1p"}
    assert result.methods["pca"].n_trials == 4
    assert result.methods["pca"].search_gain > result.methods["pca"].default_gain + 10


@pytest.mark.parametrize(
    ("change", "message"),
    [({"loss": "nb"}, "loss was poisson"), ({"rng": 3}, "seed was 0"), ({"splits": 2}, "splits")],
)
def test_other_settings_are_refused_by_name(counts, tmp_path, change, message):
    tune(counts, storage=tmp_path / "run.db", trials=1)
    with pytest.raises(mcvopt.StorageError, match=message):
        tune(counts, storage=tmp_path / "run.db", **change)
    assert tune(counts, storage=tmp_path / "run.db", name="other", trials=1, **change).winner


def test_other_counts_are_refused(counts, tmp_path):
    result, other = tune(counts, storage=tmp_path / "run.db", trials=1), counts.copy()
    other.data[0] += 1
    with pytest.raises(mcvopt.StorageError, match="counts differ"):
        tune(other, storage=tmp_path / "run.db")
    with pytest.raises(mcvopt.StorageError, match="counts differ"):
        mcvopt.denoise(other, result)


def test_ranges_and_methods_can_change_as_a_run_goes_on(counts, tmp_path):
    storage = tmp_path / "run.db"

    def with_ranks(ranks, **options):
        space = {"pca": {"n_components": ranks, "transform": "sqrt"}}
        return tune(counts, storage=storage, space=space, **options)

    narrow = with_ranks({"low": 1, "high": 3})
    assert narrow.methods["pca"].on_bound == ("n_components",)
    wide = with_ranks({"low": 1, "high": 20}, methods="pca,diffusion", trials=4)
    assert 7 <= wide.methods["pca"].params["n_components"] <= 11
    assert wide.methods["pca"].on_bound == ()
    assert with_ranks(5, trials=2).params["n_components"] == 5
    assert "mcvopt: selection 3" in optuna.get_all_study_names(f"sqlite:///{storage}")


def test_a_space_can_be_narrowed_to_a_point_that_was_stopped_early(counts, tmp_path):
    options = {"methods": "diffusion", "splits": 2, "trials": 8, "storage": tmp_path / "run.db"}
    trials = tune(counts, **options).trials["diffusion"]
    stopped = next(trial for trial in trials if trial.user_attrs.get("stopped_early"))
    assert tune(counts, space={"diffusion": stopped.params}, **options).params == stopped.params


def test_a_default_range_is_widened_when_the_optimum_lies_beyond_it():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(600, 70)) @ rng.normal(0, 0.08, (70, 300))
    result = tune(rng.poisson(30 * np.exp(logits)), allow_reads=True)
    assert 65 <= result.params["n_components"] <= 80


def test_a_default_on_its_bound_does_not_widen_the_range(tiny):
    trials = tiny.uninterrupted.trials["pca"]
    assert trials[0].params["n_components"] == 50
    assert {unpack(trial.user_attrs[CURVE])[0].max() for trial in trials} == {50}


def test_a_timeout_still_gives_an_answer(counts):
    result = tune(counts, methods="pca,diffusion", timeout=1e-6)
    assert (result.winner, result.methods["pca"].n_trials) == ("pca", 1)


def test_an_expired_timeout_keeps_a_blend_that_was_already_scored(counts, tmp_path):
    options = {"methods": "pca,blend", "trials": 2, "storage": tmp_path / "run.db"}
    before = tune(counts, **options)
    assert tune(counts, timeout=1e-6, **options).methods["blend"] == before.methods["blend"]


def test_empty_and_rare_cells_and_genes_keep_their_place(counts):
    padded = np.insert(np.insert(counts.toarray(), 5, 0, axis=0), [7, 7], 0, axis=1).astype(float)
    padded[:3, 8] = 1
    denoised = mcvopt.denoise(padded, tune(padded))
    assert (denoised.shape, denoised.dtype) == (padded.shape, np.float32)
    assert not denoised[5].any()
    assert not denoised[:, 7].any()
    np.testing.assert_allclose(denoised[:, 8], 3 * padded.sum(axis=1) / padded.sum(), rtol=1e-5)
    np.testing.assert_allclose(denoised.sum(axis=0), padded.sum(axis=0), rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": "pcaa"}, "Did you mean 'pca'"),
        ({"trails": 3}, "Did you mean 'trials'"),
        ({"trials": 0}, "trials = 0"),
        ({"loss": "l2"}, "poisson, mse, nb"),
        ({"space": {"pca": {"rank": 3}}}, "no parameter 'rank'"),
        ({"space": {"pca": {"transform": "log"}}}, "expected one of"),
        ({"space": {"pca": {"n_components": 0}}}, "above 0"),
        ({"space": {"pca": {"n_components": 2.5}}}, "whole number"),
        ({"space": {"pca": {"n_components": 500}}}, "at most 100"),
        ({"space": {"pca": {"n_components": {"low": 9, "high": 2}}}}, "low"),
        ({"space": {"diffusion": {"stay": 2}}}, "probability"),
        ({"separate_batches": True}, "needs batches"),
        ({"config": "absent.toml"}, "cannot read"),
    ],
)
def test_bad_settings_are_refused_and_leave_no_database(counts, tmp_path, options, message):
    with pytest.raises(mcvopt.InputError, match=message):
        tune(counts, storage=tmp_path / "run.db", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "is_freed"), [("counts.h5ad", True), ("counts.mtx", False)])
def test_a_refit_frees_only_counts_that_its_output_can_reload(tiny, tmp_path, name, is_freed):
    cells, genes = ([f"n{index}" for index in range(n)] for n in tiny.counts.shape)
    io.write_counts(tmp_path / name, tiny.counts, cell_names=cells, gene_names=genes)
    dataset, result = io.read_dataset(tmp_path / name), tiny.uninterrupted
    matrix = weakref.ref(dataset.counts)
    denoised = denoise_dataset(dataset, result, Config(), method=None, sd=False, last_use=True)
    assert (matrix() is None) == is_freed
    io.write_denoised(dataset, denoised, tmp_path / "out.zarr")
    written = anndata.read_zarr(tmp_path / "out.zarr")
    assert (tiny.counts != written.X).nnz == 0
    np.testing.assert_array_equal(written.layers["denoised"], mcvopt.denoise(tiny.counts, result))
