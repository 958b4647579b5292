"""Trains one net of a published Trajectory.mqh on bars, with a loop of your own.

    python examples/train_imported.py Trajectory.mqh BARS.csv --net encoder --out encoder.nnw

The task is not the model's own: a dense layer is put on top, and learns the next bar's close minus open.
"""

import math
from pathlib import Path

import click
import numpy as np

import neuronet as nn
from neuronet.errors import InputError, NeuroNetError
from neuronet.layers.simple import CVAE
from neuronet.mql5 import import_descriptions
from trajectory.market.features import Windows
from trajectory.market.reading import read_bars

FEATURES = 9  # of each bar
TRAINING_SHARE = 0.8
LOSS_SCALE = 1e-3  # keeps the error under the library's gradient clip of 0.01


def train(source: Path, bars_file: Path, name: str, epochs: int) -> tuple[nn.CNet, float]:
    """The trained net, and its forecast skill on the last fifth of the bars."""
    nets = import_descriptions(source).nets
    if name not in nets:
        raise InputError(f"{source} has no net {name!r}, only: {', '.join(nets)}")
    net = nn.CNet([*nets[name], nn.CLayerDescription(type=nn.defNeuronBaseOCL, count=1, activation="None")])
    for layer in net.layers:
        if isinstance(layer, CVAE):
            layer.kl_multiplier *= LOSS_SCALE  # or the VAE's own pull would drown the scaled error
    inputs = net.layers[0].size
    if inputs % FEATURES:
        raise InputError(f"the {name} takes {inputs} values, which are not whole bars of {FEATURES}: add the rest here")
    second_input = np.zeros(net.second_gradient.size)  # a model's own loop puts the account or a latent here

    bars = read_bars(bars_file)
    windows = Windows(bars, inputs // FEATURES, forecast=1)
    newest = np.arange(windows.first, windows.last_with_target + 1)
    seen, held_out = np.split(newest, [math.ceil(TRAINING_SHARE * len(newest))])
    moves = np.asarray(bars.close - bars.open)
    if not (moves[seen + 1].any() and moves[held_out + 1].any()):
        raise InputError(f"{bars_file} has too few bars that move, to train on some and test on the others")
    moves /= np.sqrt(np.mean(moves[seen + 1] ** 2))

    for _ in range(epochs):
        net.clear()
        for bar in seen:  # in order, since an embedding or an LSTM remembers the bars before
            forecast = net.feed_forward(windows.state(bar), second_input)
            net.back_prop_gradient(LOSS_SCALE * (moves[bar + 1] - forecast))

    net.train_mode(False)
    forecasts = np.array([net.feed_forward(windows.state(bar), second_input)[0] for bar in held_out])
    actual = moves[held_out + 1]
    return net, 1 - np.mean((actual - forecasts) ** 2) / np.mean(actual**2)


@click.command(help=__doc__)
@click.argument("source", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("bars", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--net", "name", required=True, help="One of the nets that `neuronet import` lists.")
@click.option("--epochs", default=10, type=click.IntRange(1), show_default=True)
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="A new .nnw file for the trained net.")
def main(source: Path, bars: Path, name: str, epochs: int, out: Path | None) -> None:
    if out and (out.exists() or not out.parent.is_dir()):
        raise click.ClickException(f"--out must be a new file in a folder that exists, and {out} is not")
    try:
        net, skill = train(source, bars, name, epochs)
        click.echo(f"Forecast skill on the held-out bars: {skill:.3f}")
        if out:
            net.save(out)
    except NeuroNetError as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
