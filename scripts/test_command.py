import json
from pathlib import Path
from typing import Any

import click

from . import options


@click.command()
@click.argument("folder", metavar="DIR", type=options.FOLDER)
@options.together(options.data, options.model)
@click.option("--out", type=options.FOLDER, help="Where the report, trades and trajectory go (DIR/test).")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as one JSON object.")
@options.together(options.TERMS, options.market, options.device)
def command(folder: Path, out: Path | None, as_json: bool, **values: Any) -> None:
    """Trade the run in DIR bar by bar, and write a report.

    By default it starts after the bars that the run was trained on.
    """
    from trajectory.market.reading import read_bars
    from trajectory.trading import Terms
    from trajectory.training import Trader, run_test

    model, terms, out = options.chosen_model(values), Terms(**options.TERMS.given(values)), out or folder / "test"
    symbol, indicators = options.chosen_market(values, folder, model)
    bars = read_bars(values["data"])
    trader = Trader(folder, model, symbol, indicators, values["device"])
    result = run_test(trader, bars, values["start"], values["end"], terms, out, verbose=True)
    click.echo(json.dumps(result.summary()) if as_json else result.text())
    click.echo(f"Report: {out / 'report.html'}", err=as_json)
