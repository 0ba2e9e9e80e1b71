"""Every release must open and resume the database that the first one wrote."""

import json
import shutil
from pathlib import Path

import numpy as np
import optuna
import pytest
from scipy import sparse

import mcvopt

STEM = Path(__file__).parents[1] / "data" / "format-1"


@pytest.fixture
def db(tmp_path):
    return shutil.copy(STEM.with_suffix(".db"), tmp_path)


@pytest.fixture(scope="module")
def counts():
    return sparse.load_npz(STEM.with_suffix(".npz"))


def test_it_gives_the_answer_that_it_gave_when_it_was_written(db):
    then = json.loads(STEM.with_suffix(".json").read_text())
    now = mcvopt.load_result(db).to_dict()
    assert now["winner"] == then["winner"]
    for name, method in then["methods"].items():
        assert {key: now["methods"][name][key] for key in method} == method


def test_it_resumes_and_keeps_its_trials(db, counts):
    before = mcvopt.load_result(db).trials["diffusion"]
    after = mcvopt.tune(counts, storage=db, methods="diffusion", trials=5, quiet=True)
    assert len(after.trials["diffusion"]) == 5
    assert after.trials["diffusion"][:3] == before


@pytest.mark.parametrize("method", ["pca", "diffusion"])
def test_its_losses_can_be_compared_with_new_ones(db, counts, method):
    stored = mcvopt.load_result(db).trials[method][0]
    study = optuna.create_study()
    study.enqueue_trial(stored.params)
    study.optimize(mcvopt.MCVObjective(counts, method, splits=2), n_trials=1)
    assert study.best_value == pytest.approx(stored.value, rel=1e-3)


def test_it_denoises(db, counts):
    denoised = mcvopt.denoise(counts, db)
    np.testing.assert_allclose(denoised.sum(axis=0), counts.sum(axis=0), rtol=1e-3)
