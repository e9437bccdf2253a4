"""Small exports with the apps' signatures."""

import numpy as np
import tensorflow as tf

from recurra.apps.serving.export import Endpoint, publish

LABELS = ["<b>short</b>", "<img src=x onerror=alert(1)>"]


def text_endpoint(function):
    return Endpoint(function, {"text": tf.TensorSpec([None], tf.string)}, {"text": np.array(["a b", "é"])})


def classify(text):
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(text != "poison"), ["poisoned"])]):
        long = tf.minimum(tf.cast(tf.strings.length(text), tf.float32) / 16, 1)
    return {
        "label": tf.gather(LABELS, tf.cast(long > 0.5, tf.int32)),
        "classes": tf.tile([LABELS], [tf.size(text), 1]),
        "probabilities": tf.stack([1 - long, long], axis=1),
    }


def tag(text):
    words = tf.strings.split(text, " ")
    tokens = words.to_tensor()
    sizes = tf.strings.length(tokens, "UTF8_CHAR")
    real = tf.cast(tf.sequence_mask(words.row_lengths()), tf.int32)
    start = tf.cumsum(sizes + 1, axis=1, exclusive=True) * real
    return {
        "tokens": tokens,
        "tags": tf.gather(["", "O", "<i>LONG</i>"], real + tf.cast(sizes > 2, tf.int32)),
        "scores": tf.cast(real, tf.float32),
        "start": start,
        "end": start + sizes,
        "length": words.row_lengths(),
    }


def translate(text):
    return {"translation": tf.strings.upper(text), "score": tf.zeros(tf.shape(text))}


def forecast(history):
    ahead = history[:, -1:, 1:] + tf.constant([[1.0], [2.0]])
    return {"forecast": ahead, "lower": ahead - 1, "upper": ahead + 1}


def save_foreign(folder):
    """Breaks our rules, as other people's models do: rows that depend on each other, scalars, raw bytes."""

    def trace(function, **specs):
        return tf.function(function, autograph=False).get_concrete_function(**specs)

    numbers = tf.TensorSpec([None])
    signatures = {
        "serving_default": trace(lambda x: {"y": x - tf.reduce_mean(x)}, x=numbers),
        "total": trace(
            lambda x, n: {"sum": tf.reduce_sum(x), "n": n}, x=numbers, n=tf.TensorSpec([], tf.int32)
        ),
        "pair": trace(lambda x, y: {"x": x, "y": y}, x=numbers, y=tf.TensorSpec([None, 2], tf.bool)),
        "echo": trace(lambda data: {"data_bytes": data}, data=tf.TensorSpec([None], tf.string)),
    }
    tf.saved_model.save(tf.Module(), str(folder), signatures)


def publish_all(root):
    for function in (classify, tag, translate):
        app = function.__name__
        publish(root / app, {"serving_default": text_endpoint(function)}, {"app": app}, lambda export: None)
    endpoint = Endpoint(forecast, {"history": tf.TensorSpec([None, 3, 2])}, {"history": np.zeros((1, 3, 2))})
    metadata = {"app": "forecast", "columns": ["wind", "<u>power</u>"], "targets": ["<u>power</u>"]}
    metadata |= {"lookback": 3, "horizon": 2, "data": "private.csv"}
    publish(root / "forecast", {"serving_default": endpoint}, metadata, lambda export: None)
    estimate = Endpoint(lambda history: forecast(history[..., ::-1]), endpoint.inputs, endpoint.example)
    publish(root / "now", {"serving_default": estimate}, metadata | {"horizon": 0}, lambda export: None)
    save_foreign(root / "foreign" / "7")
    return root
