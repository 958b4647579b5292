"""Layers without weights: transposes, softmax, dropout and the VAE's sampling."""

import numpy as np

from .. import type_ids
from ..engine import nodes
from ..engine.graph import Tensor
from ..errors import InputError
from .base import CNeuronBaseOCL, Setup
from .fields import integer, number, part


class CNeuronTransposeOCL(CNeuronBaseOCL):
    """[count][window] to [window][count]."""

    type_id = type_ids.defNeuronTransposeOCL
    described_by = "count window"
    passes_activation = True

    count: int = integer()
    window: int = integer()

    def __init__(self, setup: Setup, count: int, window: int, depth: int = 1) -> None:
        super().__init__(setup, count * window * depth)
        self.count, self.window = count, window

    def forward(self, x: Tensor) -> Tensor:
        return nodes.rearrange("rcd->crd", x, r=self.count, c=self.window, d=self.size // (self.count * self.window))


class CNeuronTransposeRCDOCL(CNeuronTransposeOCL):
    """[count][window][step] to [window][count][step]."""

    type_id = type_ids.defNeuronTransposeRCDOCL
    described_by = "count window step"


class CNeuronTransposeVRCOCL(CNeuronTransposeOCL):
    """[step][count][window] to [step][window][count]. The original takes three steps, and the record keeps them."""

    type_id = type_ids.defNeuronTransposeVRCOCL
    described_by = "step count window"

    first: CNeuronTransposeOCL = part(CNeuronTransposeOCL, follows_mode=False)
    second: CNeuronTransposeRCDOCL = part(CNeuronTransposeRCDOCL, follows_mode=False)

    def __init__(self, setup: Setup, variables: int, count: int, window: int) -> None:
        super().__init__(setup, count * window, variables)
        self.first = CNeuronTransposeOCL(setup, variables, count * window)
        self.second = CNeuronTransposeRCDOCL(setup, count, window, variables)

    def forward(self, x: Tensor) -> Tensor:
        return nodes.rearrange("vrc->vcr", x, v=self.window, r=self.second.count, c=self.second.window)


class CNeuronSoftMaxOCL(CNeuronBaseOCL):
    """A softmax over each of `step` heads of `count`. As a net's last layer it is trained by cross-entropy."""

    type_id = type_ids.defNeuronSoftMaxOCL
    described_by = "count step"

    heads: int = integer(least=0)

    def __init__(self, setup: Setup, width: int, heads: int) -> None:
        super().__init__(setup, width * heads)
        self.heads = heads

    def forward(self, x: Tensor) -> Tensor:
        return nodes.softmax(x.expect(self.size), x.rows(max(self.heads, 1)) // x.streams)


class CNeuronDropoutOCL(CNeuronBaseOCL):
    """In training, zeroes the share `probability` of the values and scales the rest up to keep the mean."""

    type_id = type_ids.defNeuronDropoutOCL
    described_by = "count probability"
    passes_activation = True

    probability: float = number("<d")

    def __init__(self, setup: Setup, size: int, probability: float) -> None:
        super().__init__(setup, size)
        self.probability = float(np.float32(probability))

    def link(self) -> None:
        if not 0 <= self.probability < 1:
            raise InputError(f"its probability must be at least 0 and under 1, and is {self.probability:g}")

    def forward(self, x: Tensor) -> Tensor:
        if not x.expect(self.size).graph.noisy or not self.probability:
            return x
        dropped = int(np.float32(self.size) * np.float32(self.probability))
        return nodes.multiply(x, nodes.random_mask(x.graph, self.size, dropped, 0, 1 / (1 - self.probability)))


class CVAE(CNeuronBaseOCL):
    """Takes `count` means and `count` log-variances. It gives a sample in training, and the means in inference."""

    type_id = type_ids.defNeuronVAEOCL
    described_by = "count"

    kl_multiplier: float = number("<f")

    def __init__(self, setup: Setup, size: int) -> None:
        super().__init__(setup, size)
        self.kl_multiplier = 0.01

    def forward(self, x: Tensor) -> Tensor:
        noise = nodes.gaussian(x.graph, self.size) if x.graph.noisy else None
        return nodes.vae(x.expect(2 * self.size), noise, self.kl_multiplier)
