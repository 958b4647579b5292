import dataclasses

import numpy as np
import pandas as pd
import pytest

from neuronet.errors import InputError
from trajectory.market.bars import Bars
from trajectory.market.features import LiveWindow, Windows, bar_features
from trajectory.market.generated import planted_market, volume_market
from trajectory.market.indicators import APPLIED_PRICES, Indicators, IndicatorSettings
from trajectory.market.reading import read_bars

BARS = planted_market(300)
DEFAULTS = IndicatorSettings()


def random_settings(seed):
    rng = np.random.default_rng(seed)
    fields = dataclasses.fields(IndicatorSettings)
    return IndicatorSettings(
        *(rng.choice(list(APPLIED_PRICES)) if f.type is str else rng.integers(1, 30) for f in fields)
    )


def test_rsi_is_the_terminals(real_file):
    path = real_file("EURUSD_M1_mt5_rsi14.csv")
    rsi = Indicators(DEFAULTS).extend(read_bars(path))["rsi"]
    np.testing.assert_allclose(rsi[200:], pd.read_csv(path).RSI_14[200:], rtol=0, atol=0.00501)  # two decimals


def test_the_other_indicators_match_the_figures_of_the_tapy_project(real_file):
    last = {
        name: values[-1]
        for name, values in Indicators(DEFAULTS).extend(read_bars(real_file("EURUSD_H1_mt4_header.csv"))).items()
    }
    assert (round(last["atr"], 4), round(last["cci"], 4)) == (0.0013, -38.4801)
    assert (round(last["macd_main"], 6), round(last["macd_signal"], 6)) == (-0.000973, -0.000827)


@pytest.mark.parametrize("seed", range(5))
def test_indicators_agree_with_pandas(seed):
    settings = random_settings(seed)
    rsi_price, cci_price, macd_price = (
        pd.Series(APPLIED_PRICES[name](BARS)) for name in (settings.rsi_price, settings.cci_price, settings.macd_price)
    )

    def wilder(changes, n=settings.rsi_period):
        seeded = changes.where(changes.index > n)
        seeded[n] = changes[1 : n + 1].mean()
        return seeded.ewm(alpha=1 / n, adjust=False).mean()

    gain, loss = wilder(rsi_price.diff().clip(lower=0)), wilder((-rsi_price.diff()).clip(lower=0))
    window = cci_price.rolling(settings.cci_period)
    before = pd.Series(BARS.close).shift()
    fast, slow = (macd_price.ewm(span=n, adjust=False).mean() for n in (settings.macd_fast, settings.macd_slow))
    expected = [
        100 * gain / (gain + loss),
        (cci_price - window.mean()) / (0.015 * window.apply(lambda p: np.abs(p - p.mean()).mean(), raw=True)),
        (np.maximum(before, BARS.high) - np.minimum(before, BARS.low)).rolling(settings.atr_period).mean(),
        fast - slow,
        (fast - slow).rolling(settings.macd_signal).mean(),
    ]
    np.testing.assert_allclose(list(Indicators(settings).extend(BARS).values()), expected, rtol=1e-6, atol=1e-9)
    usable = np.isfinite(bar_features(BARS, settings)).all(axis=1)
    assert usable.tolist() == [index >= settings.first_usable for index in range(len(BARS))]


@pytest.mark.parametrize(("step", "rsi"), [(0, 50), (0.001, 100), (-0.001, 0)])
def test_markets_that_never_turn(step, rsi):
    price = 1.10437 + step * np.arange(40)
    last = bar_features(Bars(BARS.time[:40], price, price, price, price, np.ones(40)))[-1]
    assert last[4] == rsi
    assert last[5] == pytest.approx(np.sign(step) * 6.5 / 3.5 / 0.015)


def test_the_layout_of_state_times_and_target():
    windows = Windows(BARS, history=5, forecast=3)
    features = bar_features(BARS)
    rounded_open = float(np.float32(BARS.open[50]))
    prices = [BARS.close[50] - rounded_open, BARS.high[50] - rounded_open, BARS.low[50] - rounded_open]
    np.testing.assert_array_equal(windows.state(50)[:4], np.float32([*prices, BARS.tick_volume[50] / 1000]))
    np.testing.assert_array_equal(windows.state([18, 50])[1], features[[50, 49, 48, 47, 46]].ravel(), strict=True)
    np.testing.assert_array_equal(windows.target([50, 296])[0], features[[53, 52, 51]].ravel(), strict=True)
    np.testing.assert_array_equal(windows.times([50]), np.float32([BARS.time[50:45:-1]]), strict=True)
    assert (windows.first, windows.last_with_target) == (18, 296)
    for outside in (lambda: windows.state([17]), lambda: windows.state(300), lambda: windows.target([297])):
        with pytest.raises(IndexError):
            outside()


@pytest.mark.parametrize("seed", range(4))
def test_live_states_have_the_bits_of_batch_states(seed):
    """The live window has not seen the later bars, so this also shows that no feature looks ahead."""
    settings, rng = random_settings(seed), np.random.default_rng(seed)
    windows, live = Windows(BARS, 20, settings=settings), LiveWindow(20, settings)
    newest, start = windows.first, 0
    while newest < len(BARS):
        state, times = live.update(BARS[start : newest + 1])
        assert (state.tobytes(), times.tobytes()) == (windows.state(newest).tobytes(), windows.times(newest).tobytes())
        start = newest if seed % 2 else 0  # the latest bars alone are enough
        newest += rng.choice([0, 1, 1, 1, 3, 25])


def test_a_live_window_starts_again_on_another_history():
    live = LiveWindow(20)
    live.update(BARS[:100])
    for other in (planted_market(101, seed=1), BARS[150:], BARS[:60]):
        np.testing.assert_array_equal(live.update(other)[0], Windows(other, 20).state(len(other) - 1))
    with pytest.raises(InputError, match="too few bars: 1, and at least 34"):
        live.update(BARS[70:71])


def test_bad_settings_and_features_are_refused():
    assert IndicatorSettings(rsi_price="PRICE_MEDIAN").rsi_price == "median"
    for wrong in ({"rsi_period": 0}, {"atr_period": 2.5}, {"macd_slow": 10**9}, {"cci_price": "mid"}):
        with pytest.raises(InputError, match=next(iter(wrong))):
            IndicatorSettings(**wrong)
    with pytest.raises(InputError, match="bar 14 are not finite"):
        Windows(BARS, 5, features=np.full((300, 2), np.nan))


@pytest.mark.parametrize(
    ("market", "rho", "linear"), [(planted_market, 0.6, 0.6), (planted_market, 0, 0), (volume_market, 0.6, 0)]
)
def test_generated_markets_hold_what_they_promise(market, rho, linear):
    bars = market(40_000, rho, seed=3)
    moves = bars.close - bars.open
    signs = np.where(bars.tick_volume > 2000, 1, -1) if market is volume_market else 1
    assert moves.std() == pytest.approx(0.0008, rel=0.02)
    assert np.corrcoef(moves[:-1], moves[1:])[0, 1] == pytest.approx(linear, abs=0.02)
    best_skill = 1 - np.mean((moves[1:] - (rho * signs * moves)[:-1]) ** 2) / np.mean(moves[1:] ** 2)
    assert best_skill == pytest.approx(rho**2, abs=0.02)
    assert read_bars(pd.DataFrame(bars.columns())).content_hash() == market(40_000, rho, seed=3).content_hash()
    assert (bars.period, set(bars.spread)) == (3600, {8})
