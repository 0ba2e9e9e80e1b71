"""Write the database of format 1, its counts and its answer, beside this script.

    python tests/data/make_format_1.py

They stand for the files that users hold. If a change breaks them, fix the change or add a format.
"""

import json
from pathlib import Path

from scipy import sparse

import mcvopt
from mcvopt.simulate import simulate

STEM = Path(__file__).with_name("format-1")

if __name__ == "__main__":
    counts = simulate(n_cells=150, n_genes=60).counts
    sparse.save_npz(STEM.with_suffix(".npz"), counts)
    database = STEM.with_suffix(".db")
    database.unlink(missing_ok=True)
    result = mcvopt.tune(counts, storage=database, methods="pca,diffusion", trials=3, splits=2)
    methods = {
        name: {"params": method.params, "loss": method.loss, "n_trials": method.n_trials}
        for name, method in result.methods.items()
    }
    answer = json.dumps({"winner": result.winner, "methods": methods}, indent=2)
    STEM.with_suffix(".json").write_text(f"{answer}\n")
