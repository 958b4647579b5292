"""Each classic class beside PyTorch eager, at a size from a published description: `python -m benchmarks.classic`."""

import tempfile
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import click
import numpy as np

import neuronet as nn

from .compare import take_turns
from .contenders import Ours, Peer
from .work import SAMPLES


def _layer(kind: str, **fields: Any) -> nn.CLayerDescription:
    return nn.CLayerDescription(type=f"defNeuron{kind}", **fields)


def _blocks(kind: str, **fields: Any) -> nn.CLayerDescription:
    return _layer(kind, window=32, window_out=32, step=8, layers=4, count=500, **fields)


_MODELS = [_layer("MultiModels", window=k, count=n, step=10) for k, n in ((100, 200), (200, 50), (50, 4))]
_STACK = _layer("EmbeddingOCL", count=100, window_out=32, windows=[9])

# The model that the sizes come from, the sizes of the two inputs, and the layers. A position encoder has nothing to
# train, so it is timed behind its model's embedding.
CASES: dict[str, tuple[str, int, int, list[nn.CLayerDescription]]] = {
    "Concatenate": ("BAC", 256, 6, [_layer("Concatenate", count=256, window=256, step=6, activation="LReLU")]),
    "Concatenate-wide": ("CFPI", 1024, 6, [_layer("Concatenate", count=1024, window=1024, step=6, activation="LReLU")]),
    "MultiModel": ("SAC", 1000, 0, _MODELS),
    "Embedding": ("DT", 30, 0, [_layer("EmbeddingOCL", count=100, window_out=16, windows=[9, 8, 4, 3, 6])]),
    "PositionEncoder": ("ADAPT", 9, 0, [_STACK, _layer("PEOCL", count=100, window=32)]),
    "LSTM": ("BaseLines", 512, 0, [_layer("LSTMOCL", count=15)]),
    "FQF": ("SAC", 500, 0, [_layer("FQF", count=4, window_out=32)]),
    "SoftActorCritic": ("SAC_DICE", 256, 0, [_layer("SoftActorCritic", count=6, window_out=32, activation="SIGMOID")]),
    "MLMHAttention": ("CWBC", 16000, 0, [_blocks("MLMHAttentionOCL")]),
    "MLMHSparseAttention": ("CT", 16000, 0, [_blocks("MLMHSparseAttentionOCL", probability=0.4)]),
    "MH2Attention": ("ADAPT", 3200, 0, [_layer("MH2AttentionOCL", count=100, window=32, window_out=16, step=8)]),
    "CrossAttention": (
        "Conformer",
        8,
        4000,
        [_layer("CrossAttenOCL", windows=[8, 8], units=[1, 500], window_out=16, step=4)],
    ),
    "NODE": ("Conformer", 4000, 0, [_layer("NODEOCL", count=100, window=8, step=5)]),
    "Conformer": ("Conformer", 4000, 0, [_layer("ConformerOCL", count=100, window=8, window_out=8, step=4, layers=5)]),
}


def write_net(name: str, file: Path) -> None:
    _, inputs, _, layers = CASES[name]
    nn.CNet([_layer("BaseOCL", count=inputs, activation="None"), *layers]).save(file)


def prepare(name: str, file: Path, contender: str, training: bool) -> Callable[[], None]:
    """Both contenders also compute the input's gradient, as they would inside a net."""
    layers, random = nn.read_model(file).layers, np.random.default_rng(0)
    common = file, 1, len(layers) - 1
    net = Ours(*common, None) if contender == "ours" else Peer(*common, "cpu", compiled=False, input_gradient=True)
    net.train_mode(training)
    sizes = layers[0].size, CASES[name][2], layers[-1].size
    samples = cycle(
        [[random.standard_normal((1, size), np.float32) if size else None for size in sizes] for _ in range(SAMPLES)]
    )

    def step() -> None:
        x, second, target = next(samples)
        net.forward(x, second)
        if training and target is not None:
            net.learn_target(target)
        net.finish()

    return step


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--infer", is_flag=True, help="Time inference, and not a training step.")
@click.option("--rounds", default=3, type=click.IntRange(1), show_default=True)
@click.option("--seconds", default=0.5, type=click.FloatRange(0), show_default=True, help="Of each turn.")
def main(names: tuple[str, ...], infer: bool, rounds: int, seconds: float) -> None:
    """Prints the median time of a step of each class in NAMES (default: all), for us and for PyTorch on the CPU."""
    click.echo(f"{'class':22}{'sizes from':12}{'ours, ms':>10}{'eager, ms':>11}{'ratio':>7}")
    for name in names or CASES:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "net.nnw")
            steps = {contender: partial(prepare, name, file, contender, not infer) for contender in ("ours", "eager")}
            ours, eager = take_turns([partial(write_net, name, file)], steps, rounds, seconds).values()
        click.echo(f"{name:22}{CASES[name][0]:12}{ours:10.3f}{eager:11.3f}{eager / ours:7.2f}")


if __name__ == "__main__":
    main()
