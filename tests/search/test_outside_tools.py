import shutil
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse
from typer.testing import CliRunner

import mcvopt
from mcvopt.cli import app
from mcvopt.errors import InputError, StorageError
from mcvopt.io.returned import exchange_names, read_returned
from mcvopt.simulate import simulate

TUNING = {"storage": "a.db", "splits": 2, "quiet": True}


def tool(counts):
    x = sparse.csr_array(counts).toarray()
    u, s, vt = np.linalg.svd(np.sqrt(x), full_matrices=False)
    return np.square((u * s)[:, :8] @ vt[:8])


def run(*arguments):
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False)


def score(*outputs, method="outside"):
    return run("score", "counts.h5ad", *outputs, "--db", "a.db", "--method", method)


def training(number):
    stem = f"splits/train-{number}"
    cells, genes = (
        Path(f"{stem}.{kind}.txt").read_text().split() for kind in ("barcodes", "genes")
    )
    return pd.DataFrame(io.mmread(f"{stem}.mtx", spmatrix=False).toarray(), cells, genes)


def output(number):
    counts = training(number)
    return pd.DataFrame(tool(counts.to_numpy()), counts.index, counts.columns)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """A folder with a run of a poor method, its training matrices, and a tool's outputs."""
    folder = tmp_path_factory.mktemp("outside")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        adata = anndata.AnnData(simulate("paper", n_cells=300, n_genes=80).counts)
        adata.obs_names, adata.var_names = "c" + adata.obs_names, "g-" + adata.var_names
        adata.write_h5ad("counts.h5ad")
        mcvopt.tune(adata, methods="pca", space={"pca": {"n_components": 4}}, **TUNING)
        run("split", "counts.h5ad", "--db", "a.db", "--out", "splits")
        for number in (1, 2):
            output(number).T.iloc[::-1, ::-1].to_csv(f"{number}.csv")
    return folder


@pytest.fixture
def adata(prepared, tmp_path, monkeypatch):
    shutil.copytree(prepared, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return anndata.read_h5ad("counts.h5ad")


def test_a_tool_scores_as_it_would_inside_and_stays_in_later_selections(adata):
    score("1.csv", "2.csv")
    assert mcvopt.load_result("a.db").methods.keys() == {"outside", "pca", "mean", "raw"}
    methods = mcvopt.tune(adata, methods=[tool], **TUNING).methods
    assert methods["outside"].is_outside
    assert methods["outside"].gain == pytest.approx(methods["tool"].gain, rel=1e-5)


def test_when_a_tool_wins_the_best_other_method_is_written(adata):
    assert "The winner is outside" in score("1.csv", "2.csv").stdout
    done = run("denoise", "counts.h5ad", "--db", "a.db", "--out", "out.h5ad")
    assert "run it on all the counts yourself" in done.stderr
    assert anndata.read_h5ad("out.h5ad").uns["mcvopt"]["params"]["method"] == "pca"
    with pytest.warns(UserWarning, match="denoises with pca"):
        mcvopt.denoise(adata, "a.db")
    with pytest.raises(InputError, match="cannot run it again"):
        mcvopt.denoise(adata, "a.db", method="outside")


def test_scoring_again_replaces_the_entry(adata):
    before = mcvopt.load_result("a.db")
    score("1.csv", "2.csv")
    for number in (1, 2):
        training(number).iloc[:, :40].to_csv(f"{number}.csv")
    score("1.csv", "2.csv")
    after = mcvopt.load_result("a.db")
    assert (after.winner, after.induced) == ("pca", before.induced)
    assert after.methods["outside"].gain < after.methods["pca"].gain


def test_outputs_that_saw_the_held_out_molecules_are_refused(adata):
    np.savetxt("whole.csv", tool(adata.X), delimiter=",")
    for outputs in (["2.csv", "1.csv"], ["whole.csv", "whole.csv"]):
        with pytest.raises(InputError, match="no sign of having been made from training matrix 1"):
            score(*outputs)
    assert "outside" not in mcvopt.load_result("a.db").methods
    score("whole.csv", "whole.csv", "--no-check-leaks")
    score("1.csv", "2.csv", method="honest")
    methods = mcvopt.load_result("a.db").methods
    assert methods["outside"].gain > methods["honest"].gain


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table - 1, "in 2.csv, the output holds negative"),
        (lambda table: table * 1e300, "NaN or infinity"),
        (lambda table: table.iloc[1:], "expected all 300 cells"),
        (lambda table: table.rename(columns={"g-1": "g.1"}), "Keep the names unchanged"),
    ],
)
def test_a_bad_output_is_explained(adata, spoil, message):
    spoil(output(2)).to_csv("2.csv")
    with pytest.raises(InputError, match=message):
        score("1.csv", "2.csv")


