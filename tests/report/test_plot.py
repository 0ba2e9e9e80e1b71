"""The figures say what the run measured."""

import json
from dataclasses import replace

import anndata
import numpy as np
import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution
from scipy import stats

import mcvopt
from mcvopt import plot
from mcvopt.api.inputs import modelled_part
from mcvopt.io import read_dataset
from mcvopt.report.curves import SearchView
from mcvopt.report.markers import arrange
from mcvopt.search.attributes import GROUPS, pack, unpack


def test_the_comparison_shows_each_gain_and_paired_error(result):
    bars, paired = plot.methods(result).data
    methods = result.methods.values()
    assert list(bars.x) == [method.net_gain for method in methods]
    assert list(bars.error_x.array) == [method.net_gain_se for method in methods]
    assert list(paired.error_x.array) == [method.behind_se for method in methods]
    default, tuned = plot.tuning(result).data
    searched = [method for name, method in result.methods.items() if name in result.trials]
    assert list(default.x) == [method.default_gain for method in searched]
    assert list(tuned.x) == [method.search_gain for method in searched]


@pytest.mark.parametrize("method", ["pca", "diffusion"])
def test_the_star_is_at_the_bottom_of_the_best_curve(sample, result, method):
    figure = plot.curves(sample.db, method)
    best_curve = [trace for trace in figure.data if trace.mode == "lines"][-1]
    (star,) = figure.select_traces({"name": "best"})
    lowest = np.argmin(best_curve.y)
    assert (star.x[0], star.y[0]) == (best_curve.x[lowest], best_curve.y[lowest])
    assert star.x[0] == result.methods[method].params[figure.layout.xaxis.title.text]


def test_ties_along_a_path_are_those_of_separate_trials(small_counts):
    """Each rank gets its own trial, whose losses by group give the paired error independently."""
    study = optuna.create_study(pruner=optuna.pruners.NopPruner())
    for rank in range(1, 21):
        study.enqueue_trial({"n_components": rank, "transform": "sqrt"})
    study.optimize(mcvopt.MCVObjective(small_counts, "pca", splits=1), n_trials=20)
    groups = {t.params["n_components"]: unpack(t.user_attrs[GROUPS])[0] for t in study.trials}
    best = study.best_params["n_components"]
    expected = [
        rank
        for rank, losses in groups.items()
        if rank == best or stats.ttest_rel(losses, groups[best]).statistic <= 1
    ]
    assert 1 < len(expected) < 20
    view = SearchView("pca", study.trials, study.best_trial)
    assert [rank for rank in view.tied_values("n_components") if rank <= 20] == expected


def trained(rate, losses, **settings):
    return optuna.trial.create_trial(
        value=losses.mean(),
        params={"rate": rate, "kind": None if rate < 1 else "<b>"},
        distributions={
            "rate": FloatDistribution(0.01, 10, log=True),
            "kind": CategoricalDistribution([None, "<b>"]),
        },
        user_attrs={"gain": 1.0, "splits": 1, GROUPS: pack(losses[None])},
        intermediate_values={10: 9.0, 20: losses.mean()},
        **settings,
    )


def test_ties_are_paired_and_an_iterative_search_shows_its_epochs(result):
    spread, noise = np.arange(32.0), np.tile([1.0, -1.0], 16)
    best, tied = trained(0.1, spread), trained(0.5, spread + noise + 0.1)  # the error is 0.18
    steadily_worse = trained(2.0, spread + 0.01)
    pruned = trained(5.0, spread + 5, state=optuna.trial.TrialState.PRUNED)
    trials = [steadily_worse, best, tied, pruned]
    assert SearchView("net", trials, best).describe_ties("rate") == "0.1 to 0.5"
    methods = {"net": replace(result.methods["pca"], params=best.params)}
    result = replace(result, trials={"net": trials}, methods=methods)
    assert len(plot.epochs(result, "net").data) == 4
    assert "<b>" not in json.dumps(plot.parameters(result, "net").to_dict())


def test_gains_by_group_are_the_selections(result):
    for by in ("expression", "depth", "batch"):
        rows = result.methods[result.winner].details[f"by_{by}"]
        assert list(plot.gain(result, by).data[0].y) == [row["gain"] for row in rows]


def test_a_blend_shows_its_weights_and_pull(result):
    details = {
        "member_weights": {"pca": 0.3, "diffusion": 0.7},
        "pull_by_expression": [{"label": "1 to 10", "share": 0.2}],
    }
    methods = result.methods | {"blend": replace(result.methods["raw"], details=details)}
    weights, pull = plot.blend(replace(result, methods=methods)).data
    assert (weights.y, pull.y) == ((0.3, 0.7), (0.2,))


def test_markers_are_shown_on_cells_that_are_grouped_by_type(sample, result):
    cells, _ = arrange(modelled_part(read_dataset(sample.counts)), 0)
    types = sample.cell_types[cells]
    assert np.mean(types[1:] == types[:-1]) > 0.25  # the types overlap; by chance, one in eight
    adata = anndata.read_h5ad(sample.counts)
    before, after = plot.markers(result, adata, ["gene5"], method="pca").data
    depths = np.ravel(adata.X.sum(axis=1))
    column = adata.var_names.get_loc("gene5")
    denoised = mcvopt.denoise(adata, result, method="pca", out=True)
    for shown, values in ((before, adata.X.toarray()), (after, denoised)):
        expected = np.log1p(values[:, column] / depths * np.median(depths))[cells]
        assert np.corrcoef(shown.z[0], expected)[0, 1] > 0.98


def test_markers_use_written_values_only_while_they_are_the_methods_own(sample, result):
    def shown(adata, method):
        return np.array(plot.markers(result, adata, method=method).data[1].z)

    adata = anndata.read_h5ad(sample.counts)
    refitted = {method: shown(adata, method) for method in ("pca", "diffusion")}
    mcvopt.denoise(adata, result, method="pca")
    assert np.abs(shown(adata, "pca") - refitted["pca"]).max() <= 1
    assert (shown(adata, "diffusion") == refitted["diffusion"]).all()
    adata.layers["denoised"] = adata.layers["denoised"][::-1].copy()  # seen only if it is read
    assert np.abs(shown(adata, "pca") - refitted["pca"]).max() > 20
    adata.layers["denoised"] = np.log1p(adata.layers["denoised"])
    assert (shown(adata, "pca") == refitted["pca"]).all()


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda result: plot.curves(result, "pac"), "Did you mean 'pca'"),
        (lambda result: plot.epochs(result, "pca"), r"plot\.curves"),
        (lambda result: plot.gain(result, "cells"), "expression, depth, batch"),
        (plot.blend, "no blend"),
    ],
)
def test_a_figure_that_does_not_exist_is_explained(result, draw, message):
    with pytest.raises(mcvopt.InputError, match=message):
        draw(result)
