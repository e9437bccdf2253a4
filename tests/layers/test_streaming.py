import keras
import numpy as np
import pytest
from keras import layers, ops

from recurra.layers import GRU, JANET, LSTM, Bidirectional, Cell, IndRNN, PeepholeLSTM, Recurrent
from recurra.layers.streaming import step_function

RANDOM = np.random.default_rng(0)
NUMBERS = RANDOM.normal(size=(2, 5, 3)).astype("float32")
IDS = np.array([[0, 3, 0, 0, 5], [2, 1, 6, 4, 0]], "int32")  # masked on the left, inside and on the right


class MatrixCell(Cell):
    """Has a state of rank 3 that does not start at zero."""

    @property
    def state_size(self):
        return [(2, self.units)]

    def get_initial_state(self, batch_size=None):
        return [ops.ones((batch_size, 2, self.units))]

    def step(self, weights, projected, state):
        h = ops.tanh(projected + self.recur(weights, state[0][:, 1]))
        return h, [ops.stack([h, state[0][:, 0]], axis=1)]


class Residual(layers.Layer):
    def __init__(self):
        super().__init__()
        self.inner = GRU(3, return_sequences=True)

    def build(self, shape):
        self.inner.build(shape)

    def call(self, x):
        return x + self.inner(x)


def sequential(*parts, shape=(None, 3), dtype="float32"):
    return keras.Sequential([keras.Input(shape, dtype=dtype), *parts])


def branching():
    x = keras.Input((None, 3))
    shared = JANET(3, return_sequences=True)
    y, _, _ = PeepholeLSTM(3, return_sequences=True, return_state=True)(shared(shared(x)) + x)
    nested = sequential(IndRNN(2, return_sequences=True))
    return keras.Model(x, layers.Concatenate()([y, nested(x)]))


def embedded(*parts):
    return sequential(layers.Embedding(7, 3, mask_zero=True), *parts, shape=(None,), dtype="int32")


def stream(step, sequences):
    state = np.zeros((len(sequences), step.state_size), "float32")
    outputs = []
    for t in range(sequences.shape[1]):
        output, state = step(sequences[:, t], state)
        outputs.append(ops.convert_to_numpy(output))
    return np.stack(outputs, axis=1)


def full_pass(model, sequences):
    return ops.convert_to_numpy(model(sequences))


def randomised(model):
    model.set_weights(
        [
            RANDOM.uniform(0.1, 0.6, w.shape) * (1 if w.ndim < 2 else RANDOM.choice([-1, 1], w.shape))
            for w in model.get_weights()
        ]
    )
    return model


@pytest.mark.parametrize(
    ("build", "sequences"),
    [
        (
            lambda: sequential(
                LSTM(4, return_sequences=True, dropout=0.5),
                layers.LayerNormalization(),
                layers.BatchNormalization(),
                layers.Dropout(0.5),
                layers.TimeDistributed(layers.Dense(2)),
                shape=(5, 3),
            ),
            NUMBERS,
        ),
        (branching, NUMBERS),
        (lambda: sequential(Residual(), Recurrent(MatrixCell(2), return_sequences=True)), NUMBERS),
        (lambda: embedded(LSTM(4, return_sequences=True), GRU(2, return_sequences=True)), IDS),
        (lambda: embedded(GRU(2, return_sequences=True, zero_output_for_mask=True)), IDS),
    ],
    ids=["per-step layers", "branches", "own layers", "masks", "zeroed masks"],
)
def test_steps_equal_the_full_pass(build, sequences):
    model = randomised(build())
    np.testing.assert_allclose(
        stream(step_function(model), sequences), full_pass(model, sequences), atol=1e-5
    )


def test_a_last_step_model_answers_for_the_sequence_so_far():
    model = randomised(sequential(LSTM(4), layers.Dense(1)))
    step = step_function(model)
    assert step.state_size == 8
    np.testing.assert_allclose(stream(step, NUMBERS)[:, 2], full_pass(model, NUMBERS[:, :3]), atol=1e-5)


def test_a_stateful_model_keeps_its_own_state():
    model = keras.Sequential(
        [keras.Input((None, 3), batch_size=2), GRU(2, return_sequences=True, stateful=True)]
    )
    np.testing.assert_allclose(stream(step_function(model), NUMBERS), full_pass(model, NUMBERS), atol=1e-5)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (lambda: [Bidirectional(GRU(2))], "backwards"),
        (lambda: [GRU(2, go_backwards=True)], "backwards"),
        (lambda: [layers.GRU(2)], "from `recurra.layers`"),
        (lambda: [layers.Dense(2)], "a recurrent layer in it"),
        (lambda: [layers.Conv1D(2, 2, padding="causal"), GRU(2)], "across steps"),
        (lambda: [GRU(2, return_sequences=True), layers.GlobalMaxPooling1D()], "across steps"),
        (lambda: [GRU(2, return_sequences=True), layers.Softmax(axis=1)], "across steps"),
        (lambda: [GRU(2, return_sequences=True), layers.Flatten(), layers.Dense(1)], "short sequence"),
    ],
)
@pytest.mark.filterwarnings("ignore:You are using a softmax")
def test_what_cannot_stream_is_refused(parts, message):
    with pytest.raises(ValueError, match=message):
        step_function(sequential(*parts(), shape=(5, 3)))


def test_a_given_initial_state_is_refused():
    x = keras.Input((None, 3))
    with pytest.raises(ValueError, match="initial_state"):
        step_function(keras.Model(x, GRU(3)(x, initial_state=[x[:, 0]])))
