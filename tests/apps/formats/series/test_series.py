import csv
import io
import math
import os
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from recurra.apps.errors import UserError
from recurra.apps.formats import Skipped, csv_line, read_series, stream_series_rows

NAN = math.nan
HOURS = pd.to_datetime(["2024-01-30 22:00", "2024-01-30 23:00", "2024-01-31 00:00", "2024-01-31 02:00"])


def table(times, header="time,power"):
    return header + "\n" + "".join(f"{time},{number}\n" for number, time in enumerate(times))


def assert_values(series, expected):
    np.testing.assert_array_equal(series.values[:, 0], expected)


@pytest.mark.parametrize(
    "text",
    [
        *(
            table(HOURS.strftime(pattern))
            for pattern in [
                "%Y-%m-%dT%H:%M:%S",
                "%d/%m/%Y %H:%M",
                "%m/%d/%y %I:%M %p",
                "%d.%m.%Y %H:%M",
                "%d %m %Y %H:%M",
                "%Y/%m/%d %H:%M",
                "%d %b %Y %H:%M",
                "%d-%b-%y %H:%M",
                "%Y年%m月%d日 %H:%M",
                "%Y%m%d%H%M",
            ]
        ),
        table(HOURS.strftime("%d/%m/%Y,%H.%M.%S"), "Date,Time,power"),
        table(HOURS.strftime("%Y,%m,%d,%H"), "year,month,day,hour,power"),
        table([int(time.timestamp()) for time in HOURS]),
        table([int(time.timestamp()) * 1000 for time in HOURS]),
        table([round(time.timestamp() / 86400 + 25569, 8) for time in HOURS]),
        "Turbine 7\nexported today,\n" + table(HOURS, "time,power\n,kW") + "Total,6\n",
        table([f"{number},{time},north" for number, time in enumerate(HOURS)], ",when,site,power"),
    ],
)
def test_spellings_of_the_same_hours(save, text):
    series = read_series(save(text))
    assert series.names == ["power"]
    assert_values(series, [0, 1, 2, NAN, 3])
    assert series.times[0] == HOURS[0]
    assert series.next_times(2) == ["2024-01-31 03:00:00", "2024-01-31 04:00:00"]


@pytest.mark.parametrize(
    ("times", "size", "following"),
    [
        ("2023-10 2023-11 2024-01", 4, "2024-02-01 2024-03-01"),
        ("Nov-23 Dec-23 Jan-24", 3, "2024-02-01 2024-03-01"),
        ("2023-12-31 2024-01-31 2024-02-29", 3, "2024-03-31 2024-04-30"),
        ("2023-12-30 2024-01-30 2024-02-29", 3, "2024-03-30 2024-04-30"),
        ("01/11/2023 01/12/2023 01/01/2024", 3, "2024-02-01 2024-03-01"),
        ("2023Q2 2023-Q3 Q4-2023", 3, "2024-01-01 2024-04-01"),
        ("1999 2000 2002", 4, "2003-01-01 2004-01-01"),
        ("2024-01-01 2024-01-08 2024-01-22", 4, "2024-01-29 2024-02-05"),
        (" ".join(f"2024-01-{day:02}" for day in (1, 2, 3, 4, 5, 8, 10, 11)), 9, "2024-01-12 2024-01-15"),
        ("2024-03-30T00:00+01:00 2024-03-31T00:00+01:00 2024-04-01T00:00+02:00", 3, "2024-04-02 2024-04-03"),
        ("0.0 0.1 0.2 0.4", 5, "0.5 0.6"),
    ],
)
def test_steps(save, times, size, following):
    series = read_series(save(table(times.split())))
    assert series.values.shape == (size, 1)
    assert series.next_times(2) == following.split()


def test_a_change_of_clocks_is_no_gap(save):
    series = read_series(
        save(table(["2024-03-31T00:00+01:00", "2024-03-31T01:00+01:00", "2024-03-31T03:00+02:00"]))
    )
    assert_values(series, [0, 1, 2])
    assert series.next_times(1) == ["2024-03-31 04:00:00+02:00"]


def test_a_wobbling_clock_keeps_one_row_a_step(save):
    seconds = np.arange(500) * 60 + np.random.default_rng(0).integers(-3, 4, 500)
    assert_values(read_series(save(table(pd.to_datetime(seconds + 10**9, unit="s")))), range(500))


def test_unsorted_and_repeated_times(save):
    skipped = Skipped()
    series = read_series(save(table([HOURS[i] for i in (3, 1, 0, 1, 2)])), skipped=skipped)
    assert_values(series, [2, 2, 4, NAN, 0])
    assert skipped.total == 1


def test_dates_that_could_be_read_either_way(save):
    path = save(table(["01/01/2024", "01/02/2024", "01/03/2024"]))
    with pytest.raises(UserError, match="line 3: '01/02/2024'.*--day-first"):
        read_series(path)
    assert read_series(path, day_first=True).next_times(1) == ["2024-04-01"]
    assert read_series(path, day_first=False).next_times(1) == ["2024-01-04"]


@pytest.mark.parametrize(
    "cells",
    [
        "1234.5;-2;1000",
        "1,234.5;(2);1,000",
        "1.234,5;2-;1.000",
        "1\u00a0234,5;−2;1 000",
        "1.2345e3;-２;1'000",
        "1234.5 kW;-2 kW;1000 kW",
        "$1,234.50;-$2;$1,000",
    ],
)
def test_spellings_of_the_same_numbers(save, cells):
    rows = "".join(f"{time};{cell}\n" for time, cell in zip(HOURS, cells.split(";"), strict=False))
    assert_values(read_series(save("time;power\n" + rows)), [1234.5, -2, 1000])


