"""The LSTM beside Keras's: time spent compiling, growth with length, and a plain `model.fit`.

python benchmarks/layer_scaling.py
"""

import resource
import tempfile
import time

import numpy as np
from harness import in_own_process, median_seconds, print_table
from layer_speed import keras_step, make_layer

WIDTH = 64
LENGTHS = [2_500, 5_000, 10_000, 20_000]


def first_call_seconds(cell):
    """A first eager call and its gradient, in a process that has run another layer of Keras's."""
    import tensorflow as tf

    x = tf.ones((8, 20, WIDTH))
    seconds = 0.0
    for layer in (make_layer("keras", "SimpleRNN", WIDTH), make_layer("recurra", cell, WIDTH)):
        layer.build(x.shape)
        start = time.perf_counter()
        with tf.GradientTape() as tape:
            outputs = layer(x, training=True)
        tape.gradient(outputs, layer.trainable_weights)
        seconds = time.perf_counter() - start
    return seconds


def growth(kind):
    """Seconds a step, and the process's peak MiB, for a batch of 16 as it gets longer."""
    step = keras_step(make_layer(kind, "LSTM", WIDTH), WIDTH, ragged=False)
    rows = []
    for steps in LENGTHS:
        batch = np.random.default_rng(0).random((16, steps, WIDTH), "float32"), np.ones((16, steps), bool)
        seconds = median_seconds(lambda batch=batch: step(*batch), seconds=0, least=2)
        rows.append((f"{seconds:.2f}", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024))
    return rows


def fit_seconds(kind):
    """Four epochs of an embedding and a BiLSTM of 128, on padded sentences."""
    import keras

    from recurra import layers

    family = layers if kind == "recurra" else keras.layers
    rng = np.random.default_rng(0)
    ids = rng.integers(1, 5000, (6400, 60)) * (np.arange(60) < rng.lognormal(2.6, 0.6, (6400, 1)))
    encoder = [keras.layers.Embedding(5000, 128, mask_zero=True), family.Bidirectional(family.LSTM(128))]
    model = keras.Sequential([*encoder, keras.layers.Dense(1)])
    model.compile("adam", "mse")
    # Timed from inside, because tf.data can take seconds to wind down after the last batch.
    marks = []
    clock = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: marks.append(time.perf_counter())
    )
    start = time.perf_counter()
    model.fit(ids, rng.random(len(ids)), batch_size=64, epochs=4, verbose=0, callbacks=[clock])
    epochs = np.reshape(marks, (4, -1))
    return [f"{end - began:.2f}" for began, end in zip([start, *epochs[1:, 0]], epochs[:, -1], strict=True)]


def main():
    rows = []
    for cell in ("LSTM", "OwnLSTM", "GRU", "LayerNormLSTM"):
        with tempfile.TemporaryDirectory() as cache:
            seconds = [
                in_own_process(first_call_seconds, cell, environment={"RECURRA_CACHE_DIR": cache})
                for _ in range(2)
            ]
        rows.append([cell, *(f"{own:.2f}" for own in seconds)])
    print_table(["first call, s", "empty cache", "warm cache"], rows)
    ours, keras = (in_own_process(growth, kind) for kind in ("recurra", "keras"))
    rows = [(f"{steps:,}", *a, *b) for steps, a, b in zip(LENGTHS, ours, keras, strict=True)]
    print_table(["steps", "Recurra s", "Recurra MiB", "Keras s", "Keras MiB"], rows)
    rows = [(kind, *in_own_process(fit_seconds, kind)) for kind in ("recurra", "keras")]
    print_table(["model.fit, seconds in epoch", 1, 2, 3, 4], rows)


if __name__ == "__main__":
    main()
