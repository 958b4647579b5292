"""A tiny model and market, and ways to look into a run."""

import dataclasses

import numpy as np
from click.testing import CliRunner
from neuronet.scripts.cli import main

from trajectory.market.generated import planted_market
from trajectory.market.symbols import Symbol
from trajectory.models import SMALL, resolve_model
from trajectory.training import StudySettings, study
from trajectory.training.folder import RunFolder

TINY = SMALL | {"NSkills": "8", "NScenarios": "1", "EmbeddingSize": "4", "NHeads": "2"}
TINY_OPTIONS = [f"-D{name}={value}" for name, value in TINY.items()]
MODEL = resolve_model("S3CENet", TINY)  # it has all four nets
BARS = planted_market(400)
END = int(BARS.time[300])
SETTINGS = StudySettings(end=END, epochs=2)
HEADER_BYTES = 32  # of a .nnw file; they hold the time of the save


def train(folder, bars=BARS, model=MODEL, **changes):
    return study(model, bars, Symbol(), folder, dataclasses.replace(SETTINGS, **changes))


def weights(folder, model=MODEL):
    return {name: RunFolder(folder).locate(file).read_bytes()[HEADER_BYTES:] for name, file in model.files.items()}


def changed_from(index, bars=BARS):
    """The same bars before `index`, and others from it on."""
    other = planted_market(len(bars), seed=9)
    columns = {name: np.append(own[:index], other.columns()[name][index:]) for name, own in bars.columns().items()}
    columns["spread"][index:] = 20
    return dataclasses.replace(bars, **columns)


def as_metatrader_left_it(path):
    data = bytearray(path.read_bytes())
    data[8:16] = bytes(8)  # our mark
    path.write_bytes(data)


def neuronet(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def before_call(monkeypatch, owner, name, number, act):
    """Runs `act(self)` before the method's call with this number, counted from 1."""
    original, calls = getattr(owner, name), []

    def method(self, *arguments):
        calls.append(None)
        if len(calls) == number:
            act(self)
        return original(self, *arguments)

    monkeypatch.setattr(owner, name, method)
