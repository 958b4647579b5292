"""Study with the default settings, then Test, on generated markets: `python -m benchmarks.learning --help`."""

import json
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context

import click

from trajectory.market.generated import planted_market, volume_market
from trajectory.market.symbols import Symbol
from trajectory.models import MODEL_NAMES, SMALL, resolve_model
from trajectory.training import StudySettings, Trader, run_test, study
from trajectory.training.demo import TEST_BARS, TRAINING_BARS

# Each case's market, its rho, and whether the spiking body stays as it starts.
CASES = {
    "planted": (planted_market, 0.6, False),
    "random-walk": (planted_market, 0.0, False),
    "volume": (volume_market, 0.6, False),
    "volume-frozen": (volume_market, 0.6, True),
}
FIGURES = ("forecast_skill", "trades", "net_profit", "random_rank", "edge")


def learn(model, case, seed, full_size):
    market, rho, frozen = CASES[case]
    bars, start = market(TRAINING_BARS + TEST_BARS, rho, seed), time.perf_counter()
    settings = StudySettings(end=bars.time[TRAINING_BARS], freeze_body=frozen)
    with tempfile.TemporaryDirectory() as folder:
        record = study(resolve_model(model, {} if full_size else SMALL), bars, Symbol(), folder, settings)
        summary = run_test(Trader(folder), bars).summary()
    row = {"model": model, "case": case, "market": seed, "full_size": full_size, "best_epoch": record.best_epoch}
    return row | {name: summary[name] for name in FIGURES} | {"seconds": round(time.perf_counter() - start)}


@click.command()
@click.argument("models", nargs=-1)
@click.option("--case", "cases", multiple=True, type=click.Choice(list(CASES)), help="[default: all]")
@click.option("--markets", default=3, show_default=True, help="Of each case, with seeds from 0.")
@click.option("--full-size", is_flag=True, help="The models' own constants, not the small ones.")
@click.option("--workers", default=1, show_default=True, help="Runs side by side.")
def main(models, cases, markets, full_size, workers):
    """Prints a line of JSON for each run of MODELS (default: the four)."""
    runs = product(cases or CASES, range(markets), models or MODEL_NAMES)
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        for job in [pool.submit(learn, model, case, seed, full_size) for case, seed, model in runs]:
            print(json.dumps(job.result()), flush=True)


if __name__ == "__main__":
    main()
