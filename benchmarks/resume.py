"""Seconds from the command to new work, when a run of 2,000 trials is resumed.

    python benchmarks/resume.py [--trials 2000]

To save time the stored trials are copies of real ones, moved to random points. The clock includes
Python's start, the imports and reading the counts, and stops when the first fit begins. The exit
status is 1 above five seconds.
"""

import argparse
import copy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import optuna

MOST_SECONDS = 5
MCVOPT = [sys.executable, "-m", "mcvopt"]
UNTIL_THE_FIRST_FIT = """
import os, time
from mcvopt.cli import main
from mcvopt.denoisers.diffusion import Diffusion
Diffusion.fit = lambda *_: print(time.time(), time.process_time(), flush=True) or os._exit(0)
main()
"""


def fill(database: Path, n_trials: int) -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    url = f"sqlite:///{database}"
    study = optuna.load_study(study_name=optuna.get_all_study_names(url)[0], storage=url)
    real, points = study.trials, optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    for number in range(len(real), n_trials):
        trial = copy.deepcopy(real[number % len(real)])
        drawn = points.ask(trial.distributions).params
        trial.params = drawn | {"steps": trial.params["steps"], "stay": trial.params["stay"]}
        study.add_trial(trial)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=2000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        counts, database = Path(folder, "counts.h5ad"), Path(folder, "run.db")
        tune = ["tune", counts, "--db", database, "--methods", "diffusion", "--quiet", "--trials"]
        for command in (["simulate", "--out", counts], [*tune, "5"]):
            subprocess.run([*MCVOPT, *command], check=True, stdout=subprocess.DEVNULL)
        fill(database, args.trials)
        started = time.time()
        resumed = [sys.executable, "-c", UNTIL_THE_FIRST_FIT, *tune, str(args.trials + 1)]
        stopped, cpu_seconds = map(float, subprocess.check_output(resumed).split())
    seconds = stopped - started
    print(f"{args.trials:,} trials: new work after {seconds:.1f} s ({cpu_seconds:.1f} CPU s)")
    return int(seconds > MOST_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
