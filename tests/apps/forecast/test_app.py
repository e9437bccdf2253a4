import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from exports import answer_elsewhere, assert_core_ops_only

from recurra.apps import forecast, samples
from recurra.apps.errors import UserError
from recurra.apps.serving.convert import convert

TURBINE = pd.read_csv(samples.path("forecast.csv"))
SMALL = {"target": "POWER", "horizon": 6, "lookback": 24, "split": "900,300,312"}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    """The sample with a gap in each part, and an empty cell."""
    table = TURBINE.drop(index=[*range(300, 330), *range(1000, 1003), *range(1300, 1304)])
    table.loc[1400, "power"] = np.nan
    path = tmp_path_factory.mktemp("data") / "turbine.csv"
    table.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def model(file, tmp_path_factory):
    return forecast.train(file, out=tmp_path_factory.mktemp("turbine"), units=24, epochs=8, **SMALL)


@pytest.fixture(scope="module")
def reservoir(file, tmp_path_factory):
    return forecast.train(file, out=tmp_path_factory.mktemp("esn"), cell="esn", units=48, **SMALL)


def history_of(rows):
    return rows[["wind_speed", "power"]].to_numpy("float32")[None]


def test_the_backtest_scores_measured_test_values_beside_baselines(model, file, recurra):
    figures = json.loads(recurra("forecast", "evaluate", model.path, file, "--json"))
    methods = figures["method"]
    assert list(methods) == [
        "model",
        "last value",
        "seasonal naive",
        "linear autoregression",
        "ARMA",
        "Gaussian HMM",
    ]
    assert figures["rmse"] < min(methods[name]["rmse"] for name in ("last value", "seasonal naive", "ARMA"))
    assert 0.7 < figures["coverage"] < 0.9

    power = pd.read_csv(file).set_index("time")["power"].reindex(TURBINE["time"]).to_numpy()
    origins = [row for row in range(1200, 1507) if not 1300 < row <= 1304]
    errors = np.array([power[row : row + 6] - pd.Series(power[:row]).ffill().iloc[-1] for row in origins])
    assert (figures["windows"], figures["values"]) == (len(origins), np.isfinite(errors).sum())
    squared = np.nanmean(errors**2)
    expected = {"mae": np.nanmean(abs(errors)), "rmse": squared**0.5, "mse": squared / np.nanvar(power[:900])}
    assert methods["last value"] == pytest.approx(expected, rel=1e-5)


def test_it_says_when_a_baseline_wins(model):
    repeating = TURBINE[:96].assign(power=np.tile(np.arange(24) % 5 * 300.0, 4))
    assert model.evaluate(repeating, split="0,0,1")["verdict"].startswith("A baseline wins: seasonal naive")
    with pytest.raises(UserError, match="No row is later"):
        model.evaluate(TURBINE[:600])


def test_predict_writes_the_next_rows_however_the_file_was_saved(model, recurra, tmp_path):
    recent = TURBINE[-60:]
    clean = recurra("forecast", "predict", model.path, stdin=recent.to_csv(index=False))
    header, *rows = csv.reader(io.StringIO(clean))
    assert header == ["time", "power", "power_lower", "power_upper"]
    assert [row[0] for row in rows] == [f"2024-05-03 0{hour}:00:00" for hour in range(6)]
    assert all(float(lower) <= float(value) < float(upper) for _, value, lower, upper in rows)

    messy = pd.concat([recent, recent[:1], pd.DataFrame({"time": ["2024-05-03 00:00"]})])[::-1]
    messy["time"] = pd.to_datetime(messy["time"]).dt.strftime("%d/%m/%Y %H:%M")
    messy = messy[["time", "power", "wind_speed"]].rename(columns={"power": "Power"})
    path = tmp_path / "messy.csv"
    path.write_text("Turbine 7\n\n" + messy.to_csv(index=False, sep=";", decimal=","), "utf-8-sig")
    assert recurra("forecast", "predict", model.path, path) == clean
    first = json.loads(recurra("forecast", "predict", model.path, path, "--json").splitlines()[0])
    assert list(first.values()) == [rows[0][0], *map(float, rows[0][1:])]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TURBINE[:10], "reads the last 24 rows, and the data has 10"),
        (TURBINE[::24], "1 day apart, and the model's are 1:00:00 apart"),
        (TURBINE[:50].drop(columns="wind_speed"), "named 'wind_speed'"),
        (TURBINE[:50].assign(power=[1.0, *[np.nan] * 49]), "'power' has no value in the last 24 rows"),
        (TURBINE[:50].assign(power=9.9e37), "limit is 1e"),
    ],
)
def test_unfit_history_is_refused(model, table, message):
    with pytest.raises(UserError, match=message):
        model.predict(table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "--horizon"),
        (["--horizon", -1], "--horizon must be"),
        (["--horizon", 3, "--target", "watts"], "'wind_speed', 'power'"),
        (["--horizon", 3, "--cell", "esn", "--epochs", 2], "--epochs does not apply to --cell esn"),
        (["--horizon", 3, "--split", "1,0,0"], "0 dev rows are too few"),
        (["--horizon", 3, "--lookback", 2000], "1,058 training rows are too few"),
    ],
)
def test_unfit_options_are_refused(recurra, tmp_path, options, message):
    with pytest.raises(SystemExit, match=message):
        recurra("forecast", "train", samples.path("forecast.csv"), "--out", tmp_path, *options)


