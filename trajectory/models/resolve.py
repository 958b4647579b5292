"""From the commands' MODEL and `-D` options to a `Model`."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from types import MappingProxyType
from typing import Any

from neuronet.errors import InputError

from . import s3ce_net, sdformer_flow, sew_resnet, spiking_brain
from .constants import Constants
from .model import Model, check_fixed_sizes
from .parts import Nets

_BUILT_IN: dict[str, tuple[Callable[[Constants], Nets], dict[str, Any]]] = {
    "SpikingBrain": (spiking_brain.spiking_brain, asdict(spiking_brain.DEFAULTS)),
    "SEWResNet": (sew_resnet.sew_resnet, asdict(sew_resnet.DEFAULTS)),
    "S3CENet": (s3ce_net.s3ce_net, asdict(s3ce_net.DEFAULTS)),
    "SDformerFlow": (sdformer_flow.sdformer_flow, asdict(sdformer_flow.DEFAULTS) | {"StackSize": 120}),
}
MODEL_NAMES = tuple(_BUILT_IN)


def resolve_model(model: str | Path, defines: Mapping[str, str] = MappingProxyType({})) -> Model:
    for name, (describe, defaults) in _BUILT_IN.items():
        if str(model).lower() == name.lower():
            values = dict(defaults)
            for key, text in defines.items():
                if key not in values:
                    raise InputError(f"unknown constant {key}")
                try:
                    values[key] = text if key == "FileName" else float(text)
                except ValueError:
                    raise InputError(f"{key}={text} is not a number") from None
            constants = Constants.among(values)
            check_fixed_sizes(constants)
            nets, latent_layer = describe(constants)
            return Model.of({"LatentLayer": latent_layer, **values}, nets)
    raise InputError(f"unknown model {model}")