def test_missing_and_dirty_cells_are_empty(save):
    skipped = Skipped()
    cells = ["1", "n/a", "#DIV/0!", "inf", "about 5", "2", "3", "4"]
    series = read_series(save("power\n" + "\n".join(cells)), skipped=skipped)
    assert_values(series, [1, NAN, NAN, NAN, NAN, 2, 3, 4])
    assert (skipped.total, series.times, series.next_times(1)) == (2, None, ["9"])


def test_the_decimal_mark_can_be_named(save):
    path = save("a;b\n1,234;1\n2,345;2\n")
    assert_values(read_series(path, decimal=","), [1.234, 2.345])
    assert_values(read_series(path, decimal="."), [1234, 2345])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\n1,234;1\n2,345;2\n", "line 2, column 'a': '1,234' could be 1234 or 1.234"),
        ("size\n900 kB\n2 MB\n3 MB\n", "line 3.*another unit"),
        (table(["13/01/2024", "01/14/2024"]), "day comes first at .*line 2.*month comes first at .*line 3"),
        (table([*HOURS, "2024-01-32 03:00"]), "line 6: cannot read '2024-01-32 03:00'"),
        (table([*HOURS, "2042-01-31 03:00"]), "between .*line 5 and .*line 6"),
        (table([*HOURS, "2024-01-31 03:00 +9900"]), "line 6: cannot read"),
        (table([*HOURS, *HOURS]), "several series"),
        ("time,site\n2024-01-01,north\n2024-01-02,north\n", "no column of numbers"),
        ("", "no numbers"),
    ],
)
def test_bad_files_get_one_message(save, text, message):
    with pytest.raises(UserError, match=message):
        read_series(save(text))


def test_a_measurement_is_not_taken_for_the_time(save):
    assert read_series(save("T,time,p\n1,0.4,5\n2,0.2,6\n3,0.3,7\n")).names == ["T", "time", "p"]


def test_data_frames_workbooks_arrays_and_shards(save, tmp_path):
    frame = pd.DataFrame({"power": [0.0, 1, 2, 3]}, index=HOURS)
    frame.to_excel(tmp_path / "data.xlsx")
    frame[2:].to_csv(tmp_path / "a.csv")
    frame[:2].to_csv(tmp_path / "b.csv")
    for source in [frame, frame["power"], tmp_path / "data.xlsx", f"{tmp_path}/*.csv"]:
        assert_values(read_series(source), [0, 1, 2, NAN, 3])
    assert read_series(np.eye(3)).values.tolist() == np.eye(3).tolist()


def test_a_stream_answers_each_row_before_the_next_arrives(monkeypatch):
    reading, writing = os.pipe()
    os.set_blocking(reading, False)  # Reading too far then ends the stream, where it would hang.
    with os.fdopen(reading, "rb") as incoming, os.fdopen(writing, "wb", 0) as outgoing:
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=incoming))
        outgoing.write(b"Turbine 7\n\ntime;wind;power\n01/01/2024 22:00;5,5;10\n")
        skipped = Skipped()
        stream = stream_series_rows(skipped=skipped)
        assert (stream.names, next(stream.rows)) == (["wind", "power"], ("01/01/2024 22:00", [5.5, 10], 0))
        for time, missed in [("01/01/2024 23:00", 0), ("02/01/2024 00:00", 0), ("02/01/2024 03:00", 2)]:
            outgoing.write(f"01/01/2024 22:00;0;0\n{time};6;1.000\n".encode())
            assert next(stream.rows) == (time, [6, 1000], missed)
        assert skipped.counts["not later than the row before"] == 3


def test_written_names_stay_text_in_a_spreadsheet():
    line = csv_line(["=1+1", "@a", "-b", 'x,"y"\rz', "-5", -2.5, np.float32(0.1), NAN])
    assert next(csv.reader(io.StringIO(line))) == ["'=1+1", "'@a", "'-b", 'x,"y"\rz', "-5", "-2.5", "0.1", ""]


@pytest.mark.parametrize("title", ["", "Readings\n", ",Readings\n"])
def test_a_header_with_an_unnamed_time_column_is_no_title(tmp_path, title):
    (tmp_path / "a.csv").write_text(title + table(HOURS, header=",co2"))
    series = read_series(tmp_path / "a.csv")
    assert series.names == ["co2"]
    assert_values(series, [0, 1, 2, NAN, 3])


@pytest.mark.parametrize("form", ["{},{}", "{}.0,{}.0", "{},Q{}"])
def test_a_year_and_a_quarter_make_one_time(tmp_path, form):
    times = [form.format(*pair) for pair in [(2023, 3), (2023, 4), (2024, 1), (2024, 3)]]
    (tmp_path / "a.csv").write_text(table(times, header="Year,Quarter,gdp"))
    series = read_series(tmp_path / "a.csv")
    assert series.names == ["gdp"] and series.next_times(1) == ["2024-10-01"]
    assert_values(series, [0, 1, 2, NAN, 3])


def test_a_last_column_may_be_unnamed(tmp_path):
    (tmp_path / "a.csv").write_text("co2,\n" + "".join(f"{n},{time}\n" for n, time in enumerate(HOURS)))
    series = read_series(tmp_path / "a.csv")
    assert series.names == ["co2"]
    assert_values(series, [0, 1, 2, NAN, 3])


def test_an_unnamed_first_column_of_serial_dates_shows_its_gaps(tmp_path):
    (tmp_path / "a.csv").write_text(table([45320, 45321, 45322, 45324], header=",co2"))
    assert_values(read_series(tmp_path / "a.csv"), [0, 1, 2, NAN, 3])
    (tmp_path / "b.csv").write_text(table([40000, 40001, 40002, 40003], header=",co2"))
    assert read_series(tmp_path / "b.csv").time_name is None
