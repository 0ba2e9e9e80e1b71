"""What the two EBMF studies share: their input, their three scores and their saved steps."""

import argparse
import json
import multiprocessing
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import anndata
import numpy as np
from scipy import sparse

from mcvopt import ebmf
from mcvopt.counts import Counts, fingerprint
from mcvopt.denoisers.ebmf import FactorPrediction
from mcvopt.masking import MaskedScorer, MaskedSplit, log1p_error
from mcvopt.resources import n_threads
from mcvopt.scoring import Scorer
from mcvopt.splitting import Split

MIN_CELLS = 3

SCORES = {
    "log1p_error": "masked entries: MSE of log1p",
    "masked_loss": "masked entries: Poisson loss",
    "mcv_loss": "held-out molecules: Poisson loss",
}


def parser_for(description: str, name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("counts", type=Path, help=".h5ad with raw UMI counts in X")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results" / name)
    parser.add_argument("--seed", type=int, default=0)
    return parser


def read_counts(path: Path) -> sparse.csr_array:
    """The genes that are seen in enough cells."""
    counts = sparse.csr_array(anndata.read_h5ad(path).X, dtype=np.int32)
    return counts[:, (counts > 0).sum(axis=0) >= MIN_CELLS]


def steps_folder(out: Path, counts: sparse.csr_array, seed: int) -> Path:
    """Where finished steps are kept. Other counts or another seed get another folder."""
    folder = out / f"{fingerprint(counts.indptr, counts.indices, counts.data)}-seed{seed}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def run_steps(work: Callable[[Any], Any], steps: Iterable[Any], folder: Path) -> list[Any]:
    """Each step's result: read from `folder`, or else computed, a core a step, and saved."""
    paths = {step: folder / f"{step}.json" for step in steps}
    waiting = [step for step, path in paths.items() if not path.exists()]
    with ProcessPoolExecutor(n_threads(), multiprocessing.get_context("spawn")) as pool:
        try:
            for step, result in zip(waiting, pool.map(work, waiting), strict=True):
                partial = paths[step].with_suffix(".partial")
                partial.write_text(json.dumps(result))
                partial.replace(paths[step])
                print(f"finished {step}", flush=True)
        finally:
            pool.shutdown(cancel_futures=True)
    return [json.loads(path.read_text()) for path in paths.values()]


def start_model(split: Split, settings: ebmf.Settings, seed: int) -> ebmf.Model:
    missing = split.missing if isinstance(split, MaskedSplit) else None
    return ebmf.Model(split.train.matrix, settings, missing=missing, seed=seed)


def log1p_errors(
    counts: Counts,
    entries: tuple[np.ndarray, np.ndarray],
    fit: ebmf.Factorisation,
    ranks: list[int],
) -> list[float]:
    """The error at masked entries. One list of entries orders both truth and prediction."""
    held_out = counts.matrix[entries]
    return [
        log1p_error(predicted=fit.predict(*entries, n_factors=rank), held_out=held_out)
        for rank in ranks
    ]


def poisson_losses(split: Split, fit: ebmf.Factorisation, ranks: list[int]) -> list[float]:
    """Millinats per held-out molecule, as the tuner scores: calibrated, at the best shrinkage."""
    train = split.train
    scorer = (MaskedScorer if isinstance(split, MaskedSplit) else Scorer)(
        split=split,
        groups=np.zeros(train.n_cells, int),
        n_groups=1,
        genes=np.arange(train.n_genes),
        weights=np.ones(train.n_genes),
    )
    scores = scorer.score(FactorPrediction(train, [(fit, rank) for rank in ranks]))
    return (1000 * scores.loss[:, :, 0].min(axis=1) / scores.molecules[0]).tolist()
