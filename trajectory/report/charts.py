"""The plots. Long series are thinned, so a page's size does not grow with the bars."""

import html
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
from markupsafe import Markup
from numpy.typing import NDArray

from ..trading import LONG, SHORT, Result
from ..trading.figures import drawdown

BLUE, GREEN, RED, AMBER, GREY, INK, GRID = "#2f62d9", "#0b8a68", "#cf3f4b", "#d98e04", "#9aa4b5", "#1c2433", "#edf0f5"
MOST_POINTS = 10_000  # of a line
MOST_TRADES = 2_000
RASTER_BARS, RASTER_NEURONS, RASTER_BLOCKS = 200, 40, 8


def plot(name: str, traces: Sequence[Any], height: int = 280, **layout: Any) -> Markup:
    """Plotly traces in the pages' style. `name` is the element's id, and `layout` is Plotly's."""
    axis = {"gridcolor": GRID, "zerolinecolor": GREY, "automargin": True, "title": {"standoff": 8, "font_size": 12}}
    style = {
        "font": {"family": 'system-ui, "Segoe UI", Arial, sans-serif', "size": 12, "color": "#626d80"},
        "colorway": [BLUE, AMBER, GREEN, RED, "#8055c9", "#1b9db3", INK, GREY],
        "margin": {"l": 10, "r": 10, "t": 28, "b": 10},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "xaxis": axis,
        "yaxis": axis,
    }
    figure = go.Figure(list(traces), {"template": {"layout": style}, "height": height, **layout})
    config = {"displaylogo": False, "showSendToCloud": False, "modeBarButtonsToRemove": ["select2d", "lasso2d"]}
    if layout.get("xaxis_type") != "date":  # on small plots the zoom buttons would cover the legend
        config["displayModeBar"] = False
    return Markup(figure.to_html(config=config, include_plotlyjs=False, full_html=False, div_id=html.escape(name)))


def label(text: str) -> str:
    """Plotly reads some HTML in its labels, so users' text goes through here."""
    return html.escape(text, quote=False)


