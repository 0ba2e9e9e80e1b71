"""The training loop."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

import numpy as np
import torch

from mcvopt.denoisers.autoencoder.batches import Batches, columns_of
from mcvopt.denoisers.autoencoder.decoded import Decoded
from mcvopt.denoisers.autoencoder.likelihoods import LIKELIHOODS
from mcvopt.denoisers.autoencoder.network import Network
from mcvopt.denoisers.autoencoder.optimisers import OPTIMISERS
from mcvopt.denoisers.autoencoder.pooled_genes import PooledGenes
from mcvopt.denoisers.base import Input, Params
from mcvopt.denoisers.devices import resolve_device
from mcvopt.errors import DenoiserError
from mcvopt.resources import one_blas_thread, slices

MOST_CELLS_PER_EPOCH = 10_000
_FEWEST_STEPS_PER_EPOCH = 8
_CELLS_PER_PASS = 512


def train(data: Input, params: Params, rungs: Sequence[int]) -> Iterator[tuple[int, Decoded]]:
    """Yield a prediction after each number of epochs in `rungs`. Doing so changes no later one."""
    with _one_torch_thread():
        training, done = Training(data, params), 0
    for rung in rungs:
        with _one_torch_thread():
            for _ in range(done, rung):
                training.run_epoch()
            done, prediction = rung, training.prediction()
        yield rung, prediction


@contextmanager
def _one_torch_thread() -> Iterator[None]:
    """The steps are small, and torch's threads spin between them.

    Beside other work, several threads are many times slower than one. One also gives the same
    result on any number of cores.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class Training:
    """A network, part of the way through its epochs."""

    def __init__(self, data: Input, params: Params) -> None:
        self.counts, self.params, self.device = data.counts, params, resolve_device(data.device)
        self.columns = columns_of(data, params["n_genes"])
        self.batches = Batches(data, self.columns, params["transform"])
        self.likelihood = LIKELIHOODS[params["likelihood"]](
            data.counts.depths, self.batches.scaling.sizes, params["holdout"] or 1
        )
        baseline = self.likelihood.baseline(self.columns.totals)
        self.network = Network(baseline, params, data.seed, self.device)
        self.optimiser = OPTIMISERS[params["optimiser"]](self.network, params["weight_decay"])
        per_epoch = min(data.counts.n_cells, MOST_CELLS_PER_EPOCH)
        size = min(params["batch_size"], math.ceil(per_epoch / _FEWEST_STEPS_PER_EPOCH))
        self.steps_per_epoch = math.ceil(per_epoch / size)
        self._cells = enumerate(_shuffled(data.counts.n_cells, size, data.seed))

    @torch.enable_grad()
    def run_epoch(self) -> None:
        n_steps = self.params["epochs"] * self.steps_per_epoch
        for step, cells in islice(self._cells, self.steps_per_epoch):
            inputs, targets = map(self._tensor, self.batches.draw(cells, self.params["holdout"]))
            *_, outputs = self.network(inputs, training=True)
            slopes = self.likelihood.gradient(outputs.detach(), targets, cells).div_(len(cells))
            gradients = torch.autograd.grad(outputs, self.optimiser.tensors, slopes)
            rate = self.params["learning_rate"] * self.optimiser.schedule((step + 0.5) / n_steps)
            with torch.no_grad():
                self.optimiser.step(gradients, rate)
        self._check_finite(*self.network.biases)

    @torch.no_grad()
    def prediction(self) -> Decoded:
        """Pass every cell through the network, with all of its molecules."""
        cells = np.arange(self.counts.n_cells)
        # Filled in place: a list of small pieces would fragment the heap by gigabytes.
        shapes = (self.params["bottleneck"],), (self.params["width"],), (), (1,)
        arrays = [np.empty((len(cells), *shape), np.float32) for shape in shapes]
        for part in slices(len(cells), _CELLS_PER_PASS):
            inputs, _ = self.batches.draw(cells[part], 0.0)
            code, hidden, outputs = self.network(self._tensor(inputs), training=False)
            self._check_finite(code, hidden, outputs)
            kept = code, hidden, outputs.logsumexp(1), outputs[:, -1:]
            for array, tensor in zip(arrays, kept, strict=True):
                array[part] = tensor.numpy(force=True)
        codes, hiddens, log_sums, last = arrays
        link, others = self.likelihood.link(log_sums), None
        if len(self.columns.pooled):
            with one_blas_thread():
                others = PooledGenes.fit(
                    self.counts, self.columns.pooled, hiddens, link(last)[:, 0]
                )
        return Decoded(
            counts=self.counts,
            ranks=np.argsort(np.concatenate([self.columns.genes, self.columns.pooled])),
            n_own=len(self.columns.genes),
            code=codes,
            hidden=hiddens,
            layer=self.network.output_layer(),
            scaling=self.batches.scaling,
            link=link,
            pooled=others,
        )

    def _tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(values).to(self.device)

    def _check_finite(self, *tensors: torch.Tensor) -> None:
        if not all(tensor.abs().max() < 1e6 for tensor in tensors):
            raise DenoiserError(
                "the autoencoder diverged: its values grew without bound. "
                f"Use a learning_rate below {self.params['learning_rate']:.2g}."
            )


def _shuffled(n_cells: int, size: int, seed: int) -> Iterator[np.ndarray]:
    """Endless batches of cells; every cell is used once before any is used again."""
    rng, waiting = np.random.default_rng((seed, 3)), np.empty(0, np.int64)
    while True:
        if len(waiting) < size:
            waiting = np.concatenate([waiting, rng.permutation(n_cells)])
        yield waiting[:size]
        waiting = waiting[size:]
