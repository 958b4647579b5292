"""Study, Test and report on a generated market, with a model small enough for any machine."""

import os
from pathlib import Path

from ..market.generated import planted_market, write_export
from ..market.symbols import Symbol
from ..models import SMALL, resolve_model
from ..trading import Result
from .live import Trader
from .offline import study
from .settings import StudySettings
from .testing import run_test

MODEL = "SEWResNet"
TRAINING_BARS, TEST_BARS = 6000, 2000
BARS_FILE = "generated_H1.csv"
GENERATED = (
    "This market is generated: each bar repeats 0.6 of the last one's move, so the best possible forecast skill is "
    "about 0.36. Real markets are nothing like as easy."
)


def demo(out: str | os.PathLike[str], device: str | int | None = None, verbose: bool = False) -> Result:
    """Leaves the run, its bars and its report in the folder `out`."""
    bars = planted_market(TRAINING_BARS + TEST_BARS)
    settings = StudySettings(end=bars.time[TRAINING_BARS], device=device)
    study(resolve_model(MODEL, SMALL), bars, Symbol(name="GENERATED", base_currency=""), out, settings, verbose)
    write_export(bars, Path(out, BARS_FILE))
    trader = Trader(out, device=device)
    trader.notes.append(GENERATED)
    return run_test(trader, bars, out=Path(out, "test"), verbose=verbose)
