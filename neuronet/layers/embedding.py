"""The input stack of the four encoders."""

from collections.abc import Sequence

import numpy as np

from .. import type_ids
from ..description import TANH
from ..engine import nodes
from ..engine.graph import Tensor
from ..errors import InputError
from .base import CNeuronBaseOCL, Setup
from .convolution import CNeuronConvOCL, row_map
from .fields import constants, integer, part
from .normalization import CNeuronBatchNormOCL


class CNeuronConcatDiff(CNeuronBaseOCL):
    """[count][layers] to [count][2][layers]: each row and its difference from the row `step` on, normalized."""

    type_id = type_ids.defNeuronConcatDiff
    described_by = "count layers step"

    count: int = integer()
    variables: int = integer()
    step: int = integer()

    def __init__(self, setup: Setup, count: int, variables: int, step: int) -> None:
        super().__init__(setup, 2 * count * variables)
        self.count, self.variables, self.step = count, variables, step

    def link(self) -> None:
        if self.step >= self.count:
            raise InputError(f"its step ({self.step}) must be under its count ({self.count})")

    def forward(self, x: Tensor) -> Tensor:
        own = np.arange(x.expect(self.count * self.variables).size)
        further = own + self.step * self.variables
        differences = nodes.add(x, nodes.gather(x, np.where(further < x.size, further, own)), weights=(1, -1))
        return nodes.normalize(nodes.concatenate(x, differences, rows=self.count), self.variables)


class CNeuronTSPositionEncoder(CNeuronBaseOCL):
    """A projection of each row plus sines and cosines of its time, which is the net's second input.

    The output is [count][window_out][periods][2]. As in the original, its norm adapts in inference too.
    """

    type_id = type_ids.defNeuronTSPositionEncoder
    described_by = "window count windows window_out"

    periods: list[float] = constants()
    projection: CNeuronConvOCL = part(CNeuronConvOCL, follows_mode=False)
    norm: CNeuronBatchNormOCL = part(CNeuronBatchNormOCL, follows_mode=False)

    def __init__(self, setup: Setup, window: int, count: int, periods: Sequence[float], octaves: int) -> None:
        width = 2 * octaves * len(periods)
        super().__init__(setup, count * width)
        self.periods = list(periods)
        self.projection = row_map(setup, count, window, width, TANH)
        self.norm = CNeuronBatchNormOCL(setup, count * width)

    def link(self) -> None:
        self.norm.always_adapts = True

    def forward(self, x: Tensor) -> Tensor:
        times = nodes.second_input(x.graph, self.projection.count)
        code = nodes.time_code(times, self.periods, self.projection.window_out // (2 * len(self.periods)))
        return nodes.add(self.norm(self.projection(x)), code)


class CMamba4CastEmbeding(CNeuronBaseOCL):
    """[count][window] to [count][window_out]: a plain projection of each row beside one with the time code."""

    type_id = type_ids.defMamba4CastEmbeding
    described_by = "window window_out count windows"

    projection: CNeuronConvOCL = part(CNeuronConvOCL, follows_mode=False)
    norm: CNeuronBatchNormOCL = part(CNeuronBatchNormOCL, follows_mode=False)
    timed: CNeuronTSPositionEncoder = part(CNeuronTSPositionEncoder, follows_mode=False)

    def __init__(self, setup: Setup, window: int, window_out: int, count: int, periods: Sequence[float]) -> None:
        super().__init__(setup, count * window_out)
        octaves = -(-(window_out // 2) // (2 * len(periods)))
        plain = window_out - 2 * octaves * len(periods)
        if plain < 1 or octaves < 1:
            raise InputError(f"with {len(periods)} periods its window_out must be above {2 * len(periods)}")
        self.projection = row_map(setup, count, window, plain, TANH)
        self.norm = CNeuronBatchNormOCL(setup, count * plain)
        self.timed = CNeuronTSPositionEncoder(setup, window, count, periods, octaves)

    def link(self) -> None:
        self.norm.always_adapts = True

    def forward(self, x: Tensor) -> Tensor:
        x.expect(self.projection.count * self.projection.window)
        return nodes.concatenate(self.norm(self.projection(x)), self.timed(x), rows=self.projection.count)
