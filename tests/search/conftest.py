"""What the tests of storage, faults and workers share: one tiny run, made in several ways."""

import subprocess
import sys

import pytest

import mcvopt
from mcvopt.io import write_counts
from mcvopt.simulate import simulate

SETTINGS = {"methods": "pca,diffusion", "trials": 7, "splits": 2}


class TinyRun:
    """Tunes the same counts here or through the command line."""

    def __init__(self, folder):
        self.counts = simulate(n_cells=200, n_genes=80).counts
        self.path = folder / "counts.h5ad"
        cells, genes = ([f"n{index}" for index in range(n)] for n in self.counts.shape)
        write_counts(self.path, self.counts, cell_names=cells, gene_names=genes)
        self.uninterrupted = self.tune()

    def tune(self, storage=None, **options):
        return mcvopt.tune(self.counts, storage=storage, quiet=True, **SETTINGS | options)

    def start(self, db, *arguments, prelude=""):
        """`mcvopt tune` in a process group of its own, after running the code in `prelude`."""
        script = (
            "import os, signal, sys\n"
            "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
            f"{prelude}\n"
            "from mcvopt.cli import main; main()"
        )
        flags = [f"--{key}={value}" for key, value in SETTINGS.items()]
        return subprocess.Popen(
            [sys.executable, "-c", script, "tune", self.path, f"--db={db}", *flags, *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
        )

    @staticmethod
    def outcome(result):
        """All that must not depend on interruptions."""
        trials = {
            method: [(t.number, t.state, t.params, t.value, t.intermediate_values) for t in found]
            for method, found in result.trials.items()
        }
        return result.winner, trials, {name: m.loss for name, m in result.methods.items()}

    def is_uninterrupted(self, result):
        return self.outcome(result) == self.outcome(self.uninterrupted)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return TinyRun(tmp_path_factory.mktemp("tiny"))
