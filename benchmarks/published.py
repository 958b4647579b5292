"""Builds, trains, saves and loads every net of every `Trajectory.mqh` under a folder.

python -m benchmarks.published FOLDER [--steps N] [--only MODEL]...
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np

import neuronet as nn
from neuronet.errors import NeuroNetError
from neuronet.mql5 import import_descriptions


def exercise(descriptions: list[nn.CLayerDescription], file: Path, steps: int) -> None:
    """Raises NeuroNetError unless the net trains with a finite loss, and gives the same outputs once loaded."""
    net, random = nn.CNet(descriptions), np.random.default_rng(0)

    def inputs() -> list[np.ndarray]:
        return [random.standard_normal(size) for size in (net.layers[0].size, net.second_gradient.size)]

    for _ in range(steps):
        net.back_prop(random.random(net.feed_forward(*inputs()).size))
    if not np.isfinite(net.recent_average_error):
        raise NeuroNetError("its loss is not finite")
    net.train_mode(False)
    net.save(file)
    net.clear()  # a file holds no recurrent state
    loaded = nn.CNet.load(file)
    for sample in inputs(), inputs():
        if not np.array_equal(net.feed_forward(*sample), loaded.feed_forward(*sample)):
            raise NeuroNetError("its outputs differ after saving and loading")


def failures(path: Path, steps: int) -> Iterator[str]:
    try:
        nets = import_descriptions(path).nets
    except NeuroNetError as error:
        yield str(error)
        return
    for name, descriptions in nets.items():
        try:
            with tempfile.TemporaryDirectory() as folder:
                exercise(descriptions, Path(folder, "net.nnw"), steps)
        except NeuroNetError as error:
            yield f"{name}: {error}"


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--steps", default=20, show_default=True, help="Training steps of each net.")
@click.option("--only", multiple=True, help="A model, by the name of its folder.")
def main(folder: Path, steps: int, only: tuple[str, ...]) -> None:
    """Builds, trains, saves and loads every net of every Trajectory.mqh under FOLDER."""
    paths = [path for path in sorted(folder.rglob("Trajectory.mqh")) if not only or path.parent.name in only]
    passed = 0
    for path in paths:
        failure = "; ".join(failures(path, steps))
        passed += not failure
        click.echo(f"{path.parent.name:20}{failure or 'works'}")
    click.echo(f"{passed} of {len(paths)} work")


if __name__ == "__main__":
    main()
