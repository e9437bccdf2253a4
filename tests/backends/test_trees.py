"""Run with KERAS_BACKEND=jax or KERAS_BACKEND=torch."""

import keras
import numpy as np
import pytest
from keras import ops
from tree_reference import assert_gradients_match, random_dags, random_trees, randomised, reference

from recurra.layers import TreeLSTM


@pytest.mark.parametrize(("arity", "data"), [(None, random_trees([12] * 9 + [3])), (2, random_dags(2, 8))])
def test_tree_lstm_outputs_and_gradients_match_numpy(arity, data):
    features, links, mask = data
    layer = randomised(TreeLSTM(4, arity, return_sequences=True))
    np.testing.assert_allclose(
        ops.convert_to_numpy(layer([features, links], mask=mask)), reference(layer, *data), atol=2e-5
    )

    # One step of plain gradient descent shows the gradient on any backend.
    inputs = [keras.Input((None, 3)), keras.Input((None, *links.shape[2:]), dtype="int32")]
    model = keras.Model(inputs, layer([keras.layers.Masking()(inputs[0]), inputs[1]]))
    model.compile(keras.optimizers.SGD(1.0), keras.losses.MeanSquaredError(reduction="sum"))
    before = layer.get_weights()
    features = np.nan_to_num(features)
    upstream = reference(layer, *data) * 2 / layer.units
    model.train_on_batch([features, links], np.zeros_like(upstream))
    gradients = [old - new for old, new in zip(before, layer.get_weights(), strict=True)]
    layer.set_weights(before)
    assert_gradients_match(layer, features, links, mask, upstream, [None, *gradients])
