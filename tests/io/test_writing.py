import csv
import shutil
import subprocess
import sys
from dataclasses import replace

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.io
from scipy import sparse

from mcvopt.errors import InputError
from mcvopt.io import (
    as_dataset,
    atomic_path,
    check_output,
    read_dataset,
    write_counts,
    write_denoised,
)

TEXT = [".mtx", ".mtx.gz", ".csv", ".tsv.gz"]


def save(adata, path, **options):
    (adata.write_zarr if path.suffix == ".zarr" else adata.write_h5ad)(path, **options)
    return path


def load(path):
    return (anndata.read_zarr if path.suffix == ".zarr" else anndata.read_h5ad)(path)


@pytest.mark.parametrize("genes", [None, [5, 0]], ids=["all", "some"])
@pytest.mark.parametrize(
    ("source", "target", "compat"),
    [
        (".h5ad", ".h5ad", "0.13"),
        (".h5ad", ".h5ad", "0.14"),
        (".h5ad", ".zarr", "0.13"),
        (".zarr", ".zarr", "0.13"),
    ],
)
def test_all_that_the_input_held_survives(
    tmp_path, adata, counts, denoising, source, target, compat, genes
):
    dataset = read_dataset(save(adata, tmp_path / f"in{source}", compat=compat))
    loadings = np.arange(14.0).reshape(7, 2)
    result = denoising(counts + 0.25, sd=True, obsm={"E": np.ones((12, 2))}, varm={"L": loadings})
    write_denoised(dataset, result, tmp_path / f"out{target}", genes=genes)
    out, kept = load(tmp_path / f"out{target}"), genes or slice(None)
    np.testing.assert_array_equal(out.layers["denoised"], counts[:, kept] + 0.25)
    np.testing.assert_array_equal(out.layers["denoised_sd"], 2 * counts[:, kept] + 0.5)
    np.testing.assert_array_equal(out.X.toarray(), adata.X[:, kept].toarray(), strict=True)
    np.testing.assert_array_equal(out.layers["logged"], adata.layers["logged"][:, kept])
    np.testing.assert_array_equal(out.varm["L"], loadings[kept])
    pd.testing.assert_frame_equal(out.obs, adata.obs)
    pd.testing.assert_frame_equal(out.var, adata.var.iloc[kept])
    assert out.uns == {"colours": {"a": "red"}, "mcvopt": {"params": result.settings}}
    assert (set(out.obsm), set(out.obsp), out.raw.shape) == (
        {"X_umap", "E"},
        {"distances"},
        (12, 7),
    )


def test_blocks_of_any_width_fill_several_stripes(tmp_path, denoising):
    values = np.random.default_rng(0).poisson(3, (70, 2100))
    write_denoised(as_dataset(values), denoising(values, width=61), tmp_path / "a.h5ad")
    np.testing.assert_array_equal(load(tmp_path / "a.h5ad").layers["denoised"], values)


def test_counts_from_a_wider_raw_fill_the_genes_of_x(tmp_path, adata, counts, denoising):
    dataset = read_dataset(save(adata[:, [4, 1]].copy(), tmp_path / "in.h5ad"), layer="raw")
    for genes, expected in [(None, [4, 1]), ([1], [1]), ([0, 1], [0, 1])]:
        write_denoised(dataset, denoising(counts), tmp_path / "out.h5ad", genes=genes)
        out = load(tmp_path / "out.h5ad")
        assert list(out.var_names) == list(adata.var_names[expected])
        np.testing.assert_array_equal(out.layers["denoised"], counts[:, expected])


def test_proteins_and_unrounded_values_of_a_table_survive(tmp_path, frame, denoising):
    frame = frame.astype(float).rename(columns={"Gg": "CD4|pAbO"})
    frame.iloc[0, 0] = 1.75
    frame.to_csv(tmp_path / "in.csv")
    dataset = read_dataset(tmp_path / "in.csv", round_counts=True)
    write_denoised(dataset, denoising(frame.to_numpy()), tmp_path / "out.h5ad")
    out = load(tmp_path / "out.h5ad")
    np.testing.assert_array_equal(
        sparse.hstack([out.X, out.obsm["antibody_capture"]]).toarray(), frame
    )


@pytest.mark.parametrize("suffix", TEXT)
def test_text_holds_the_exact_float32_values(tmp_path, frame, denoising, suffix):
    values = (frame.to_numpy() * np.random.default_rng(0).lognormal(0, 8, frame.shape)).astype("f4")
    write_denoised(
        as_dataset(frame), denoising(values, sd=True), tmp_path / f"a{suffix}", genes=[6, 2, 1]
    )
    for name, scale in [(f"a{suffix}", 1), (f"a.denoised_sd{suffix}", 2)]:
        if "mtx" in suffix:
            written = scipy.io.mmread(tmp_path / name, spmatrix=False).toarray()
            assert (tmp_path / "a.genes.txt").read_text().split() == ["Gg", "Cc", "Bb"]
        else:
            written = pd.read_csv(
                tmp_path / name, sep="," if "csv" in suffix else "\t", index_col=0
            )
            assert list(written.index) == list(frame.index)
        np.testing.assert_array_equal(np.asarray(written, "f4"), scale * values[:, [6, 2, 1]])


