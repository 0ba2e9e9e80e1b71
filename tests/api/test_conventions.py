"""`tune`, `denoise` and `pcs` follow scanpy's conventions for arguments, arrays and results."""

import inspect
import json

import anndata
import numpy as np
import optuna
import pandas as pd
import pytest
from anndata.acc import A
from scipy import sparse

import mcvopt
from mcvopt.simulate import simulate

QUICK = {"methods": "pca", "trials": 1, "splits": 1, "quiet": True}
QUICK |= {"space": {"pca": {"n_components": 4, "transform": "sqrt"}}}
COUNTS = simulate("paper", n_cells=120, n_genes=60).counts.toarray()
MASK = np.arange(60) % 3 > 0
BATCH = np.repeat(["a/1", "b"], 60)


def make_adata(matrix=COUNTS):
    adata = anndata.AnnData(matrix.copy())
    adata.obs["sample"], adata.var["wanted"] = pd.Categorical(BATCH), MASK
    return adata


def tune(data, **options):
    return mcvopt.tune(data, **QUICK | options)


def pcs(data, **options):
    return mcvopt.pcs(data, max_comps=6, splits=1, **options)


def answers(data, **options):
    """What each of the three functions makes of some counts."""
    result = tune(data, **options)
    denoised = mcvopt.denoise(data, result, out=True)
    return result.methods["pca"].gain, denoised, pcs(data, **options).curve["gain"]


@pytest.fixture(scope="module")
def plain():
    return answers(COUNTS)


@pytest.fixture(scope="module")
def result():
    return tune(COUNTS)


def backed(matrix, folder):
    make_adata(matrix).write_h5ad(folder / "backed.h5ad")
    return anndata.read_h5ad(folder / "backed.h5ad", backed="r")


def view(matrix, kind):
    padded = kind(np.pad(matrix, ((3, 0), (0, 2)), constant_values=1))
    return anndata.AnnData(padded)[3:, :-2]


def backed_view(folder):
    view(COUNTS, sparse.csr_array)._adata_ref.write_h5ad(folder / "padded.h5ad")
    return anndata.read_h5ad(folder / "padded.h5ad", backed="r")[3:, :-2]


FORMS = {
    "dense float32": lambda _: make_adata(COUNTS.astype(np.float32)),
    "dense by columns": lambda _: make_adata(np.asfortranarray(COUNTS, np.uint16)),
    "csr_matrix": lambda _: make_adata(sparse.csr_matrix(COUNTS, dtype=np.float32)),
    "csr_array": lambda _: make_adata(sparse.csr_array(COUNTS)),
    "csc_matrix": lambda _: make_adata(sparse.csc_matrix(COUNTS)),
    "csc_array": lambda _: make_adata(sparse.csc_array(COUNTS, dtype=float)),
    "dense view": lambda _: view(COUNTS, np.asarray),
    "sparse view": lambda _: view(COUNTS, sparse.csr_matrix),
    "backed dense": lambda folder: backed(COUNTS, folder),
    "backed csr": lambda folder: backed(sparse.csr_array(COUNTS), folder),
    "backed csc": lambda folder: backed(sparse.csc_array(COUNTS), folder),
    "backed view": backed_view,
    "DataFrame": lambda _: pd.DataFrame(COUNTS),
}


@pytest.mark.parametrize("function", [mcvopt.tune, mcvopt.denoise, mcvopt.pcs])
def test_options_are_keywords_with_todays_names(function):
    parameters = inspect.signature(function).parameters
    deprecated = {"layer", "mask_var", "batch_key", "key_added", "copy", "inplace", "use_raw"}
    assert next(iter(parameters)) == "adata"
    assert not (deprecated | {"random_state"}) & parameters.keys()
    for name in ("use", "mask", "batch", "out" if function is mcvopt.denoise else "rng"):
        assert parameters[name].kind is inspect.Parameter.KEYWORD_ONLY


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_counts_gives_the_same_answers(form, plain, tmp_path):
    np.testing.assert_equal(answers(FORMS[form](tmp_path)), plain)


@pytest.mark.parametrize("use", ["layers.counts", A.layers["counts"]], ids=str)
def test_use_names_the_counts_and_denoise_remembers_it(use, plain):
    adata = make_adata(np.log1p(COUNTS))
    adata.layers["counts"] = sparse.csr_matrix(COUNTS)
    np.testing.assert_equal(answers(adata, use=use), plain)


