"""Whole runs of ebmf, on masked entries and on a space with points that cannot be fitted."""

import anndata
import numpy as np
import optuna
import pytest

import mcvopt
from mcvopt.errors import InputError, StorageError

SMALL = {"n_factors": {"low": 1, "high": 8}, "backfit": False}
MASKED = {"hold_out": "entries", "mask_fraction": 0.1, "splits": 2, "quiet": True}


@pytest.fixture
def counts():
    rng = np.random.default_rng(0)
    return rng.poisson(rng.gamma(0.5, size=(90, 3)) @ rng.gamma(0.5, 4, size=(3, 70)) + 0.05)


def test_a_masked_run_selects_resumes_and_writes_factors(counts, tmp_path):
    adata = anndata.AnnData(counts)
    options = {"storage": tmp_path / "run.db", "trials": 3, "space": {"ebmf": SMALL}}
    result = mcvopt.tune(adata, **options, **MASKED)
    assert result.winner == "ebmf"
    assert result.methods["ebmf"].gain > 50
    assert result.methods["mean"].gain == pytest.approx(0, abs=1e-3)
    assert mcvopt.tune(adata, **options, **MASKED).params == result.params
    with pytest.raises((InputError, StorageError), match="hold_out"):
        mcvopt.tune(adata, methods="ebmf", **options, **MASKED | {"hold_out": "molecules"})

    mcvopt.denoise(adata, result)
    np.testing.assert_allclose(adata.layers["denoised"].sum(axis=0), counts.sum(axis=0), rtol=1e-3)
    assert adata.obsm["mcvopt_ebmf"].shape[1] == adata.varm["mcvopt_ebmf_factors"].shape[1] >= 3


def test_a_method_that_cannot_handle_missing_entries_is_refused_by_name(counts, tmp_path):
    with pytest.raises(InputError, match="pca cannot handle missing entries"):
        mcvopt.tune(counts, storage=tmp_path / "run.db", methods="ebmf,pca", **MASKED)
    assert not (tmp_path / "run.db").exists()
    with pytest.raises(InputError, match="diffusion cannot handle missing entries"):
        mcvopt.MCVObjective(counts, "diffusion", hold_out="entries")


def test_too_few_masked_entries_are_refused(counts):
    with pytest.raises(InputError, match="hides 2 of the entries"):
        mcvopt.tune(counts[:20, :12] + 1, hold_out="entries")


def test_a_search_skips_points_that_cannot_be_fitted(counts):
    space = {
        **SMALL,
        "transform": "pearson",
        "variance": ["fixed", "gene"],
        "scaling": ["prescaled", "ones"],
        "cell_prior": "point_normal",
        "gene_prior": "point_normal",
    }
    result = mcvopt.tune(counts, methods="ebmf", space={"ebmf": space}, splits=1, quiet=True)
    assert (result.params["variance"], result.params["scaling"]) == ("gene", "ones")
    assert not result.failures
    with pytest.raises(InputError, match=r"no point of ebmf's space.*log1p"):
        mcvopt.tune(counts, methods="ebmf", space={"ebmf": space | {"variance": "fixed"}})


def test_a_users_study_prunes_points_that_cannot_be_fitted(counts):
    study = optuna.create_study()
    point = {"n_factors": 3, "scaling": "none", "variance": "fixed", "backfit": False}
    for transform in ("pearson", "log1p"):
        study.enqueue_trial({**point, "transform": transform})
    objective = mcvopt.MCVObjective(counts, "ebmf", space=SMALL, hold_out="entries", splits=1)
    study.optimize(objective, n_trials=2)
    assert [trial.state.name for trial in study.trials] == ["PRUNED", "COMPLETE"]
