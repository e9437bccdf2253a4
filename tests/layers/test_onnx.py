import keras
import numpy as np
import onnxruntime
import pytest
from references import CASES, assert_close, random_batch

from recurra import layers


def assert_same_in_onnx(model, path):
    rng = np.random.default_rng(0)
    model.set_weights([rng.normal(0, 0.3, w.shape) for w in model.get_weights()])
    batches = [rng.integers(1, 9, shape) * random_batch(*shape)[1] for shape in ((9, 7), (4, 12))]
    expected = [model(ids) for ids in batches]
    model.export(str(path), format="onnx", verbose=False)
    session = onnxruntime.InferenceSession(path)
    for ids, outputs in zip(batches, expected, strict=True):
        assert_close(session.run(None, {session.get_inputs()[0].name: ids.astype("int32")}), outputs)


@pytest.mark.parametrize(
    ("masked", "names"),
    [(True, ["layer_norm_lstm", "clockwork", "narx"]), (False, ["indrnn"])],
)
def test_layers_answer_alike_in_onnx_runtime(masked, names, tmp_path):
    ids = keras.Input((None,), dtype="int32")
    words = keras.layers.Embedding(9, 3, mask_zero=masked)(ids)
    recurrent = [layer(4, return_sequences=True, **options) for layer, options, _ in map(CASES.get, names)]
    recurrent.append(layers.Bidirectional(layers.GRU(100, return_state=True)))
    outputs = keras.tree.flatten([layer(words) for layer in recurrent])
    assert_same_in_onnx(keras.Model(ids, outputs), tmp_path / "model.onnx")
