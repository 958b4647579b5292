"""Which release of the MQL5 library saved a file. The format has no version, yet older releases computed otherwise.

The signs are the convolution's record, and the outputs that each layer kept from its last pass. Those were computed one
update before the stored weights, so a formula has to fit them much better than the other does, not exactly.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from . import type_ids as ids
from .description import ELU, GELU, NONE, SIGMOID, TANH, LReLU, MinusSoftPlus, SoftPlus
from .engine.stored import Lazy, Source, Weights, full
from .errors import InputError
from .layers.base import CNeuronBaseOCL
from .layers.convolution import CNeuronConvOCL, CNeuronMultiWindowsConvOCL
from .layers.normalization import CNeuronBatchNormOCL
from .nnw.stream import Span

Layers = Sequence[CNeuronBaseOCL]

OF_2024, OF_2025, FIRST_SPIKING = "the 2024 release", "the spring 2025 release", "the first spiking release"
CURRENT = "a current release"
RETRAIN = (
    "Train it again from its description: `neuronet study Trajectory.mqh --data BARS --out NEW_FOLDER`, "
    "or `CNet(descriptions)` in Python. See docs/metatrader.md"
)
MOST_READ = 1 << 18  # values of any one buffer
WEIGHT_LIMIT_2025 = np.float32(0.001)
ONE_UPDATE = 0.01  # more than a step moves a weight
BY_CHANCE = 1e-6

_UNCHANGED_SINCE_2024 = (
    *(ids.defNeuronBaseOCL, ids.defNeuronConvOCL, ids.defNeuronProofOCL, ids.defNeuronDropoutOCL),
    *(ids.defNeuronTransposeOCL, ids.defNeuronTransposeRCDOCL, ids.defNeuronTransposeVRCOCL),
)
_ACTIVATIONS: dict[int, Callable[[np.ndarray], np.ndarray]] = {
    TANH: np.tanh,
    SIGMOID: lambda x: 1 / (1 + np.exp(-x)),
    LReLU: lambda x: np.maximum(x, 0.01 * x),
    SoftPlus: lambda x: np.logaddexp(0, x),
    GELU: lambda x: x / (1 + np.exp(-1.702 * x)),
    MinusSoftPlus: lambda x: -np.logaddexp(0, x),
    ELU: lambda x: np.where(x < 0, np.expm1(x), x),
}


class Release(NamedTuple):
    name: str | None  # None if it cannot be told
    note: str = ""
    refusal: str | None = None  # why its outputs cannot be reproduced


def identify(layers: Layers, lacks_variables: bool) -> Release:
    """For the layers of a file that MetaTrader saved, before their weights are fetched."""
    parts = [part for layer in layers for _, part in layer.walk("")]
    with np.errstate(all="ignore"):
        if lacks_variables:
            if _sums_filters(*layers[-2:]) is False:  # a current file less its last four bytes has this layout too
                raise InputError(f"{layers[-1].label}: its last field is missing, so the file seems truncated")
            return _older(OF_2024, "its convolution has that release's record", layers)
        grouped = [_old_grouping(part) for part in parts if isinstance(part, CNeuronMultiWindowsConvOCL)]
        if None not in grouped and sum(filter(None, grouped)) > 1:
            return _refused(
                FIRST_SPIKING,
                "its stored outputs show it",
                "its MultiWindowsConv ignored most of its input, and its BatchNorms adapted in inference",
            )
        if None in grouped:
            return Release(CURRENT)
        is_spiking = any(part.type_id >= ids.defNeuronSpikeConv for part in parts)
        summed = {False} if is_spiking else {_sums_filters(*pair) for pair in pairwise(layers)} - {None}
        if summed == {True}:
            return _older(OF_2025, "its stored outputs show it", layers)
        if not summed and any(map(_is_clamped, parts)):
            return _older(OF_2025, f"its weights are clamped to {WEIGHT_LIMIT_2025:g}", layers)
    doubts = {
        "a convolution added each filter's sum to the next": summed != {False} and any(map(_has_many_filters, parts)),
        "a MultiWindowsConv ignored most of its input": bool(grouped),
        "a BatchNorm went on adapting in inference": any(isinstance(part, CNeuronBatchNormOCL) for part in parts),
    }
    if older := [doubt for doubt, applies in doubts.items() if applies]:
        return Release(
            None,
            "The release that saved it cannot be told, so it is run as a current one's. "
            f"In older releases {', and '.join(older)} (docs/metatrader.md).",
        )
    if summed:
        return Release(CURRENT)
    return Release(None, "The release that saved it cannot be told, so it is run as a current one's.")


def convert(layers: Layers) -> None:
    """Makes an older release's convolutions give the same outputs: each filter becomes the sum of those up to it."""
    for layer in layers:
        if isinstance(layer, CNeuronConvOCL) and _has_many_filters(layer):
            values, *moments = layer.filters.sources
            layer.filters.sources = [_running_sums(values, layer.filters.shape), *(full(each.size) for each in moments)]
            layer.t = 1  # the optimizer's state belonged to the old filters


