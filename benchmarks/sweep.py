"""The paper's sweep as a whole command, against a dense implementation at ten splits.

    python benchmarks/sweep.py DENSE.py COUNTS.h5ad [--dense-splits 10] [--table TABLE.json]

DENSE.py prints JSON with its `seconds`, the `null` loss, and mean losses of `pca` from rank 1 and
`diffusion` from step 0. It is slow, so with --table its output is kept and used again. With fewer
--dense-splits its time is scaled to ten, and regret is judged on that noisier table.
The exit status is 1 if a target is missed.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from measure import mcvopt, run

CONFIG = Path(__file__).parents[1] / "studies" / "paper_sweep.toml"
MOST_REGRET = 0.01


def dense_table(script: str, counts: str, n_splits: int, kept: Path | None) -> dict:
    if kept and kept.exists():
        return json.loads(kept.read_text())
    output = run(sys.executable, script, counts, "--splits", n_splits).output
    if kept:
        kept.write_text(output)
    return json.loads(output)


def sweep(counts: str, table: dict, *options: object) -> tuple[float, float]:
    """Seconds with a new database, and the regret of the worst choice, the winner's included."""
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder, "run.db")
        timed = mcvopt("tune", counts, "--config", CONFIG, "--db", db, "--quiet", *options)
        result = json.loads(mcvopt("best", db, "--json").output)
    chosen = {
        "pca": table["pca"][result["methods"]["pca"]["params"]["n_components"] - 1],
        "diffusion": table["diffusion"][result["methods"]["diffusion"]["params"]["steps"]],
    }
    pairs = [(loss, min(table[name])) for name, loss in chosen.items()]
    pairs.append((chosen[result["winner"]], min(best for _, best in pairs)))
    return timed.seconds, max((loss - best) / (table["null"] - best) for loss, best in pairs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dense")
    parser.add_argument("counts")
    parser.add_argument("--dense-splits", type=int, default=10)
    parser.add_argument("--table", type=Path)
    args = parser.parse_args()
    table, missed = dense_table(args.dense, args.counts, args.dense_splits, args.table), False
    dense_seconds = table["seconds"] * 10 / table["n_splits"]
    print(f"dense: {table['seconds']:.0f} s for {table['n_splits']} splits")
    for label, options, target in (("adaptive", (), 100), ("ten splits", ("--splits", 10), 25)):
        runs = [sweep(args.counts, table, "--seed", seed, *options) for seed in range(3)]
        seconds, regret = statistics.median(s for s, _ in runs), max(r for _, r in runs)
        ratio = dense_seconds / seconds
        print(
            f"{label}: {seconds:.1f} s, {ratio:.0f} times faster (target {target}), {regret=:.2%}"
        )
        missed |= ratio < target or regret > MOST_REGRET
    sys.exit(missed)
