"""The parts that the four models have in common. Sequences are `units` rows (bars) of `window` values (channels)."""

from typing import Any, NamedTuple

from neuronet.description import CLayerDescription

from .constants import Constants, require

Layers = list[CLayerDescription]

DAY = 86400
MONTH = 30 * DAY
SIDE = 3  # an action is a volume, a take-profit and a stop-loss for each side


class Nets(NamedTuple):
    """What a model's function returns: its nets, and the encoder's layer that the other nets read."""

    nets: dict[str, Layers]
    latent_layer: int


def layer(kind: str, **fields: Any) -> CLayerDescription:
    return CLayerDescription(type=kind, **fields)


def normed(c: Constants, kind: str, **fields: Any) -> CLayerDescription:
    """A layer without an activation whose norms average over `BatchSize` bars."""
    return layer(kind, batch=c.BatchSize, activation="None", **fields)


def inputs(count: int) -> CLayerDescription:
    return layer("defNeuronBaseOCL", count=count, activation="None")


def row_conv(units: int, window: int, window_out: int, activation: str) -> CLayerDescription:
    """The same linear map on each row."""
    return layer(
        "defNeuronConvOCL", count=units, window=window, step=window, window_out=window_out, activation=activation
    )


def spike_conv(c: Constants, units: int, window: int, window_out: int) -> CLayerDescription:
    return layer(
        "defNeuronSpikeConv", count=units, window=window, step=window, window_out=window_out, batch=c.BatchSize
    )


def embedding(c: Constants) -> Layers:
    """Bar features to [HistoryBars, NSkills]: normalised, joined by their changes, marked with the time."""
    require("HistoryBars", c.HistoryBars, c.HistoryBars >= 2, "at least 2, to take differences between bars")
    require("NSkills", c.NSkills, c.NSkills >= 5, "at least 5, since the time takes 4 of the embedding's values")
    require("BatchSize", c.BatchSize, c.BatchSize >= 2, "at least 2, since the norms average over that many bars")
    features = c.HistoryBars * c.BarDescr
    return [
        inputs(features),
        normed(c, "defNeuronBatchNormWithNoise", count=features),
        normed(c, "defNeuronConcatDiff", count=c.HistoryBars, layers=c.BarDescr, step=1),
        normed(
            c,
            "defMamba4CastEmbeding",
            count=c.HistoryBars,
            window=2 * c.BarDescr,
            window_out=c.NSkills,
            windows=[DAY, MONTH],
        ),
    ]


def resnext_block(c: Constants, units: int, window: int, *, halve: bool = False) -> CLayerDescription:
    """A spiking ResNeXt block that keeps the shape, or halves the rows and doubles the channels."""
    require("EmbeddingSize", c.EmbeddingSize, c.EmbeddingSize >= 2, "at least 2, since a group has half of it")
    scale = 2 if halve else 1
    return normed(
        c,
        "defNeuronSpikeResNeXtBlock",
        windows=[window, window * scale, c.EmbeddingSize // 2],
        units=[units, units // scale, c.NScenarios],
    )


def forecast_layers(c: Constants, units: int, window: int) -> Layers:
    """The end of an encoder: the latent to [NForecast, BarDescr], in the input's own scale."""
    return [
        row_conv(units, window, c.BarDescr, "TANH"),
        normed(c, "defNeuronTransposeOCL", count=units, window=c.BarDescr),
        row_conv(c.BarDescr, units, c.NForecast, "TANH"),
        normed(c, "defNeuronTransposeOCL", count=c.BarDescr, window=c.NForecast),
        layer("defNeuronRevInDenormOCL", count=c.NForecast * c.BarDescr, layers=1),
    ]


def stfs(c: Constants, units: int, window: int) -> Layers:
    """A net of its own that forecasts from five views of the latent."""
    return [
        inputs(units * window),
        layer("defNeuronSTFS", windows=[window, c.BarDescr], units=[units, c.NForecast], activation="TANH"),
        normed(c, "defNeuronBatchNormOCL", count=c.NForecast * c.BarDescr),
    ]


def attend_to_latent(c: Constants, rows: int, width: int, units: int, window: int) -> Layers:
    """The start of actor and critic: an input of [rows, width] attends to a latent of [units, window]."""
    return [
        inputs(rows * width),
        normed(c, "defNeuronBatchNormOCL", count=rows * width),
        # The original gives the key size and this layer's batch as numbers, not by constants.
        layer(
            "defNeuronCrossDMHAttention",
            windows=[width, window],
            units=[rows, units],
            step=c.NHeads,
            window_out=32,
            layers=c.AttentionLayers,
            batch=10000,
            activation="None",
        ),
        spike_conv(c, rows, width, c.EmbeddingSize),
        spike_conv(c, rows, c.EmbeddingSize, c.LatentCount // rows),
    ]


def actor(c: Constants, units: int, window: int) -> Layers:
    return [
        *attend_to_latent(c, 1, c.AccountDescr, units, window),
        layer("defNeuronBaseOCL", count=2 * c.NActions, activation="SIGMOID"),
        layer("defNeuronVAEOCL", count=c.NActions),
        row_conv(c.NActions // SIDE, SIDE, SIDE, "SIGMOID"),
    ]


def critic(c: Constants, units: int, window: int) -> Layers:
    sides = c.NActions // SIDE
    require("LatentCount", c.LatentCount, c.LatentCount >= sides, f"at least {sides}, one for each side of an action")
    return [*attend_to_latent(c, sides, SIDE, units, window), normed(c, "defNeuronBaseOCL", count=c.NRewards)]
