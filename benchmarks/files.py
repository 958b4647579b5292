"""Times saving and loading the two largest encoders against a copy of their file: `python -m benchmarks.files`.

Each figure comes from a new process, so that its peak memory is its own. A save ends with the file on the disk, so the
copy is timed both as the system leaves it, in its cache, and flushed.
"""

import multiprocessing
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import click
import psutil

import neuronet as nn
from trajectory.models import resolve_model


def _timed(action: Callable[[], object]) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    action()
    return time.perf_counter() - wall, time.process_time() - cpu


def _peak_megabytes() -> float:
    if os.name == "nt":
        return psutil.Process().memory_info().peak_wset / 1e6
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if psutil.MACOS else 1e6 / 1024)


def _copy(path: Path, target: Path, flush: bool) -> None:
    shutil.copyfile(path, target)
    if flush:
        with open(target, "r+b") as file:
            os.fsync(file.fileno())


def _create(model: str, path: Path) -> None:
    """Written out in full, as MetaTrader writes it: our own file has holes, which read faster."""
    nn.CNet(resolve_model(model).nets["encoder"]).save(sparse := path.with_suffix(".sparse"))
    _copy(sparse, path, flush=True)
    sparse.unlink()


def _measure(what: str, path: Path) -> tuple[float, float, float]:
    target = path.with_suffix(".copy")
    if what == "load":
        nn.open_device()
        seconds = _timed(lambda: nn.CNet.load(path).finish())
    elif what == "save":
        net = nn.CNet.load(path)
        seconds = _timed(lambda: net.save(target))
    else:
        seconds = _timed(lambda: _copy(path, target, flush=what == "flushed copy"))
    target.unlink(missing_ok=True)
    return *seconds, _peak_megabytes()


@click.command()
@click.argument("models", nargs=-1)
@click.option("--repeats", default=3, help="The fastest run is printed.")
@click.option("--folder", type=click.Path(exists=True, file_okay=False), help="On the disk to be measured.")
def main(models: tuple[str, ...], repeats: int, folder: str | None) -> None:
    workers = multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1)
    with tempfile.TemporaryDirectory(dir=folder) as scratch, workers:
        for model in models or ("SEWResNet", "SDformerFlow"):
            workers.apply(_create, (model, path := Path(scratch, "encoder.nnw")))
            click.echo(f"{model}, {path.stat().st_size / 1e6:.0f} MB")
            copy = None
            for what in ("copy", "flushed copy", "load", "save"):
                wall, cpu, peak = min(workers.apply(_measure, (what, path)) for _ in range(repeats))
                copy = copy or wall
                click.echo(
                    f"  {what:<13}{wall:6.2f} s{wall / copy:6.1f} x copy{cpu:6.2f} s of CPU{peak:6.0f} MB at peak"
                )


if __name__ == "__main__":
    main()
