"""The pieces of work that `benchmarks.compare` times, each written once for every contender."""

from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import neuronet as nn
from trajectory.models import Model

from .contenders import Ours, Peer

INPUT_STACK = (nn.defNeuronBatchNormWithNoise, nn.defNeuronConcatDiff, nn.defMamba4CastEmbeding)
SAMPLES = 16
LOSS_SCALE = 1e-4


class Work(NamedTuple):
    net: str  # "body", "encoder", or "study" for all the model's nets
    training: bool
    streams: int | None  # None: Study's own default


WORK = {
    "body-train": Work("body", True, 1),
    "body-infer": Work("body", False, 1),
    "encoder-train": Work("encoder", True, 1),
    "encoder-infer": Work("encoder", False, 1),
    "encoder-train-16": Work("encoder", True, 16),
    "study-1": Work("study", True, 1),
    "study": Work("study", True, None),
}


def streams_of(work: Work) -> int:
    from trajectory.training.settings import StudySettings

    return work.streams or StudySettings().streams


def descriptions(model: Model, name: str) -> list[nn.CLayerDescription]:
    """One of the model's nets, or its body: the encoder's layers between the input stack and the latent."""
    if name != "body":
        return model.nets[name]
    encoder = model.nets["encoder"]
    first = 1 + max((index for index, layer in enumerate(encoder) if layer.type in INPUT_STACK), default=0)
    size = nn.check(encoder)[first - 1].size
    entry = nn.CLayerDescription(type=nn.defNeuronBaseOCL, count=size, activation="None")
    return [entry, *encoder[first : model.latent_layer + 1]]


def _samples(model: Model, name: str, streams: int) -> list[tuple[Any, Any, Any]]:
    """Seeded (input, second input, target)."""
    layers, random = nn.check(descriptions(model, name)), np.random.default_rng(0)

    def draw(size: int) -> np.ndarray:
        return random.standard_normal((streams, size), np.float32)

    def second(step: int) -> np.ndarray | None:
        if name == "encoder":
            times = 1.7e9 + 3600 * (step - np.arange(model.constants["HistoryBars"]))
            return np.tile(times.astype(np.float32), (streams, 1))
        return draw(latent) if name in ("actor", "critic") else None

    latent = nn.check(model.nets["encoder"])[model.latent_layer].size
    return [(draw(layers[0].size), second(step), draw(layers[-1].size)) for step in range(SAMPLES)]


def net_names(model: Model, work: Work) -> list[str]:
    return list(model.nets) if work.net == "study" else [work.net]


def write_net(model: Model, name: str, folder: Path, device: str | None) -> None:
    """Saves the net that all contenders start from, once its norms have seen some samples."""
    if not (file := folder / f"{name}.nnw").exists():
        net = nn.CNet(descriptions(model, name), device=device)
        for x, second, _ in _samples(model, name, 1):
            net.feed_forward(x, second)
        net.save(file)


def prepare(model: Model, work: Work, folder: Path, contender: str, device: str | None) -> Callable[[], None]:
    """A function that does one step and waits for it. `device` is ours, or PyTorch's for the peers."""
    streams, nets, samples = streams_of(work), dict[str, Any](), {}
    for name in net_names(model, work):
        latent = model.latent_layer if name == "encoder" else len(descriptions(model, name)) - 1
        common = folder / f"{name}.nnw", streams, latent
        if contender == "ours":
            nets[name] = Ours(*common, device)
        else:
            nets[name] = Peer(*common, device or "cpu", contender == "compiled", name in ("critic", "stfs"))
        nets[name].train_mode(work.training)
        samples[name] = cycle(_samples(model, name, streams))

    def single() -> None:
        net, (x, second, target) = nets[work.net], next(samples[work.net])
        net.forward(x, second)
        if work.training:
            net.learn_target(target)
        net.finish()

    def study() -> None:
        """The passes of `trajectory.training.step.StudyStep`, without the market."""
        encoder, actor, critic, stfs = (nets.get(name) for name in ("encoder", "actor", "critic", "stfs"))
        assert encoder and actor and critic
        (state, times, future), (account, _, wanted), (_, _, reward) = (
            next(samples[name]) for name in ("encoder", "actor", "critic")
        )
        forecast = encoder.forward(state, times)
        if stfs:
            forecast, future = stfs.forward(encoder.latent()), next(samples["stfs"])[2]
        action = actor.forward(account, encoder.latent())
        critic.learn_gradient(LOSS_SCALE * (reward - critic.forward(action, encoder.latent())))
        slope = critic.read(critic.input_gradient()).reshape(wanted.shape)
        actor.learn_gradient(LOSS_SCALE * (wanted - action) + slope)
        (stfs or encoder).learn_gradient(LOSS_SCALE * (future - forecast))
        if stfs:
            encoder.learn_gradient(stfs.input_gradient())
        for net in nets.values():
            net.finish()

    return study if work.net == "study" else single
