"""The tutorial's code runs as written, and shows what its text says."""

import re
from functools import partial
from pathlib import Path

import anndata
import matplotlib
import numpy as np
import pytest
import scanpy as sc

import mcvopt

pytestmark = pytest.mark.filterwarnings("ignore:zero-centering")

TUTORIAL = Path(__file__).parents[1] / "docs/tutorial.md"
MARKERS = ["CD3D", "CD8A", "GNLY", "MS4A1", "CD14"]


def simulated_blood():
    """Five types of 60 cells, each with 30 genes of its own, of which the first is a marker."""
    rng = np.random.default_rng(0)
    types, n_genes = np.arange(5).repeat(60), 400
    rates = np.tile(rng.lognormal(-0.5, 1, n_genes), (5, 1))
    rates[:, :5] = 0.05
    rates[np.arange(150) % 5, np.arange(150)] *= 6
    rates[range(5), range(5)] = 20
    rates[:, -1] = 5
    counts = rng.poisson(rates[types] * rng.lognormal(0, 0.2, (len(types), 1)))
    adata = anndata.AnnData(counts.astype(np.float32))  # scanpy compiles for seconds if sparse
    adata.var_names = [*MARKERS, *(f"gene{n}" for n in range(n_genes - 6)), "MT-CO1"]
    adata.obs["type"] = types
    return adata


def run_tutorial(adata, folder, monkeypatch):
    """Run every Python block on these counts, with a short search, and return its variables."""
    matplotlib.use("agg")
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sc.datasets, "pbmc3k", lambda: adata)
    short = partial(mcvopt.tune, methods=["pca", "diffusion"], trials=2, splits=1)
    monkeypatch.setitem(vars(mcvopt), "tune", short)
    text, scope = TUTORIAL.read_text(encoding="utf-8"), {}
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(block, scope)
    for figure in re.findall(r"\]\(figures/(.+?)\)", text):
        assert (folder / figure).exists() and (TUTORIAL.parent / "figures" / figure).exists()
    assert scope["false_calls"]["counts"] < 0.1 < 0.3 < scope["false_calls"]["denoised"]
    return scope


@pytest.mark.filterwarnings("error::FutureWarning:<string>", "error::DeprecationWarning:<string>")
def test_on_simulated_counts(tmp_path, monkeypatch):
    scope = run_tutorial(simulated_blood(), tmp_path, monkeypatch)
    assert scope["found"].n_comps == 4
    for obs in (scope["adata"].obs, scope["test"].obs):
        assert obs["cluster"].nunique() == len(obs[["cluster", "type"]].drop_duplicates()) == 5
    assert set(MARKERS) <= set(scope["top"]["names"])


def test_on_pbmc3k(real_data, tmp_path, monkeypatch):
    adata = anndata.read_h5ad(real_data / "counts/pbmc3k.h5ad")
    scope = run_tutorial(adata, tmp_path, monkeypatch)
    assert 7 <= scope["found"].n_comps <= 15
    assert {"PPBP", "NKG7", "S100A9"} <= set(scope["top"]["names"])
