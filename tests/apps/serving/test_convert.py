import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from exports import assert_core_ops_only

from recurra.apps.errors import UserError
from recurra.apps.serving.convert import convert, convert_model
from recurra.apps.serving.export import Endpoint, publish
from recurra.apps.serving.load import Export
from recurra.apps.serving.streaming import export_step
from recurra.layers import GRU, JANET, LSTM, IndRNN, LayerNormLSTM, PeepholeLSTM

IDS = np.array([[3, 0, 17, 8, 49, 1, 1, 20]], "int32")


@pytest.fixture(scope="module")
def model():
    keras.utils.set_random_seed(0)
    recurrent = [
        layer(48, return_sequences=True) for layer in (LSTM, GRU, JANET, IndRNN, PeepholeLSTM, LayerNormLSTM)
    ]
    embedding = keras.layers.Embedding(50, 32, "normal", mask_zero=True)
    return keras.Sequential(
        [keras.Input((None,), dtype="int32"), embedding, *recurrent, keras.layers.Dense(5)]
    )


def stream(run, state_size):
    answer = {"state": np.zeros((1, state_size), "float32")}
    outputs = []
    for ids in IDS.T:
        answer = run(input=ids, state=answer["state"])
        outputs.append(answer["output"])
    return np.stack(outputs, axis=1)


def op_names(path):
    return {op["op_name"] for op in Interpreter(str(path))._get_ops_details()}


def test_the_exported_and_converted_steps_equal_the_full_pass(model, tmp_path, caplog):
    expected = model(IDS).numpy()
    export = Export(export_step(model, tmp_path / "model"))
    assert_core_ops_only(export.path)
    state_size = export.metadata["state_size"]
    np.testing.assert_allclose(
        stream(lambda **inputs: export.run("step", **inputs), state_size), expected, atol=1e-4
    )

    full = convert(export.path, tmp_path / "f.tflite")
    small = convert_model(model, tmp_path / "q.tflite", int8=True)
    for path, tolerance in ((full, 1e-4), (small, 0.1 * np.abs(expected).max())):
        runner = Interpreter(str(path)).get_signature_runner()
        np.testing.assert_allclose(stream(runner, state_size), expected, atol=tolerance)
        assert not any(name == "WHILE" or name.startswith("Flex") for name in op_names(path))
    assert small.stat().st_size < 0.5 * full.stat().st_size
    assert "Nothing was quantised" not in caplog.text


def test_int8_says_when_the_model_is_too_small_for_it(tmp_path, caplog):
    convert_model(keras.Sequential([keras.Input((None, 3)), LSTM(4)]), tmp_path / "small.tflite", int8=True)
    assert "Nothing was quantised" in caplog.text


def step_endpoint(function, name="ids", example=(1,)):
    specs = {name: tf.TensorSpec([None], tf.constant(example).dtype), "state": tf.TensorSpec([None, 2])}
    return Endpoint(function, specs, {name: np.array(example), "state": np.zeros((1, 2))})


def test_a_text_model_converts_by_its_ids_and_leaves_its_tables_behind(tmp_path):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [1]), 0)
    vectors = tf.Variable([[0.0, 0.0], [1.0, 2.0]])

    def step_ids(ids, state):
        return {"state": state + tf.gather(vectors, ids), "before": state}

    endpoints = {
        "step": step_endpoint(lambda text, state: step_ids(table.lookup(text), state), "text", ["a"]),
        "step_ids": step_endpoint(step_ids),
    }
    path = convert(publish(tmp_path, endpoints, {}, lambda export: None), tmp_path / "edge/model.tflite")
    answer = Interpreter(str(path)).get_signature_runner()(ids=np.int32([1]), state=np.float32([[5, 5]]))
    np.testing.assert_equal(answer, {"state": [[6, 7]], "before": [[5, 5]]})
    assert not any("HASHTABLE" in name for name in op_names(path))


def loops(ids, state):
    return {"state": tf.while_loop(lambda i, s: i < ids[0], lambda i, s: (i + 1, tf.sin(s)), (0, state))[1]}


@pytest.mark.parametrize(
    ("function", "message"),
    [(loops, "a loop"), (lambda ids, state: {"state": tf.math.digamma(state + 1)}, "lacks.*: Digamma$")],
)
def test_a_step_beyond_the_built_in_ops_is_refused(tmp_path, function, message):
    with pytest.raises(UserError, match=message):
        convert(
            publish(tmp_path, {"step": step_endpoint(function)}, {}, lambda export: None),
            tmp_path / "m.tflite",
        )
    assert not (tmp_path / "m.tflite").exists()


def test_a_two_way_model_is_refused(models, tmp_path):
    with pytest.raises(UserError, match="--one-way"):
        convert(models / "tag", tmp_path / "model.tflite")