@pytest.mark.parametrize("function", [tune, pcs])
def test_bare_names_and_normalised_values_are_refused_with_the_fix(function):
    adata = make_adata(np.log1p(COUNTS))
    adata.layers["counts"] = COUNTS
    for options in ({}, {"use": "counts"}):
        with pytest.raises(mcvopt.InputError, match=r"layers\.counts"):
            function(adata, **options)
    with pytest.raises(mcvopt.InputError, match=r"var\.wanted"):
        function(adata, use="layers.counts", mask="wanted")


def test_a_mask_in_any_spelling_leaves_the_other_genes_to_the_null_model():
    expected = answers(COUNTS, mask=MASK)
    for mask in ("var.wanted", A.var["wanted"], make_adata().var["wanted"]):
        np.testing.assert_equal(answers(make_adata(), mask=mask), expected)
    null = np.outer(COUNTS.sum(axis=1), COUNTS.sum(axis=0)) / COUNTS.sum()
    np.testing.assert_allclose(expected[1][:, ~MASK], null[:, ~MASK], rtol=1e-5)
    assert not np.allclose(expected[1][:, MASK], null[:, MASK], rtol=0.1)


def test_earlier_analyses_of_all_molecules_are_not_picked_up(plain):
    adata = make_adata()
    adata.var["highly_variable"], adata.obsm["X_pca"] = MASK, np.ones((120, 2))
    np.testing.assert_equal(answers(adata), plain)


@pytest.mark.parametrize("batch", ["obs.sample", A.obs["sample"], BATCH], ids=["str", "A", "array"])
def test_batch_reports_each_batchs_gain_and_changes_nothing_else(batch, plain):
    method = tune(make_adata(), batch=batch).methods["pca"]
    found = pcs(make_adata(), batch=batch)
    assert (
        [row["label"] for row in method.details["by_batch"]]
        == found.batches["name"]
        == ["a/1", "b"]
    )
    assert method.gain == pytest.approx(plain[0])
    assert found.curve["gain"] == pytest.approx(plain[2], abs=1e-3)
    assert min(found.batches["gain"]) < found.gain < max(found.batches["gain"])


def first_batch_ignores_the_second(**options):
    """For each gene, whether changing one batch leaves the other's denoised values as they were."""

    def first_batch(counts):
        result = tune(counts, batch=BATCH, shrinkage=0.1, **options)
        return mcvopt.denoise(counts, result, method="pca")[:60]

    changed = np.vstack([COUNTS[:60], 2 * COUNTS[60:, ::-1]])
    return (first_batch(COUNTS) == first_batch(changed)).all(axis=0)


def test_separate_batches_never_borrow_from_each_other():
    assert first_batch_ignores_the_second(separate_batches=True).all()
    assert not first_batch_ignores_the_second().any()


def test_separate_batches_do_not_borrow_for_genes_left_to_the_null_model():
    assert first_batch_ignores_the_second(separate_batches=True, mask=MASK).all()


def test_pcs_within_batches_does_not_count_their_difference():
    rng = np.random.default_rng(0)
    counts = rng.poisson(300 * rng.dirichlet(np.ones(60), 2).repeat(60, axis=0))
    assert pcs(counts, batch=BATCH).n_comps == 1
    assert pcs(counts, batch=BATCH, separate_batches=True).n_comps == 0


@pytest.mark.parametrize(
    ("out", "place"),
    [
        (None, A.layers["denoised"]),
        ("layers.smooth", A.layers["smooth"]),
        (A.layers["smooth"], A.layers["smooth"]),
        (A.obsm["smooth"], A.obsm["smooth"]),
    ],
    ids=str,
)
def test_out_is_where_denoise_writes(out, place, result, plain):
    adata = make_adata()
    assert mcvopt.denoise(adata, result, out=out) is None
    written = getattr(adata, "obsm" if place == A.obsm["smooth"] else "layers")[place.k]
    np.testing.assert_array_equal(written, plain[1], strict=True)
    np.testing.assert_array_equal(adata.X, COUNTS, strict=True)


