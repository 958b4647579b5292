"""SEW-ResNet's spiking ResNeXt block. Sequences are [units][channels]."""

from .. import type_ids
from ..description import SoftPlus
from ..engine import nodes
from ..engine.graph import Tensor
from .base import CNeuronBaseOCL, Setup, chain
from .convolution import CNeuronMultiWindowsConvOCL, row_map
from .fields import part, parts
from .normalization import SILENT_SCALE, CNeuronBatchNormOCL
from .simple import CNeuronTransposeOCL
from .spiking import CNeuronSpikeActivation


def _normed(setup: Setup, layer: CNeuronBaseOCL, scale: float = 1.0) -> list[CNeuronBaseOCL]:
    return [layer, CNeuronBatchNormOCL(setup, layer.size, scale=scale)]


def _spiking(setup: Setup, layer: CNeuronBaseOCL) -> list[CNeuronBaseOCL]:
    return [*_normed(setup, layer), CNeuronSpikeActivation(setup, layer.size)]


class CNeuronSpikeResNeXtBottleneck(CNeuronSpikeActivation):
    """Widens the channels to groups, maps each group, narrows them, and resizes the units if need be."""

    type_id = type_ids.defNeuronSpikeResNeXtBottleneck
    described_by = "windows[0] windows[1] units[0] units[1] windows[2] units[2]"

    chain: list[CNeuronBaseOCL] = parts()

    def __init__(
        self,
        setup: Setup,
        channels: int,
        channels_out: int,
        units: int,
        units_out: int,
        group: int,
        groups: int,
        scale: float = 1.0,
    ) -> None:
        super().__init__(setup, units_out * channels_out)
        narrowing = row_map(setup, units, group * groups, channels_out, SoftPlus)
        self.chain = [
            *_spiking(setup, row_map(setup, units, channels, group * groups, SoftPlus)),
            *_spiking(setup, CNeuronMultiWindowsConvOCL(setup, [group] * groups, group, 1, units, SoftPlus)),
        ]
        if units == units_out:
            self.chain += _normed(setup, narrowing, scale)
        else:
            self.chain += [
                *_spiking(setup, narrowing),
                CNeuronTransposeOCL(setup, units, channels_out),
                *_normed(setup, row_map(setup, channels_out, units, units_out, SoftPlus), scale),
                CNeuronTransposeOCL(setup, channels_out, units_out),
            ]

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(chain(self.chain, x))


class CNeuronSpikeResNeXtResidual(CNeuronSpikeResNeXtBottleneck):
    """The block's shortcut: only the maps that a change of shape needs, then a norm and a neuron."""

    type_id = type_ids.defNeuronSpikeResNeXtResidual
    described_by = "windows[0] windows[1] units[0] units[1]"

    def __init__(self, setup: Setup, channels: int, channels_out: int, units: int, units_out: int) -> None:
        CNeuronSpikeActivation.__init__(self, setup, units_out * channels_out)
        self.chain = []
        if channels != channels_out:
            mapping = row_map(setup, units, channels, channels_out, SoftPlus)
            self.chain += [mapping] if units == units_out else _spiking(setup, mapping)
        if units != units_out:
            self.chain += [
                CNeuronTransposeOCL(setup, units, channels_out),
                row_map(setup, channels_out, units, units_out, SoftPlus),
                CNeuronTransposeOCL(setup, channels_out, units_out),
            ]
        self.chain.append(CNeuronBatchNormOCL(setup, self.size))


class CNeuronSpikeResNeXtBlock(CNeuronSpikeActivation):
    """A bottleneck along the channels, one along the units and a shortcut, summed, normed and fired."""

    type_id = type_ids.defNeuronSpikeResNeXtBlock
    described_by = CNeuronSpikeResNeXtBottleneck.described_by

    along_channels: CNeuronSpikeResNeXtBottleneck = part(CNeuronSpikeResNeXtBottleneck)
    along_units: CNeuronSpikeResNeXtBottleneck = part(CNeuronSpikeResNeXtBottleneck)
    turn: CNeuronTransposeOCL = part(CNeuronTransposeOCL)
    turn_back: CNeuronTransposeOCL = part(CNeuronTransposeOCL)
    residual: CNeuronSpikeResNeXtResidual = part(CNeuronSpikeResNeXtResidual)
    merge: list[CNeuronBaseOCL] = parts()  # a holder for the sum, and its norm

    bottleneck_scale = SILENT_SCALE

    def __init__(
        self, setup: Setup, channels: int, channels_out: int, units: int, units_out: int, group: int, groups: int
    ) -> None:
        super().__init__(setup, units_out * channels_out)
        inside = (group, groups, self.bottleneck_scale)
        self.along_channels = CNeuronSpikeResNeXtBottleneck(setup, channels, channels_out, units, units_out, *inside)
        self.along_units = CNeuronSpikeResNeXtBottleneck(setup, units, units_out, channels, channels_out, *inside)
        self.turn = CNeuronTransposeOCL(setup, units, channels)
        self.turn_back = CNeuronTransposeOCL(setup, channels_out, units_out)
        self.residual = CNeuronSpikeResNeXtResidual(setup, channels, channels_out, units, units_out)
        self.merge = _normed(setup, CNeuronBaseOCL(setup, self.size))

    def branches(self, x: Tensor, turned: Tensor) -> tuple[Tensor, Tensor]:
        return self.along_channels(x), self.along_units(turned)

    def forward(self, x: Tensor) -> Tensor:
        straight, turned = self.branches(x, self.turn(x))
        return super().forward(chain(self.merge[1:], nodes.add(straight, self.turn_back(turned), self.residual(x))))