def test_bad_arguments_are_explained(adata):
    with pytest.raises(InputError, match=r"found 1 output.*expected 2"):
        score("1.csv")
    with pytest.raises(InputError, match="built-in"):
        score("1.csv", "2.csv", method="pca")
    adata[1:].write_h5ad("counts.h5ad")
    with pytest.raises(StorageError, match="the counts differ"):
        score("1.csv", "2.csv")


def test_separate_batches_get_a_matrix_each(adata):
    adata.obs["plate"] = ["a", "b"] * 150
    adata.write_h5ad("counts.h5ad")
    Path("a.db").unlink()
    mcvopt.tune(adata, methods=[tool], batch="plate", separate_batches=True, **TUNING)
    run("split", "counts.h5ad", "--db", "a.db", "--out", "parts", "--format", "h5ad")
    paths = sorted(map(str, Path("parts").glob("*.h5ad")))
    for path in paths:
        part = anndata.read_h5ad(path)
        assert adata.obs["plate"][part.obs_names].nunique() == 1
        part.layers["out"] = tool(part.X)
        part.write_h5ad(path)
    score(*paths, "--layer", "out")
    methods = mcvopt.load_result("a.db").methods
    assert methods["outside"].gain == pytest.approx(methods["tool"].gain, rel=1e-5)


@pytest.mark.parametrize("transposed", [False, True])
def test_an_output_without_names_is_taken_in_order(tmp_path, transposed):
    values = np.arange(6.0).reshape(3, 2)
    io.mmwrite(tmp_path / "x.mtx", values.T if transposed else values)
    found, genes = read_returned(tmp_path / "x.mtx", ["a", "b", "c"], ["0", "5"])
    assert (found.toarray().tolist(), genes.tolist()) == (values.tolist(), [0, 1])


def test_a_square_output_without_names_needs_its_orientation(tmp_path):
    io.mmwrite(tmp_path / "x.mtx", np.array([[1.0, 2], [3, 4]]))
    with pytest.raises(InputError, match="--cells-in"):
        read_returned(tmp_path / "x.mtx", "ab", "xy")
    found, _ = read_returned(tmp_path / "x.mtx", "ab", "xy", cells_in="columns")
    assert found.toarray().tolist() == [[1, 3], [2, 4]]


def test_repeated_names_are_told_apart():
    assert exchange_names(["a", "a", "b\nc"]) == ["a_1", "a_2", "b_c_3"]


def test_split_gives_independent_views_that_add_up():
    counts = sparse.csr_array(np.random.default_rng(0).poisson(4, (200, 100)))
    adata = anndata.AnnData(
        counts * 0.5, layers={"counts": counts}, obsm={"pca": np.ones((200, 2))}
    )
    adata.obs["plate"] = "a"
    train, validation = mcvopt.split(adata, use="layers.counts", train_fraction=0.75, rng=1)
    assert (counts != train.X + validation.X).nnz == 0
    assert train.X.sum() / counts.sum() == pytest.approx(0.75, abs=0.01)
    views = [view.X.toarray().ravel() for view in (train, validation)]
    assert abs(np.corrcoef(views)[0, 1]) < 0.03
    assert validation.obs.equals(adata.obs)
    assert "counts" not in train.layers and not train.obsm
    assert (mcvopt.split(counts, train_fraction=0.75, rng=1)[0].X != train.X).nnz == 0
    with pytest.raises(InputError, match="train_fraction"):
        mcvopt.split(counts, train_fraction=1)