@pytest.mark.parametrize("suffix", [".h5ad", ".zarr", *TEXT])
def test_counts_and_awkward_names_round_trip(tmp_path, counts, suffix):
    names = ["=1+1", "@a", 'say "x"', "a,b", "é細", "-2", "'=b"]
    path = tmp_path / f"a{suffix}"
    write_counts(path, sparse.csr_array(counts[:7]), cell_names=names, gene_names=names)
    dataset = read_dataset(path)
    np.testing.assert_array_equal(dataset.counts.toarray(), counts[:7])
    assert dataset.cell_names == dataset.gene_names == names
    if suffix == ".csv":
        fields = [field for row in csv.reader(path.read_text().splitlines()) for field in row]
        assert not any(field.startswith(tuple("=+-@")) for field in fields)


def test_outputs_that_would_destroy_data_are_refused(tmp_path, adata, frame):
    dataset = read_dataset(save(adata, tmp_path / "in.h5ad"))
    (tmp_path / "soft.h5ad").symlink_to(tmp_path / "in.h5ad")
    (tmp_path / "hard.h5ad").hardlink_to(tmp_path / "in.h5ad")
    save(adata, tmp_path / "other.h5ad")
    frame.to_csv(tmp_path / "other.csv")
    (tmp_path / "photos.zarr" / "summer").mkdir(parents=True)
    causes = {
        "is the input": ["in.h5ad", "soft.h5ad", "hard.h5ad"],
        "did not write": ["other.h5ad", "other.csv", "photos.zarr"],
        "must end in": ["a.xlsx"],
        "does not exist": ["nowhere/a.csv"],
    }
    for cause, names in causes.items():
        for name in names:
            with pytest.raises(InputError, match=cause):
                check_output(tmp_path / name, dataset)
    with pytest.raises(InputError, match="inside"):
        check_output(
            tmp_path / "in.zarr" / "a.csv", read_dataset(save(adata, tmp_path / "in.zarr"))
        )


@pytest.mark.parametrize("suffix", [".h5ad", ".zarr", ".mtx", ".csv.gz"])
def test_an_earlier_output_is_replaced_only_by_a_finished_one(tmp_path, counts, denoising, suffix):
    def interrupted(genes):
        yield next(denoising(counts).blocks(genes))
        raise KeyboardInterrupt

    def contents():
        return {file: file.is_file() and file.read_bytes() for file in tmp_path.rglob("*")}

    dataset, path = as_dataset(counts), tmp_path / f"a{suffix}"
    write_denoised(dataset, denoising(counts), path)
    before = contents()
    with pytest.raises(KeyboardInterrupt):
        write_denoised(dataset, replace(denoising(counts), blocks=interrupted), path)
    assert contents() == before
    write_denoised(dataset, denoising(counts + 1), path)
    assert contents() != before


def test_too_little_disk_is_foreseen(tmp_path, counts, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=700)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(InputError, match=r"3 genes would fit.*--genes"):
        check_output(tmp_path / "a.csv", as_dataset(counts))
    check_output(tmp_path / "a.csv", as_dataset(counts), genes=np.arange(3))


def test_a_disk_that_fills_gives_a_message_and_leaves_nothing(tmp_path):
    script = """
import resource, sys, numpy as np
from mcvopt.denoised import Denoised
from mcvopt.errors import InputError
from mcvopt.io import as_dataset, write_denoised
blocks = lambda genes: [(slice(0, 900), {"denoised": np.ones((900, 900), "f4")})]
for limit in (3000, 1_000_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, 1_000_000))
    for name in ("a.h5ad", "a.zarr", "a.csv"):
        try:
            write_denoised(as_dataset(np.eye(900)), Denoised(("denoised",), blocks), name)
        except InputError as error:
            print(error)
"""
    run = subprocess.run(
        [sys.executable, "-B", "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert (run.returncode, run.stderr, run.stdout.count("disk is full")) == (0, "", 6)
    assert not list(tmp_path.iterdir())


def test_what_a_killed_writer_leaves_is_removed_by_the_next(tmp_path):
    script = """
import os, signal, sys
from mcvopt.io import atomic_path
with atomic_path(sys.argv[1]) as staged:
    staged.write_text("half")
    os.kill(os.getpid(), signal.SIGKILL)
"""
    path = tmp_path / "a.txt"
    assert subprocess.run([sys.executable, "-c", script, path], check=False).returncode == -9
    assert not path.exists()
    with atomic_path(path) as staged:
        staged.write_text("whole")
        with pytest.raises(InputError, match="Another process"), atomic_path(path):
            pass
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "whole")


def test_an_input_that_changed_since_reading_is_refused(tmp_path, adata, counts, denoising):
    dataset = read_dataset(save(adata, tmp_path / "in.h5ad"))
    save(adata[::-1].copy(), tmp_path / "in.h5ad")
    with pytest.raises(InputError, match="changed after it was read"):
        write_denoised(dataset, denoising(counts), tmp_path / "out.h5ad")


def test_keys_with_slashes_survive_renamed(tmp_path, adata, counts, denoising):
    adata.obs["CD4/CD8"], adata.layers["a/b"] = np.arange(12), counts
    dataset = read_dataset(save(adata, tmp_path / "in.h5ad", compat="0.14"), layer="a/b")
    write_denoised(dataset, denoising(counts), tmp_path / "out.h5ad")
    out = load(tmp_path / "out.h5ad")
    assert list(out.obs["CD4_CD8"]) == list(range(12))
    np.testing.assert_array_equal(out.layers["a_b"], counts)
