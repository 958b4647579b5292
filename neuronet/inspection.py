"""A model file's tree of layers, as data and as text."""

from collections.abc import Callable, Iterator
from typing import Any

from .layers.base import CNeuronBaseOCL
from .mends import MENDS
from .model_file import ModelFile, activation_name, settings

_ROW_LENGTHS: dict[str, Callable[[Any], int]] = {
    "CNeuronMultiWindowsConvOCL": lambda layer: layer.window_out * len(layer.windows),
    "CNeuronConvOCL": lambda layer: layer.window_out,
    "CNeuronTransposeVRCOCL": lambda layer: layer.second.count,
    "CNeuronTransposeOCL": lambda layer: layer.size // layer.window,
    "CNeuronSoftMaxOCL": lambda layer: layer.size // max(layer.heads, 1),
    "CNeuronConcatDiff": lambda layer: 2 * layer.variables,
    "CNeuronTSPositionEncoder": lambda layer: layer.projection.window_out,
    "CMamba4CastEmbeding": lambda layer: layer.projection.window_out + layer.timed.projection.window_out,
    "CNeuronSpikeConv": lambda layer: layer.conv.window_out,
    "CNeuronSpikeConvBlock": lambda layer: layer.conv.window_out,
    "CNeuronSpikingBrain": lambda layer: layer.time_attention.value.window,
    "CNeuronSpikeResNeXtBlock": lambda layer: layer.turn_back.count,
    "CNeuronSSAM": lambda layer: layer.size // layer.units,
    "CNeuronSTFS": lambda layer: layer.along_channels.window_out,
    "CNeuronAddToStack": lambda layer: layer.window,
    "CNeuronMSRes": lambda layer: _row_length(layer.flow[-1]) if layer.flow else 0,
    "CNeuronSpikeQKAttention": lambda layer: layer.qk.conv.window,
    "CNeuronMHFeedForward": lambda layer: layer.widen.window,
    "CNeuronMHAttentionPooling": lambda layer: layer.window,
    "CNeuronRelativeSelfAttention": lambda layer: layer.window,
    "CNeuronRMAT": lambda layer: _row_length(layer.layers[-1]) if layer.layers else 0,
}


def summary(model: ModelFile, depth: int | None = None) -> dict[str, Any]:
    """Ready for JSON. Parameters and bytes include a layer's inner objects, however few levels of them are listed."""
    layers = [_entry(layer, depth) for layer in model.layers]
    return {
        "file": str(model.path),
        "bytes": model.path.stat().st_size,
        "parameters": sum(layer["parameters"] for layer in layers),
        "from_metatrader": model.from_metatrader,
        "release": model.release.name if model.from_metatrader else None,
        "refusal": model.release.refusal,
        "mends": {name: MENDS[name].sentence for name in model.mends},
        "notes": model.notes,
        "layers": layers,
    }


def _entry(layer: CNeuronBaseOCL, depth: int | None) -> dict[str, Any]:
    inner = [part for _, part in layer.parts()] if depth != 0 else []
    return {
        "path": layer.path,
        "class": type(layer).__name__,
        "size": layer.size,
        "shape": _shape(layer),
        "activation": activation_name(layer),
        "settings": settings(layer),
        "parameters": sum(stored.parameters for _, part in layer.walk("") for stored in part.stored()),
        "bytes": layer.file_bytes,
        "inner": [_entry(part, None if depth is None else depth - 1) for part in inner],
    }


def _shape(layer: CNeuronBaseOCL) -> list[int]:
    row = _row_length(layer)
    return [layer.size // row, row] if 1 < row < layer.size and not layer.size % row else [layer.size]


def _row_length(layer: Any) -> int:
    """A record holds the size, not the shape. For most classes a field or an inner object gives the rows' length."""
    rules = (_ROW_LENGTHS.get(kind.__name__) for kind in type(layer).__mro__)
    return next((rule(layer) for rule in rules if rule), 0)


def as_text(found: dict[str, Any]) -> str:
    rows = [("layer", "class", "activation", "shape", "parameters", "bytes")]
    rows += [row for layer in found["layers"] for row in _rows(layer, "", 0)]
    rows.append(("all", "", "", "", f"{found['parameters']:,}", f"{found['bytes']:,}"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map("{:{}{}}".format, row, "<<<>>>", widths)) for row in rows]
    saver = "MetaTrader" if found["from_metatrader"] else "NeuroNet for Python"
    notes = found["notes"] or [f"MetaTrader needs mend {MENDS[name]}" for name in found["mends"]]
    release = f", {found['release']}" if found["release"] else ""
    return "\n".join([f"{found['file']}: saved by {saver}{release}", "", *lines, *([""] if notes else []), *notes])


def _rows(layer: dict[str, Any], owner: str, level: int) -> Iterator[tuple[str, str, str, str, str, str]]:
    yield (
        "  " * level + layer["path"].removeprefix(owner),
        layer["class"],
        "" if layer["activation"] == "None" else layer["activation"],
        " x ".join(map(str, layer["shape"])),
        f"{layer['parameters']:,}",
        f"{layer['bytes']:,}",
    )
    for part in layer["inner"]:
        yield from _rows(part, f"{layer['path']}.", level + 1)
