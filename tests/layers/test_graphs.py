import keras
import numpy as np
import pytest
import tensorflow as tf
from exports import assert_core_ops_only
from scipy.special import expit

from recurra.layers import GraphNetwork, LSTMCell

rng = np.random.default_rng(0)
MASK = np.array([[1, 1, 1, 1, 1], [1, 0, 1, 1, 0], [0, 0, 0, 0, 0]], bool)
NODES = np.where(MASK[..., None], rng.normal(size=(3, 5, 3)), np.nan).astype("float32")
EDGES = rng.integers(5, size=(3, 12, 2), dtype="int32")  # with loops, repeats and masked ends
EDGES[:, 4] = -1
EDGE_FEATURES = np.where(EDGES[..., :1] >= 0, rng.normal(size=(3, 12, 2)), np.nan).astype("float32")


def reference(layer, row, with_edge_features):
    def affine(dense, x):
        kernel, *bias = dense.get_weights()
        return x @ kernel + sum(bias)

    def pool(rows):
        return sum(rows, np.zeros(4)) / (max(len(rows), 1) if layer.aggregation == "mean" else 1)

    kernel, recurrent, bias = layer.cell.get_weights()
    h = affine(layer.embed, NODES[row])
    c = np.zeros((5, 4))
    for _ in range(layer.rounds):
        inbox = [[] for _ in range(5)]
        for (source, target), features in zip(EDGES[row], EDGE_FEATURES[row], strict=True):
            if source >= 0 and MASK[row, source]:
                from_edge = affine(layer.edge, features) if with_edge_features else 0
                inbox[target].append(np.maximum(affine(layer.message, h[source]) + from_edge, 0))
        i, f, g, o = np.split(np.array([pool(m) for m in inbox]) @ kernel + h @ recurrent + bias, 4, axis=1)
        c = expit(f) * c + expit(i) * np.tanh(g)
        h = expit(o) * np.tanh(c)
    if layer.return_sequences:
        return np.where(MASK[row, :, None], h, 0)
    return pool((expit(affine(layer.gate, h)) * affine(layer.readout, h))[MASK[row]])


@pytest.mark.parametrize(
    ("options", "count", "tolerance"),
    [
        ({}, 3, 1e-5),
        ({"aggregation": "mean"}, 2, 1e-5),
        ({"return_sequences": True, "dropout": 0.5}, 3, 1e-5),
        ({"aggregation": "mean", "dtype": "mixed_float16"}, 3, 0.01),
    ],
)
def test_matches_numpy_whatever_the_padding_holds(options, count, tolerance):
    layer = GraphNetwork(LSTMCell(4, dtype=options.get("dtype")), **options)
    inputs = [NODES, EDGES, EDGE_FEATURES][:count]
    layer.build([x.shape for x in inputs])
    layer.set_weights([np.random.default_rng(i).normal(0, 0.5, w.shape) for i, w in enumerate(layer.weights)])
    expected = [reference(layer, row, count == 3) for row in range(3)]
    np.testing.assert_allclose(layer(inputs, mask=MASK), expected, atol=tolerance)


def test_fit_save_and_export(tmp_path):
    # Only the edges tell a path from a star.
    edges = np.array([[[0, 1], [1, 2], [2, 3], [-1, -1]], [[1, 0], [2, 0], [3, 0], [-1, -1]]] * 60, "int32")
    nodes = np.array([[1, 1, 1, 1, 0]] * 120, "int32")
    labels = np.arange(120) % 2
    keras.utils.set_random_seed(0)
    inputs = [keras.Input((None,), dtype="int32"), keras.Input((None, 2), dtype="int32")]
    graph = GraphNetwork(8, 2, dropout=0.1)(
        [keras.layers.Embedding(2, 4, mask_zero=True)(inputs[0]), inputs[1]]
    )
    model = keras.Model(inputs, keras.layers.Dense(1, "sigmoid")(graph))
    model.compile(keras.optimizers.Adam(0.03), "binary_crossentropy", jit_compile=True)
    model.fit([nodes, edges], labels, batch_size=4, epochs=3, verbose=0)
    expected = model([nodes[:2], edges[:2]])
    np.testing.assert_allclose(expected, [[0], [1]], atol=0.1)

    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", compile=False)
    loaded.export(tmp_path / "export", verbose=False)
    assert_core_ops_only(tmp_path / "export")
    export = tf.saved_model.load(tmp_path / "export")
    np.testing.assert_allclose(export.serve([nodes[:2, :4], edges[:2, :3]]), expected, atol=1e-5)


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="aggregation='max'"):
        GraphNetwork(4, aggregation="max")
    with pytest.raises(ValueError, match=r"edges \[batch, edges, 2\]"):
        GraphNetwork(4)([NODES, np.zeros((3, 2, 12), "int32")])
