"""A sweep's outcome for the terminal, for spreadsheets and as a page."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import pandas as pd
import plotly.graph_objects as go

from ..report import charts, result_page
from ..report.page import banner, section, table, write_page
from ..report.sheets import trade_table, write_csv
from ..trading.result import shown
from .outcome import Outcome, Row

PAGE = "report.html"
MOST_PLOTTED = 40

Cells = list[Sequence[str]]  # the header, then the rows


def write_outcome(outcome: Outcome) -> None:
    folder, winner = outcome.folder, outcome.winner
    write_csv(folder / "candidates.csv", pd.DataFrame(outcome.table))
    jobs = [
        outcome.job_row(job) | {"file": f"jobs/{job.key}.zip", "failure": outcome.causes.get(job.key, "")}
        for job in outcome.jobs
    ]
    write_csv(folder / "jobs.csv", pd.DataFrame(jobs))
    parts = [banner(line, "bad") for line in _failure_lines(outcome)]
    if winner:
        write_csv(folder / "trades.csv", trade_table(winner))
        equity, *trading = result_page.trading(winner)
        parts += [*result_page.headline(winner), equity, *_sections(outcome), *trading, result_page.record(winner)]
    else:
        (folder / "trades.csv").unlink(missing_ok=True)  # an earlier sweep's would pass for this one's
    subtitle = "The winner's figures are over its test windows, stitched. Money is in US dollars."
    write_page(folder / PAGE, f"Sweep on {outcome.jobs[0].symbol.name}", subtitle, parts)


def as_text(outcome: Outcome) -> str:
    parts = ["\n".join(_failure_lines(outcome))]
    if outcome.winner:
        parts += [f"{_aligned(_candidate_cells(outcome))}\n{_legend(outcome)}", _aligned(_pick_cells(outcome))]
        parts.append(f"The winner, on its test windows:\n{outcome.winner.text()}")
    return "\n\n".join(filter(None, parts))


def _sections(outcome: Outcome) -> Iterator[str]:
    header, *rows = _pick_cells(outcome)
    yield section("Picks", "The seed that did best on the fold's validation window trades.", table(rows, header))
    header, *rows = _candidate_cells(outcome)
    yield section("Candidates", _legend(outcome), table(rows, header), _scatter(outcome))


def _legend(outcome: Outcome) -> str:
    return (
        f"Mean (standard deviation) over seeds. Validation is the mean {outcome.plan.pick.replace('_', ' ')} of a "
        "window.\nThe test columns take no part in the choice: a candidate chosen by them is no longer out of sample."
    )


def _score_style(outcome: Outcome) -> str:
    return ".3f" if outcome.plan.pick == "forecast_skill" else ",.2f"


def _candidate_cells(outcome: Outcome) -> Cells:
    def spread(row: Row, name: str, style: str = ",.2f") -> str:
        mean, deviation = row[f"{name}_mean"], row[f"{name}_sd"]
        return shown(mean, style) + ("" if deviation is None else f" ({deviation:{style}})")

    header = ("Candidate", "Validation", "Test profit", "Test trades", "Test skill", "Seeds with edge", "Folds picked")
    rows = [
        (
            row["candidate"],
            spread(row, "validation", _score_style(outcome)),
            spread(row, "test_net_profit"),
            spread(row, "test_trades", ",.0f"),
            spread(row, "test_forecast_skill", ".3f"),
            f"{row['seeds_with_edge']} of {row['seeds']}",
            str(row["folds_picked"]),
        )
        for row in outcome.table
    ]
    return [header, *rows]


def _pick_cells(outcome: Outcome) -> Cells:
    rows = [
        (
            f"{row['fold']}: {row['candidate']}",
            str(row["seed"]),
            shown(row["validation"], _score_style(outcome)),
            " to ".join(time.removesuffix(":00") for time in row["windows"]["test"]),
            shown(row["test_net_profit"]),
            row["run"],
        )
        for row in map(outcome.pick_row, outcome.picks)
    ]
    return [("Fold and pick", "Seed", "Validation", "Test window", "Test profit", "Run"), *rows]


def _scatter(outcome: Outcome) -> str:
    """Whether doing well on validation went with doing well afterwards."""
    traces = [
        go.Scatter(
            x=[row["validation_mean"]],
            y=[row["test_net_profit_mean"]],
            error_x={"array": [row["validation_sd"]], "thickness": 1},
            error_y={"array": [row["test_net_profit_sd"]], "thickness": 1},
            name=charts.label(row["candidate"]),
            mode="markers",
            marker={"size": 9, "color": charts.BLUE if row["folds_picked"] else charts.GREY},
            hoverlabel_namelength=-1,
        )
        for row in outcome.table[:MOST_PLOTTED]
    ]
    titles = {"xaxis_title": "Validation (picks are blue)", "yaxis_title": "Test profit, USD"}
    return charts.plot("candidates", traces, 340, showlegend=False, **titles)


def _failure_lines(outcome: Outcome) -> list[str]:
    by_cause = defaultdict(list)
    for name, cause in outcome.failures.items():
        by_cause[cause].append(name)
    return [
        f"Failed: {first}{f' and {len(others):,} more' if others else ''}: {cause}"
        for cause, (first, *others) in by_cause.items()
    ]


def _aligned(cells: Cells) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in cells)
