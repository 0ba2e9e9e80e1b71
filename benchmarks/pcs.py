"""Time `mcvopt.pcs` against `scself.mcv` for the same 50 ranks, and the whole command.

    uv venv peer && uv pip install -p peer scself==0.5.1 'numba>=0.68' sparse-dot-mkl mkl
    python benchmarks/pcs.py pbmc3k.h5ad --peer-python peer/bin/python

Both get the genes seen in 10 cells and one split, in a process of their own, after a warm-up call;
the best of the repeats counts. The exit status is 1 if a target is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

MIN_SPEEDUP, MAX_COMMAND_SECONDS = 2, 6
# scself scores rank 0 first, and by default takes log1p of all genes at the median depth.
CALLS = {
    "scself.mcv": "int(scself.mcv(counts, n=1, n_pcs=50, silent=True)[0].argmin())",
    "mcvopt.pcs, defaults": "mcvopt.pcs(counts, max_comps=50, splits=1).n_comps",
    "mcvopt.pcs, as scself": "mcvopt.pcs(counts, max_comps=50, splits=1, n_top_genes=0, "
    "target_sum=None, scale=False).n_comps",
}
TIMER = """
import json, sys, time
import anndata, numpy, scipy.sparse, {package}
counts = scipy.sparse.csr_matrix(anndata.read_h5ad(sys.argv[1]).X).astype(numpy.int32)
counts = counts[:, counts.getnnz(axis=0) >= 10]
runs = []
for _ in range(1 + int(sys.argv[2])):
    wall, cpu = time.perf_counter(), time.process_time()
    rank = {call}
    runs.append((time.perf_counter() - wall, time.process_time() - cpu, rank))
print(json.dumps(min(runs[1:])))
"""


def time_call(python: Path, name: str, path: str, repeats: int) -> tuple[float, float, int]:
    """Wall seconds, CPU seconds and the rank chosen."""
    script = TIMER.format(package=name.partition(".")[0], call=CALLS[name])
    mkl = next(python.parent.parent.glob("lib/libmkl_rt.so*"), "")
    done = subprocess.run(
        [python, "-c", script, path, str(repeats)],
        env={"MKL_RT": str(mkl)} | os.environ,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{name} failed:\n{done.stderr}")
    return tuple(json.loads(done.stdout.splitlines()[-1]))


def time_command(path: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "mcvopt", "pcs", path], check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("counts", help=".h5ad with raw counts in X")
    parser.add_argument("--peer-python", type=Path, required=True, help="a Python with scself")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    peer, *ours = CALLS
    times = {peer: time_call(args.peer_python.absolute(), peer, args.counts, args.repeats)}
    for name in ours:
        times[name] = time_call(Path(sys.executable), name, args.counts, args.repeats)
    print(f"{'':22}{'wall s':>8}{'CPU s':>8}{'rank':>6}{'wall ratio':>12}{'CPU ratio':>11}")
    for name, (wall, cpu, rank) in times.items():
        ratios = times[peer][0] / wall, times[peer][1] / cpu
        print(f"{name:22}{wall:8.2f}{cpu:8.2f}{rank:6}{ratios[0]:12.1f}{ratios[1]:11.1f}")
    command = min(time_command(args.counts) for _ in range(args.repeats))
    print(f"The whole command: {command:.1f} s")
    slowest = max(times[name][0] for name in ours)
    return int(times[peer][0] / slowest < MIN_SPEEDUP or command > MAX_COMMAND_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
