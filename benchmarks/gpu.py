"""A training step of our layers on a GPU, beside stock Keras's, on the backend that KERAS_BACKEND names.

python benchmarks/gpu.py [--layer LSTM GRU BiLSTM JANET ...] [--dtype mixed_float16]

The Keras peer is its own layer, which runs on cuDNN where it can, or else `keras.layers.RNN` with our cell. Ragged rows
are padded at the end, to one length. A step is forward, backward and SGD, with the batch already on the GPU.
"""

import argparse
import sys
import warnings
from statistics import geometric_mean

import keras
import numpy as np
from harness import median_seconds, print_table

from recurra import layers
from recurra.layers.engine.devices import is_on_gpu

# Batch, steps, inputs and units.
SHAPES = [
    (32, 100, 128, 128),
    (64, 50, 512, 512),
    (16, 500, 64, 256),
    (256, 20, 64, 128),
]


def make_layer(package, name, units):
    if name.startswith("Bi"):
        return package.Bidirectional(make_layer(package, name.removeprefix("Bi"), units))
    if hasattr(package, name):
        return getattr(package, name)(units, return_sequences=True)
    return keras.layers.RNN(getattr(layers, name + "Cell")(units), return_sequences=True)


def step_seconds(package, name, shape, ragged):
    """The model's weight count, and the time of one step."""
    batch, steps, features, units = shape
    rng = np.random.default_rng(0)
    lengths = np.clip(rng.lognormal(np.log(steps / 4), 0.6, batch).round(), 1, steps)
    inputs = [keras.Input((steps, features)), keras.Input((steps,), dtype="bool")]
    outputs = make_layer(package, name, units)(inputs[0], mask=inputs[1] if ragged else None)
    model = keras.Model(inputs, keras.ops.mean(outputs, axis=(1, 2)))
    model.compile(keras.optimizers.SGD(1e-3), "mse", auto_scale_loss=False)
    arrays = [rng.standard_normal((batch, steps, features), "float32"), np.arange(steps) < lengths[:, None]]
    x = [keras.ops.convert_to_tensor(array) for array in arrays]
    y = keras.ops.zeros((batch,))
    return model.count_params(), median_seconds(lambda: model.train_on_batch(x, y), 0.3)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--layer", nargs="+", default=["LSTM", "GRU", "BiLSTM", "JANET"])
    parser.add_argument("--dtype", default="float32")
    options = parser.parse_args()
    if not is_on_gpu():
        sys.exit(f"Keras's {keras.backend.backend()} backend finds no GPU.")
    keras.config.set_dtype_policy(options.dtype)
    warnings.simplefilter("ignore")  # of dropped masks, and of weights that are not one block

    rows = []
    for name in options.layer:
        for ragged in (False, True):
            times = []
            for shape in SHAPES:
                (weights, ours), (peer_weights, peer) = (
                    step_seconds(package, name, shape, ragged) for package in (layers, keras.layers)
                )
                assert weights == peer_weights
                times.append((ours, peer))
            speed_up = geometric_mean(peer / ours for ours, peer in times)
            cells = [f"{1000 * ours:.1f} / {1000 * peer:.1f}" for ours, peer in times]
            rows.append([name, "ragged" if ragged else "dense", *cells, f"{speed_up:.2f}x"])
    print_table([keras.backend.backend(), "ms: ours / Keras", *SHAPES, "speed-up"], rows)


if __name__ == "__main__":
    main()
