"""Kills a Study at random moments, and checks each time that its folder loads and that the same command resumes.

python -m benchmarks.kills --kills 20
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

from neuronet.errors import InputError
from trajectory.market.generated import planted_market, write_export
from trajectory.models import SMALL
from trajectory.training import Trader, run_test

LONGEST_LIFE = 1.5  # seconds after the progress bar appears


def kill_and_resume(work: Path, kills: int, seed: int = 0) -> list[str]:
    """For each kill, "loads" or "empty". The Study saves after every step, so most kills fall inside a save."""
    bars, data, run, rng = planted_market(400), work / "EURUSD.csv", work / "run", random.Random(seed)
    write_export(bars, data)
    command = [sys.executable, "-m", "neuronet.scripts.cli", "study", "S3CENet", "--data", str(data), "--out", str(run)]
    command += [*(f"-D{name}={value}" for name, value in SMALL.items()), "--to", "2020-01-16"]
    outcomes, step = [], 0
    for _ in range(kills):
        with subprocess.Popen([*command, "--epochs", "999", "--save-every", "0"], stderr=subprocess.PIPE) as study:
            assert study.stderr
            said = b""
            while b" bars/s" not in said:
                said += (byte := study.stderr.read(1))
                assert byte, said
            time.sleep(rng.uniform(0, LONGEST_LIFE))
            while len(outcomes) == kills - 1 and not (run / "run.json").exists() and study.poll() is None:
                time.sleep(0.01)  # a slow machine still gets one folder with a model
            study.kill()
        assert not step or f"Resuming at step {step:,} ".encode() in said, said
        try:
            trader = Trader(run)
        except InputError as error:
            assert not step and "there is no model" in str(error), error
            outcomes.append("empty")
            continue
        assert trader.record and trader.record.job.step >= step and run_test(trader, bars).bars
        step = trader.record.job.step
        outcomes.append("loads")
    subprocess.run([*command, "--epochs", str(len(trader.record.epochs) + 1)], check=True, capture_output=True)
    record = Trader(run).record
    assert record and record.job.step == record.job.steps > step
    return outcomes


@click.command()
@click.option("--kills", default=20)
def main(kills: int) -> None:
    with tempfile.TemporaryDirectory() as work:
        print(*kill_and_resume(Path(work), kills))


if __name__ == "__main__":
    main()
