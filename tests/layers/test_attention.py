import keras
import numpy as np
import pytest
from keras import ops
from scipy.special import softmax

from recurra.layers.attention import AdditiveAttention, MultiplicativeAttention

each_kind = pytest.mark.parametrize("kind", [AdditiveAttention, MultiplicativeAttention])
rng = np.random.default_rng(0)
QUERY = rng.normal(size=(3, 2, 5)).astype("float32")
MEMORY = rng.normal(size=(3, 4, 7)).astype("float32")
MASK = np.array([[1, 1, 1, 1], [0, 1, 0, 1], [0, 0, 0, 0]], bool)


def randomised(layer):
    layer.build(QUERY.shape, MEMORY.shape)
    layer.set_weights([np.random.default_rng(i).normal(0, 0.5, w.shape) for i, w in enumerate(layer.weights)])
    return layer


def reference(layer):
    w = {"/".join(v.path.split("/")[-2:]): v.numpy() for v in layer.weights}
    mixed = np.zeros((3, 2, 2, 3))
    weights = np.zeros((3, 2, 2, 4))
    for row, head, query in np.ndindex(2, 2, 2):  # the last row has nothing to attend to
        q = (QUERY[row, query] @ w["query/kernel"] + w["query/bias"]).reshape(2, 3)[head]
        k, v = (
            (MEMORY[row, MASK[row]] @ w[f"{n}/kernel"]).reshape(-1, 2, 3)[:, head] for n in ("key", "value")
        )
        additive = isinstance(layer, AdditiveAttention)
        p = softmax(np.tanh(q + k) @ layer.vector.numpy()[head] if additive else k @ q / np.sqrt(3))
        mixed[row, query, head] = p @ v
        weights[row, head, query, MASK[row]] = p
    return mixed.reshape(3, 2, 6) @ w["output/kernel"] + w["output/bias"], weights


@each_kind
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("mixed_float16", 0.02)])
def test_matches_numpy_whatever_the_padding_holds(kind, dtype, tolerance):
    layer = randomised(kind(6, heads=2, dtype=dtype))
    memory = np.where(MASK[..., None], MEMORY, np.float32("nan"))
    called = layer(QUERY, memory, memory_mask=MASK, return_weights=True)
    stepped = layer.attend(QUERY, layer.prepare(memory, MASK), return_weights=True)
    for result in (called, stepped):
        for actual, expected in zip(result, reference(layer), strict=True):
            assert actual.dtype == layer.compute_dtype
            np.testing.assert_allclose(actual, expected, atol=tolerance)


@each_kind
def test_a_saved_model_keeps_the_weights_and_reads_keras_masks(kind, tmp_path):
    layer = randomised(kind(6, heads=2))
    query = keras.Input((None, 5))
    memory = keras.Input((None, 7))
    keras.Model([query, memory], layer(query, keras.layers.Masking()(memory))).save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    output = loaded([QUERY, MEMORY * MASK[..., None]])
    np.testing.assert_allclose(ops.convert_to_numpy(output), reference(layer)[0], atol=1e-5)


def test_heads_must_divide_units():
    with pytest.raises(ValueError, match="units=6, heads=4"):
        MultiplicativeAttention(6, heads=4)