def thinned(values: NDArray[Any]) -> NDArray[np.intp]:
    """Indices of about MOST_POINTS values at most, with both ends and every peak and trough that would show."""
    if len(values) <= MOST_POINTS:
        return np.arange(len(values))
    width = -(-2 * len(values) // MOST_POINTS)
    blocks = np.pad(values, (0, -len(values) % width), "edge").reshape(-1, width)
    starts = np.arange(len(blocks)) * width
    return np.unique(np.concatenate([starts + blocks.argmin(1), starts + blocks.argmax(1), [0, len(values) - 1]]))


def line(name: str, times: NDArray[Any], values: NDArray[Any], color: str | None = None, **more: Any) -> go.Scatter:
    """A series over bar times, for a plot with `xaxis_type="date"`."""
    kept = thinned(values)
    style = {"color": color, "width": more.pop("width", 1.5)}
    return go.Scatter(x=_dates(times[kept]), y=values[kept], name=label(name), mode="lines", line=style, **more)


def equity(result: Result) -> Markup:
    times, deposit = result.bars.time, result.terms.deposit
    fall = -drawdown(result.equity, deposit)
    return plot(
        "equity",
        [
            line("Buy and hold", times, deposit + result.holding, GREY, width=1),
            line("Balance", times, result.balance, AMBER, width=1),
            line("Equity", times, result.equity, BLUE, width=2),
            line("Drawdown", times, fall, RED, width=1, yaxis="y2", fill="tozeroy", fillcolor="rgba(207,63,75,.15)"),
        ],
        height=400,
        hovermode="x unified",
        legend_traceorder="reversed",
        xaxis_type="date",
        xaxis_anchor="y2",
        yaxis={"domain": [0.28, 1], "title": "USD", "hoverformat": ",.2f", "zeroline": False},
        yaxis2={"domain": [0, 0.22], "title": "Drawdown", "hoverformat": ",.2f"},
    )


def price(result: Result) -> Markup:
    """The closes, with the MOST_TRADES trades of the largest profit or loss."""
    bars, trades = result.bars, result.trades
    trades = trades[np.sort(np.argsort(-abs(trades["profit"]), kind="stable")[:MOST_TRADES])]
    # A close belongs to the end of its bar, and so does an exit inside it.
    opened = _dates(bars.time[trades["open_bar"]])
    closed = _dates(bars.time[trades["close_bar"]] + bars.period * ~trades["at_open"])
    traces = [line("Close", bars.time + bars.period, bars.close, GREY, width=1)]
    for name, color, chosen in (("Win", GREEN, trades["profit"] > 0), ("Loss", RED, trades["profit"] <= 0)):
        breaks = np.full(len(trades), np.nan)
        x = np.column_stack([opened, closed, closed])[chosen].ravel()
        y = np.column_stack([trades["open_price"], trades["close_price"], breaks])[chosen].ravel()
        traces.append(go.Scatter(x=x, y=y, name=name, mode="lines", line={"color": color}, hoverinfo="skip"))
    for name, side, color, shape in (("Long", LONG, BLUE, "triangle-up"), ("Short", SHORT, AMBER, "triangle-down")):
        chosen = trades["side"] == side
        traces.append(
            go.Scatter(
                x=opened[chosen],
                y=trades["open_price"][chosen],
                customdata=np.column_stack([trades["lots"], trades["profit"]])[chosen],
                hovertemplate="%{x}<br>%{customdata[0]} lots at %{y}<br>profit %{customdata[1]:,.2f}",
                name=name,
                mode="markers",
                marker={"color": color, "symbol": shape, "size": 9 if len(trades) < 200 else 5},
            )
        )
    span = _dates(bars.time[[0, -1]] + [0, bars.period]).tolist()
    digits = f".{result.symbol.digits}f"
    return plot("price", traces, height=380, xaxis_type="date", xaxis_range=span, yaxis_hoverformat=digits)


def chance(result: Result) -> Markup:
    counts, edges = np.histogram(result.random_profits.round(6), 40)
    profit = result.trades["profit"].sum()
    marker = {"color": BLUE, "width": 3}
    return plot(
        "chance",
        [
            go.Bar(x=(edges[1:] + edges[:-1]) / 2, y=counts, name="Random entries", marker_color=GREY),
            go.Scatter(x=[profit, profit], y=[0, counts.max()], name="This result", mode="lines", line=marker),
        ],
        bargap=0.05,
        xaxis_title="Net profit, USD",
        yaxis_title="Runs",
    )


def skill(by_horizon: Sequence[float | None]) -> Markup:
    colors = [BLUE if (value or 0) > 0 else RED for value in by_horizon]
    ahead = list(range(1, len(by_horizon) + 1))
    return plot(
        "skill",
        [go.Bar(x=ahead, y=by_horizon, marker_color=colors, hovertemplate="%{x} ahead: %{y:.3f}<extra></extra>")],
        xaxis={"title": "Bars ahead", "tick0": 1, "dtick": 1 + len(ahead) // 25},
        yaxis_title="Skill",
    )


def training(number: int, title: str, lines: Mapping[str, Sequence[float | None]]) -> Markup:
    traces = [
        go.Scatter(x=list(range(1, len(values) + 1)), y=list(values), name=label(name), marker_size=5)
        for name, values in lines.items()
    ]
    xaxis = {"title": "Epoch", "tick0": 0, "dtick": 1 + max(map(len, lines.values()), default=0) // 11}
    return plot(f"training-{number}", traces, 240, showlegend=True, xaxis=xaxis, yaxis_title=label(title))


def firing(rates: Mapping[str, float]) -> Markup:
    values = [float(rate) for rate in rates.values()]
    bars = go.Bar(x=values, y=[label(name) for name in rates], orientation="h", texttemplate="%{x:.1%}")
    return plot(
        "firing",
        [bars],
        height=max(340, 60 + 18 * len(rates)),
        xaxis={"title": "Neurons that fire on a bar", "tickformat": ".0%"},
        yaxis={"type": "category", "autorange": "reversed", "dtick": 1, "ticksuffix": " "},
    )


def raster(blocks: Mapping[str, NDArray[Any]]) -> Markup:
    """A band for each of a few blocks, holding a few of its neurons over the first bars recorded."""
    names, traces = list(blocks), []
    names = [names[index] for index in _evenly(len(names), RASTER_BLOCKS)]
    for band, name in enumerate(names):
        spikes = np.asarray(blocks[name])[:RASTER_BARS]
        neurons = _evenly(spikes.shape[1], RASTER_NEURONS)
        bar, row = np.nonzero(spikes[:, neurons])
        y = (band - 0.45 + 0.9 * (row + 0.5) / len(neurons)).astype(np.float32)
        traces.append(go.Scatter(x=bar + 1, y=y, mode="markers", marker_size=2, hoverinfo="skip"))
    ticks = {"tickvals": list(range(len(names))), "ticktext": [f"{label(name)} " for name in names]}
    return plot(
        "raster",
        traces,
        height=max(340, 60 + 45 * len(names)),
        showlegend=False,
        xaxis={"title": "Bar", "showgrid": False, "zeroline": False},
        yaxis={**ticks, "range": [len(names) - 0.5, -0.5], "showgrid": False, "zeroline": False},
    )


def _dates(times: NDArray[Any]) -> NDArray[np.str_]:
    """As text, since Plotly would move numbers into the reader's time zone."""
    return np.datetime_as_string(times.astype("datetime64[s]"), "m")


def _evenly(count: int, most: int) -> NDArray[np.int64]:
    return np.linspace(0, count - 1, min(count, most)).astype(np.int64)
