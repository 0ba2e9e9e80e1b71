"""A small network that turns the evidence on an entry into a gamma prior for its rate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mcvopt.counts import Counts
from mcvopt.denoisers.blend.evidence import Entries, Evidence
from mcvopt.denoisers.blend.examples import Examples
from mcvopt.denoisers.blend.forward import forward
from mcvopt.denoisers.blend.posterior import Posterior
from mcvopt.prediction import Prediction
from mcvopt.resources import slices
from mcvopt.simd import f32

_HIDDEN = 24
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 5, 500, 1500
_BATCH = 4096
_LEARNING_RATE = 0.01
_PRIOR_PRECISION = 3.0  # on each weight, in nats: it matters only where molecules are few
_START = np.array([[0], [-2.5], [-2]], f32)  # log(m / consensus), log p, and p's growth
_LARGEST_OUTPUT = 12
_CELLS_PER_CHUNK = 128
_NO_LAYERS = np.empty((0, 0), f32)


class Combiner:
    """One hidden layer beside a linear path. It starts at the consensus with a weak pull."""

    def __init__(self, examples: Examples, rng: np.random.Generator) -> None:
        features = examples.entries.features
        self._centres = features.mean(axis=1)
        self._scales = 1 / (features.std(axis=1) + f32(0.2))
        n_inputs = len(features) + 1
        self._inner = rng.standard_normal((_HIDDEN, n_inputs), f32) / f32(np.sqrt(n_inputs))
        self._outer = np.zeros((len(_START), n_inputs + _HIDDEN), f32)
        self._train(examples, rng)

    def prior(self, entries: Entries) -> np.ndarray:
        """The expected counts before the pull toward the cell's own."""
        return entries.consensus * np.exp(self._outputs(entries)[0])

    def posterior(self, entries: Entries) -> np.ndarray:
        """The expected counts."""
        return Posterior(self._outputs(entries), entries.consensus, entries.own).mean

    def relative_variances(self, entries: Entries, of_priors: np.ndarray) -> np.ndarray:
        """Variance ÷ mean², given that of the prior means. Robbins's identity gives the rest."""
        outputs, consensus = self._outputs(entries), entries.consensus
        now, then = (Posterior(outputs, consensus, entries.own + extra) for extra in (0, 1))
        return np.maximum(then.mean / now.mean - 1, 0) + of_priors / now.down

    def _outputs(self, entries: Entries, layers: np.ndarray = _NO_LAYERS) -> np.ndarray:
        """The three outputs. Training also needs the activations, which it gets in `layers`."""
        features = np.ascontiguousarray(entries.features)
        outputs = forward(features, self._centres, self._scales, self._inner, self._outer, layers)
        outputs += _START
        return np.clip(outputs, -_LARGEST_OUTPUT, _LARGEST_OUTPUT, out=outputs)

    def _train(self, examples: Examples, rng: np.random.Generator) -> None:
        """Adam on the Poisson loss of the targets. The examples must be in random order."""
        n_examples, n_inputs = len(examples.targets), self._inner.shape[1]
        size = min(_BATCH, n_examples)
        n_steps = int(np.clip(_EPOCHS * n_examples / size, _FEWEST_STEPS, _MOST_STEPS))
        weights, layers = [self._inner, self._outer], np.empty((self._outer.shape[1], size), f32)
        first, second = ([np.zeros_like(weight) for weight in weights] for _ in range(2))
        for step, start in enumerate(rng.integers(n_examples - size + 1, size=n_steps), 1):
            batch = examples[start : start + size]
            entries = batch.entries
            outputs = self._outputs(entries, layers)
            posterior = Posterior(outputs, entries.consensus, entries.own)
            shortfalls = 1 - batch.targets / batch.expected(posterior.mean)
            residuals = f32(batch.ratio) * posterior.mean * shortfalls
            by_output = posterior.log_gradient() * (residuals * batch.weights)
            by_output *= np.abs(outputs) < _LARGEST_OUTPUT
            by_hidden = (self._outer[:, n_inputs:].T @ by_output) * (layers[n_inputs:] > 0)
            gradients = by_hidden @ layers[:n_inputs].T, by_output @ layers.T
            rate = _LEARNING_RATE * min(step / 100, 1) * (1 - step / n_steps)
            for weight, gradient, mean, square in zip(
                weights, gradients, first, second, strict=True
            ):
                gradient = gradient * (n_examples / size) + _PRIOR_PRECISION * weight
                mean += 0.1 * (gradient - mean)
                square += max(0.01, 1 / step) * (gradient**2 - square)
                weight -= rate * mean / (np.sqrt(square) + 1e-6)


@dataclass(frozen=True)
class Combined:
    """A combiner applied to the members of one fit, in blocks of genes."""

    counts: Counts
    members: Sequence[Prediction]
    combiner: Combiner

    def priors(self, genes: np.ndarray) -> np.ndarray:
        return self.for_each_entry(genes, self.combiner.prior)

    def means(self, genes: np.ndarray) -> np.ndarray:
        return self.for_each_entry(genes, self.combiner.posterior)

    def for_each_entry(
        self, genes: np.ndarray, compute: Callable[[Entries], np.ndarray]
    ) -> np.ndarray:
        evidence = Evidence(self.counts, self.members, genes)
        block = np.empty((self.counts.n_cells, len(genes)), f32)
        for cells in slices(len(block), _CELLS_PER_CHUNK):
            block[cells] = compute(evidence.entries(cells, slice(None))).reshape(-1, len(genes))
        return block
