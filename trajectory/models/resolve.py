"""From the commands' MODEL and `-D` options to a `Model`."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from types import MappingProxyType
from typing import Any

import neuronet
from neuronet.errors import InputError
from neuronet.mql5 import import_descriptions
from neuronet.mql5.importer import evaluate_constant, unknown_constant
from neuronet.mql5.source import quoted

from . import s3ce_net, sdformer_flow, sew_resnet, spiking_brain
from .constants import NAMES, RUN_CONSTANTS, Constants, require
from .model import Model, check_fixed_sizes
from .parts import Nets

MAX_JSON_BYTES = 10_000_000

_BUILT_IN: dict[str, tuple[Callable[[Constants], Nets], dict[str, Any]]] = {
    "SpikingBrain": (spiking_brain.spiking_brain, asdict(spiking_brain.DEFAULTS)),
    "SEWResNet": (sew_resnet.sew_resnet, asdict(sew_resnet.DEFAULTS)),
    "S3CENet": (s3ce_net.s3ce_net, asdict(s3ce_net.DEFAULTS)),
    "SDformerFlow": (sdformer_flow.sdformer_flow, asdict(sdformer_flow.DEFAULTS) | {"StackSize": 120}),
}
MODEL_NAMES = tuple(_BUILT_IN)


def resolve_model(model: str | Path, defines: Mapping[str, str] = MappingProxyType({})) -> Model:
    """`model` is one of MODEL_NAMES in any letter case, a Trajectory.mqh, or the JSON that `neuronet import` prints."""
    defines = {name: quoted(str(text)) if name == "FileName" else str(text) for name, text in defines.items()}
    for name in MODEL_NAMES:
        if str(model).lower() == name.lower():
            return _built_in(name, defines)
    path = Path(model)
    if not path.is_file():
        raise InputError(
            f"{model} is neither a model's name ({', '.join(MODEL_NAMES)}) nor a file (a Trajectory.mqh, or its JSON)"
        )
    with path.open("rb") as file:
        data = file.read(MAX_JSON_BYTES + 1)
    # JSON starts with a brace, perhaps after a byte-order mark: PowerShell's `>` writes UTF-16.
    if path.suffix.lower() == ".json" or data.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{"):
        return _from_json(path, data, defines)
    imported = import_descriptions(path, defines, optional=(*RUN_CONSTANTS, "HistoryBars", "NForecast"))
    return _checked(path, imported.to_json(), imported.notes)


def _values(defines: Mapping[str, str]) -> dict[str, Any]:
    # Plain integers spare the commands the time that it takes to build the parser.
    return {
        name: int(text) if text.isdecimal() and len(text) < 20 else evaluate_constant(name, text)
        for name, text in defines.items()
    }


def _built_in(name: str, defines: Mapping[str, str]) -> Model:
    describe, defaults = _BUILT_IN[name]
    for key in defines:
        if key not in defaults and key not in NAMES:
            raise unknown_constant(key, name, {*defaults, *NAMES})
    values = defaults | _values(defines)
    constants = Constants.among(values)
    check_fixed_sizes(constants)
    try:
        nets, latent_layer = describe(constants)
    except InputError as error:
        if str(error).startswith(NAMES):
            raise
        given = " ".join(f"-D {key}={text}" for key, text in defines.items())
        raise InputError(f"{name} cannot be built with {given}: {error}") from None
    model = Model.of({"LatentLayer": latent_layer, **values}, nets)
    if model.latent_layer != latent_layer:
        _check_latent(model)
    return model


def _check_latent(model: Model) -> None:
    size = neuronet.check(model.nets["encoder"])[model.latent_layer].size
    for net in ("actor", "critic"):
        for layer in model.nets[net]:
            if layer.type == neuronet.defNeuronCrossDMHAttention and len(layer.units) > 1 < len(layer.windows):
                read = layer.units[1] * layer.windows[1]
                needed = f"a layer of the {read} values that the {net} reads, and this one has {size}"
                require("LatentLayer", model.latent_layer, size == read, needed)


def _from_json(path: Path, data: bytes, defines: Mapping[str, str]) -> Model:
    if len(data) > MAX_JSON_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_JSON_BYTES:,} bytes for a model's JSON")
    try:
        parsed = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    for name in defines:
        if name not in RUN_CONSTANTS:
            raise InputError(
                f"-D {name}: the layers in {path} have their sizes already. Give it to `neuronet import`, or use the "
                f"Trajectory.mqh. With JSON, -D takes {', '.join(RUN_CONSTANTS)}"
            )
    if isinstance(parsed, dict) and isinstance(constants := parsed.get("constants"), dict):
        # A macro may be kept as its text, as in "TragetUpdate": "60*24".
        texts = {name: text for name, text in constants.items() if name in NAMES and isinstance(text, str)}
        constants |= _values({name: text for name, text in texts.items() if name != "FileName"} | dict(defines))
    return _checked(path, parsed, [])


def _checked(path: Path, data: Any, notes: list[str]) -> Model:
    try:
        model = Model.from_json(data)
        _check_latent(model)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    model.notes.extend(notes)
    return model
