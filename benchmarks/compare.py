"""Our step times beside PyTorch's, for the same nets in one run: `python -m benchmarks.compare --help`.

Each contender lives in a process of its own. They take turns, round after round, so that their thread pools never
compete and a slow spell of the machine hits them all.
"""

import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import click
import platformdirs

from neuronet.engine.device import open_device
from neuronet.errors import NeuroNetError
from trajectory.models import MODEL_NAMES, Model, parse_defines, resolve_model

from .work import WORK, net_names, prepare, streams_of, write_net

WARM_UP, LEAST_STEPS = 3, 3
SETTLE = 0.3  # seconds for the last contender's threads to stop spinning
_step: Callable[[], None]  # in a contender's process


def _process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, get_context("spawn"))


def _identify(device: str | None) -> tuple[str, bool]:
    opened = open_device(device)
    return opened.name, opened.is_cpu


def _warm_up(prepared: Callable[[], Callable[[], None]]) -> None:
    global _step
    _step = prepared()
    for _ in range(WARM_UP):
        _step()


def _round(seconds: float) -> list[float]:
    """Milliseconds for each step."""
    time.sleep(SETTLE)
    _step()
    ends = [time.perf_counter()]
    while len(ends) <= LEAST_STEPS or ends[-1] - ends[0] < seconds:
        _step()
        ends.append(time.perf_counter())
    return [1000 * (end - start) for start, end in zip(ends, ends[1:], strict=False)]


def take_turns(
    writing: Iterable[Callable[[], None]], steps: Mapping[str, Callable[[], Any]], rounds: int, seconds: float
) -> dict[str, float]:
    """Each contender's median step, in ms. `writing` saves the nets; each of `steps` then makes a step function."""
    times: dict[str, list[float]] = {contender: [] for contender in steps}
    with ExitStack() as stack:
        processes = {contender: stack.enter_context(_process()) for contender in steps}
        for write in writing:
            processes["ours"].submit(write).result()
        for contender, process in processes.items():
            process.submit(_warm_up, steps[contender]).result()
        for _ in range(rounds):
            for contender, process in processes.items():
                times[contender] += process.submit(_round, seconds).result()
    return {contender: statistics.median(each) for contender, each in times.items()}


def measure(
    model: Model, name: str, folder: Path, devices: dict[str, str | None], rounds: int, seconds: float
) -> dict[str, Any]:
    """`devices` has an entry for each contender. The ratio is against the faster peer."""
    work = WORK[name]
    writing = [partial(write_net, model, net, folder, devices["ours"]) for net in net_names(model, work)]
    steps = {contender: partial(prepare, model, work, folder, contender, devices[contender]) for contender in devices}
    medians = take_turns(writing, steps, rounds, seconds)
    ratio = min(median for contender, median in medians.items() if contender != "ours") / medians["ours"]
    return {"model": model.name, "work": name, "streams": streams_of(work), "ms": medians, "ratio": ratio}


def _line(model: str, work: str, *cells: str) -> str:
    return f"{model:<14}{work:<18}" + "".join(f"{cell:>13}" for cell in cells)


@click.command()
@click.argument("models", nargs=-1)
@click.option("-D", "defines", multiple=True, metavar="NAME=VALUE", help="Override a constant of the models.")
@click.option("--work", "-w", multiple=True, type=click.Choice(list(WORK)), help="What to time.  [default: all]")
@click.option("--compile", "compiled", is_flag=True, help="Also time torch.compile: minutes a net, until it is cached.")
@click.option("--device", help="Our OpenCL device. If it is a GPU, PyTorch runs on CUDA.")
@click.option("--rounds", default=3, type=click.IntRange(1), show_default=True)
@click.option("--seconds", default=1.0, type=click.FloatRange(0), show_default=True, help="Of each turn.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON; the table then goes to standard error.")
def main(
    models: tuple[str, ...],
    defines: tuple[str, ...],
    work: tuple[str, ...],
    compiled: bool,
    device: str | None,
    rounds: int,
    seconds: float,
    as_json: bool,
) -> None:
    """Prints the median time of a step of MODELS (default: the four), for us and for PyTorch."""
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(platformdirs.user_cache_path("neuronet") / "torch"))
    try:
        resolved = [resolve_model(model, parse_defines(defines)) for model in models or MODEL_NAMES]
        with _process() as process:
            name, is_cpu = process.submit(_identify, device).result()
    except NeuroNetError as error:
        raise click.ClickException(str(error)) from None
    peer = "cpu" if is_cpu else "cuda"
    devices = {"ours": device, "eager": peer} | ({"compiled": peer} if compiled else {})
    click.echo(f"{name}; PyTorch {version('torch')} on {peer}", err=as_json)
    click.echo(_line("model", "work", "streams", *(f"{each}, ms" for each in devices), "ratio"), err=as_json)
    results = []
    for model in resolved:
        with tempfile.TemporaryDirectory() as folder:
            for item in work or WORK:
                results.append(row := measure(model, item, Path(folder), devices, rounds, seconds))
                cells = (f"{figure:.2f}" for figure in (*row["ms"].values(), row["ratio"]))
                click.echo(_line(model.name, item, str(row["streams"]), *cells), err=as_json)
    if as_json:
        setting = {"device": name, "torch": version("torch"), "torch_device": peer, "defines": parse_defines(defines)}
        click.echo(json.dumps(setting | {"results": results}, indent=1))


if __name__ == "__main__":
    main()
