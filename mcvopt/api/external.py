"""Splitting counts for other tools and for inference, and scoring what a tool returns."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from mcvopt.api.inputs import Seed, describe_counts, modelled_part, quiet_optuna, resolve_seed
from mcvopt.api.result import Result
from mcvopt.counts import Counts
from mcvopt.denoisers.base import Input
from mcvopt.denoisers.dense import DensePrediction, occupied, plain_matrix
from mcvopt.errors import DenoiserError, InputError
from mcvopt.io import Dataset, as_dataset, check_suitable, write_counts
from mcvopt.io.returned import exchange_names, read_returned
from mcvopt.prediction import Prediction
from mcvopt.report.annotations import Annotator
from mcvopt.search import external
from mcvopt.search.budget import check_dense
from mcvopt.search.config import load_config
from mcvopt.search.own import check_method_name
from mcvopt.search.problem import Problem
from mcvopt.search.result import read_result
from mcvopt.search.runs import Run
from mcvopt.search.storage import Location, open_storage
from mcvopt.splitting import split_molecules

if TYPE_CHECKING:
    from anndata import AnnData

FORMATS = ("mtx", "csv", "h5ad")


def split(
    adata: Any,
    *,
    train_fraction: float = 0.5,
    use: Any = None,
    rng: Seed = None,
    capture_efficiency: float = 0.0,
    round_counts: bool = False,
    allow_reads: bool = False,
) -> tuple[AnnData, AnnData]:
    """Split the molecules into two views of the same cells, with independent sampling noise.

    Cluster or order the cells on one and test on the other, so that the test does not reuse the
    noise that shaped the clusters. Real differences between cells remain in both, and the split
    does not replace biological replicates.

    Parameters
    ----------
    adata, use, rng, round_counts, allow_reads
        As in `mcvopt.tune`.
    train_fraction
        Each molecule's chance of going to the first view.
    capture_efficiency
        The share of each cell's molecules that the counts hold, if it is known to be high. The
        views then overlap as two real samples would. Otherwise they add up to the counts.

    Returns
    -------
    The training and the validation AnnData, with int32 counts in ``X`` and copies of ``obs`` and
    ``var``. Layers, embeddings, graphs and ``raw`` come from the unsplit counts and are left out.
    """
    import pandas as pd
    from anndata import AnnData

    config = load_config(
        train_fraction=train_fraction, capture_efficiency=capture_efficiency, seed=resolve_seed(rng)
    )
    dataset = as_dataset(adata, use=use, round_counts=round_counts)
    check_suitable(dataset, allow_reads=allow_reads)
    halves = split_molecules(
        Counts(dataset.counts),
        config.seed,
        train_fraction=config.train_fraction,
        capture_efficiency=config.capture_efficiency,
    )
    if isinstance(adata, AnnData):
        obs, var = adata.obs, adata.var
    else:
        obs, var = (pd.DataFrame(index=n) for n in (dataset.cell_names, dataset.gene_names))

    def view(matrix: sparse.csc_array) -> AnnData:
        counts = matrix.tocsr()
        counts.eliminate_zeros()
        return AnnData(counts, obs=obs.copy(), var=var.copy())

    return view(halves.train.matrix), view(halves.validation)


class Exchange:
    """The training matrices of a run's selection, and the way back into that selection."""

    def __init__(self, dataset: Dataset, result: Result) -> None:
        if not result.selected:
            raise InputError("the run has no selection yet. Finish it with `mcvopt tune` first.")
        self.result, self.inputs = result, dataset.source.paths
        self.problem = problem = Problem(modelled_part(dataset), result.protocol)
        current = Run(result.run.name, problem.identity, describe_counts(dataset))
        current.check(vars(result.run), "Give the counts that were tuned on.")
        if problem.masks:
            raise InputError(
                "the run holds out entries, which an outside tool would take for zeros. Tune "
                "another run that holds out molecules."
            )
        check_dense("An outside tool", problem.counts.shape, None)
        self.cells = np.array(exchange_names(dataset.cell_names), object)[problem.cells]
        self.genes = np.array(exchange_names(dataset.gene_names), object)[problem.genes]

    def write(self, folder: Path, file_format: str) -> list[Path]:
        """Write each training matrix into a folder, with cells in rows."""
        if file_format not in FORMATS:
            raise InputError(f"--format is {file_format!r}; expected {', '.join(FORMATS)}.")
        paths = [folder / f"train-{number}.{file_format}" for number in self.numbers()]
        if any(p.exists() and p.samefile(read) for p in paths for read in self.inputs):
            raise InputError(f"{folder} holds the input under a training matrix's name. Move it.")
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the folder {folder}: {error.strerror}.") from None
        for path, (data, rows) in zip(paths, external.training_sets(self.problem), strict=True):
            cells, genes = occupied(data.counts)
            write_counts(
                path,
                plain_matrix(data.counts, np.int32),
                cell_names=self.cells[rows[cells]].tolist(),
                gene_names=self.genes[genes].tolist(),
            )
        return paths

    def numbers(self) -> list[str]:
        """The matrices' numbers, padded so that a shell lists their files in order."""
        total = external.n_training_sets(self.problem)
        return [str(number).zfill(len(str(total))) for number in range(1, total + 1)]

    def score(
        self,
        location: Location,
        name: str,
        paths: Sequence[Path],
        *,
        layer: str | None = None,
        cells_in: str | None = None,
        check_leaks: bool = True,
    ) -> Result:
        """Enter a tool's outputs, one for each training matrix in order, under a method's name."""
        check_method_name(name)
        known = self.result.methods.get(name)
        if not known.is_outside if known else name in self.result.trials:
            raise InputError(f"the run already has a method {name!r}. Choose another name.")
        if len(paths) != len(self.numbers()):
            raise InputError(
                f"found {len(paths)} output(s); expected {len(self.numbers())}, one for each "
                "training matrix that `mcvopt split` writes, in order."
            )

        def read(number: int, data: Input, rows: np.ndarray) -> Prediction:
            path, (cells, genes) = paths[number], occupied(data.counts)
            names = self.cells[rows[cells]].tolist(), self.genes[genes].tolist()
            values, places = read_returned(path, *names, layer=layer, cells_in=cells_in)
            try:
                prediction = DensePrediction(values, data.counts, cells, genes[places])
            except DenoiserError as error:
                raise InputError(f"in {path.name}, {error}.") from None
            whole = self.problem.counts.of_cells(rows)
            if check_leaks and not external.follows(prediction, data.counts, whole, genes[places]):
                raise InputError(
                    f"{path.name} shows no sign of having been made from training matrix "
                    f"{number + 1}. Made from all the counts or from another split, it has seen "
                    "the held-out molecules and would score too well. Check the files and their "
                    "order; if they are right, add --no-check-leaks."
                )
            return prediction

        run = self.result.run
        with quiet_optuna(), open_storage(location, write=True, run=run.name) as storage:
            annotator = Annotator(storage, run)
            external.enter_outside(storage, run, self.problem, name, read, annotator)
            result = read_result(storage, run.name)
            annotator.concluded(result)
            return Result.of(result)
