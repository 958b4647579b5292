"""What users wait for besides the nets: start-up, the host's share of a step, and growth with the number of bars."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import click
import psutil

from neuronet.engine.plan import Plan
from trajectory.market.generated import planted_market, write_export
from trajectory.market.symbols import Symbol
from trajectory.models import MODEL_NAMES, SMALL, resolve_model
from trajectory.training import StudySettings, Trader, run_test, study
from trajectory.training.step import StudyStep

COMMAND = ["-m", "neuronet.scripts.cli"]
UNTIL_FIRST_STEP = """
import os
from neuronet.scripts.cli import main
from trajectory.training import Trader, step
def once(method): return lambda *arguments: (method(*arguments), os._exit(0))
step.StudyStep.__call__, Trader.respond = once(step.StudyStep.__call__), once(Trader.respond)
main()
"""
STEPS = 12


def run(*arguments, **variables):
    """Seconds, and the most megabytes held."""
    start, peak = time.perf_counter(), 0
    command = [sys.executable, *map(str, arguments)]
    with psutil.Popen(command, env=os.environ | variables, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as child:
        while child.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, child.memory_info().rss)
            time.sleep(0.01)
        assert not child.returncode, child.stderr.read()
    return time.perf_counter() - start, peak / 1e6


def host_share(owner, method, work):
    """Times STEPS calls of a method within `work`, with all between them, then as many with no kernel launched."""
    original, moments, launch = getattr(owner, method), [], Plan.run

    def noted(*arguments):
        moments.append(time.perf_counter())
        if len(moments) > 2 * STEPS:
            raise StopIteration
        return original(*arguments)

    def launch_at_first(*arguments):
        if len(moments) <= STEPS:
            launch(*arguments)

    with patch.object(owner, method, noted), patch.object(Plan, "run", launch_at_first), suppress(StopIteration):
        work()
    spans = [end - start for start, end in zip(moments, moments[1:], strict=False)]
    whole, host = statistics.median(spans[:STEPS]), statistics.median(spans[STEPS:])
    return f"{1e3 * whole:.1f} ms a step, {host / whole:.1%} of it on the host"


def time_model(name, bars, data, work):
    model, folder = resolve_model(name), work / name
    study(model, bars[:330], Symbol(), folder, StudySettings(epochs=1))
    for cache, variables in (("warm", {}), ("cold", {"XDG_CACHE_HOME": str(work / f"cache-{name}")})):
        seconds, _ = run("-c", UNTIL_FIRST_STEP, "study", name, "--data", data, "--out", work / "new", **variables)
        print(f"{name} study, {cache} cache: {seconds:.1f} s to the first step")
    print(f"{name} test: {run('-c', UNTIL_FIRST_STEP, 'test', folder, '--data', data)[0]:.1f} s to the first step")
    print(f"{name} study:", host_share(StudyStep, "__call__", lambda: study(model, bars, Symbol(), work / "new")))
    print(f"{name} test:", host_share(Trader, "respond", lambda: run_test(Trader(folder), bars, out=folder / "test")))


def time_growth(count, work):
    data, folder, bars = work / "EURUSD.csv", work / str(count), planted_market(2 * count, 0)
    write_export(bars, data)
    options = [*(f"-D{name}={value}" for name, value in SMALL.items()), "--epochs", 1, "--out", folder]
    studied = run(*COMMAND, "study", "SEWResNet", "--data", data, "--to", bars.time[count].astype("M8[s]"), *options)
    tested = run(*COMMAND, "test", folder, "--data", data)
    print(
        "{:,} bars, small model: study {:.1f} s, {:.0f} MB; test {:.1f} s, {:.0f} MB".format(count, *studied, *tested)
    )


@click.command(help=__doc__ + " The cold cache needs Linux.")
@click.argument("models", nargs=-1)
def main(models):
    print(f"--help: {min(run(*COMMAND, '--help')[0] for _ in range(3)):.2f} s")
    with tempfile.TemporaryDirectory() as scratch:
        work, bars = Path(scratch), planted_market(10_000)
        write_export(bars, data := work / "EURUSD.csv")
        for name in models or MODEL_NAMES:
            time_model(name, bars, data, work)
        for count in (3000, 30_000):
            time_growth(count, work)


if __name__ == "__main__":
    main()
