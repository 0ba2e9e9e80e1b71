"""The layers. They are plain tensors, so that nothing draws on torch's global random state."""

from itertools import pairwise

import numpy as np
import torch
from torch.nn.functional import linear

from mcvopt.denoisers.autoencoder.decoded import OutputLayer
from mcvopt.denoisers.base import Params

_SKIP_GAIN = 3.0  # lets the skip's weights reach a useful size in a few hundred steps


class Network:
    """`depth` ReLU layers, a linear bottleneck, `depth` more ReLU layers, and a linear output.

    With `skip`, each output also gets a learned multiple of the same gene's input.

    Parameters
    ----------
    baseline
        The output with no structure, near which the network starts.
    """

    def __init__(self, baseline: np.ndarray, params: Params, seed: int, device: str) -> None:
        self.depth, self.dropout = params["depth"], params["dropout"]
        hidden = [params["width"]] * self.depth
        sizes = [len(baseline), *hidden, params["bottleneck"], *hidden, len(baseline)]
        rng = np.random.default_rng((seed, 2))
        weights = [rng.normal(0, n_in**-0.5, (n_out, n_in)) for n_in, n_out in pairwise(sizes)]
        weights[-1] *= 0.1
        biases = [*map(np.zeros, sizes[1:-1]), baseline]
        self.weights, self.biases = (
            [torch.tensor(a, dtype=torch.float32, device=device, requires_grad=True) for a in group]
            for group in (weights, biases)
        )
        self._skip = torch.zeros_like(self.biases[-1], requires_grad=True)
        self.has_skip = params["skip"]
        self.undecayed = [*self.biases, self._skip] if self.has_skip else self.biases
        self._generator = torch.Generator(device).manual_seed(seed)

    def __call__(
        self, inputs: torch.Tensor, *, training: bool
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The bottleneck, the last hidden layer and the output."""
        *layers, last = zip(self.weights, self.biases, strict=True)
        values = inputs
        for index, layer in enumerate(layers):
            values = linear(values, *layer)
            if index == self.depth:
                code = values
                continue
            values = values.relu_()
            if training and self.dropout:
                mask = torch.empty_like(values).uniform_(generator=self._generator)
                values = values * mask.ge_(self.dropout).div_(1 - self.dropout)
        outputs = linear(values, *last)
        if self.has_skip:
            outputs.addcmul_(inputs, self._skip * _SKIP_GAIN)
        return code, values, outputs

    def output_layer(self) -> OutputLayer:
        """A copy of the last layer, which later training leaves alone."""
        tensors = self.weights[-1], self.biases[-1], self._skip * _SKIP_GAIN
        return OutputLayer(*(tensor.numpy(force=True).copy() for tensor in tensors))
