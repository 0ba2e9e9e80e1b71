"""`mcvopt.pcs`: its preprocessing against scanpy's, and its answers against planted truths."""

import json
import sys

import anndata
import numpy as np
import pytest
import scanpy as sc
from hypothesis import given
from hypothesis import strategies as st

import mcvopt
from mcvopt.cli import main
from mcvopt.counts import Counts
from mcvopt.denoisers.embedding import embed
from mcvopt.preprocessing import Preprocessing, preprocess, select_genes
from mcvopt.report.pcs_calls import Calls
from mcvopt.search.ranks import Curve
from mcvopt.variable_genes import normalised_dispersions, standardised_variances

pytestmark = pytest.mark.filterwarnings("ignore:zero-centering")

RECIPES = {
    "seurat": {},
    "scanpy": {"target_sum": None, "flavor": "seurat", "scale": False},
    "pearson": {"normalize": "pearson", "scale": False},
    "sqrt": {"normalize": "sqrt", "flavor": "seurat", "scale": False},
}


def planted(rank, *, n_cells=400, n_genes=400, depth=600, spread=0.5, seed=0):
    """Poisson counts whose log proportions have this rank, with `spread` as their deviation."""
    rng = np.random.default_rng(seed)
    logs = rng.normal(size=(n_cells, rank)) @ rng.normal(size=(rank, n_genes))
    weights = np.exp(rng.normal(0, 1.2, n_genes) + spread * logs / np.sqrt(max(rank, 1)))
    depths = rng.lognormal(np.log(depth), 0.25, (n_cells, 1))
    counts = rng.poisson(depths * weights / weights.sum(axis=1, keepdims=True))
    return counts[:, (counts > 0).sum(axis=0) >= 3]


def cell_types(n_types, *, cells_each, n_genes):
    """Counts of distinct, uniform types; centred, they have rank `n_types` - 1."""
    rng = np.random.default_rng(0)
    profiles = rng.dirichlet(np.full(n_genes, 0.7), n_types)
    return rng.poisson(n_genes * profiles.repeat(cells_each, axis=0))


@pytest.fixture(scope="module")
def counts():
    return planted(4)


def as_anndata(counts):
    return anndata.AnnData(counts.astype(np.float32))


def run_calls(calls, adata, **names):
    """Run scanpy's calls, but for the neighbours, whose compilation takes seconds."""
    scope = {"sc": sc, "adata": adata, **names}
    *lines, last = calls.splitlines()
    assert last.startswith("sc.pp.neighbors(adata, n_pcs=")
    exec("\n".join(lines), scope)
    return scope["adata"]


def test_variances_are_scanpys(counts):
    theirs = sc.pp.highly_variable_genes(as_anndata(counts), flavor="seurat_v3", out=True)
    ours = standardised_variances(Counts(counts))
    np.testing.assert_allclose(ours, theirs["variances_norm"], rtol=0.03)


@pytest.mark.parametrize("target_sum", [None, 1e4])
def test_dispersions_are_scanpys(counts, target_sum):
    adata = as_anndata(counts)
    sc.pp.normalize_total(adata, target_sum=target_sum)
    sc.pp.log1p(adata)
    theirs = sc.pp.highly_variable_genes(adata, flavor="seurat", out=True)["dispersions_norm"]
    ours = normalised_dispersions(Counts(counts), target_sum)
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


@pytest.mark.parametrize("flavor", ["seurat", "seurat_v3"])
def test_real_variable_genes_are_scanpys(real_data, flavor):
    adata = anndata.read_h5ad(real_data / "counts/pbmc3k.h5ad")
    sc.pp.filter_genes(adata, min_cells=3)
    recipe = Preprocessing(flavor=flavor)
    ours = select_genes(Counts(adata.X), recipe, np.arange(adata.n_vars))
    run_calls(Calls(recipe, 2, 2, None, None, None).scanpy(), adata)
    assert adata.var["highly_variable"].to_numpy()[ours].mean() > 0.99


