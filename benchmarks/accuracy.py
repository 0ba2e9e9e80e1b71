"""Gain of a run's methods on molecules that were set aside before it started.

    python benchmarks/accuracy.py HOLDOUT.py COUNTS.h5ad... [-- options for `mcvopt tune`]

HOLDOUT.py is an independent scorer with the actions `split COUNTS TRAIN` and
`score COUNTS DENOISED`.
"""

import json
import sys
import tempfile
from pathlib import Path

from measure import mcvopt, run


def main(scorer: str, paths: list[str], options: list[str]) -> None:
    for path in paths:
        with tempfile.TemporaryDirectory() as folder:
            train, db, out = (Path(folder, name) for name in ("train.h5ad", "run.db", "out.h5ad"))
            run(sys.executable, scorer, "split", path, train)
            tuned = mcvopt("tune", train, "--db", db, "--out", out, "--quiet", *options)
            result = json.loads(mcvopt("best", db, "--json").output)
            print(f"{Path(path).stem}: {result['winner']} wins, {tuned}", flush=True)
            searched = [name for name, method in result["methods"].items() if method["params"]]
            for name in sorted(searched, key=lambda name: name != result["winner"]):
                if name != result["winner"]:
                    mcvopt("denoise", train, "--db", db, "--out", out, "--method", name, "--quiet")
                gain = run(sys.executable, scorer, "score", path, out).output.strip()
                method = result["methods"][name]
                reported = f"{method['gain']:.1f} ± {method['gain_se']:.1f}"
                print(f"  {name}: {gain} (reported {reported})", flush=True)


if __name__ == "__main__":
    arguments = sys.argv[1:]
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    main(arguments[0], arguments[1:cut], arguments[cut + 1 :])
