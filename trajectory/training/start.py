"""Where new nets start, and how fast each part learns.

From random weights the newest bar is lost in a deep spiking body, and the actor cannot tell which row of the latent
it is. So new nets start as a plain path from the newest bar to the forecast and the action, and learn the rest.
A layer of a kind that is not named here keeps the library's own start.
"""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

import neuronet as nn

from ..models import Model
from .lessons import Floats, Scales
from .step import LOSS_SCALE

EMBEDDING_RATE, BODY_RATE, HEAD_RATE = 3e-3, 3e-4, 3e-3
ACTOR_RATE, DEEP_RATE = 1e-3, 1e-4  # of actor and critic: their first attention and their top, and the blocks between
TUNED_WIDTH = 64  # a map with more inputs than this learns more slowly, or each step would move its output too far
QUIET = 0.1  # scales weights that should say little at first
QUIET_LEVEL = 0.9  # a threshold that a SpikeConv's tanh seldom reaches
MARK = 3.0  # in channel 0 of the latent's newest row, and nowhere else
MARK_GAIN, MARK_SCORE = 3.0, 12.0
HEAD_RANGE = 2.0  # deviations that the STFS net's tanh spans
ACTION_GAIN = 2.0
ACCOUNT_SCALES = (1e-3, *[0.05] * 12)  # the balance can grow far beyond those that Study draws
CONSISTENCY = 0.01
MEAN, VARIANCE, GAMMA, BETA = 0, 1, 3, 4

Kind = TypeVar("Kind")


def prepare(model: Model, nets: Mapping[str, nn.CNet], scales: Scales, fresh: set[str], foreign: set[str]) -> None:
    """Sets the first weights of the `fresh` nets. `foreign` ones were saved by MetaTrader."""
    for net in nets.values():
        for vae in _inside(net, nn.CVAE):
            vae.kl_multiplier = 0.0
        for stfs in _inside(net, nn.CNeuronSTFS):
            stfs.consistency = LOSS_SCALE * CONSISTENCY
    marked = False
    if "encoder" in fresh:
        encoder = nets["encoder"]
        _open_main_path(encoder)
        marked = _mark_newest_row(encoder, model.latent_layer)
        maps = [layer for layer in encoder.layers[model.latent_layer + 1 :] if type(layer) is nn.CNeuronConvOCL]
        if len(maps) == 2:
            _start_head(*maps)
    if "stfs" in fresh:
        for stfs in _inside(nets["stfs"], nn.CNeuronSTFS):
            _start_head(stfs.along_channels, stfs.along_units)
            _centre_head(stfs.along_units)
    if "stfs" in fresh | foreign and isinstance(last := nets["stfs"].layers[-1], nn.CNeuronBatchNormOCL):
        mean, deviation = (np.resize(values, last.size) for values in (scales.feature_mean, scales.feature_deviation))
        _set_norm(last, {MEAN: 0, VARIANCE: 1, GAMMA: HEAD_RANGE * deviation, BETA: mean})
    for name in fresh & {"actor", "critic"}:
        _start_attention(nets[name], marked)
    if "actor" in fresh:
        _start_actor(nets["actor"], scales)
    if "critic" in fresh and (weights := nets["critic"].layers[-2].weights):
        weights.assign(weights.numpy() * QUIET * scales.reward)


def set_rates(model: Model, nets: Mapping[str, nn.CNet], scales: Scales, freeze_body: bool = False) -> None:
    if encoder := nets.get("encoder"):
        # SpikingBrain's blocks all add to one path and then shrink it, so together they would wear the mark away.
        body_rate = BODY_RATE / max(len(list(_inside(encoder, nn.CNeuronSpikingBrain))), 1)
        for number, layer in enumerate(encoder.layers[1:], 1):
            if number > model.latent_layer:
                _set_head_rate(encoder, layer)
            elif isinstance(layer, nn.CMamba4CastEmbeding):
                encoder.set_learning_rate(EMBEDDING_RATE, number)
            else:
                encoder.set_learning_rate(0 if freeze_body else body_rate, number)
    if stfs := nets.get("stfs"):
        for layer in stfs.layers[1:]:
            _set_head_rate(stfs, layer)
    for net in (nets[name] for name in ("actor", "critic") if name in nets):
        net.set_learning_rate(ACTOR_RATE)
        for stack in _inside(net, nn.CNeuronCrossDMHAttention):
            net.set_learning_rate(DEEP_RATE, stack.path)
            first = next(_inside(stack, nn.CNeuronRelativeCrossAttention))
            net.set_learning_rate(ACTOR_RATE, first.path)
            projection: Any = first.context_projection[-1]
            net.set_learning_rate(ACTOR_RATE * _narrowness(projection), projection.path)
    if critic := nets.get("critic"):
        critic.set_learning_rate(ACTOR_RATE * scales.reward, -1)  # its output is money, in small numbers
    # The input norms keep their scale: RevIN shares the encoder's, and the actor's must stay quiet.
    for net in (nets[name] for name in ("encoder", "actor") if name in nets):
        if isinstance(net.layers[1], nn.CNeuronBatchNormOCL):
            net.set_learning_rate(0, 1)


def _set_head_rate(net: nn.CNet, layer: Any) -> None:
    net.set_learning_rate(HEAD_RATE, layer.path)
    for conv in _inside(layer, nn.CNeuronConvOCL):
        net.set_learning_rate(HEAD_RATE * _narrowness(conv), conv.path)


def _narrowness(conv: nn.CNeuronConvOCL) -> float:
    return min(1.0, TUNED_WIDTH / conv.window)