def _running_sums(values: Source, shape: tuple[int, ...]) -> Source:
    return Lazy(values.size, lambda random: values.read(random).reshape(shape).cumsum(axis=1, dtype=np.float64))


def _older(name: str, sign: str, layers: Layers) -> Release:
    if obstacles := [f"{layer.label} {obstacle}" for layer in layers[1:] if (obstacle := _obstacle(name, layer))]:
        return _refused(name, sign, ", and ".join(obstacles[:3]))
    return Release(name, f"It was saved by {name} of the library ({sign}), and is converted exactly as it loads.")


def _refused(name: str, sign: str, reason: str) -> Release:
    refusal = f"It was saved by {name} of the library ({sign}), and cannot be loaded: {reason}. {RETRAIN}."
    return Release(name, refusal, refusal)


def _obstacle(release: str, layer: CNeuronBaseOCL) -> str | None:
    if isinstance(layer, CNeuronBatchNormOCL):
        return "went on adapting in inference there"
    if layer.type_id == ids.defNeuronSoftMaxOCL:
        return "first divided its inputs by their largest there" if release == OF_2024 else None
    if layer.type_id not in _UNCHANGED_SINCE_2024:
        return "is not known to have computed the same there"
    if release == OF_2024 and _has_many_filters(layer) and layer.activation != NONE:
        return "added each filter's activated output to the next there"
    if layer.activation == SoftPlus and not layer.passes_activation:
        return "had a SoftPlus that gave 1 from 20 on there"
    return None


def _has_many_filters(layer: CNeuronBaseOCL) -> bool:
    return type(layer) is CNeuronConvOCL and layer.window_out > 1


def _first(source: Source | None, count: int = MOST_READ) -> np.ndarray:
    """The start of a buffer that is still in its file."""
    assert isinstance(source, Span)
    return source._replace(size=min(source.size, count)).read().astype(np.float64)


def _activated(layer: CNeuronBaseOCL, x: np.ndarray) -> np.ndarray:
    return _ACTIVATIONS.get(layer.activation, np.positive)(x)


def _has_run(output: np.ndarray) -> bool:
    """A new layer holds ones, and a cleared one zeros."""
    return bool(output.any() and (output != 1).any() and np.isfinite(output).all())


def _is_clamped(layer: CNeuronBaseOCL) -> bool:
    weights = (_first(stored.sources[0]) for stored in layer.stored() if isinstance(stored, Weights))
    return any(values.size and np.abs(values).max() == WEIGHT_LIMIT_2025 for values in weights)


def _sums_filters(before: CNeuronBaseOCL, conv: CNeuronBaseOCL) -> bool | None:
    """Whether the stored output is that of running sums over the filters. None if it does not say."""
    if not (isinstance(conv, CNeuronConvOCL) and _has_many_filters(conv)):
        return None
    x, y = _first(before.saved_output)[: before.size // conv.variables], _first(conv.saved_output)
    filters = min(conv.window_out, MOST_READ // (conv.window + 1))
    places = min(conv.count, y.size // conv.window_out, (x.size - conv.window) // conv.step + 1, 256)
    if filters < 2 or places < 1 or not (_has_run(y) and _has_run(x)):
        return None
    weights = _first(conv.filters.sources[0], filters * (conv.window + 1)).reshape(filters, -1)
    windows = np.lib.stride_tricks.sliding_window_view(x, conv.window)[:: conv.step][:places]
    sums = windows @ weights[:, :-1].T + weights[:, -1]
    y = y[: places * conv.window_out].reshape(places, -1)[:, :filters]
    current, older = (_activated(conv, z) for z in (sums, sums.cumsum(axis=1)))
    telling = np.unique(y[~np.isclose(current, older, rtol=1e-5, atol=1e-7)]).size
    much_better = min(BY_CHANCE ** (1 / telling), 0.2) if telling else 0  # few values can fit by chance
    current_error, older_error = np.linalg.norm(y - current), np.linalg.norm(y - older)
    return True if older_error < much_better * current_error else False if current_error < 0.2 * older_error else None


def _old_grouping(conv: CNeuronMultiWindowsConvOCL) -> int | None:
    """How many signs of the old kernel the stored output has. None if it rules that kernel out.

    That kernel gave group 0, and the first output of group 1, the activated first numbers of the weight buffer.
    """
    outputs, row = conv.window_out, conv.window_out * len(conv.windows)
    y, weights = _first(conv.saved_output), _first(conv.filters.sources[0], outputs * (conv.windows[0] + 1))
    if y.size < row or not _has_run(y):
        return 0
    y = y[: y.size // row * row].reshape(-1, len(conv.windows), outputs)
    distance = np.abs(y[0, 0] - _activated(conv, weights[:outputs])).max()
    if (y[:, 0] != y[0, 0]).any() or distance > ONE_UPDATE:
        return None
    if not distance < np.abs(y[0, 0] - _activated(conv, weights.reshape(outputs, -1)[:, -1])).max() / 4:
        return 0  # a silent input would give much the same
    return outputs + int(len(conv.windows) > 1 and (y[:, 1, 0] == y[0, 0, 0]).all())
