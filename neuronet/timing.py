"""How long a net's steps take on a device, and which operations the time goes to."""

import statistics
import time
from collections.abc import Callable, Iterable
from itertools import cycle
from typing import NamedTuple

import numpy as np

from .net import CNet, Device
from .structure import Description

WARM_UP_STEPS = 3


class Timing(NamedTuple):
    milliseconds: float  # the median step
    operations: dict[str, float]  # milliseconds a step with each launched by itself, longest first


def median_milliseconds(step: Callable[[], object], seconds: float) -> float:
    for _ in range(WARM_UP_STEPS):
        step()
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def time_net(descriptions: Iterable[Description], streams: int, device: Device, seconds: float) -> dict[str, Timing]:
    """A training step and an inference step of a fresh net, on random inputs."""
    net, random = CNet(descriptions, streams=streams, device=device), np.random.default_rng(0)
    inputs = cycle(random.standard_normal((8, streams, net.layers[0].size), np.float32))
    second = random.standard_normal(net.second_gradient.size, np.float32)
    error = 1e-3 * random.standard_normal(net.layers[-1].output.size, np.float32)

    def infer() -> np.ndarray:
        return net.feed_forward(next(inputs), second)

    def train() -> None:
        net.back_prop(infer().ravel() + error)
        net.finish()

    timings = {}
    for name, step in (("train", train), ("infer", infer)):
        net.train_mode(step is train)
        milliseconds = median_milliseconds(step, seconds)
        with net.device.profiling() as spent:
            step()
        timings[name] = Timing(
            milliseconds, {operation: spent[operation] / 1e6 for operation, _ in spent.most_common()}
        )
    return timings
