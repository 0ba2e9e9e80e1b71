import gzip
import json
import shutil
import subprocess
import sys

import anndata
import h5py
import numpy as np
import pytest
import scipy.io
from scipy import sparse

from mcvopt.errors import InputError
from mcvopt.io import inspect_file, read_dataset, read_matrix, resolve_genes, write_denoised

GENES = "Gene Expression"


def write_10x_folder(folder, frame, types=None, prefix="", gz=".gz"):
    folder.mkdir(parents=True, exist_ok=True)
    opener = gzip.open if gz else open
    with opener(folder / f"{prefix}matrix.mtx{gz}", "wb") as file:
        scipy.io.mmwrite(file, sparse.coo_array(frame.to_numpy().T))
    kinds = zip(frame.columns, types or [GENES] * frame.shape[1], strict=True)
    with opener(folder / f"{prefix}features.tsv{gz}", "wt") as file:
        file.writelines(f"ID{name}\t{name}\t{kind}\n" for name, kind in kinds)
    (folder / f"{prefix}barcodes.tsv").write_text("\n".join(frame.index))
    return folder


def write_10x_h5(path, frame, types=None, genomes=None):
    matrix = sparse.csr_array(frame.to_numpy())
    with h5py.File(path, "w") as file:
        for key in genomes or ["matrix"]:
            group = file.create_group(key)
            group.update(data=matrix.data, indices=matrix.indices.astype(int), indptr=matrix.indptr)
            group.update(shape=frame.shape[::-1], barcodes=np.array(frame.index, "S"))
            names = np.array(frame.columns, "S")
            if genomes:
                group.update(genes=names, gene_names=names)
            else:
                kinds = np.array(types or [GENES] * names.size, "S")
                group.create_group("features").update(id=names, name=names, feature_type=kinds)
    return path


def write_loom(path, frame):
    with h5py.File(path, "w") as file:
        file["matrix"] = frame.to_numpy(np.float32).T
        file["layers/halved"] = frame.to_numpy().T / 2
        file["col_attrs/CellID"] = np.array(frame.index, "S")
        file["row_attrs/Gene"] = np.array(frame.columns, "S")
    return path


def write_kallisto(folder, frame):
    folder.mkdir()
    scipy.io.mmwrite(folder / "cells_x_genes.mtx", sparse.coo_array(frame.to_numpy(float)))
    (folder / "cells_x_genes.barcodes.txt").write_text("\n".join(frame.index))
    (folder / "cells_x_genes.genes.txt").write_text("\n".join(frame.columns))
    return folder


def write_anndata(path, frame, convert=np.asarray, **options):
    data = anndata.AnnData(convert(frame.to_numpy()))
    data.obs_names, data.var_names = frame.index, frame.columns
    (data.write_zarr if path.suffix == ".zarr" else data.write_h5ad)(path, **options)
    return path


def write_archive(path, frame, kind):
    write_10x_folder(path / "filtered_gene_bc_matrices" / "hg19", frame)
    return shutil.make_archive(path, kind, path)


def write_run(path, frame):
    write_10x_folder(path / "outs" / "raw_feature_bc_matrix", frame + 1)
    write_10x_folder(path / "outs" / "filtered_feature_bc_matrix", frame)
    return path


WRITERS = {
    "dense.h5ad": write_anndata,
    "csr.h5ad": lambda p, f: write_anndata(p, f.astype("f4"), sparse.csr_array),
    "csc.h5ad": lambda p, f: write_anndata(p, f.astype("u2"), sparse.csc_matrix),
    "numbered.h5ad": lambda p, f: write_anndata(p, f, compat="0.14"),
    "a 100%? {é}.zarr": lambda p, f: write_anndata(p, f, sparse.csr_array),
    "v3.h5": write_10x_h5,
    "v2.h5": lambda p, f: write_10x_h5(p, f, genomes=["hg19"]),
    "10x": write_10x_folder,
    "geo": lambda p, f: write_10x_folder(p, f, prefix="GSM1_a_", gz=""),
    "run": write_run,
    "tar": lambda p, f: write_archive(p, f, "gztar"),
    "zip": lambda p, f: write_archive(p, f, "zip"),
    "kallisto": write_kallisto,
    "a.loom": write_loom,
    "a.csv.gz": lambda p, f: f.T.to_csv(p) or p,
}


