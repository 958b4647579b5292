"""The report of a Test."""

import dataclasses
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..market.bars import format_time
from ..trading import ACTION_NAMES, Outcome, Result
from ..trading.chance import RUNS
from ..trading.orders import REASONS
from ..trading.result import shown, unpaid_costs, verdict
from . import charts
from .page import Tile, banner, columns, section, table, tiles, write_page
from .sheets import trade_table, write_csv

MONEY, COUNT, SHARE = ",.2f", ",d", ".1%"
TRADE_FIGURES = (
    ("Trades", "trades", COUNT),
    ("Net profit", "net_profit", MONEY),
    ("Gross profit", "gross_profit", MONEY),
    ("Gross loss", "gross_loss", MONEY),
    ("Profit factor", "profit_factor", MONEY),
    ("Expected payoff", "expected_payoff", ",.3f"),
    ("Trades won", "win_rate", SHARE),
    ("Average win", "average_win", MONEY),
    ("Average loss", "average_loss", MONEY),
    ("Largest win", "largest_win", MONEY),
    ("Largest loss", "largest_loss", MONEY),
    ("Most wins in a row", "consecutive_wins", COUNT),
    ("Most losses in a row", "consecutive_losses", COUNT),
)
ACCOUNT_FIGURES = (
    ("Deposit", "deposit"),
    ("Equity drawdown, maximal", "max_drawdown"),
    ("Equity drawdown, relative (%)", "max_drawdown_percent"),
    ("Equity drawdown, absolute", "absolute_drawdown"),
    ("Balance drawdown, maximal", "balance_drawdown"),
    ("Recovery factor", "recovery_factor"),
    ("Sharpe ratio, yearly", "sharpe_ratio"),
    ("Buy and hold", "buy_and_hold"),
)


def write_report(
    result: Result, folder: str | os.PathLike[str], page: str = "report.html", trades: str = "trades.csv"
) -> tuple[Path, Path]:
    """Writes the page and the trades into `folder`, and returns their paths."""
    page_path, trades_path = Path(folder, page), Path(folder, trades)
    page_path.parent.mkdir(parents=True, exist_ok=True)
    summary = result.summary()
    title = f"{result.model or 'Test'} on {result.symbol.name}"
    subtitle = f"{summary['bars']:,} bars, {summary['first_bar']} to {summary['last_bar']}. Money is in US dollars."
    write_page(page_path, title, subtitle, [*headline(result), *trading(result), *model(result), record(result)])
    write_csv(trades_path, trade_table(result))
    return page_path, trades_path


def headline(result: Result) -> Iterator[str]:
    """Warnings, the verdict and the main figures."""
    summary = result.summary()
    for place, warning in enumerate(summary["warnings"]):
        yield banner(warning, "bad" if result.overlap and place == 0 else "warning")
    yield banner(verdict(summary), "good" if summary["edge"] and not result.overlap else "plain")
    profit, sides = summary["net_profit"], f"{summary['long']['trades']:,} long, {summary['short']['trades']:,} short"
    tone = "good" if profit > 0 else "bad" if profit < 0 else ""
    yield tiles(
        [
            Tile("Net profit", shown(profit), unpaid_costs(summary) or "after all costs", tone),
            Tile("Max drawdown", shown(summary["max_drawdown"]), f"on a deposit of {shown(summary['deposit'])}"),
            Tile("Trades", shown(summary["trades"], COUNT), sides),
            Tile("Profit factor", shown(summary["profit_factor"]), "gross profit over gross loss"),
            Tile("Rank", shown(summary["random_rank"], SHARE), "of random runs beaten"),
            Tile("Forecast skill", shown(summary["forecast_skill"], ".3f"), "next bar; 0 is none"),
        ]
    )
    yield from map(banner, result.notes)


