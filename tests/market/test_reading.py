import datetime
import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from neuronet.errors import InputError
from scripts.bars_command import command
from trajectory.market.bars import Bars, format_time
from trajectory.market.generated import planted_market, write_export
from trajectory.market.reading import read_bars

BARS = planted_market(400)  # 1 to 17 January, so the order of day and month shows
FRAME = pd.DataFrame(BARS.columns()).assign(time=pd.to_datetime(BARS.time, unit="s"))
HEAD = "time,open,high,low,close,tick_volume,spread\n"
GOOD = "2024-01-02 00:00,1.2,1.4,1.1,1.3,50,7\n"


def read_text(folder, text, encoding="utf-8"):
    (folder / "bars.csv").write_bytes(text.encode(encoding))
    return read_bars(folder / "bars.csv")


def assert_same(bars, expected=BARS):
    np.testing.assert_equal(bars.columns(), expected.columns())
    assert (bars.content_hash(), bars.period) == (expected.content_hash(), expected.period)


def csv(frame=FRAME, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n", **options})


def split_time(date, clock):
    return pd.concat(
        [FRAME.time.dt.strftime(date).rename("Date"), FRAME.assign(time=FRAME.time.dt.strftime(clock))], axis=1
    )


@pytest.mark.parametrize(
    ("name", "count", "period", "first", "first_volume", "first_spread"),
    [
        ("EURUSD_H1_mt5_tab.csv", 12708, 3600, "2024-01-02 00:00:00", 185, 8),
        ("EURUSD_H1_mt5_space.csv", 24758, 3600, "2021-01-04 00:00:00", 841, 0),
        ("USDJPY_H1_mt5_space.csv", 6000, 3600, "2021-01-04 00:00:00", 850, 0),
        ("XAUUSD_H1_mt5_tab.csv", 11810, 3600, "2024-03-01 01:00:00", 1392, 0),
        ("EURUSD_D1_mt5_tab.csv", 2866, 86400, "2011-01-03 00:00:00", 63214, 9),
        ("EURUSD_M1_mt5_tab_renamed.csv", 7500, 60, "2018-06-01 00:00:00", 8, 47),
        ("EURUSD_H1_mt4_noheader.csv", 6910, 3600, "2015-07-06 18:00:00", 7460, None),
        ("EURUSD_H1_mt4_header.csv", 3728, 3600, "2019-02-15 14:00:00", 9915, None),
        ("EURUSD_H1_copy_rates.csv", 3000, 3600, "2024-05-15 10:00:00", 2597, 18),
        ("EURUSD_M5_copy_rates_epoch.csv", 500, 300, "2021-11-11 05:20:00", 62, 5),
        ("EURUSD_D1_utf16.csv", 3243, 86400, "2003-02-19 00:00:00", 10195, None),
        ("XAUUSD_H1_utf16.csv", 2000, 3600, "2021-03-22 10:00:00", 547, None),
        ("EURUSD_M1_mt5_rsi14.csv", 5000, 60, "2025-10-08 13:24:00", 105, 0),
    ],
)
def test_real_files(real_file, name, count, period, first, first_volume, first_spread):
    bars = read_bars(real_file(name))
    assert (len(bars), bars.period, format_time(bars.time[0])) == (count, period, first)
    assert (bars.tick_volume[0], None if bars.spread is None else bars.spread[0]) == (first_volume, first_spread)


LAYOUTS = {
    "newest first": csv(FRAME[::-1]),
    "index column": csv(index=True),
    "time as an unnamed index": csv(FRAME.set_index("time").rename_axis(None), index=True),
    "other order": csv(FRAME[FRAME.columns[::-1]]),
    "title and empty rows": "EURUSD, hourly\n2024-01-31,,,,,,\n\n" + csv().replace("\n", "\n,,,,,,\n", 3) + "\n \n",
    "old Mac": csv(lineterminator="\r"),
    "doubled returns": csv(lineterminator="\r\r\n"),
    "quoted": csv(quoting=1),
    "German": "sep=;\n"
    + csv(
        FRAME.assign(tick_volume=[f"{ticks:,}".replace(",", ".") for ticks in BARS.tick_volume]),
        sep=";",
        decimal=",",
        date_format="%d.%m.%Y %H:%M",
    ),
    "quoted decimal commas": csv(decimal=","),
    "grouped ticks": csv(FRAME.assign(tick_volume=[f"{ticks:,}" for ticks in BARS.tick_volume])),
    "American": csv(date_format="%m/%d/%Y %I:%M %p"),
    "short years": csv(split_time("%m/%d/%y", "%H:%M")),
    "month names": csv(date_format="%a, %d %b %Y %H:%M:%S GMT"),
    "midnight without a time": csv().replace(" 00:00:00", ""),
    "changing zone": csv(date_format="%Y-%m-%dT%H:%M:%S+02:00").replace("+02:00", "-05:00", 99),
    "compact": csv(split_time("%Y%m%d", "%H%M%S")),
    "a date beside the whole time": csv(FRAME.assign(date=FRAME.time.dt.date)),
    "milliseconds": csv(FRAME.assign(time=BARS.time * 1000)),
    "spreadsheet days": csv(FRAME.assign(time=np.round(BARS.time / 86400 + 25569, 6))),
    "terminal without headings": csv(
        split_time("%Y.%m.%d", "%H:%M")[["Date", *FRAME.columns[:-1]]].assign(vol=0, spread=8), header=False
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_file_as_people_save_it_gives_the_same_bars(tmp_path, layout):
    assert_same(read_text(tmp_path, LAYOUTS[layout]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1251"])
def test_encodings(tmp_path, encoding):
    assert_same(read_text(tmp_path, "Котировки\n" + csv(), encoding))


def test_a_workbook(tmp_path):
    FRAME.to_excel(tmp_path / "bars.xlsx", startrow=2, startcol=1, index=False)
    assert_same(read_bars(tmp_path / "bars.xlsx"))
    (tmp_path / "bars.xlsx").write_bytes(b"PK")
    with pytest.raises(InputError, match="not a workbook"):
        read_bars(tmp_path / "bars.xlsx")


def test_the_export_and_the_command_read_back(tmp_path):
    write_export(BARS, tmp_path / "export.csv")
    assert (tmp_path / "export.csv").read_bytes().startswith(b"<DATE>\t<TIME>\t<OPEN>")
    printed = CliRunner().invoke(command, [str(tmp_path / "export.csv")]).stdout
    assert printed.startswith(HEAD + "2020-01-01T00:00:00,1.1,")
    assert_same(read_text(tmp_path, printed))


def test_yahoo_tables(tmp_path):
    expected = Bars(*list(BARS.columns().values())[:-1])
    yahoo = FRAME.drop(columns="spread").set_axis(["Date", "Open", "High", "Low", "Close", "Volume"], axis=1)
    yahoo.insert(5, "Adj Close", 1.0)
    assert_same(read_text(tmp_path, csv(yahoo)), expected)
    yahoo = yahoo.set_index("Date").tz_localize("America/New_York")
    yahoo.columns = pd.MultiIndex.from_product([yahoo.columns, ["EURUSD=X"]], names=["Price", "Ticker"])
    assert_same(read_bars(yahoo), expected)
    assert_same(read_bars(yahoo.swaplevel(axis=1)), expected)
    assert_same(read_text(tmp_path, csv(yahoo, index=True)), expected)


def test_python_sources():
    types = ["<i8", "<f8", "<f8", "<f8", "<f8", "<u8", "<i4", "<u8"]
    rates = np.zeros(len(BARS), list(zip([*BARS.columns(), "real_volume"], types, strict=True)))
    for name, column in BARS.columns().items():
        rates[name] = column
    for source in (
        rates,
        pd.DataFrame(rates),
        FRAME[::-1],
        FRAME.set_index("time"),
        FRAME.convert_dtypes(),
        FRAME.astype(str),
    ):
        assert_same(read_bars(source))
    with pytest.raises(InputError, match="returns None when it fails"):
        read_bars(None)
    with pytest.raises(InputError, match="0 bars"):
        read_bars(rates[:0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + GOOD + "\n" + GOOD, "row 4: the time 2024-01-02 00:00:00 is a duplicate of row 2"),
        (
            HEAD + "".join(GOOD.replace("00:", f"0{hour}:") for hour in (1, 3, 2, 4)),
            "row 4: the time 2024-01-02 02:00:00 is out of order",
        ),
        (HEAD + GOOD.replace("1.4", "1.0"), "row 2: high '1.0' is below the low"),
        (HEAD + GOOD.replace("1.3", "1.5"), "row 2: close '1.5' is above the high"),
        (HEAD + GOOD.replace("1.4", '"1,400"'), "row 2: high '1,400' is far above the low"),
        (HEAD + GOOD.replace("1.1", ""), "row 2: low is empty"),
        (HEAD + GOOD.replace("1.1", "null"), "row 2: low 'null' is not a number"),
        (HEAD + GOOD.replace("1.1", "0"), "row 2: low '0' is not a price"),
        (HEAD + GOOD.replace(",7", ",0.7"), "row 2: spread '0.7' is not a whole number of points"),
        (
            HEAD + GOOD.replace("2024-01-02", "01/02/2024"),
            "row 2: time '01/02/2024 00:00' is ambiguous, 2024-02-01 or 2024-01-02: save",
        ),
        (HEAD + GOOD.replace("01-02", "02-30"), "row 2: time '2024-02-30 00:00' is not a date"),
        (HEAD + GOOD.replace("00:00", "25:00"), "is not a time"),
        (HEAD + GOOD.replace(",50,", ",5,000,"), "row 2 has more cells than the table's 7"),
        (
            HEAD + GOOD + GOOD.replace("00:", "01:").replace(",50,", ",5,000,"),
            "row 3 has more cells than the table's 7",
        ),
        (HEAD.replace("close", "end") + GOOD, "no column for close"),
        (HEAD.replace("spread", "open") + GOOD, "2 columns are named open"),
        (HEAD + GOOD + '"', "EOF inside string"),
        (HEAD, "0 bars"),
        ("", "no bars"),
        ("\x89PNG\0\0\1", "not a text file"),
        ("oops,1.2,1.4,1.1,1.3,50\n2024.01.03,1.2,1.4,1.1,1.3,50\n", "row 1: date 'oops' is not a date"),
        ("2024.01.02,,,,1.3,50\n2024.01.03,1.2,1.4,1.1,1.3,50\n", "row 1: open is empty"),
        ("2024-01-02,1.2,1.4,1.1,1.3,1.3,50\n", "row 1: tick_volume '1.3' is not a whole number"),
        (GOOD.replace("\n", ",0\n"), "which of the last two columns is the spread"),
        ("2024-01-02\t103,095\t103,249\t103,095\t103,200\t850\n", "may mark decimals or thousands"),
    ],
)
def test_bad_input_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_text(tmp_path, text)


def test_random_damage_gives_valid_bars_or_a_clear_error(tmp_path):
    rng = np.random.default_rng(0)
    samples = ["\n".join(text.split("\n")[:8]) for text in LAYOUTS.values()]
    refused = 0
    for _ in range(250):
        text = list(samples[rng.integers(len(samples))][:900])
        for place in rng.integers(len(text), size=2):
            text[place] = rng.choice(["", *'\n\t ,;.:-"09eZé'])
        try:
            bars = read_text(tmp_path, "".join(text))
        except InputError:
            refused += 1
        else:
            assert (np.diff(bars.time) > 0).all() and (bars.low <= bars.high).all()
    assert 0 < refused < 250


def test_slices_dates_and_hashes():
    assert (len(BARS[10:11]), BARS[10:11].period) == (1, 3600)
    aware = datetime.datetime(2020, 1, 2, tzinfo=datetime.timezone(datetime.timedelta(hours=3)))
    for date in ("2020-01-02", "2020.01.01 23:30", aware, aware.date(), np.datetime64("2020-01-02"), BARS.time[24]):
        assert BARS.index_at(date) == 24
    assert (BARS.index_at("1999-01-01"), BARS.index_at("2030-01-01")) == (0, 400)
    assert BARS[:50].content_hash() == planted_market(50).content_hash() != BARS[1:51].content_hash()
    with pytest.raises(InputError, match="not a date"):
        BARS.index_at("01/02/2020")