@pytest.mark.parametrize("n_cells", [12, 7], ids=["oblong", "square"])
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_identical_arrays(tmp_path, frame, name, n_cells):
    frame = frame[:n_cells]
    dataset = read_dataset(WRITERS[name](tmp_path / name, frame))
    expected = sparse.csr_array(frame.to_numpy(np.int32))
    for part in ("data", "indices", "indptr"):
        assert getattr(dataset.counts, part).tobytes() == getattr(expected, part).tobytes()
    assert dataset.cell_names == list(frame.index)
    assert dataset.gene_names == list(frame.columns)


def test_reading_h5ad_imports_no_heavy_library(tmp_path, adata):
    adata.write_h5ad(tmp_path / "a.h5ad")
    script = (
        "import sys, mcvopt.io as io; io.read_dataset(sys.argv[1], batch='donor');"
        "assert not {'anndata', 'pandas', 'zarr', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.h5ad"], check=True)


@pytest.mark.parametrize("compat", ["0.13", "0.14"])
def test_layers_and_columns_are_found_by_name(tmp_path, adata, counts, compat):
    path = tmp_path / "a.h5ad"
    adata.layers["umis"], adata.X = adata.X, adata.layers["logged"]
    adata.write_h5ad(path, compat=compat)
    dataset = read_dataset(path, layer="umis", batch="obs.donor", mask="chosen")
    np.testing.assert_array_equal(dataset.counts.toarray(), counts)
    assert list(dataset.batches) == list(adata.obs["donor"])
    assert list(dataset.gene_mask) == list(adata.var["chosen"])
    with pytest.raises(InputError, match=r"normalised.*counts: --layer raw, --layer umis\."):
        read_dataset(path)
    with pytest.raises(InputError, match=r"no layer 'umi'.*--layer umis"):
        read_dataset(path, layer="umi")
    with pytest.raises(InputError, match=r"no 'Donor'.*'donor'"):
        read_dataset(path, layer="raw", batch="Donor")


@pytest.mark.parametrize("write", [write_10x_folder, write_10x_h5])
def test_only_gene_expression_is_read(tmp_path, frame, counts, write):
    dataset = read_dataset(write(tmp_path / "a", frame, [GENES] * 5 + ["Antibody Capture"] * 2))
    np.testing.assert_array_equal(dataset.counts.toarray(), counts[:, :5])
    assert "2 Antibody Capture" in dataset.notes[0]
    with pytest.raises(InputError, match="no Gene Expression features, only 'Peaks'"):
        read_dataset(write(tmp_path / "b", frame, ["Peaks"] * 7))


def test_several_genomes_or_samples_need_a_choice(tmp_path, frame):
    path = write_10x_h5(tmp_path / "a.h5", frame, genomes=["hg19", "mm10"])
    for genome in ("hg19", "mm10"):
        write_10x_folder(tmp_path / "run" / genome, frame)
    for source in (path, tmp_path / "run"):
        with pytest.raises(InputError, match=r"hg19.*mm10") as caught:
            read_dataset(source)
        assert "--genome" in str(caught.value)
        assert read_dataset(source, genome="mm10").counts.shape == frame.shape


def test_a_matrix_without_names_needs_its_orientation(tmp_path, counts):
    scipy.io.mmwrite(tmp_path / "a.mtx", counts.T - 0.5)
    with pytest.raises(InputError, match="--cells-in"):
        read_matrix(tmp_path / "a.mtx")
    matrix, _, _ = read_matrix(tmp_path / "a.mtx", cells_in="columns")
    np.testing.assert_array_equal(matrix.toarray(), counts - 0.5)


def test_names_that_do_not_fit_the_matrix_are_refused(tmp_path, frame):
    folder = write_10x_folder(tmp_path / "a", frame)
    (folder / "barcodes.tsv").write_text("A\nB\n")
    with pytest.raises(InputError, match=r"barcodes\.tsv has 2 lines"):
        read_dataset(folder)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("3 2 2\n1 1 1\n", "cut short"),
        ("3 2 1\n4 1 1\n", "damaged"),
        ("3 2 2\n1 1 1.5\n2 2 1\n", "fractional"),
        ("3 2 2\n1 1 2000000000\n1 1 2000000000\n", "too large"),
        ("3000000000 2 1\n1 1 1\n", "limit"),
        ("90000 90000 900000000\n1 1 1\n", "claims"),
    ],
)
def test_faulty_matrix_market_is_refused(tmp_path, body, cause):
    (tmp_path / "a.mtx").write_text("%%MatrixMarket matrix coordinate integer general\n" + body)
    with pytest.raises(InputError, match=cause):
        read_dataset(tmp_path / "a.mtx", cells_in="rows")


