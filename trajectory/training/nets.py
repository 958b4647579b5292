"""A model's nets: how they feed each other, and finding them in a folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import neuronet as nn
from neuronet.errors import InputError

from ..models import Model
from .lessons import Floats

UNIT_LAYERS = (nn.defNeuronRevInDenormOCL, nn.defNeuronBatchNormOCL)


class Nets:
    """Arrays have a row for each stream. `act` and `value` read the latent that the last `encode` left."""

    def __init__(self, model: Model, nets: Mapping[str, nn.CNet]) -> None:
        self.model, self.by_name = model, dict(nets)
        self.encoder, self.actor, self.stfs = nets["encoder"], nets["actor"], nets.get("stfs")
        self.forecaster = self.stfs or self.encoder
        self.next_move = (model.constants["NForecast"] - 1) * model.constants["BarDescr"]  # row 0 is the furthest bar
        # The layer whose output is the forecast in deviations; the one after it only restores the units.
        self.standard_layer = -2 if forecast_layers(model)[-1].type in UNIT_LAYERS else -1
        self._latent = self.encoder.layers[model.latent_layer].output

    @property
    def critic(self) -> nn.CNet:
        return self.by_name["critic"]

    def encode(self, state: Floats, times: Floats) -> Floats:
        return self.encoder.feed_forward(state, times)

    def forecast(self, state: Floats, times: Floats) -> Floats:
        """`encode`, and the coming bars' features."""
        output = self.encode(state, times)
        return np.atleast_2d(self.stfs.feed_forward(self._latent) if self.stfs else output)

    def act(self, account: Floats) -> Floats:
        return np.atleast_2d(self.actor.feed_forward(account, self._latent))

    def value(self, critic: nn.CNet, action: ArrayLike) -> Floats:
        return critic.feed_forward(action, self._latent).ravel()


def forecast_layers(model: Model) -> list[nn.CLayerDescription]:
    return model.nets.get("stfs", model.nets["encoder"])


def check_sizes(model: Model) -> None:
    """Refuses nets whose ends do not fit the state, the account, the action and each other."""
    c = model.constants
    sizes = {}
    for name, descriptions in model.nets.items():
        try:
            sizes[name] = [layer.size for layer in nn.check(descriptions)]
        except InputError as error:
            raise InputError(f"the {name}: {error}") from None
    forecaster = "stfs" if "stfs" in sizes else "encoder"
    ends: list[tuple[str, int, str, int]] = [
        ("encoder", 0, "HistoryBars * BarDescr", c["HistoryBars"] * c["BarDescr"]),
        (forecaster, -1, "NForecast * BarDescr", c["NForecast"] * c["BarDescr"]),
        ("actor", 0, "AccountDescr", c["AccountDescr"]),
        ("actor", -1, "NActions", c["NActions"]),
        ("critic", 0, "NActions", c["NActions"]),
        ("critic", -1, "NRewards", c["NRewards"]),
        ("stfs", 0, "the size of the latent layer", sizes["encoder"][model.latent_layer]),
    ]
    for name, end, meaning, needed in ends:
        if name in sizes and (size := sizes[name][end]) != needed:
            raise InputError(f"the {name} has {size} {'outputs' if end else 'inputs'}, but {meaning} is {needed}")


def check_file(path: Path, descriptions: list[nn.CLayerDescription]) -> Any:
    """What `read_model` says of a file, once it is known to hold these layers."""
    stored = nn.read_model(path)
    if disagreement := stored.disagreement(descriptions):
        raise InputError(f"{path} holds another model than the one described: {disagreement}")
    return stored
