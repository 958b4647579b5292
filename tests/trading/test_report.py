import csv
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from trajectory.market.generated import planted_market
from trajectory.market.symbols import Symbol
from trajectory.report import charts, write_report
from trajectory.report.sheets import write_csv

from .helpers import momentum, run

BARS = planted_market(301)
TAG = "</script><b>bold</b>"


def full_result(symbol):
    return run(
        BARS,
        momentum(BARS),
        Symbol(name=symbol),
        forecasts=(BARS.close - BARS.open)[:-1, None] * [0.6, 0.36],
        trained=(0, int(BARS.time[9])),
        settings={"Constants": {TAG: 1}},
        hashes={"data": BARS.content_hash()},
        notes=[TAG],
        curves={"Loss": {TAG: [1.0, 0.5, None]}},
        firing_rates={TAG: 0.2},
        rasters={"4": np.eye(30)},
    )


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_draws_offline_and_keeps_text_as_text(tmp_path):
    page, _ = write_report(full_result("<script>"), tmp_path)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --enable-logging=stderr --window-size=1280,900 --virtual-time-budget=3000"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " --no-sandbox"
    browser = subprocess.run(
        [shutil.which("chromium"), *flags.split(), "--host-resolver-rules=MAP * ~NOTFOUND"]
        + [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", page.as_uri()],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=120,
        check=True,
        env=os.environ | {"TZ": "Pacific/Honolulu"},
    )
    assert "CONSOLE" not in browser.stderr
    body = re.sub(r"<script>.*?</script>", "", browser.stdout[browser.stdout.rindex("<main>") :], flags=re.S)
    plots = dict(re.findall(r'<div id="([\w-]+)" class="plotly-graph-div(.*?)</section>', body, re.S))
    assert list(plots) == ["equity", "price", "chance", "skill", "training-0", "firing", "raster"]
    for name, svg in plots.items():
        assert re.search(r'class="js-line" d="M|class="point"', svg), name
    assert float(re.search(r'class="main-svg"[^>]* width="([\d.]+)"', plots["chance"])[1]) < 640
    assert ">Dec 3" not in plots["equity"]  # the bars start on 1 January, in any reader's time zone
    assert "<h1>Test on &lt;script&gt;</h1>" in body
    assert ">&lt;/script&gt;&lt;b&gt;bold&lt;/b&gt;" in plots["firing"]
    assert re.search(r'class="banner \w+">([^<]*)', body)[1].startswith("9 of the 300 bars overlap")


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@A1", "\t=1", "0050"])
def test_a_symbol_stays_text_in_the_trades(tmp_path, name):
    result = full_result(name)
    with open(write_report(result, tmp_path)[1], encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["symbol"] for row in rows} == {f"'{name}"}
    assert [float(row["profit"]) for row in rows] == approx(result.trades["profit"], abs=1e-6)


def test_numbers_and_plain_text_are_written_as_they_are(tmp_path):
    table = pd.DataFrame({"name": ['Ж,"x"', "EURUSD"], "profit": [-1.5, 2], "trades": [1, 2]})
    write_csv(tmp_path / "table.csv", table)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "table.csv"), table)


@pytest.mark.parametrize("count", [2, 50])
def test_a_test_without_trades_has_a_report(tmp_path, count):
    page, trades = write_report(run(BARS[:count], np.zeros((count, 6))), tmp_path / "new")
    assert "There is no trade to compare" in page.read_text("utf-8")
    assert len(trades.read_text("utf-8").splitlines()) == 1


def test_thinning_keeps_the_ends_and_the_extremes():
    values = np.random.default_rng(0).normal(size=123_457)
    kept = charts.thinned(values)
    assert len(kept) <= charts.MOST_POINTS + 2
    assert {0, len(values) - 1, values.argmin(), values.argmax()} <= set(kept)
