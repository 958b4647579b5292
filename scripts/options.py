"""Options that several commands share. One that is not given is left out, so each default is written once."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Any], Any]
Values = dict[str, Any]

PRICE = click.Choice(["close", "open", "high", "low", "median", "typical", "weighted"], case_sensitive=False)
FOLDER = click.Path(file_okay=False, path_type=Path)


class Group:
    """Options named after the fields of a settings class, each as `field=(type, help)`."""

    def __init__(self, **fields: tuple[Any, str]) -> None:
        self.fields = fields

    def __call__(self, command: Any) -> Any:
        for name, (kind, text) in reversed(self.fields.items()):
            command = click.option("--" + name.replace("_", "-"), name, type=kind, help=text)(command)
        return command

    def given(self, values: Values) -> Values:
        return {name: values[name] for name in self.fields if values[name] is not None}


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


SYMBOL = Group(
    point=(float, "The symbol's point."),
    digits=(int, "Digits of its prices."),
    contract_size=(float, "Units in one lot."),
    base_currency=(str, "Its base currency."),
    profit_currency=(str, "Its profit currency."),
    rate=(float, "US dollars for one unit of the profit currency, for a cross."),
    spread=(float, "Points, on every bar. By default each bar's own, or a typical one where it has none."),
    stops_level=(int, "Least distance of a stop, in points (0)."),
    leverage=(float, "Leverage (100)."),
    min_lot=(float, "Least volume (0.01)."),
    max_lot=(float, "Largest volume (100)."),
    lot_step=(float, "Step of the volume (0.01)."),
)
COSTS = Group(
    commission=(float, "US dollars a lot, on opening and on closing (0)."),
)
TERMS = Group(
    deposit=(float, "US dollars to start with (100)."),
    **COSTS.fields,
    swap_long=(float, "Points a night; negative is a cost (0)."),
    swap_short=(float, "Points a night; negative is a cost (0)."),
    stop_out=(float, "Equity as a percentage of margin at which positions are closed (50)."),
)
INDICATORS = Group(
    rsi_period=(int, "RSI period (14)."),
    rsi_price=(PRICE, "RSI price (close)."),
    cci_period=(int, "CCI period (14)."),
    cci_price=(PRICE, "CCI price (typical)."),
    atr_period=(int, "ATR period (14)."),
    macd_fast=(int, "MACD fast period (12)."),
    macd_slow=(int, "MACD slow period (26)."),
    macd_signal=(int, "MACD signal period (9)."),
    macd_price=(PRICE, "MACD price (close)."),
)
TRAINING = Group(
    seed=(int, "The source of all randomness (0)."),
    rate_scale=(float, "Multiplies every learning rate (1)."),
    save_every=(float, "Seconds between saves (300)."),
)
STUDY = Group(
    epochs=(int, "Passes over the bars (5)."),
    streams=(int, "Stretches of history learned side by side (8)."),
    validation=(float, "Share of the range, at its end, that picks the best epoch (0.15)."),
    min_balance=(float, "Least balance of the accounts that Study makes up (50)."),
    max_balance=(float, "Largest such balance (150)."),
)

device = click.option("--device", help="A name or number from `neuronet devices`. By default the best that works.")
defines = click.option("-D", "defines", multiple=True, metavar="NAME=VALUE", help="Override a constant of the model.")
model = together(
    click.option("--model", metavar="MODEL", help="What the files are, for a folder of MetaTrader's .nnw files."),
    defines,
)
data = together(
    click.option("--data", required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path), help="Bars."),
    click.option("--from", "start", metavar="DATE", help="The first bar, inclusive."),
    click.option("--to", "end", metavar="DATE", help="The end, exclusive."),
)
market = together(
    click.option("--symbol", help="Such as EURUSD. By default the run's, or the one in the file's name."),
    SYMBOL,
    INDICATORS,
)


def chosen_model(values: Values) -> Any:
    """The Model of MODEL and -D; None if there is no MODEL."""
    from trajectory.models import parse_defines, resolve_model

    if values["model"] is None:
        if values["defines"]:
            raise click.UsageError("-D changes the model that --model names; a run's record needs neither.")
        return None
    return resolve_model(values["model"], parse_defines(values["defines"]))


def chosen_market(values: Values, folder: Path, model: Any) -> tuple[Any, Any]:
    """The Symbol, and the IndicatorSettings or None. What no option sets comes from the folder's record."""
    from trajectory.training.finding import find_market

    overrides, indicators = SYMBOL.given(values), INDICATORS.given(values)
    return find_market(folder, model, values["data"], values["symbol"], overrides, indicators)


def training_settings(values: Values) -> Values:
    return {name: values[name] for name in ("start", "end", "device")} | TRAINING.given(values)
