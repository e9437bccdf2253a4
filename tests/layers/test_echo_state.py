import keras
import numpy as np
import pytest
from references import assert_close, leaky, random_batch
from sklearn.linear_model import Ridge

from recurra import layers
from recurra.layers import echo_state
from recurra.layers.reservoir import Reservoir

RANDOM = np.random.default_rng(0)


def states(weights, x, leak):
    """[batch, steps, units]"""
    state = [np.zeros((len(x), len(weights[1])))]
    outputs = []
    for t in range(x.shape[1]):
        output, state = leaky(weights, x[:, t], state, leak)
        outputs.append(output)
    return np.stack(outputs, axis=1)


@pytest.mark.parametrize(("units", "sparsity", "connections"), [(50, 0.8, 500), (10, 0.3, 68), (3, 0.99, 3)])
def test_radius_sparsity_and_seed(units, sparsity, connections):
    drawn = []
    for seed in (1, 1, 2):
        layer = layers.ESN(units, spectral_radius=1.2, sparsity=sparsity, seed=seed)
        layer.build((None, None, 2))
        drawn.append(layer.get_weights()[1])
        assert np.abs(np.linalg.eigvals(drawn[-1])).max() == pytest.approx(1.2, 1e-4)
        assert np.count_nonzero(drawn[-1]) == connections
    assert (drawn[0] == drawn[1]).all() and (drawn[0] != drawn[2]).any()


@pytest.mark.parametrize(
    ("units", "leak"), [(10, 0.2), (10, 0.002), (503, 1)], ids=["lanes meet", "lanes never meet", "blocks"]
)
def test_lanes_give_the_states_of_one_run(units, leak):
    layer = layers.ESN(units, seed=0)
    layer.build((None, None, 2))
    x = RANDOM.normal(size=(2, 1000, 2)).astype("float32")
    run = Reservoir(*layer.get_weights(), leak).run(x.swapaxes(0, 1), np.zeros((2, units), "float32"))
    assert_close(run.swapaxes(0, 1), states(layer.get_weights(), x, leak), 1e-5)


@pytest.mark.parametrize("sequences", [True, False])
def test_fit_is_ridge_regression_on_the_states(sequences, monkeypatch):
    monkeypatch.setattr(echo_state, "BLOCK_VALUES", 500)
    monkeypatch.setattr(echo_state, "BLOCK_ROWS", 16)
    x = RANDOM.normal(300, 50, size=(40, 12, 3))
    y = RANDOM.normal(size=(40, 12, 2) if sequences else (40, 2))
    y[5, ..., 0] = np.nan
    network = layers.EchoState(8, 2, ridge=0.01, return_sequences=sequences).fit(x, y, washout=2)

    scaled = (x - x.mean((0, 1))) / x.std((0, 1))
    features = np.concatenate([states(network.reservoir.get_weights(), scaled, 0.5), scaled], -1)
    features = features if sequences else features[:, -1]
    used = np.isfinite(y).all(-1) & (np.arange(12) >= 2 if sequences else True)
    ridge = Ridge(0.01 * used.sum()).fit(features[used], y[used])
    expected = features @ ridge.coef_.T + ridge.intercept_
    assert_close(network.predict(x), expected)
    assert_close(network.predict(x[0]), expected[0])
    assert_close(network(x), expected)


def test_the_default_ridge_suits_both_clean_and_noisy_data():
    wave = np.sin(np.arange(401) / 5)[:, None] ** 3
    clean = layers.EchoState(100, seed=0).fit(wave[:300], wave[1:301])
    assert np.abs(clean.predict(wave[:-1]) - wave[1:])[300:].max() < 1e-3
    x, noise = RANDOM.normal(size=(2, 400, 1))
    assert layers.EchoState(100, seed=0).fit(x[:150], noise[:150]).predict(x)[150:].std() < 0.3


def test_a_ridge_as_small_as_rounding_still_fits():
    wave = np.sin(np.arange(401) / 5)[:, None]
    network = layers.EchoState(100, ridge=1e-16, input_scaling=0.01, seed=0).fit(wave[:-1], wave[1:], 200)
    assert np.abs(network.predict(wave[:-1]) - wave[1:])[200:].max() < 1e-3


def test_a_saved_model_ignores_padding(tmp_path):
    x, mask = random_batch()
    network = layers.EchoState(8, ridge=1e-3, return_sequences=False, leak=0.8).fit(x, x[:, -2, :1])
    keras.Sequential([keras.Input((None, 3)), keras.layers.Masking(), network]).save(tmp_path / "m.keras")
    outputs = keras.saving.load_model(tmp_path / "m.keras")(x * mask[..., None])
    for row in (1, 2, 4):
        assert_close(outputs[row], network.predict(x[row, mask[row]]))


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.ones(9), np.ones(9), "steps, features"),
        (np.ones((9, 1)), np.ones((9, 2)), r"targets of shape \(9, 1\)"),
        (np.full((9, 1), np.nan), np.ones((9, 1)), "finite"),
        (np.ones((9, 1)), np.full((9, 1), np.nan), "not NaN"),
    ],
)
def test_mistakes_are_named(x, y, message):
    with pytest.raises(ValueError, match=message):
        layers.EchoState(4).fit(x, y)
