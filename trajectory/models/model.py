"""A model that Study can train: its constants and the descriptions of its nets."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import PureWindowsPath
from typing import Any

from neuronet.description import CLayerDescription
from neuronet.errors import InputError
from neuronet.mql5.importer import FORMAT_VERSION, descriptions

from .constants import NAMES, Constants, require

FILE_SUFFIXES = {"encoder": "Enc", "stfs": "STFS", "actor": "Act", "critic": "Crt"}
FIXED_SIZES = ("BarDescr", "AccountDescr", "NActions", "NRewards")
OWN_LOOP = "Its nets can be trained from Python, as examples/train_imported.py does"


@dataclass(frozen=True)
class Model:
    """`nets` has `encoder`, `actor`, `critic` and perhaps `stfs`. The last three read the encoder's `latent_layer`."""

    name: str
    constants: dict[str, Any]
    nets: dict[str, list[CLayerDescription]]
    latent_layer: int
    files: dict[str, str]
    ruin_balance: float
    notes: list[str] = field(default_factory=list, compare=False)  # from the importer, to show to the user

    @classmethod
    def of(cls, constants: Mapping[str, Any], nets: Mapping[str, list[CLayerDescription]]) -> "Model":
        """Checks that Study can train these nets. Constants that only steer training may be left out."""
        _check_names(constants, nets)
        known = Constants.among(constants)
        check_fixed_sizes(known)
        _check_inputs(known, nets)
        name = PureWindowsPath(known.FileName).name  # MetaTrader allows a folder in front
        plain = name.isprintable() and not set(name) & set('<>:"|?*\ufffd') and name.strip(". ") != ""
        require("FileName", known.FileName, plain, "usable as a file's name")
        latent, depth = constants["LatentLayer"], len(nets["encoder"])
        inside = isinstance(latent, int | float) and latent in range(-1, depth)
        require("LatentLayer", latent, inside, f"one of the encoder's layers, 0 to {depth - 1}, or -1 for its last")
        latent = int(latent) % depth
        return cls(
            name=name,
            constants={**constants, **asdict(known), "LatentLayer": latent},
            nets=dict(nets),
            latent_layer=latent,
            files={net: f"{name}{FILE_SUFFIXES[net]}.nnw" for net in nets},
            # Not a constant of the original: each model's StudyOnline has the number in its code.
            ruin_balance=50 if name == "SpikingBrain" else 20,
        )

    def to_json(self) -> dict[str, Any]:
        """Plain data for `json.dump`, in the form that `neuronet import` prints."""
        return {
            "version": FORMAT_VERSION,
            "constants": dict(self.constants),
            "nets": {net: [layer.to_dict() for layer in layers] for net, layers in self.nets.items()},
            "online": {"ruin_balance": self.ruin_balance},
        }

    @classmethod
    def from_json(cls, data: Any) -> "Model":
        """Takes what `to_json` returns, or the parsed output of `neuronet import`."""
        if not isinstance(data, dict) or not all(isinstance(data.get(key), dict) for key in ("constants", "nets")):
            raise InputError('a model in JSON is an object with "constants" and "nets", as `neuronet import` prints it')
        if data.get("version", FORMAT_VERSION) != FORMAT_VERSION:
            raise InputError(f"the model has format version {data['version']}; this release reads {FORMAT_VERSION}")
        unevaluated = data.get("unevaluated")
        for name, reason in unevaluated.items() if isinstance(unevaluated, dict) else ():
            if name in NAMES and name not in data["constants"]:
                raise InputError(f"{name} is needed, and has no value: {reason}")
        model = cls.of(data["constants"], descriptions(data["nets"]))
        online = data.get("online")
        ruin = online.get("ruin_balance", model.ruin_balance) if isinstance(online, dict) else model.ruin_balance
        require("ruin_balance", ruin, isinstance(ruin, int | float) and ruin >= 0, "0 or more")
        return replace(model, ruin_balance=ruin)


def check_fixed_sizes(constants: Constants) -> None:
    for name in FIXED_SIZES:
        value, fixed = getattr(constants, name), getattr(Constants, name)
        if value != fixed:
            raise InputError(
                f"{name} is {value}, but the inputs, actions and reward of Study and Test are built for {fixed}. "
                "To use features or actions of your own, feed the nets from Python: see docs/python.md"
            )


def _check_names(constants: Mapping[str, Any], nets: Mapping[str, list[CLayerDescription]]) -> None:
    if set(nets) | {"stfs"} != set(FILE_SUFFIXES) or "NForecast" not in constants or constants.get("NRewards", 1) != 1:
        raise InputError(
            f"this model (nets: {', '.join(nets)}) has a training loop of its own. Study trains an encoder that "
            f"forecasts NForecast bars, an actor, and a critic with one reward. {OWN_LOOP}"
        )
    for name in ("FileName", "HistoryBars"):
        if name not in constants:
            raise InputError(f"the model does not define {name}")
    if "LatentLayer" not in constants:
        raise InputError(
            "the model does not say which layer of the encoder the actor reads, and that is never guessed. "
            "Define LatentLayer, or give -D LatentLayer=N (the input layer is 0)"
        )
    for net, layers in nets.items():
        if len(layers) < 2:
            raise InputError(f"the {net} needs an input layer and at least one more")


def _check_inputs(c: Constants, nets: Mapping[str, list[CLayerDescription]]) -> None:
    for net, needed, source in (
        ("encoder", c.HistoryBars * c.BarDescr, "HistoryBars * BarDescr"),
        ("actor", c.AccountDescr, "AccountDescr"),
        ("critic", c.NActions, "NActions"),
    ):
        if nets[net][0].count != needed:
            raise InputError(f"the {net}'s input layer has {nets[net][0].count} values, but {source} is {needed}")