@pytest.mark.parametrize("name", ["csr.h5ad", "v3.h5", "a.loom", "a.csv.gz"])
def test_a_file_cut_short_is_refused(tmp_path, frame, name):
    path = WRITERS[name](tmp_path / name, frame)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="cut short"):
        read_dataset(path)


def test_impossible_hdf5_contents_are_refused(tmp_path, adata):
    path = tmp_path / "a.h5ad"
    adata.write_h5ad(path)
    with h5py.File(path, "r+") as file:
        file["X/indices"][0] = 1000
        file["layers"].create_dataset("hollow", (1_000_000, 30_000), "f4", chunks=True)
        file["raw/X"].attrs["shape"] = (10**12, 7)
    for layer, cause in [(None, "damaged"), ("hollow", "claims 120.0 GB"), ("raw", "limit")]:
        with pytest.raises(InputError, match=cause):
            read_dataset(path, layer=layer)


def test_a_loom_keeps_its_layers_in_the_output(tmp_path, frame, counts, denoising):
    path = write_loom(tmp_path / "a.loom", frame)
    dataset = read_dataset(path, layer="halved", round_counts=True)
    write_denoised(dataset, denoising(counts), tmp_path / "out.h5ad")
    out = anndata.read_h5ad(tmp_path / "out.h5ad")
    np.testing.assert_array_equal(out.X.toarray(), counts)
    np.testing.assert_array_equal(out.layers["halved"].toarray(), counts / 2)


def test_inspect_describes_unsuitable_counts(tmp_path, frame):
    report = json.loads(json.dumps(inspect_file(write_loom(tmp_path / "a.loom", frame[:1]))))
    assert (report["cells"], report["genes"], report["molecules"]) == (
        1,
        7,
        frame[:1].sum(axis=None),
    )
    assert not report["suitable"]
    assert "one cell" in report["problem"]


def test_genes_are_resolved_from_lists_text_and_files(tmp_path, frame):
    frame.columns = ["Aa", "Bb", "Aa", "Aa-1", "CD3E", "a,b", "Gg"]
    dataset = read_dataset(write_10x_folder(tmp_path / "a", frame))
    (tmp_path / "genes.txt").write_text("\ufeffCD3E\r\n\r\nAa\r\n")
    for genes in (["CD3E", "Aa"], "CD3E, Aa,CD3E", "IDCD3E,Aa", str(tmp_path / "genes.txt")):
        assert list(resolve_genes(dataset, genes)) == [4, 0]
    assert list(resolve_genes(dataset, ["a,b", "Aa-1", "Aa-2"])) == [5, 3, 2]
    with pytest.raises(InputError, match=r"no gene 'Cd3e'.*mean 'CD3E'"):
        resolve_genes(dataset, "Cd3e")


def test_real_files_are_read_or_refused_for_their_cause(real_data):
    causes = {
        "multiple_genomes": r"--genome.*another_genome.*hg19_chr21",
        "ATAC": "no Gene Expression",
        "v0.5.0": "negative.*No other matrix",
        "v0.11.4": "no X and no layers",
        "scvelo": "normalised.*No other matrix",
        "loompy": "no molecules",
        "magic": "square roots",
    }
    for case in json.loads((real_data / "formats" / "expected.json").read_text()):
        path = real_data / "formats" / case["path"]
        if "djvdj" in case["path"]:  # Its matrix.mtx.gz is plain text, which is read all the same.
            case = {"cells": 269, "genes": 1000, "molecules": 16157}
        if "refuse" in case:
            with pytest.raises(
                InputError, match=next(v for k, v in causes.items() if k in path.name)
            ):
                inspect_file(path)
        else:
            report = inspect_file(path)
            assert all(report[key] == case[key] for key in ("cells", "genes", "molecules")), path