@pytest.mark.parametrize("name", RECIPES)
def test_the_pasted_calls_give_the_components_that_were_scored(counts, name):
    counts = counts.copy()
    counts[0, counts.sum(axis=0).argsort()[:20]] = 25  # outliers, which must be cut
    recipe = Preprocessing(n_top_genes=150, **RECIPES[name])
    adata = run_calls(Calls(recipe, 4, 4, None, None, None).scanpy(), as_anndata(counts))
    selected = np.flatnonzero(adata.var["highly_variable"])
    chosen = select_genes(Counts(counts), recipe, np.arange(counts.shape[1]))
    assert np.isin(chosen, selected).mean() > 0.95

    operator = preprocess(Counts(counts), recipe, selected).pca_input
    theirs = adata.X[:, selected]
    theirs -= theirs.mean(axis=0)
    ours = operator.times(np.eye(len(selected), dtype=np.float32))
    # Size factors under log1p are rounded, by up to 2%.
    assert np.linalg.norm(ours - theirs) < 0.02 * np.linalg.norm(theirs)
    points = embed(Counts(counts), recipe, selected, rank=4, seed=0).points[:, :4]
    their_points = adata.obsm["X_pca"]
    points = points * np.sign((points * their_points).sum(axis=0))
    assert np.linalg.norm(points - their_points) < 0.03 * np.linalg.norm(their_points)


def test_genes_outside_the_pca_are_regressed_on_it(counts):
    recipe = Preprocessing(normalize="sqrt", target_sum=None, n_top_genes=0)
    found = embed(Counts(counts), recipe, np.arange(100), rank=5, seed=0)
    depths = counts.sum(axis=1, keepdims=True)
    design = np.column_stack([np.ones(len(counts)), found.points[:, :5]])
    expected = design @ np.linalg.lstsq(design, np.sqrt(counts * np.median(depths) / depths))[0]
    fit = found.components
    ours = fit.centres + fit.scores[:, :5] @ fit.loadings[:, :5].T
    np.testing.assert_allclose(ours, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "rank"), [("seurat", 1), ("seurat", 7), *((name, 3) for name in RECIPES)]
)
def test_a_planted_rank_is_recovered(name, rank):
    counts = planted(rank, seed=rank)
    found = mcvopt.pcs(counts, n_top_genes=250, max_comps=20, splits=2, **RECIPES[name])
    # Residuals are linear in the counts, where the planted rank is not exact.
    assert rank <= found.n_comps <= rank + (name == "pearson")
    assert found.ties[0] == rank <= found.ties[1] <= rank + 2
    assert found.curve["n_comps"] == list(range(1, 21))
    assert found.gain == max(found.curve["gain"])


def test_noise_has_no_components_although_genes_are_selected():
    found = mcvopt.pcs(planted(0), n_top_genes=40, neighbors=True)
    assert (found.n_comps, found.ties, found.neighbors, found.scanpy) == (0, (0, 0), None, "")
    assert "No structure" in str(found)


def test_the_range_widens_unless_it_was_given():
    counts = cell_types(60, cells_each=8, n_genes=300)
    widened = mcvopt.pcs(counts, splits=1)
    assert 58 <= widened.n_comps <= 60
    assert widened.curve["n_comps"][-1] == 100
    assert not any("--max-comps" in warning for warning in widened.warnings)
    capped = mcvopt.pcs(counts, splits=1, max_comps=10)
    assert capped.n_comps == 10
    assert any("--max-comps" in warning for warning in capped.warnings)


def test_ties_are_within_one_percent_of_the_best_gain():
    gains = np.array([50, 98.9, 99.1, 100, 99.5, 98])
    curve = Curve(np.arange(1, 7), gains, np.ones(6), np.zeros(6), gains[:, None])
    assert (curve.best, curve.ties) == (4, (3, 5))


