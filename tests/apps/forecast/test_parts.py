"""The forecaster's parts, with no training run."""

import numpy as np
import pandas as pd
import pytest

from recurra.apps.errors import UserError
from recurra.apps.forecast import calibration, seasons
from recurra.apps.forecast.baselines import fitted_methods, naive_methods
from recurra.apps.forecast.config import ForecastConfig
from recurra.apps.forecast.featuriser import prepared
from recurra.apps.forecast.layout import Layout, choose_columns, read
from recurra.apps.forecast.linear import fit_linear
from recurra.apps.forecast.network import ForecastNetwork
from recurra.apps.forecast.online import OnlineForecaster
from recurra.apps.forecast.rows import Rows
from recurra.apps.forecast.split import Ends, Seen, split_ends
from recurra.apps.forecast.windows import Windows, filled

NAN = np.nan


def layout_of(columns="ab", targets="ab", lookback=6, horizon=2, season=1, drifts=False):
    count = len(columns)
    return Layout(
        [*columns], [*targets], lookback, horizon, season, drifts, None, [0.0] * count, [1.0] * count
    )


def model_of(layout, **changes):
    shape = {
        "cell": "gru",
        "units": 4,
        "layers": 1,
        "dropout": 0.0,
        "segment": 4,
        "reading": {},
        "together": False,
        "move": 0.5,
    }
    return ForecastNetwork(ForecastConfig(**vars(layout) | shape | changes, pretrained=None, seen=None))


def autoregressive(rows, keep, seed=0):
    values = np.random.default_rng(seed).normal(size=rows)
    for row in range(1, rows):
        values[row] += keep * values[row - 1]
    return values


def dated(values, step, start="2024-01-01"):
    return read(pd.DataFrame({"time": pd.date_range(start, periods=len(values), freq=step), "x": values}))


@pytest.mark.parametrize(
    ("split", "ends"),
    [
        ("0.7,0.1,0.2", (70, 80, 100)),
        ("60%, 20%, 10%", (60, 80, 90)),
        ((50, 10, 5), (50, 60, 65)),
        ("0,0,1", (0, 0, 100)),
    ],
)
def test_splits_are_rows_or_fractions(split, ends):
    assert split_ends(split, 100) == ends


@pytest.mark.parametrize(
    "split", ["0.7,0.3", "0.7,0.2,0.2", "a,b,c", "90,10,1", "-1,5,5", "0,0,0", "nan,1,1"]
)
def test_other_splits_are_refused(split):
    with pytest.raises(UserError, match="--split"):
        split_ends(split, 100)


def test_rows_that_training_saw_are_told_in_any_file():
    values = np.arange(130.0)
    series = dated(values[:100], "D")
    seen = Seen.of(series, series.values, Ends(60, 70, 90))
    for other, rows in [
        (series, (70, 90)),
        (dated(values, "D"), (70, 130)),
        (dated(values[10:], "D", "2024-01-11"), (60, 120)),
        (dated(values, "D", "2025-01-01"), (70, 130)),
        (dated(-values, "D", "2025-01-01"), (0, 130)),
    ]:
        assert seen.unseen_rows(other, other.values) == rows


def test_columns_are_found_in_any_letter_case():
    names = ["Wind Speed", "Power", "Curve"]
    assert choose_columns(names, ["power"], ["wind_speed"], 0) == (names[:2], ["Power"])
    assert choose_columns(names, [], [], 3) == (names, names)
    with pytest.raises(UserError, match="--target needs a column of numbers named 'kW'.*'Curve'"):
        choose_columns(names, ["kW"], [], 1)
    with pytest.raises(UserError, match="--horizon 0"):
        choose_columns(names, [], [], 0)


