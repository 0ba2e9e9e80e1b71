import anndata
import numpy as np
import pytest
from anndata.acc import A
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from mcvopt.errors import InputError
from mcvopt.io import as_dataset, store_denoised


@pytest.mark.parametrize("dtype", ["i4", "i8", "u1", "f4", "f8"])
@pytest.mark.parametrize("convert", [np.array, sparse.csr_matrix, sparse.csc_array])
def test_arrays_views_and_backed_files_agree(tmp_path, counts, convert, dtype):
    data = anndata.AnnData(convert(counts.astype(dtype)))
    data.write_h5ad(tmp_path / "a.h5ad")
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    for given_data in (data.X, data, data.to_df(), backed):
        np.testing.assert_array_equal(as_dataset(given_data).counts.toarray(), counts)
    for view in (data[4:9], backed[4:9]):
        np.testing.assert_array_equal(as_dataset(view).counts.toarray(), counts[4:9])


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 3))), st.sampled_from(["i4", "f4"]))
def test_untidy_sparse_input_becomes_canonical_and_is_left_alone(entries, dtype):
    columns, values = np.array([(0, 1), *entries]).T
    matrix = sparse.csr_array(
        (values.astype(dtype), columns.astype("i4"), [0, 0, values.size]), (2, 5)
    )
    counts = as_dataset(matrix).counts
    totals = np.bincount(columns, values, 5)
    assert (list(counts.indices), list(counts.data)) == (
        list(totals.nonzero()[0]),
        list(totals[totals > 0]),
    )
    assert (list(matrix.indices), list(matrix.data)) == (list(columns), list(values))


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (-1, "negative"),
        (np.nan, "NaN"),
        (np.inf, "infinite"),
        (3e9, "too large"),
        (0.7, "--round-counts"),
    ],
)
def test_a_bad_value_is_shown_with_its_place(frame, value, cause):
    frame = frame.astype(float)
    frame.iloc[4, 1] = value
    with pytest.raises(InputError, match=cause) as caught:
        as_dataset(frame)
    assert f"cell {frame.index[4]!r}, gene 'Bb'" in str(caught.value)


def test_rounding_is_to_the_nearest_and_recorded(counts):
    corrected = counts * np.random.default_rng(0).uniform(0.3, 1, counts.shape)
    dataset = as_dataset(corrected, round_counts=True)
    np.testing.assert_array_equal(dataset.counts.toarray(), np.rint(corrected))
    assert dataset.rounded
    assert "rounded" in dataset.notes[0]
    assert not as_dataset(counts * 1.0, round_counts=True).rounded


@pytest.mark.parametrize("transform", [np.sqrt, np.log1p, "scaled", "logged"])
def test_normalised_values_are_not_rounded(counts, transform):
    scaled = 1e4 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    known = {"scaled": scaled, "logged": np.log1p(scaled)}
    with pytest.raises(InputError, match="looks normalised"):
        as_dataset(known[transform] if transform in known else transform(counts), round_counts=True)


@pytest.mark.parametrize(
    "options",
    [
        {"use": A.layers["umis"], "mask": A.var["chosen"], "batch": A.obs["donor"]},
        {"use": "layers.umis", "mask": "var.chosen", "batch": "obs.donor"},
        {"use": A.X, "mask": np.arange(7) > 1, "batch": "donor"},
    ],
)
def test_accessors(adata, counts, options):
    adata.layers["umis"] = 2 * counts
    dataset = as_dataset(adata, **options)
    assert dataset.counts.sum() == counts.sum() * (1 if options["use"] is A.X else 2)
    assert list(dataset.gene_mask) == list(adata.var["chosen"])
    assert list(dataset.batches) == list(adata.obs["donor"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"use": "logged"}, r"'layers\.logged'"),
        ({"use": "layers.logged"}, "counts: use='X'"),
        ({"use": "layers.nope"}, "no layer 'nope'"),
        ({"use": "obsm.X_umap"}, "X or a layer"),
        ({"mask": "chosen"}, r"'var\.chosen'"),
        ({"mask": "obs.donor"}, "column of var"),
        ({"mask": np.arange(7)}, "true or false"),
        ({"batch": "nope"}, "'donor'"),
        ({"batch": ["a"]}, "each of the 12 cells"),
        ({"batch": ["a", None] * 6}, "missing for 6"),
    ],
)
def test_wrong_options_say_the_fix(adata, options, cause):
    with pytest.raises(InputError, match=cause):
        as_dataset(adata, **options)


def test_stored_results_survive_saving(tmp_path, adata, counts, denoising):
    result = denoising(counts + 0.5, sd=True, obsm={"X_mcv": np.ones((12, 2))})
    np.testing.assert_array_equal(store_denoised(adata, result, out=True), counts + 0.5)
    assert "mcvopt" not in adata.uns
    assert store_denoised(adata, result, out=A.layers["smooth"]) is None
    adata.write_h5ad(tmp_path / "a.h5ad")
    saved = anndata.read_h5ad(tmp_path / "a.h5ad")
    np.testing.assert_array_equal(saved.layers["smooth_sd"], 2 * counts + 1)
    assert saved.uns["mcvopt"]["params"] == result.settings
    assert "X_mcv" in saved.obsm


def test_counts_are_never_overwritten_but_earlier_results_are(adata, counts, denoising):
    adata.layers["umis"] = counts
    for out in ("X", A.X, "raw.X", "layers.umis"):
        with pytest.raises(InputError):
            store_denoised(adata, denoising(counts), out=out)
    with pytest.raises(InputError, match="never overwrites"):
        store_denoised(adata, denoising(counts), out="layers.logged", use="layers.logged")
    for factor in (1, 2):
        store_denoised(adata, denoising(factor * counts), out=None)
    np.testing.assert_array_equal(adata.layers["denoised"], 2 * counts)