def test_nothing_is_written_when_results_are_returned():
    adata = make_adata(sparse.csr_matrix(COUNTS, dtype=np.float32))
    before = repr(adata)
    answers(adata)
    assert repr(adata) == before
    np.testing.assert_array_equal(adata.X.toarray(), COUNTS.astype(np.float32), strict=True)


@pytest.mark.parametrize("out", ["X", A.X, "layers.counts"], ids=str)
def test_counts_are_never_overwritten(out, result):
    adata = make_adata()
    adata.layers["counts"] = COUNTS
    with pytest.raises(mcvopt.InputError, match="never overwrites"):
        mcvopt.denoise(adata, result, out=out)


def test_writing_to_a_view_leaves_its_parent_alone(result, plain):
    parent = make_adata()
    part = parent[:, :]
    with pytest.warns(anndata.ImplicitModificationWarning):
        mcvopt.denoise(part, result)
    np.testing.assert_array_equal(part.layers["denoised"], plain[1])
    assert "mcvopt" in part.uns
    assert repr(parent) == repr(make_adata())


def test_writing_to_a_backed_object_leaves_its_file_alone(result, plain, tmp_path):
    adata = backed(sparse.csr_array(COUNTS), tmp_path)
    before = adata.filename.read_bytes()
    mcvopt.denoise(adata, result)
    np.testing.assert_array_equal(adata.layers["denoised"], plain[1])
    assert adata.filename.read_bytes() == before


def test_rng_is_a_seed_or_a_generator_and_the_seed_is_kept(plain):
    state = np.random.get_state()  # noqa: NPY002
    np.testing.assert_equal(answers(COUNTS, rng=np.int64(0)), plain)
    result = tune(COUNTS, rng=np.random.default_rng(5))
    found = pcs(COUNTS, rng=np.random.default_rng(5))
    assert found.settings["seed"] == result.protocol.seed
    gain, _, curve = answers(COUNTS, rng=found.settings["seed"])
    assert gain == result.methods["pca"].gain != plain[0]
    assert curve == found.curve["gain"] != plain[2]
    np.testing.assert_equal(np.random.get_state(), state)  # noqa: NPY002


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_settings_in_uns_survive_saving(kind, tmp_path):
    adata = make_adata()
    options = {"mask": A.var["wanted"], "batch": A.obs["sample"], "rng": 2**62}
    mcvopt.denoise(adata, tune(adata, **options), method="pca")
    adata.uns["pcs"] = pcs(adata, **options).to_dict()
    getattr(adata, f"write_{kind}")(tmp_path / f"saved.{kind}")
    saved = getattr(anndata, f"read_{kind}")(tmp_path / f"saved.{kind}")
    settings = saved.uns["mcvopt"]["params"]
    assert settings == adata.uns["mcvopt"]["params"]
    assert (settings["seed"], json.loads(settings["parameters"])["n_components"]) == (2**62, 4)
    assert (
        json.loads(json.dumps(saved.uns["pcs"], default=lambda x: x.tolist())) == adata.uns["pcs"]
    )


def test_the_same_counts_in_another_form_resume_the_run(tmp_path):
    def trials():
        studies = optuna.get_all_study_names(storage)
        loaded = [optuna.load_study(study_name=name, storage=storage) for name in studies]
        return [(t.params, t.datetime_start) for study in loaded for t in study.trials]

    storage = optuna.storages.InMemoryStorage()
    tune(make_adata(), storage=storage)
    first = trials()
    for form in ("csc_array", "backed csr", "DataFrame"):
        tune(FORMS[form](tmp_path), storage=storage)
    assert first and trials() == first
    changed = COUNTS.copy()
    changed[0, 0] += 1
    with pytest.raises(mcvopt.StorageError, match="counts"):
        tune(changed, storage=storage)


def test_a_batch_of_one_cell_is_blended_and_new_values_drop_old_deviations():
    adata, batch = make_adata(COUNTS)[:40].copy(), ["many"] * 39 + ["one"]
    result = tune(adata, methods=["pca", "blend"], batch=np.array(batch), separate_batches=True)
    mcvopt.denoise(adata, result, method="blend", sd=True)
    np.testing.assert_allclose(adata.layers["denoised"][-1], COUNTS[39], rtol=1e-4)
    assert np.isfinite(adata.layers["denoised_sd"]).all()
    mcvopt.denoise(adata, result, method="pca")
    assert "denoised_sd" not in adata.layers
