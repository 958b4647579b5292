"""The result of a Test: everything that its summary and its report show."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from neuronet.errors import InputError

from ..market.bars import Bars, format_time
from ..market.symbols import Symbol, spreads
from . import figures
from .account import LONG, SHORT
from .broker import Broker, Exit
from .chance import RUNS, random_profits
from .figures import Floats
from .orders import ACTION_NAMES, REASONS, Outcome
from .settings import Terms

EDGE_TRADES = 30
EDGE_RANK = 0.99
CONSTANT_RANGE = 1e-4  # a tenth of a point of a level, and a hundredth of a lot step
SATURATED_MARGIN = 1e-4
SATURATED_SHARE = 0.95


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Made by `Result.of` or `stitch`. The arrays have one row for each bar of `bars`, the bars traded."""

    bars: Bars
    symbol: Symbol
    terms: Terms
    equity: Floats
    balance: Floats
    outcomes: NDArray[np.int8]  # values of Outcome
    actions: NDArray[np.float32]  # [bars, 6]
    trades: NDArray[np.void]  # rows of broker.TRADE
    holding: Floats  # the profit of buy-and-hold
    random_profits: Floats  # [RUNS]
    forecast_errors: Floats  # [2, horizons], from figures.forecast_errors
    overlap: int = 0  # bars traded that the model was trained on
    model: str = ""
    seed: int = 0
    trained: tuple[int, int] | None = None  # the times of the first and last bar that training read
    settings: dict[str, Any] = field(default_factory=dict)
    hashes: dict[str, str] = field(default_factory=dict)  # of the model's files and the data
    notes: list[str] = field(default_factory=list)
    curves: dict[str, dict[str, Sequence[float | None]]] = field(default_factory=dict)  # chart: line: value by epoch
    firing_rates: dict[str, float] = field(default_factory=dict)  # block: share of its neurons that fire on a bar
    rasters: dict[str, NDArray[Any]] = field(default_factory=dict)  # block: spikes [bars, neurons]

    @classmethod
    def of(cls, broker: Broker, actions: ArrayLike, forecasts: ArrayLike | None = None, **details: Any) -> "Result":
        """From a broker that is done, and the action [6] and forecast [F] made before each bar that it traded.

        A forecast holds close minus open, the next bar first. `details` are the fields from `model` on.
        """
        if not broker.done:
            raise InputError("a result needs a broker that has traded all its bars")
        bars, symbol, trades = broker.bars[broker.start :], broker.symbol, broker.trades
        forecasts = np.zeros((len(bars), 0)) if forecasts is None else np.asarray(forecasts)
        if forecasts.ndim != 2 or len(forecasts) != len(bars):
            raise InputError(
                f"forecasts have the shape {forecasts.shape}; they need a row for each of {len(bars)} bars"
            )
        lots = float(trades["lots"].mean()) if len(trades) else symbol.min_lot
        trained = details.get("trained")
        return cls(
            bars=bars,
            symbol=symbol,
            terms=broker.terms,
            equity=np.array(broker.equities),
            balance=np.array(broker.balances),
            outcomes=np.array(broker.outcomes, np.int8),
            actions=np.asarray(actions, np.float32).reshape(len(bars), len(ACTION_NAMES)),
            trades=trades,
            holding=figures.buy_and_hold(bars, symbol, broker.terms, lots),
            random_profits=random_profits(trades, bars, symbol, details.get("seed", 0)),
            forecast_errors=figures.forecast_errors(forecasts, bars),
            overlap=bars.index_at(trained[1] + 1) - bars.index_at(trained[0]) if trained else 0,
            **details,
        )

    def summary(self) -> dict[str, Any]:
        """The object that `neuronet test --json` prints. Money is in dollars."""
        trades, profits = self.trades, self.trades["profit"]
        overall, skill = figures.trade_figures(profits), figures.forecast_skill(self.forecast_errors)
        # A run that differs by rounding alone is a tie, and a tie is not beaten.
        rank = float((self.random_profits < overall["net_profit"] - 1e-6).mean()) if len(trades) else None
        counts = np.bincount(self.outcomes, minlength=len(Outcome))
        return {
            "model": self.model,
            "symbol": self.symbol.name,
            "first_bar": format_time(self.bars.time[0]),
            "last_bar": format_time(self.bars.time[-1]),
            "bars": len(self.bars),
            "overlap_bars": self.overlap,
            "deposit": self.terms.deposit,
            **overall,
            **figures.curve_figures(self.equity, self.balance, self.terms.deposit, self.bars),
            "long": figures.trade_figures(profits[trades["side"] == LONG]),
            "short": figures.trade_figures(profits[trades["side"] == SHORT]),
            "costs": {
                "spread": float(trades["spread"].sum()),
                "commission": float(trades["commission"].sum()),
                "swap": 0.0 - float(trades["swap"].sum()),
            },
            "costs_left_at_zero": self._costs_left_at_zero(),
            "buy_and_hold": float(self.holding[-1]),
            "random_rank": rank,
            "edge": len(trades) >= EDGE_TRADES and overall["net_profit"] > 0 and (rank or 0) > EDGE_RANK,
            "forecast_skill": skill[0] if skill else None,
            "forecast_skill_by_horizon": skill,
            "bars_without_trade": {reason.name.lower(): int(counts[reason]) for reason in REASONS},
            "exits": {why.name.lower(): int((trades["exit"] == why).sum()) for why in Exit},
            "seed": self.seed,
            "hashes": dict(self.hashes),
            "warnings": self.warnings(),
            "notes": list(self.notes),
        }

    def _costs_left_at_zero(self) -> list[str]:
        terms = self.terms
        swaps = {"long swap": terms.swap_long, "short swap": terms.swap_short}
        costs = {"spread": spreads(self.bars, self.symbol).max(), "commission": terms.commission}
        return [name for name, cost in (costs | (swaps if any(swaps.values()) else {"swap": 0})).items() if not cost]

    def warnings(self) -> list[str]:
        """Reasons to distrust the figures, the gravest first."""
        found, count = [], len(self.trades)
        if self.overlap:
            found.append(
                f"{self.overlap:,} of the {len(self.bars):,} bars overlap the training range: "
                "the model has seen them, so this result is not out of sample."
            )
        if count < EDGE_TRADES:
            found.append(f"Too few trades to judge: {count}, where {EDGE_TRADES} are needed.")
        if len(self.actions) > 1 and np.ptp(self.actions, axis=0).max() < CONSTANT_RANGE:
            found.append("The actor's output is constant: it does not respond to the market.")
        # A volume of 0 is how the actor declines a side, so only its upper end counts.
        floor = np.where(np.arange(len(ACTION_NAMES)) % 3, SATURATED_MARGIN, -np.inf)
        stuck = ((self.actions < floor) | (self.actions > 1 - SATURATED_MARGIN)).mean(axis=0) >= SATURATED_SHARE
        stuck[::3] |= (self.actions[:, ::3] < SATURATED_MARGIN).all(axis=1).mean() >= SATURATED_SHARE
        if stuck.any():
            names = ", ".join(np.array(ACTION_NAMES)[stuck])
            found.append(f"The actor's output is saturated, at 0 or 1 on nearly every bar: {names}.")
        if stop_outs := int((self.trades["exit"] == Exit.STOP_OUT).sum()):
            found.append(f"Stop-out closed {stop_outs:,} of the trades: the volume is too large for the deposit.")
        return found

    def text(self) -> str:
        """The summary for a terminal."""
        summary = self.summary()
        costs = ", ".join(f"{name} {paid:,.2f}" for name, paid in summary["costs"].items())
        idle = [f"{REASONS[Outcome[name.upper()]]} {n:,}" for name, n in summary["bars_without_trade"].items() if n]
        rows = {
            "Net profit": f"{summary['net_profit']:,.2f} USD on a deposit of {self.terms.deposit:,.2f}"
            + (f" ({unpaid})" if (unpaid := unpaid_costs(summary)) else ""),
            "Trades": f"{summary['trades']:,} ({summary['long']['trades']:,} long, "
            f"{summary['short']['trades']:,} short), profit factor {shown(summary['profit_factor'])}",
            "Max drawdown": f"{summary['max_drawdown']:,.2f} USD ({summary['max_drawdown_percent']:.1f}%)",
            "Costs paid": costs,
            "Buy and hold": f"{summary['buy_and_hold']:,.2f} USD",
            "Forecast skill": shown(summary["forecast_skill"], ".3f"),
            "Bars, no trade": ", ".join(idle) or "none",
            "Verdict": verdict(summary),
        }
        span = f"{summary['bars']:,} bars, {summary['first_bar']} to {summary['last_bar']}"
        return "\n".join(
            [f"Warning: {warning}" for warning in summary["warnings"]]
            + [f"{self.model or 'Test'} on {self.symbol.name}: {span}"]
            + [f"  {name:<15} {value}" for name, value in rows.items()]
            + [f"Note: {note}" for note in self.notes]
        )


