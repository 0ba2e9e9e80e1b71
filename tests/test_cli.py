"""The main commands, as a user runs them."""

import json
import subprocess
import sys
from pathlib import Path

import anndata
import numpy as np
import pytest
from scipy import special

SWEEP = Path(__file__).parents[1] / "studies" / "paper_sweep.toml"


def mcvopt(folder, *arguments):
    command = [sys.executable, "-m", "mcvopt", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def counts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("counts")
    mcvopt(folder, "simulate", "--out", "sim.h5ad", "--cells", 600, "--genes", 200)
    return folder / "sim.h5ad"


def test_the_default_run_writes_values_nearer_the_truth_and_denoise_repeats_it(counts, tmp_path):
    tuned = mcvopt(tmp_path, "tune", counts, "--trials", 3, "--splits", 1, "--out", "out.h5ad")
    assert "The winner is blend" in tuned.stdout, tuned.stderr
    original, written = anndata.read_h5ad(counts), anndata.read_h5ad(tmp_path / "out.h5ad")
    assert (written.X != original.X).nnz == 0
    logits = original.obsm["true_factors"] @ original.varm["true_loadings"].T
    truth = original.obs[["depth"]].to_numpy() * special.softmax(logits, axis=1)
    errors = [
        np.square(m - truth).mean() for m in (written.layers["denoised"], original.X.toarray())
    ]
    assert errors[0] < errors[1] / 5
    mcvopt(tmp_path, "denoise", counts, "--db", "sim.mcvopt.db", "--out", "again.h5ad", "--sd")
    again = anndata.read_h5ad(tmp_path / "again.h5ad")
    np.testing.assert_array_equal(again.layers["denoised"], written.layers["denoised"])
    assert (again.layers["denoised_sd"] > 0).all()


def test_the_papers_sweep_and_its_json(counts, tmp_path):
    mcvopt(tmp_path, "tune", counts, "--config", SWEEP, "--db", "sweep.db", "--splits", 2)
    best = json.loads(mcvopt(tmp_path, "best", "sweep.db", "--json").stdout)
    assert best["winner"] == "pca"
    assert best["methods"]["pca"]["params"] == {"n_components": 9, "transform": "sqrt"}
    assert {"params", "loss", "gain", "n_trials"} <= best["methods"]["diffusion"].keys()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--layer", "nope"], "nope"),
        (["--out", "absent/out.h5ad"], "absent"),
        (["--method", "pca"], "--methods"),
        (["--separate-batches"], "needs batches"),
        (["--memory", "100M"], "needs about"),
    ],
)
def test_a_mistake_is_one_message_and_leaves_nothing(counts, tmp_path, options, message):
    failed = mcvopt(tmp_path, "tune", counts, *options)
    assert failed.returncode
    assert message in failed.stderr
    assert "Traceback" not in failed.stderr
    assert not list(tmp_path.iterdir())


def test_help_loads_no_heavy_library():
    code = "import sys, mcvopt.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "optuna", "numba", "torch"} & set(loaded)


def test_without_time_for_blend_the_winner_is_written_with_no_stale_deviations(counts, tmp_path):
    earlier = anndata.read_h5ad(counts)
    earlier.layers["denoised_sd"], earlier.uns["mcvopt"] = earlier.X, {"params": {}}
    earlier.write_h5ad(tmp_path / "earlier.h5ad")
    options = "--timeout", 1e-6, "--splits", 1, "--sd", "--out", "out.h5ad"
    tuned = mcvopt(tmp_path, "tune", "earlier.h5ad", *options)
    assert tuned.returncode == 0, tuned.stderr
    assert "ran out before blend" in tuned.stderr
    assert "pca gives no standard deviation" in tuned.stderr
    layers = anndata.read_h5ad(tmp_path / "out.h5ad").layers
    assert "denoised" in layers
    assert "denoised_sd" not in layers
