import keras
import numpy as np
import pytest
import tensorflow as tf
from references import assert_close

from recurra import layers
from recurra.layers.flat import flatten, mask_of, rows_of, spread

LENGTHS = np.array([3, 0, 5, 1], "int32")
STEPS = np.random.default_rng(0).normal(size=(9, 4)).astype("float32")


def test_padding_comes_and_goes():
    mask = mask_of(LENGTHS)
    padded = spread(tf.constant(STEPS), mask).numpy()
    assert_close(padded[2], STEPS[3:8])
    assert not padded[1].any()
    assert_close(flatten(padded, mask), STEPS)
    assert rows_of(LENGTHS).numpy().tolist() == [0, 0, 0, 2, 2, 2, 2, 2, 3]


@pytest.mark.parametrize("in_graph", [False, True])
@pytest.mark.parametrize("return_sequences", [False, True])
def test_a_flat_call_gives_what_a_masked_call_does(return_sequences, in_graph):
    layer = layers.Bidirectional(layers.LSTM(3, return_sequences=return_sequences, return_state=True))
    call = tf.function(layer.call_flat) if in_graph else layer.call_flat
    found = call(tf.constant(STEPS), tf.constant(LENGTHS))
    mask = mask_of(LENGTHS)
    outputs, *state = layer(spread(tf.constant(STEPS), mask), mask=mask)
    assert_close(list(found), [flatten(outputs, mask) if return_sequences else outputs, *state])


def test_dropout_keeps_one_mask_for_each_row():
    layer = layers.SimpleRNN(
        4, "linear", False, "identity", "zeros", dropout=0.5, seed=1, return_sequences=True
    )
    kept = keras.ops.convert_to_numpy(layer.call_flat(np.ones_like(STEPS), LENGTHS, training=True))
    assert set(kept.ravel()) == {0, 2}
    assert (kept[:3] == kept[0]).all() and (kept[3:8] == kept[3]).all()


def test_lengths_must_count_the_steps():
    with pytest.raises(ValueError, match="add up to the number of steps"):
        layers.GRU(2).call_flat(STEPS, LENGTHS + 1)