def trading(result: Result) -> Iterator[str]:
    """Equity, trades, the tester's figures, the rank, the forecast's skill and the bars without a trade."""
    summary = result.summary()
    yield section("Equity and drawdown", "At each bar's close.", charts.equity(result))
    some = f"The {charts.MOST_TRADES:,} largest wins and losses. " if summary["trades"] > charts.MOST_TRADES else ""
    yield section("Price and trades", f"{some}Drag to zoom in; double-click to zoom out.", charts.price(result))

    groups = (summary, summary["long"], summary["short"])
    by_side = [(name, *(shown(group[key], style) for group in groups)) for name, key, style in TRADE_FIGURES]
    account = [(name, shown(summary[key])) for name, key in ACCOUNT_FIGURES]
    account += [(f"{name.capitalize()} paid", shown(paid)) for name, paid in summary["costs"].items()]
    account += [("Profit before costs", shown(summary["net_profit"] + sum(summary["costs"].values())))]
    yield columns(
        section("Trades", "", table(by_side, ("", "All", "Long", "Short"))),
        section("Risk and costs", "", table(account, ("", "Value"))),
    )

    skill = summary["forecast_skill_by_horizon"]
    yield columns(
        section(
            "Against random entries",
            f"{RUNS:,} runs of trades with the same sides, sizes, lengths and costs.",
            charts.chance(result) if summary["trades"] else "There is no trade to compare.",
        ),
        section(
            "Forecast skill",
            "Of close minus open: 1 is perfect, and 0 is no better than forecasting 0.",
            charts.skill(skill) if skill else "This Test made no forecast.",
        ),
    )

    idle = {REASONS[Outcome[name.upper()]]: count for name, count in summary["bars_without_trade"].items()}
    actions = [
        (name.capitalize(), *(f"{value:.4f}" for value in (column.min(), column.mean(), column.max())))
        for name, column in zip(ACTION_NAMES, result.actions.T, strict=True)
    ]
    yield columns(
        section("Bars without a new trade", "", _counts(idle, summary["bars"], "Reason", "Bars")),
        section("How trades ended", "", _counts(summary["exits"], summary["trades"], "Exit", "Trades")),
        section("The actor's output", "", table(actions, ("", "Least", "Mean", "Most"))),
    )


def _counts(counts: Mapping[str, int], total: int, *header: str) -> str:
    rows = [(name.replace("_", " ").capitalize(), f"{n:,}", f"{n / max(total, 1):.0%}") for name, n in counts.items()]
    return table(rows, (*header, "Share"))


def model(result: Result) -> Iterator[str]:
    """The training curves and the spikes, where the result has them."""
    if result.curves:
        curves = [charts.training(number, *chart) for number, chart in enumerate(result.curves.items())]
        yield section("Training", "", columns(*curves))
    spikes = []
    if result.firing_rates:
        note = "A block near 0% is silent; one near 100% passes little on."
        spikes.append(section("Firing rates", note, charts.firing(result.firing_rates)))
    if result.rasters:
        note = f"A dot is a spike. Each band holds up to {charts.RASTER_NEURONS} neurons of a block."
        spikes.append(section("Spike raster", note, charts.raster(result.rasters)))
    if spikes:
        yield columns(*spikes)


def record(result: Result) -> str:
    """What it takes to get the same result again."""
    rows: dict[str, Any] = {
        "Seed": result.seed,
        "Trained on": " to ".join(map(format_time, result.trained)) if result.trained else "not recorded",
        "Time frame": f"{result.bars.period} s",
        "Symbol": dataclasses.asdict(result.symbol),
        "Account": dataclasses.asdict(result.terms),
        **result.settings,
        **{f"Hash of {name}": digest for name, digest in result.hashes.items()},
    }
    return section(
        "Settings and hashes", "", table([(name, _flat(value)) for name, value in rows.items()], kind="text")
    )


def _flat(value: Any) -> str:
    return ", ".join(f"{k}={v}" for k, v in value.items()) if isinstance(value, Mapping) else str(value)
