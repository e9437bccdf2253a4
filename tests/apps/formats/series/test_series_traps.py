"""Files that could be misread in silence give the right values, or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest

from recurra.apps.errors import UserError
from recurra.apps.formats import read_series, stream_series_rows

DAYS = pd.date_range("2023-12-20", periods=30)
HOURS = pd.date_range("2023-12-31", periods=30, freq="h")
VALUES = np.arange(990, 1290, 10)
DOTTED = [f"{value:,}".replace(",", ".") for value in VALUES]
BUOY_HEADER = "#YY  MM DD hh mm    v\n#yr  mo dy hr mn  m/s"
SHUFFLED = np.random.default_rng(0).permutation(30)


def table(header, *columns, separator=","):
    return "\n".join([header, *(separator.join(map(str, row)) for row in zip(*columns, strict=True))]) + "\n"


def newest_first(text):
    header, *rows = text.splitlines()
    return "\n".join([header, *rows[::-1]])


def milliseconds(times):
    return times.as_unit("ms").astype("int64")


@pytest.mark.parametrize(
    ("text", "times"),
    [
        (newest_first(table("trade_date,v", DAYS.strftime("%Y%m%d"), VALUES)), DAYS),
        (newest_first(table("v,x", VALUES, DAYS.strftime("%Y%m%d"))), DAYS),
        (newest_first(table("closeTime,v", milliseconds(DAYS), VALUES)), DAYS),
        (newest_first(table("k,v", milliseconds(HOURS) // 1000, VALUES)), HOURS),
        (newest_first(table("k,v", HOURS.strftime("%Y%m%d%H%M%S"), VALUES)), HOURS),
        (newest_first(table("k,v", (DAYS - pd.Timestamp("1899-12-30")).days, VALUES)), DAYS),
        (table("openTime,v,closeTime", milliseconds(HOURS), VALUES, milliseconds(HOURS) + 59_999), HOURS),
        (table("updated,date,v", DAYS[SHUFFLED] + pd.Timedelta("41D"), DAYS, VALUES), DAYS),
        (table("updated,date,v", DAYS[SHUFFLED], DAYS.strftime("%Y%m%d"), VALUES), DAYS),
        (table("month,sold_on,v", DAYS.strftime("%Y-%m"), DAYS, VALUES), DAYS),
        (table("YEAR,DOY,v", DAYS.year, DAYS.day_of_year, VALUES), DAYS),
        (table("YEAR,MO,DY,v", DAYS.year, DAYS.month, DAYS.day, VALUES), DAYS),
        (table("YEAR,MO,DY,HR,v", HOURS.strftime("%Y,%m,%d,%H"), VALUES), HOURS),
        (table("date,hour,v", HOURS.date, HOURS.hour, VALUES) + "Total,291,34050\n", HOURS),
        (table("date,hour,v", (HOURS - pd.Timestamp("1899-12-30")).days, HOURS.hour, VALUES), HOURS),
        (table("date,hour,v", HOURS.strftime("%Y%m%d"), HOURS.hour + 1, VALUES), HOURS + pd.Timedelta("1h")),
        (table("date,hour,v", HOURS.strftime("%d/%m/%Y"), HOURS.hour * 100, VALUES), HOURS),
        (
            table(
                BUOY_HEADER,
                HOURS.strftime("%Y %m %d %H 00 "),
                VALUES,
                separator=" ",
            ),
            HOURS,
        ),
        (table("YY MM DD hh v", HOURS.strftime("%y %m %d %H"), VALUES, separator=" "), HOURS),
        (
            table(
                "Fecha;v",
                DAYS.strftime("%d/%m/%Y"),
                DOTTED,
                separator=";",
            ),
            DAYS,
        ),
        (table("date,weather,v", DAYS, ["sun", "rain", "rain"] * 10, VALUES), DAYS),
        (table("date,season,site,v", DAYS, ["autumn"] * 9 + ["winter"] * 21, ["A", "a"] * 15, VALUES), DAYS),
    ],
    ids=lambda value: value.partition("\n")[0] if isinstance(value, str) else "",
)
def test_the_right_rows_in_the_right_order(save, text, times):
    series = read_series(save(text))
    assert series.names == ["v"] and series.values[:, 0].tolist() == VALUES.tolist()
    assert series.times.tolist() == times.tolist()


@pytest.mark.parametrize(
    "columns",
    [
        {"wait_time": 1500 + SHUFFLED, "v": VALUES},
        {"meter": 30_000 + np.cumsum(SHUFFLED + 1), "v": VALUES},
        {"v": VALUES, "bytes": 10**9 + np.cumsum(SHUFFLED + 1)},
        {"sensor": SHUFFLED % 3, "store": SHUFFLED % 2},
    ],
)
def test_measurements_are_taken_for_neither_times_nor_ids(columns):
    series = read_series(pd.DataFrame(columns))
    assert series.time_name is None and series.names == list(columns)


def test_an_hour_beside_daily_dates_and_rainfall_in_mm_are_measurements(save):
    assert read_series(save(table("date,hour,v", DAYS, SHUFFLED % 24, VALUES))).names == ["hour", "v"]
    rain = table("year,month,day,hour,v,mm", HOURS.strftime("%Y,%m,%d,%H"), VALUES, SHUFFLED)
    assert read_series(save(rain)).names == ["v", "mm"]


SPARSE = [0] * 26 + [1, 2, 1, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("v\n900\n950\n1.2k\n", "line 4.*'k', which may multiply"),
        ("v\n1.2M\n900\n", "line 3.*'M', which may multiply"),
        ("v\n0.5\n50%\n", "line 3.*'%', which may multiply"),
        ("t;v\n1;1.480\n2;1.490\n", "line 2.*'1.480' could mark decimals or thousands.*--decimal"),
        ("v\n12\n1.250\n15\n", "line 3.*--decimal"),
        ("v\n" + "1.001\n" * 1000 + "998\n", "line 1002.*--decimal"),
        *(
            (table("v", [*VALUES[:9], mark, *VALUES[9:]]), f"line 11.*--missing {mark}")
            for mark in (-200, -999, -9999)
        ),
        (table("v", [-3, 5, -999.9, 2, 8]), "line 4.*--missing -999.9"),
        (table("v", [-0.5, 3000, -999, 2]), "line 4.*--missing -999"),
        (table("v", [3, 5, 9999, 2, 9999]), "line 4.*--missing 9999"),
        (
            table("site,date,v", ["a", "b"] * 15, DAYS[:15].repeat(2), SPARSE),
            "line 3.*'site'.*several series",
        ),
        (table("site,date,v", ["a"] * 15 + ["b"] * 15, DAYS, VALUES), "line 17.*'site'.*several series"),
        (table("Store,date,v", [1] * 15 + [2] * 15, DAYS, VALUES), "line 17.*'Store'.*several series"),
        (table("site,v", ["a"] * 15 + ["b"] * 15, VALUES), "line 17.*'site'.*several series"),
        (table("who,date,v", ["a", "b"] * 15, DAYS[:15].repeat(2), SPARSE), "'who'.*several series"),
        (
            table("who,date,v", ["a"] * 15 + ["b"] * 15, [*DAYS[::2], *DAYS[1::2]], SPARSE),
            "'who'.*several series",
        ),
        (table("date,v", DAYS[:15].repeat(2), [0, 1] * 3 + [0] * 24), "several series"),
        (table("ordered,shipped,v", DAYS, DAYS[SHUFFLED], VALUES), "'ordered' and 'shipped'.*--time"),
    ],
    ids=lambda value: value[:25],
)
def test_what_is_ambiguous_is_refused(save, text, message):
    with pytest.raises(UserError, match=message):
        read_series(save(text))


def test_thousands_that_start_after_the_opening_rows(save):
    assert read_series(save("v\n" + "998\n" * 1000 + "1.001\n")).values[-1, 0] == 1001


def test_missing_values_can_be_named_or_denied(save):
    path = save(table("v", [5, -200, 7, -999]))
    np.testing.assert_array_equal(
        read_series(path, missing=[-200, "-999"]).values[:, 0], [5, np.nan, 7, np.nan]
    )
    assert read_series(path, missing="none").values[:, 0].tolist() == [5, -200, 7, -999]
    assert read_series(save(table("v", [-150, -200, 30, -99, -1]))).values.sum() == -420
    with pytest.raises(UserError, match="--missing is a number"):
        read_series(path, missing="gone")


def test_shards_with_no_times_join_by_their_numbers(save, tmp_path):
    for number in (1, 2, 10):
        save(f"v\n{number}\n", f"part-{number}.csv")
    for source in (tmp_path, f"{tmp_path}/*.csv"):
        assert read_series(source).values[:, 0].tolist() == [1, 2, 10]


def test_a_second_series_in_a_later_shard_is_refused(save, tmp_path):
    for site in "ab":
        save(table("site,v", [site] * 5, range(5)), f"{site}.csv")
    with pytest.raises(UserError, match="b.csv, line 2.*several series"):
        read_series(tmp_path)


def test_what_training_found_settles_a_later_file_unless_that_shows_otherwise(save):
    usual = read_series(
        save("d;v\n13/01/2024;998\n14/01/2024;1.000\n15/01/2024;-999\n"), missing=-999
    ).reading
    series = read_series(save("d;v\n01/02/2024;1.480\n01/03/2024;-999\n01/04/2024;1.490\n"), usual=usual)
    np.testing.assert_array_equal(series.values[:, 0], [1480, np.nan, 1490])
    assert series.next_times(1) == ["2024-05-01"]
    assert read_series(save("v\n1.480\n1.5\n"), usual=usual).values[0, 0] == 1.48
    assert read_series(pd.DataFrame({"v": [1.485, 1.495]}), usual=usual, decimal=",").values[0, 0] == 1.485


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table("date,v", DAYS, [*VALUES[:20], -999, *VALUES[21:]]), "line 22.*--missing -999"),
        (table("site,date,v", ["a", "b"] * 15, DAYS[:15].repeat(2), SPARSE), "line 3.*several series"),
        (table("who,date,v", ["a", "b"] * 15, DAYS[:15].repeat(2), SPARSE), "'who'.*several series"),
    ],
    ids=["marker", "site", "unnamed"],
)
def test_a_stream_refuses_the_same(pipe, text, message):
    pipe(text)
    with pytest.raises(UserError, match=message):
        list(stream_series_rows())


def test_a_stream_reads_columns_laid_out_with_spaces(pipe):
    pipe(table(BUOY_HEADER, HOURS.strftime("%Y %m %d %H 00"), VALUES, separator=" "))
    assert [row.values[0] for row in stream_series_rows()] == VALUES.tolist()