def shown(value: float | None, style: str = ",.2f") -> str:
    return "n/a" if value is None else format(value, style)


def unpaid_costs(summary: dict[str, Any]) -> str:
    """What to say beside the profit."""
    names = summary["costs_left_at_zero"]
    return f"{' and '.join(names)} left at 0" if names else ""


def verdict(summary: dict[str, Any]) -> str:
    if summary["trades"] < EDGE_TRADES:
        return "No edge shown: too few trades to judge."
    rank = f"ranks above {summary['random_rank']:.1%} of {RUNS:,} runs of random entries"
    if summary["edge"]:
        return f"An edge{', but on bars seen in training' if summary['overlap_bars'] else ''}: it {rank}."
    if summary["net_profit"] <= 0:
        return f"No edge: it makes no profit, and {rank}."
    return f"No edge: it {rank}, and an edge needs more than {EDGE_RANK:.0%}."


def stitch(results: Sequence[Result]) -> Result:
    """One result from Tests over consecutive windows. Each traded from the same deposit, and their profits add up.

    Settings, training curves and spikes are those of the last window.
    """
    if not results:
        raise InputError("there are no results to stitch")
    results = sorted(results, key=lambda result: result.bars.time[0])
    for before, after in pairwise(results):
        if after.bars.time[0] <= before.bars.time[-1]:
            raise InputError(f"cannot stitch results whose windows overlap: {before.bars} and {after.bars}")
        if len({(r.symbol, r.terms, r.bars.period, r.forecast_errors.shape) for r in (before, after)}) > 1:
            raise InputError("cannot stitch results that differ in symbol, terms, time frame or forecast length")
    last, deposit = results[-1], results[-1].terms.deposit

    def joined(name: str, offsets: Any = None) -> Any:
        parts = [getattr(result, name) for result in results]
        return np.concatenate(parts if offsets is None else [a + b for a, b in zip(parts, offsets, strict=False)])

    trades, counts = joined("trades"), [len(result.trades) for result in results]
    first_bars = np.repeat(np.cumsum([0, *(len(result.bars) for result in results[:-1])]), counts)
    trades["open_bar"] += first_bars
    trades["close_bar"] += first_bars
    trades["ticket"] += np.repeat(np.cumsum([0, *(r.trades["ticket"].max(initial=0) for r in results[:-1])]), counts)
    carried = np.cumsum([0, *(result.equity[-1] - deposit for result in results)])
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(result.bars, name) for result in results]) for name in last.bars.columns()
    }
    return dataclasses.replace(
        last,
        bars=dataclasses.replace(last.bars, **columns),
        equity=joined("equity", carried),
        balance=joined("balance", carried),
        outcomes=joined("outcomes"),
        actions=joined("actions"),
        trades=trades,
        holding=joined("holding", np.cumsum([0, *(result.holding[-1] for result in results)])),
        random_profits=np.sum([result.random_profits for result in results], axis=0),
        forecast_errors=np.sum([result.forecast_errors for result in results], axis=0),
        overlap=sum(result.overlap for result in results),
        trained=None,
        hashes={f"window {n} {name}": h for n, result in enumerate(results, 1) for name, h in result.hashes.items()},
        notes=list(dict.fromkeys(note for result in results for note in result.notes)),
    )
