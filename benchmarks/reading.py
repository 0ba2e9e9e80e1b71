"""Time reading against scanpy, and writing against a plain write of as many bytes.

    python benchmarks/reading.py COUNTS.h5ad [--table-cells 500] [--repeats 3]

The counts are saved in each format in a temporary folder. Each figure is the best of the repeats,
with the libraries already imported. mcvopt's times include checking every value.
"""

import argparse
import gzip
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata
import h5py
import numpy as np
import scanpy
import scipy.io

from mcvopt.denoised import Denoised
from mcvopt.io import read_dataset, write_denoised


def best_time(job, repeats):
    """The least wall seconds and the least CPU seconds that a job takes."""
    times = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        job()
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    return np.min(times, axis=0)


def report(job, ours, theirs):
    wall, cpu = theirs / ours
    print(f"{job:24} {ours[0]:8.3f} s {theirs[0]:8.3f} s {wall:7.2f}× {cpu:7.2f}×")


def save_formats(adata, folder, table_cells):
    """Save the counts as pipelines do, and give each path with scanpy's reader for it."""
    matrix = adata.X.tocsr().astype(np.int32)
    cells, genes = np.array(adata.obs_names, "S"), np.array(adata.var_names, "S")
    adata.write_h5ad(folder / "plain.h5ad")
    adata.write_h5ad(folder / "gzip.h5ad", compression="gzip")
    adata.write_zarr(folder / "counts.zarr")
    adata[:table_cells].to_df().astype(int).to_csv(folder / "table.csv")
    with h5py.File(folder / "cellranger.h5", "w") as file:
        arrays = {
            "data": matrix.data,
            "indices": matrix.indices.astype(np.int64),
            "indptr": matrix.indptr,
            "shape": matrix.shape[::-1],
            "barcodes": cells,
            "features/id": genes,
            "features/name": genes,
            "features/genome": np.full(genes.size, b"GRCh38"),
            "features/feature_type": np.full(genes.size, b"Gene Expression"),
        }
        for key, values in arrays.items():
            file.create_dataset(f"matrix/{key}", data=values, compression="gzip", shuffle=True)
    run = folder / "cellranger"
    run.mkdir()
    with gzip.open(run / "matrix.mtx.gz", "wb", compresslevel=4) as file:
        scipy.io.mmwrite(file, matrix.T)
    (run / "barcodes.tsv.gz").write_bytes(gzip.compress(b"\n".join(cells)))
    features = b"".join(b"%b\t%b\tGene Expression\n" % (gene, gene) for gene in genes)
    (run / "features.tsv.gz").write_bytes(gzip.compress(features))
    return {
        "plain.h5ad": anndata.read_h5ad,
        "gzip.h5ad": anndata.read_h5ad,
        "counts.zarr": anndata.read_zarr,
        "cellranger.h5": scanpy.io.read_10x_h5,
        "cellranger": scanpy.io.read_10x_mtx,
        "table.csv": anndata.io.read_csv,
    }


def time_writing(path, folder, repeats):
    dataset = read_dataset(path)
    block = np.random.default_rng(0).random((dataset.counts.shape[0], 64), np.float32)

    def blocks(genes):
        for start in range(0, genes.size, 64):
            yield slice(start, start + 64), {"denoised": block[:, : genes.size - start]}

    def write_plainly():
        with (folder / "plain").open("wb") as file:
            for _, layers in blocks(np.arange(dataset.counts.shape[1])):
                file.write(layers["denoised"].tobytes())

    floor = best_time(write_plainly, repeats)
    for name in ("out.h5ad", "out.zarr"):
        job = partial(write_denoised, dataset, Denoised(("denoised",), blocks), folder / name)
        report(f"write {name}", best_time(job, repeats), floor)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("counts", type=Path)
    parser.add_argument("--table-cells", type=int, default=500)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print(f"{'':24} {'mcvopt':>10} {'peer':>10} {'wall':>8} {'CPU':>8}  (peer / mcvopt)")
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        readers = save_formats(anndata.read_h5ad(args.counts), folder, args.table_cells)
        for name, peer in readers.items():
            ours = best_time(partial(read_dataset, folder / name), args.repeats)
            report(f"read {name}", ours, best_time(partial(peer, folder / name), args.repeats))
        time_writing(args.counts, folder, args.repeats)


if __name__ == "__main__":
    main()
