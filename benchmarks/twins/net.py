"""The twin of a whole `CNet`."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from .builder import Builder, Chain
from .nnw import read_layers, read_trained


class TwinNet(nn.Module):
    """Maps [streams, inputs] to [streams, outputs], at first in training mode. `layers[i]` is layer i + 1."""

    def __init__(
        self,
        file: Path,
        streams: int = 1,
        *,
        reference: bool = False,
        noise: bool = False,
        device: str = "cpu",
        consistency: float = 1.0,
    ) -> None:
        super().__init__()
        self.records = read_layers(file)
        self.builder = Builder(streams, reference, noise, device, consistency)
        self.layers = self.builder.chain(self.records, start=1)

    def forward(self, x: Tensor, second: Tensor | None = None) -> Tensor:
        return self.layers(x, second)

    def split(self, layer: int) -> tuple[Chain, Chain]:
        """The layers up to and including `layer`, and those after it."""
        return Chain(list(self.layers)[:layer]), Chain(list(self.layers)[layer:])

    def load_weights(self, file: Path) -> None:
        """Takes the weights of another file of the same net, and keeps its own statistics and state."""
        stored = read_trained(file)
        with torch.no_grad():
            for parameter, origin in self.builder.origins:
                parameter.copy_(self.builder.tensor(origin.take(stored[origin.path].values.read())))

    def gradients(self) -> dict[str, np.ndarray]:
        """The mean gradient over the streams, for every set of weights that is used, laid out as in the file."""
        sizes = {
            weights.path: len(weights.values.read())
            for layer in self.records
            for record in layer.walk()
            for weights in record.trained()
        }
        flat = {origin.path: np.zeros(sizes[origin.path]) for _, origin in self.builder.origins}
        for parameter, origin in self.builder.origins:
            if parameter.grad is not None:
                origin.view(flat[origin.path])[...] = parameter.grad.numpy() / self.builder.streams
        return flat