def test_neighbours_stay_within_small_cell_types():
    found = mcvopt.pcs(cell_types(12, cells_each=20, n_genes=200), neighbors=True, splits=1)
    assert found.n_comps == 11
    assert found.neighbors["n_neighbors"] in (15, 20)
    assert f"n_neighbors={found.neighbors['n_neighbors']})" in found.scanpy
    assert f"k.param = {found.neighbors['n_neighbors']})" in found.seurat


def test_a_mask_limits_the_pca_and_reaches_the_calls():
    informative, noise = planted(3, n_genes=200), planted(0, n_genes=200, depth=2000)
    adata = as_anndata(np.hstack([informative, noise]))
    adata.layers["it's raw"], adata.X = adata.X, None
    mask = np.arange(adata.n_vars) < informative.shape[1]
    adata.var["noise"] = ~mask
    options = {"use": anndata.acc.A.layers["it's raw"], "max_comps": 8, "splits": 1}
    found = mcvopt.pcs(adata, mask=mask, **options)
    assert found.data["pca_genes"] == mask.sum() < found.data["modelled_genes"]
    assert mcvopt.pcs(adata, mask="var.noise", **options).gain < 0.5 * found.gain
    loadings = run_calls(found.scanpy, adata, mask=mask).varm["PCs"]
    assert loadings.shape[1] == found.n_comps
    np.testing.assert_array_equal(np.nan_to_num(loadings).any(axis=1), mask)


@given(
    st.tuples(st.integers(2, 12), st.integers(2, 12)),
    st.sampled_from(list(RECIPES)),
    st.sampled_from([0.3, 3, 3000]),
    st.integers(0, 99),
)
def test_tiny_inputs_give_a_finite_curve(shape, name, rate, seed):
    counts = np.random.default_rng(seed).poisson(rate, shape)
    counts[:2, :2] += 1
    options = {"n_top_genes": 3, "splits": 1, "neighbors": True, "allow_reads": True}
    if seed % 2:
        options |= {"batch": np.arange(len(counts)) == 0, "separate_batches": True}
    found = mcvopt.pcs(counts, **options, **RECIPES[name])
    assert np.isfinite(found.curve["gain"]).all()
    assert 0 <= found.ties[0] <= found.n_comps <= found.ties[1] < min(shape)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"normalize": "sct"}, "one of log1p, pearson, sqrt"),
        ({"flavor": "cell_ranger"}, "one of seurat_v3, seurat"),
        ({"target_sum": float("nan")}, "target_sum"),
        ({"n_top_genes": -5}, "n_top_genes"),
        ({"n_top_genes": 1}, "too few"),
        ({"max_comps": 0}, "max_comps"),
        ({"n_top_genes": 50, "mask": [True]}, "only one"),
        ({"normalize": "pearson", "scale": True}, "standardised already"),
        ({"separate_batches": True}, "needs batches"),
    ],
)
def test_bad_options_are_named(counts, options, message):
    with pytest.raises(mcvopt.InputError, match=message):
        mcvopt.pcs(counts, **options)


def test_the_command_gives_the_same_answer_and_writes_nothing(
    counts, tmp_path, monkeypatch, capsys
):
    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["mcvopt", "pcs", "counts.h5ad", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    as_anndata(counts).write_h5ad("counts.h5ad")
    flags = ["--target-sum=median", "--no-scale", "--flavor=seurat", "--n-top-genes=250"]
    flags += ["--splits=1", "--seed=3"]
    expected = mcvopt.pcs(counts, n_top_genes=250, splits=1, rng=3, **RECIPES["scanpy"])
    printed = json.loads(command(*flags, "--json"))
    assert (printed["n_comps"], printed["ties"]) == (4, list(expected.ties))
    assert printed["curve"] == expected.curve
    text = command(*flags)
    assert text.startswith("Keep 4 principal components.")
    assert expected.scanpy in text and "RunPCA(obj, npcs = 4)" in text
    assert "a number or 'median'" in command("--target-sum=lots")
    assert [path.name for path in tmp_path.iterdir()] == ["counts.h5ad"]