def test_the_export_runs_elsewhere_takes_gaps_and_streams(model, tmp_path):
    history = history_of(TURBINE[-24:])
    history[0, [0, 1, 9], 1] = history[0, -1, 0] = np.nan
    batch = np.concatenate([history, np.full_like(history, np.nan)])
    (answer,) = answer_elsewhere([(model.path, "serving_default", {"history": batch})])
    assert_core_ops_only(model.path)
    assert all(values.shape == (2, 6, 1) and np.isfinite(values).all() for values in answer.values())

    step = {"state": np.zeros((1, 96))}
    for row in [*history_of(TURBINE[:3])[0], *history[0]]:
        step = model.export.run("step", row=row[None], state=step["state"])
    for name, values in answer.items():
        np.testing.assert_allclose(step[name], values[:1], rtol=1e-4, atol=1e-2)

    from ai_edge_litert.interpreter import Interpreter

    lite = Interpreter(str(convert(model.path, tmp_path / "step.tflite"))).get_signature_runner()
    inputs = {"row": np.float32([[np.nan, 500]]), "state": step["state"]}
    np.testing.assert_allclose(
        lite(**inputs)["upper"], model.export.run("step", **inputs)["upper"], rtol=1e-3
    )


def test_the_report_plots_forecasts_against_the_truth(model):
    report = (model.path.parent / "run" / "report.html").read_text("utf-8")
    assert all(words in report for words in ("Test rows", "truth", "80% interval", "seasonal naive"))


def test_changing_future_values_cannot_change_a_forecast(reservoir, file, tmp_path):
    table = pd.read_csv(file)
    table.loc[table["time"] >= TURBINE["time"][1200], ["wind_speed", "power"]] *= -50
    other = forecast.train(table, out=tmp_path, cell="esn", units=48, **SMALL)
    pd.testing.assert_frame_equal(other.predict(TURBINE[:1200]), reservoir.predict(TURBINE[:1200]))
    assert other.layout.mean[1] == pytest.approx(table["power"][:870].mean())
    before, after = (reservoir.evaluate(data, split="40,0,1160") for data in (file, table))
    assert before == after


def test_a_reservoir_needs_no_gradient_descent(reservoir, model):
    assert reservoir.export.metadata["training"]["tokens_per_second"] == 0
    assert reservoir.export.metadata["blend"]["linear"] < 1
    assert reservoir.dev_figures["rmse"] < 1.2 * model.dev_figures["rmse"]


def test_training_goes_on_from_a_model_with_a_dev_file(reservoir, tmp_path):
    with pytest.raises(UserError, match="--horizon cannot change"):
        forecast.train(TURBINE, start_from=reservoir.path, horizon=3, out=tmp_path)
    with pytest.raises(UserError, match="14 new training rows are too few"):
        forecast.train(TURBINE[-20:], start_from=reservoir.path, out=tmp_path)
    later = forecast.train(TURBINE[500:1300], TURBINE[1300:1400], start_from=reservoir.path, out=tmp_path)
    assert later.layout == reservoir.layout
    assert later.evaluate(TURBINE[1350:])["windows"] == 112 - 5


def test_a_model_remembers_how_its_file_was_written(tmp_path, caplog):
    def saved(table, name):
        grouped = table["power"].map(lambda value: f"{value + 1000:,.0f}".replace(",", "."))
        table.assign(power=grouped)[["time", "power"]].to_csv(tmp_path / name, sep=";", index=False)
        return tmp_path / name

    marked = TURBINE[:400].assign(power=TURBINE["power"].where(TURBINE.index % 50 > 0, -1999))
    path = saved(marked, "train.csv")
    with caplog.at_level("INFO", "recurra"):
        model = forecast.train(
            path, path, horizon=2, cell="esn", units=8, decimal=",", missing=-999, out=tmp_path
        )
    for said in [
        "Time is from 'time', in steps of 1:00:00",
        "leave out 400 of the 400",
        "350 training, 50 dev",
    ]:
        assert said in caplog.text
    plain = TURBINE[400:500].assign(power=(TURBINE["power"] + 1000).round())[["time", "power"]]
    pd.testing.assert_frame_equal(model.predict(saved(TURBINE[400:500], "later.csv")), model.predict(plain))

    history = np.full((2, model.layout.lookback, 1), 1200, "float32")
    history[:, -1, 0] = [np.nan, -999]
    with_gap, with_marker = model.export.run("serving_default", history=history)["forecast"]
    np.testing.assert_allclose(with_marker, with_gap)


def test_horizon_zero_estimates_each_row_and_never_reads_the_target(tmp_path):
    table = TURBINE.rename(columns={"power": "=power"})
    model = forecast.train(table, target="=power", horizon=0, lookback=3, cell="esn", units=48, out=tmp_path)
    methods = model.evaluate(table)["method"]
    assert list(methods) == ["model", "linear regression", "gradient boosting"]
    assert methods["model"]["rmse"] < 0.7 * methods["linear regression"]["rmse"]
    estimates = model.predict(table[:30].drop(columns="=power"))
    assert estimates["time"].tolist() == [time + ":00" for time in table["time"][:30]]
    history = history_of(TURBINE[27:30]) * np.float32([1, -9])
    answer = model.export.run("serving_default", history=history)["forecast"]
    assert answer.item() == pytest.approx(estimates["=power"].iloc[-1], rel=1e-4)


def test_online_answers_every_row(recurra):
    rows = "t,=a,b\n1,,7\n2,5,7\n2,6,7\n9,6,8\n"
    header, *lines = recurra("forecast", "online", "--target", "=A", "--horizon", 2, stdin=rows).splitlines()
    assert header == "t,'=a+1,'=a+2"
    assert lines[:2] == ["1,,", "2,5.0,5.0"] and len(lines) == 3 and lines[2].startswith("9,6.")