def _inside(owner: Any, kind: type[Kind]) -> Iterator[Kind]:
    parts = owner.walk() if isinstance(owner, nn.CNet) else owner.walk("")
    return (part for _, part in parts if isinstance(part, kind))


def _filters(conv: Any) -> Floats:
    """[variables, filters, inputs and the bias]."""
    return conv.filters.numpy().reshape(-1, conv.window_out, conv.window + 1)


def _scale(conv: Any, factor: float) -> None:
    conv.filters.assign(conv.filters.numpy() * factor)


def _pass_on(conv: Any) -> None:
    """Filter j reads input j, so a map that drops rows keeps the newest."""
    filters, outputs = np.zeros_like(_filters(conv)), np.arange(conv.window_out)
    filters[:, outputs, outputs % conv.window] = 1
    conv.filters.assign(filters.ravel())


def _set_norm(norm: Any, columns: Mapping[int, Any], rows: Any = slice(None)) -> None:
    table = norm.table.numpy().reshape(norm.size, -1)
    for column, values in columns.items():
        table[rows, column] = values
    norm.table.assign(table.ravel())


def _open_main_path(encoder: nn.CNet) -> None:
    for shortcut in _inside(encoder, nn.CNeuronSpikeResNeXtResidual):
        for conv in _inside(shortcut, nn.CNeuronConvOCL):
            _pass_on(conv)
    for level in _inside(encoder, nn.CNeuronSDformerUBlock):
        for block in (level, level.encoder[-1], *getattr(level, "stem", ())):
            if isinstance(block, nn.CNeuronSpikeConvBlock):
                _pass_on(block.conv)
    for brain in _inside(encoder, nn.CNeuronSpikingBrain):
        for branch in _inside(brain, nn.CNeuronSpikeConv):
            _scale(branch.conv, QUIET)
            branch.levels.assign(QUIET_LEVEL)


def _mark_newest_row(encoder: nn.CNet, latent_layer: int) -> bool:
    """The actor's attention has no sense of position, so channel 0 of the latent is given over to one."""
    layer: Any
    for layer in reversed(encoder.layers[1 : latent_layer + 1]):
        if isinstance(layer, nn.CNeuronSpikingBrain):
            continue  # it adds to its input, so a mark made earlier gets through
        if isinstance(layer, nn.CNeuronSpikeResNeXtBlock):
            norm, width = layer.merge[-1], layer.turn_back.count
        elif isinstance(layer, nn.CNeuronSpikeConvBlock):
            norm, width = layer, layer.conv.window_out
        elif isinstance(layer, nn.CMamba4CastEmbeding):
            norm, width = layer.norm, layer.projection.window_out
        else:
            break
        _set_norm(norm, {GAMMA: 0.01}, slice(None, None, width))
        _set_norm(norm, {BETA: MARK}, 0)
        return True
    return False


def _start_head(along_channels: Any, along_rows: Any) -> None:
    """Every horizon starts from the newest row, and says little."""
    channels, rows = _filters(along_channels) * QUIET, np.zeros_like(_filters(along_rows))
    channels[..., 0], rows[..., 0] = 0, 1  # channel 0 is the mark
    along_channels.filters.assign(channels.ravel())
    along_rows.filters.assign(rows.ravel())


def _centre_head(along_rows: Any) -> None:
    rows = _filters(along_rows)
    rows[..., -1] = -np.log(2)  # what the SoftPlus before it makes of 0
    along_rows.filters.assign(rows.ravel())


def _start_attention(net: nn.CNet, marked: bool) -> None:
    """The first attention to the latent looks at its newest row. All other branches start quiet."""
    for stack in _inside(net, nn.CNeuronCrossDMHAttention):
        first: Any = next(_inside(stack, nn.CNeuronRelativeCrossAttention))
        layer: Any
        for layer in stack.layers:
            if layer is not first:
                _scale(layer.narrow if isinstance(layer, nn.CNeuronMHFeedForward) else layer.scale[-1], QUIET)
        if not marked:
            continue
        context, keys, values = (_filters(conv) for conv in (first.context_projection[-1], first.key, first.value))
        context[..., 0], context[:, 0] = 0, 0
        context[0, 0, 0] = MARK_GAIN
        keys[..., 0], values[..., 0], keys[:, :: first.key_size] = 0, 0, 0
        keys[:, :: first.key_size, 0] = 1
        for conv, filters in ((first.context_projection[-1], context), (first.key, keys), (first.value, values)):
            conv.filters.assign(filters.ravel())
        bias = np.zeros((first.units * first.heads, first.key_size, 2))
        bias[:, 0, 0] = MARK_SCORE * first.key_size**0.5 / MARK_GAIN
        first.content_bias[0].weights.assign(bias.ravel())


def _start_actor(actor: nn.CNet, scales: Scales) -> None:
    """It starts at the typical action, with each output tied to one of the VAE's means, which lie around 0.5."""
    first, last = actor.layers[1], actor.layers[-1]
    if isinstance(first, nn.CNeuronBatchNormOCL):
        _set_norm(first, {GAMMA: ACCOUNT_SCALES})
    if type(last) is nn.CNeuronConvOCL and _filters(last).shape == (1, 3, 4) and last.activation == nn.SIGMOID:
        typical = scales.action[:3]
        bias = np.log(typical / (1 - typical)) - ACTION_GAIN / 2
        last.filters.assign(np.column_stack([ACTION_GAIN * np.eye(3), bias]).ravel())