@pytest.mark.parametrize(
    ("step", "periods", "expected"),
    [
        ("h", [24], (24, [24])),
        ("h", [24, 168], (24, [24, 168])),
        ("h", [], (24, [])),
        ("D", [7], (7, [7])),
        ("B", [5], (5, [5])),
        ("MS", [12], (12, [12])),
        ("s", [37], (37, [37])),
    ],
)
def test_cycles_are_those_that_the_values_show(step, periods, expected):
    rows = np.arange(1200)
    values = sum(np.sin(2 * np.pi * rows / n) for n in periods) + 0.2 * autoregressive(1200, 0.5) + rows / 500
    assert seasons.find_cycles(dated(values, step), values[:, None]) == expected


def test_a_walk_drifts_and_a_series_that_returns_does_not():
    walk, steady = (autoregressive(3000, keep)[:, None] for keep in (1, 0.9))
    assert [seasons.drifts((v - v.mean()) / v.std()) for v in (walk, steady)] == [True, False]


def test_windows_keep_gaps_and_never_reach_past_their_part():
    values = np.arange(20.0)[:, None]
    values[9] = NAN
    windows = Windows(values, layout_of("a", "a", lookback=3), 8, 13)
    assert windows.origins.tolist() == [8, 9, 11, 12]
    np.testing.assert_array_equal(windows.history([11])[0, :, 0], [8, NAN, 10])
    np.testing.assert_array_equal(windows.future([8, 12])[..., 0], [[8, NAN], [12, NAN]])
    assert Windows(values, windows.layout, 8, 13, whole=True).origins.tolist() == [8, 9, 11]


@pytest.mark.parametrize("lookback", [1, 2, 7, 16])
def test_gaps_are_filled_alike_in_training_and_in_the_graph(lookback):
    rng = np.random.default_rng(0)
    history = rng.normal(size=(40, lookback, 2)).astype("float32")
    history[rng.random(history.shape) < np.linspace(0, 1, 40)[:, None, None]] = NAN
    expected = np.stack([pd.DataFrame(window).ffill().bfill().fillna(0) for window in history])
    np.testing.assert_array_equal(filled(history), expected)
    np.testing.assert_array_equal(prepared(model_of(layout_of(lookback=lookback)).config, history), expected)


@pytest.mark.parametrize("drifts", [False, True])
@pytest.mark.parametrize("coupled", [False, True])
def test_linear_autoregression_finds_an_exact_rule(drifts, coupled):
    rows = np.arange(600)
    leader = np.random.default_rng(0).normal(size=600)
    values = np.stack([leader, np.roll(leader, 2) + 0.5 if coupled else np.sin(rows / 2) + 0.5], axis=1)
    if drifts and coupled:
        values = values.cumsum(axis=0) - 0.5 * rows[:, None] * [0, 1]
    layout = layout_of(targets="b", drifts=drifts)
    train = Windows(values, layout, 10, 500)
    dev = Windows(values, layout, 500, 600, whole=True)
    fit = fit_linear(train, dev)
    model = model_of(layout)
    model.set_linear(fit)
    assert fit.is_joint or not coupled
    np.testing.assert_allclose(model.linear(dev.history(dev.origins)), dev.future(dev.origins), atol=0.03)


@pytest.mark.parametrize(("cell", "together"), [("tdnn", False), ("narx", True), ("keras-lstm", False)])
def test_the_unrolled_network_is_the_scanned_one(cell, together):
    rng = np.random.default_rng(0)
    network = model_of(
        layout_of("abc", "ca", 10, drifts=True), cell=cell, together=together, layers=2
    ).recurrent
    network.head.kernel.assign(rng.normal(size=network.head.kernel.shape))
    history = rng.normal(size=(3, 10, 3)).astype("float32")
    scanned = network(history)
    np.testing.assert_allclose(network(history, unrolled=True), scanned, atol=1e-4)
    # Target "a" reaches the forecast of "c" only where the targets are read together.
    history[:, :, 0] = rng.normal(size=(3, 10))
    assert np.allclose(network(history).median[..., 0], scanned.median[..., 0], atol=1e-5) != together


