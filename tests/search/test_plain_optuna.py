"""MCVObjective and PairedPruner in users' own studies."""

import numpy as np
import optuna
import pytest
from optuna.trial import TrialState

import mcvopt
from mcvopt.denoisers.registry import BUILT_IN
from mcvopt.simulate import simulate

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")

RANKS = {"transform": "sqrt", "n_components": {"low": 1, "high": 12}}


@pytest.fixture(scope="module")
def counts():
    return simulate(n_cells=400, n_genes=100).counts


@pytest.mark.parametrize(
    "make_sampler",
    [
        lambda: optuna.samplers.TPESampler(seed=0),
        lambda: optuna.samplers.GPSampler(seed=0, n_startup_trials=5),
        lambda: optuna.samplers.RandomSampler(0),
        lambda: optuna.samplers.BruteForceSampler(0),
    ],
    ids=["tpe", "gp", "random", "brute-force"],
)
def test_stock_samplers_find_a_good_rank(counts, make_sampler):
    study = optuna.create_study(sampler=make_sampler(), pruner=mcvopt.PairedPruner())
    study.optimize(mcvopt.MCVObjective(counts, "pca", space=RANKS, splits=2), n_trials=12)
    assert 7 <= study.best_params["n_components"] <= 11
    assert study.best_trial.user_attrs["splits"] == 2


@pytest.mark.parametrize(
    ("make_pruner", "most_splits"),
    [
        (mcvopt.PairedPruner, 1),
        (optuna.pruners.WilcoxonPruner, 7),
        (lambda: optuna.pruners.HyperbandPruner(max_resource=2), 1),
    ],
)
def test_pruners_stop_a_bad_trial_with_a_fair_value(counts, make_pruner, most_splits):
    objective = mcvopt.MCVObjective(counts, "pca", space=RANKS, splits=8)
    pruners = make_pruner(), optuna.pruners.NopPruner()
    pruned, full = (optuna.create_study(pruner=pruner) for pruner in pruners)
    for study in (pruned, full):
        for rank in (9, 1):
            study.enqueue_trial({"n_components": rank})
        study.optimize(objective, n_trials=2)
    assert pruned.trials[1].user_attrs["splits"] <= most_splits
    gaps = [study.trials[1].value - study.trials[0].value for study in (pruned, full)]
    assert gaps[0] == pytest.approx(gaps[1], rel=0.1)


def test_no_point_is_fitted_twice(counts, monkeypatch):
    fits, fit = [], BUILT_IN["pca"].fit
    monkeypatch.setattr(BUILT_IN["pca"], "fit", lambda *args: fits.append(1) or fit(*args))
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(mcvopt.MCVObjective(counts, "pca", space=RANKS, splits=1), n_trials=20)
    assert len(fits) == 1
    assert {trial.state for trial in study.trials} == {TrialState.COMPLETE}


def test_a_study_resumes_is_readable_and_refuses_other_settings(counts, tmp_path):
    def run(**settings):
        storage = f"sqlite:///{tmp_path}/own.db"
        study = optuna.create_study(study_name="mine", storage=storage, load_if_exists=True)
        study.optimize(mcvopt.MCVObjective(counts, "pca", splits=1, **settings), n_trials=3)
        return study

    run()
    study = run()
    result = mcvopt.load_result(tmp_path / "own.db")
    assert (result.winner, result.params) == ("pca", study.best_params)
    assert result.methods["pca"].n_trials == 6
    np.testing.assert_allclose(mcvopt.denoise(counts, result).sum(0), counts.sum(0), rtol=1e-4)
    with pytest.raises(mcvopt.StorageError, match="loss was poisson and is now mse"):
        run(loss="mse")


def test_a_study_that_maximises_is_refused(counts):
    with pytest.raises(mcvopt.StorageError, match="minimise"):
        optuna.create_study(direction="maximize").optimize(mcvopt.MCVObjective(counts, "pca"), 1)


def test_changed_choices_are_refused_by_name(counts):
    study = optuna.create_study()
    study.optimize(mcvopt.MCVObjective(counts, "pca", splits=1), 1)
    with pytest.raises(mcvopt.InputError, match=r"refuses transform.*new study"):
        study.optimize(mcvopt.MCVObjective(counts, "pca", splits=1, space={"transform": "sqrt"}), 1)


def test_arguments_that_would_be_ignored_or_misread_are_refused(counts):
    with pytest.raises(mcvopt.InputError, match="does not take `layer`"):
        mcvopt.MCVObjective(counts, "pca", layer="counts")
    with pytest.raises(mcvopt.InputError, match="pass the storage"):
        mcvopt.denoise(counts, optuna.create_study())


@pytest.mark.parametrize(
    "ranks", [np.arange(2, 4), list(np.arange(2, 4)), {"low": np.int64(2), "high": np.int64(3)}]
)
def test_numpy_values_make_a_space_and_a_seed(counts, ranks):
    options = {"space": {"n_components": ranks}, "splits": 1, "rng": np.random.SeedSequence(0)}
    study = optuna.create_study()
    study.optimize(mcvopt.MCVObjective(counts, "pca", **options), 1)
    assert study.best_params["n_components"] in (2, 3)
