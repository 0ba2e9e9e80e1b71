"""A small network that turns the evidence on an entry into a gamma prior for its rate.

With prior mean m and squared coefficient of variation p, a count x gives the posterior mean
m (1 + p x) / (1 + p m). To allow for rare bursts, p may grow where x is far above the members'
consensus. The result never falls as x grows, which is what makes the discount for duplicated
molecules safe.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mcvopt.counts import Counts
from mcvopt.denoisers.blend.evidence import Entries, Evidence
from mcvopt.denoisers.blend.examples import Examples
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


class Combiner:
    """One hidden layer beside a linear path. It starts at the consensus with a weak pull."""

    def __init__(self, examples: Examples, rng: np.random.Generator) -> None:
        features = examples.entries.features
        self._centres = features.mean(axis=1, keepdims=True)
        self._scales = 1 / (features.std(axis=1, keepdims=True) + f32(0.2))
        n_inputs = len(features) + 1
        self._inner = rng.standard_normal((_HIDDEN, n_inputs), f32) / f32(np.sqrt(n_inputs))
        self._outer = np.zeros((len(_START), n_inputs + _HIDDEN), f32)
        self._train(examples, rng)

    def prior(self, entries: Entries) -> np.ndarray:
        """The expected counts before the pull toward the cell's own."""
        return entries.consensus * np.exp(self._outputs(entries)[1][0])

    def posterior(self, entries: Entries) -> np.ndarray:
        """The expected counts."""
        return _Posterior(self._outputs(entries)[1], entries.consensus, entries.own).mean

    def relative_variances(self, entries: Entries, of_priors: np.ndarray) -> np.ndarray:
        """Variance ÷ mean², given that of the prior means. Robbins's identity gives the rest."""
        outputs, consensus = self._outputs(entries)[1], entries.consensus
        now, then = (_Posterior(outputs, consensus, entries.own + extra) for extra in (0, 1))
        return np.maximum(then.mean / now.mean - 1, 0) + of_priors / now.down

    def _outputs(self, entries: Entries) -> tuple[np.ndarray, np.ndarray]:
        """The activations (inputs, a row of ones, hidden units) and the three outputs."""
        n_inputs = self._inner.shape[1]
        layers = np.empty((self._outer.shape[1], len(entries.own)), f32)
        inputs, hidden = layers[: n_inputs - 1], layers[n_inputs:]
        np.subtract(entries.features, self._centres, out=inputs)
        inputs *= self._scales
        layers[n_inputs - 1] = 1
        np.matmul(self._inner, layers[:n_inputs], out=hidden)
        np.maximum(hidden, 0, out=hidden)
        outputs = self._outer @ layers
        outputs += _START
        return layers, np.clip(outputs, -_LARGEST_OUTPUT, _LARGEST_OUTPUT, out=outputs)

    def _train(self, examples: Examples, rng: np.random.Generator) -> None:
        """Adam on the Poisson loss of the targets. The examples must be in random order."""
        n_examples, n_inputs = len(examples.targets), self._inner.shape[1]
        size = min(_BATCH, n_examples)
        n_steps = int(np.clip(_EPOCHS * n_examples / size, _FEWEST_STEPS, _MOST_STEPS))
        weights = [self._inner, self._outer]
        first, second = ([np.zeros_like(weight) for weight in weights] for _ in range(2))
        for step, start in enumerate(rng.integers(n_examples - size + 1, size=n_steps), 1):
            batch = examples[start : start + size]
            entries = batch.entries
            layers, outputs = self._outputs(entries)
            posterior = _Posterior(outputs, entries.consensus, entries.own)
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


class _Posterior:
    def __init__(self, outputs: np.ndarray, consensus: np.ndarray, own: np.ndarray) -> None:
        self.prior = consensus * np.exp(outputs[0])
        surprise = np.log(np.maximum((own + 1) / (consensus + 2), 1))
        self.growth = 1 / (1 + np.exp(-outputs[2]))
        self.burst = 6 * self.growth * surprise
        self.spread = np.exp(outputs[1] + np.minimum(self.burst, 20))
        self.up, self.down = 1 + self.spread * own, 1 + self.spread * self.prior
        self.mean = self.prior * self.up / self.down

    def log_gradient(self) -> np.ndarray:
        """The derivatives of log(mean) by the three outputs."""
        by_spread = 1 / self.down - 1 / self.up
        return np.array([1 / self.down, by_spread, by_spread * self.burst * (1 - self.growth)])
