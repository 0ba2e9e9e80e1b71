"""One small real run, whose every name tries to be markup."""

import shutil
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import mcvopt
from mcvopt.api.dashboard import dashboard_server
from mcvopt.cli import app
from mcvopt.io import write_counts
from mcvopt.simulate import simulate


@dataclass(frozen=True)
class Sample:
    counts: Path
    db: Path
    cell_types: np.ndarray
    progress: str = ""
    name = '<a href="x">run</a> **bold** $x$ www.example.invalid'
    genes = ("<b>CD3</b>", "</script><img src=x onerror=alert(1)>", "%{x}&amp;$y$")
    batches = ("<i>one</i>", "[two](x)")


@pytest.fixture(scope="session")
def cli():
    def run(*arguments):
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)

    return run


@pytest.fixture(scope="session")
def sample(tmp_path_factory, cli):
    folder, drawn = tmp_path_factory.mktemp("run"), simulate("paper", n_cells=240, n_genes=100)
    counts, db = folder / "<img src=x> ![a](b) _c_.h5ad", folder / "run.db"
    write_counts(
        counts,
        drawn.counts,
        cell_names=[f"cell{index}" for index in range(240)],
        gene_names=[*Sample.genes, *(f"gene{index}" for index in range(97))],
        obs={"plate": np.repeat(Sample.batches, 120)},
    )
    options = "--methods", "pca,diffusion", "--trials", 6, "--splits", 2, "--batch", "plate"
    output = "--out", folder / "out.csv"
    ran = cli("tune", counts, "--db", db, "--name", Sample.name, *options, *output)
    return Sample(counts, db, drawn.cell_types, ran.stderr)


@pytest.fixture(scope="session")
def result(sample):
    return mcvopt.load_result(sample.db)


@pytest.fixture
def db_copy(sample, tmp_path):
    return Path(shutil.copy(sample.db, tmp_path))


@pytest.fixture(scope="session")
def small_counts():
    return simulate("paper", n_cells=80, n_genes=40).counts


@pytest.fixture(scope="session")
def serve():
    @contextmanager
    def serving(db):
        with dashboard_server(db, 0) as server:
            threading.Thread(target=server.serve_forever, args=(0.02,)).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}"
            finally:
                server.shutdown()

    return serving
