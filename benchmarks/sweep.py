"""What a sweep adds to each job, and whether it finds an edge where there is one and only there."""

import tempfile
import time
from pathlib import Path

import click

from trajectory.market.generated import planted_market
from trajectory.market.symbols import Symbol
from trajectory.models import SMALL
from trajectory.sweep import Folds, Plan, run_sweep
from trajectory.sweep.cluster import local_cluster
from trajectory.sweep.plan import make_jobs
from trajectory.sweep.report import as_text
from trajectory.training import StudySettings, Trader, run_test, study

SYMBOL = Symbol()


def seconds(call):
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        call(folder)
        return time.perf_counter() - start


def without_a_sweep(plan, bars, folder):
    for job in make_jobs(plan, bars, SYMBOL)[0]:
        run, taught = Path(folder, job.key), bars[: job.fold.train.stop - job.model.constants["NForecast"]]
        study(job.model, taught, SYMBOL, run, job.settings)
        for rows in (job.fold.validation, job.fold.test):
            run_test(Trader(run), bars[: rows.stop], bars.time[rows.start])


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.option("--jobs", default=8)
@click.option("--rounds", default=3)
def overhead(jobs, rounds):
    """The same short jobs in a plain loop, and as a sweep on one worker. The best round of each counts."""
    bars, folds = planted_market(500), Folds(count=1, validation_bars=50, test_bars=50)
    plan = Plan(["SEWResNet"], SMALL, jobs, folds, settings=StudySettings(epochs=1))
    start = time.perf_counter()
    with local_cluster(jobs, workers=1) as client, tempfile.TemporaryDirectory() as kept:
        print(f"starting the local cluster: {time.perf_counter() - start:.1f} s")
        address = client.scheduler.address
        run_sweep(plan, bars, SYMBOL, kept, address)
        ways = [
            lambda folder: without_a_sweep(plan, bars, folder),
            lambda folder: run_sweep(plan, bars, SYMBOL, folder, address),
            lambda _: run_sweep(plan, bars, SYMBOL, kept),
        ]
        plain, swept, again = map(min, zip(*([seconds(way) for way in ways] for _ in range(rounds)), strict=True))
        size = next(Path(kept, "jobs").iterdir()).stat().st_size
    print(
        f"a job: {plain / jobs:.2f} s in a plain loop, {swept / jobs:.2f} s in a sweep; its file: {size / 1e6:.1f} MB"
    )
    print(f"overhead a job: {(swept - plain) / jobs:.2f} s")
    print(f"a second start, with {jobs} jobs kept: {again:.2f} s")


@main.command()
@click.option("--out", type=click.Path(path_type=Path), help="Keep the two sweeps in this folder.")
@click.option("--market-seed", default=0)
@click.option("--seeds", default=1)
def edge(out, market_seed, seeds):
    """Twelve candidates on a random walk, and on the market with a planted signal."""
    defines = SMALL | {"HistoryBars": [8, 16], "EmbeddingSize": [8, 16], "MaxTP": [500, 1000, 2000]}
    folds = Folds(count=2, train_bars=2000, validation_bars=500, test_bars=500)
    plan = Plan(["SEWResNet"], defines, seeds, folds, settings=StudySettings(epochs=2))
    with tempfile.TemporaryDirectory() as scratch:
        for name, rho in (("random-walk", 0.0), ("planted", 0.6)):
            start = time.perf_counter()
            outcome = run_sweep(plan, planted_market(3500, rho, market_seed), SYMBOL, Path(out or scratch, name))
            print(f"\n{name}, {time.perf_counter() - start:.0f} s\n{as_text(outcome)}", flush=True)


if __name__ == "__main__":
    main()