def test_naive_baselines_step_over_missing_values():
    values = np.array([1, 2, 3, 4, NAN, 6, 7, 8, 9, 10])[:, None]
    methods = naive_methods(Windows(values, layout_of("a", "a", 3, horizon=4, season=3), 0, 10))
    assert methods["last value"](np.array([5])).ravel().tolist() == [4] * 4
    assert methods["seasonal naive"](np.array([6])).ravel().tolist() == [4, 2, 6, 4]


def test_arma_and_the_hmm_forecast_well_from_the_past_alone():
    values = autoregressive(700, 0.8)[:, None] + 10
    layout = layout_of("a", "a")
    values[100:110] = NAN
    changed = np.concatenate([values[:650], -values[650:]])
    origins = np.arange(600, 651)
    methods, others = (fitted_methods(Windows(v, layout, 600, 700), 600) for v in (values, changed))
    ideal = 10 + (values[origins - 1, None] - 10) * np.array([[0.8], [0.64]])
    for name, tolerance in (("ARMA", 0.15), ("Gaussian HMM", 0.5)):
        assert np.abs(methods[name](origins) - ideal).mean() < tolerance
        np.testing.assert_allclose(methods[name](origins), others[name](origins))


def test_calibration_finds_the_better_member_and_the_true_width():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(4000, 2, 2)) * [1, 3]
    truth[::7] = NAN
    members = np.stack([truth + spread * rng.normal(size=truth.shape) for spread in (1, 2, 50)])
    np.testing.assert_allclose(calibration.best_blend(members, truth, 4000), [0.8, 0.2, 0])
    ones = np.ones_like(truth)
    np.testing.assert_allclose(calibration.best_stretch(0 * ones, ones, ones, truth), [1.28, 3.84], rtol=0.04)


def test_only_a_column_that_rests_at_zero_gets_a_floor():
    wave = np.sin(np.arange(200))
    floors = calibration.floors(np.stack([np.maximum(wave, 0), wave + 2, wave.round()], axis=1))
    assert floors[0] == 0 and (floors[1:] < -1e30).all()


@pytest.mark.parametrize(("rule", "horizon"), [("tbptt", 2), ("rtrl", 0)])
def test_online_learning_finds_a_rule_and_holds_no_history(rule, horizon):
    driver = np.random.default_rng(0).normal(size=700)
    rows = np.stack([driver, 100 + 20 * np.roll(driver, horizon)], axis=1)
    rows[50:55, 1] = NAN
    forecaster = OnlineForecaster(2, [1], horizon, rule, learning_rate=0.02, units=8)
    made = np.array([forecaster.forecast(row, missed=10**9 * (i == 9))[-1, 0] for i, row in enumerate(rows)])
    errors = made[: 700 - horizon] - rows[horizon:, 1]
    assert np.abs(errors[-100:]).mean() < 8  # the mean would be off by 16
    assert len(forecaster.waiting) == horizon
    if horizon == 0:
        assert abs(forecaster.forecast([0, 1e6])[0, 0] - 100) < 20


def test_a_calm_dev_spell_narrows_the_interval_half_way_and_a_rough_one_widens_it_fully():
    assert calibration.settled_stretch(np.array([0.25, 3.0]), np.array([1.0, 1.0])).tolist() == [0.5, 3.0]


@pytest.mark.parametrize("dated", [True, False])
def test_rows_are_found_in_another_stretch_of_the_same_series_only(dated):
    def rows(values, first):
        times = first + np.arange(len(values), dtype=float) if dated else np.full(len(values), np.nan)
        return Rows(values, np.zeros(len(values), int), times)

    values, other = np.random.default_rng(0).poisson(0.4, (2, 300, 1)).astype(float)
    corrected = values[150:].copy()
    corrected[3] = 99
    assert rows(corrected, 150).places_in(rows(values[:200], 0)).tolist() == [*range(150, 200), *[-1] * 100]
    assert (rows(other[150:], 150).places_in(rows(values[:200], 0)) == -1).all()
