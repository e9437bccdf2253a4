"""Each layer against stock Keras and PyTorch, on dense and on ragged batches.

python benchmarks/layer_speed.py [--cell LSTM ...] [--inference] [--bf16]
"""

import argparse
from statistics import geometric_mean

import numpy as np
from harness import in_own_process, median_seconds, print_table

SHAPES = [  # batch, steps, inputs, units
    (1, 100, 64, 64),
    (4, 2000, 32, 32),
    (16, 200, 128, 256),
    (32, 100, 128, 128),
    (32, 500, 32, 64),
    (64, 30, 256, 256),
    (64, 50, 512, 512),
    (256, 10, 64, 128),
]
BUILT_IN = ("LSTM", "GRU")
RAGGED_BATCHES = 5


def batches(shape, ragged):
    """Ragged lengths are log-normal, as sentences' are: the mean is 30% of `steps`, which caps them."""
    batch, steps, inputs, _ = shape
    rng = np.random.default_rng(0)
    for _ in range(RAGGED_BATCHES if ragged else 1):
        lengths = np.full(batch, steps)
        if ragged:
            lengths = np.clip(rng.lognormal(np.log(steps / 4), 0.6, batch).round(), 1, steps).astype(int)
        mask = np.arange(lengths.max()) < lengths[:, None]
        yield rng.normal(size=(*mask.shape, inputs)).astype("float32"), mask


def make_layer(kind, cell, units, **options):
    import keras

    from recurra import layers

    if kind == "recurra":
        return getattr(layers, cell)(units, return_sequences=True, **options)
    if cell in (*BUILT_IN, "SimpleRNN"):
        return getattr(keras.layers, cell)(units, return_sequences=True, **options)
    return keras.layers.RNN(
        getattr(layers, cell + "Cell")(units, **options), return_sequences=True, **options
    )


def keras_step(layer, inputs, ragged, training=True):
    import tensorflow as tf

    @tf.function(input_signature=[tf.TensorSpec((None, None, inputs)), tf.TensorSpec((None, None), tf.bool)])
    def step(x, mask):
        if not training:
            return layer(x, mask=mask if ragged else None)
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.nn.l2_loss(layer(x, mask=mask if ragged else None, training=True))
        return tape.gradient(loss, [x, *layer.trainable_variables])

    layer.build((None, None, inputs))
    return step


def keras_runs(kind, cell, shape, ragged, training, dtype):
    import tensorflow as tf

    step = keras_step(make_layer(kind, cell, shape[3], dtype=dtype), shape[2], ragged, training)
    data = [(tf.constant(x), tf.constant(mask)) for x, mask in batches(shape, ragged)]
    return [lambda: [step(*batch) for batch in data]]


def torch_runs(kind, cell, shape, ragged, training, dtype):
    """Padded, and for ragged batches packed too. The faster counts."""
    import torch

    layer = getattr(torch.nn, cell)(shape[2], shape[3])
    data = [
        (torch.tensor(x).transpose(0, 1).contiguous().requires_grad_(training), torch.tensor(mask.sum(1)))
        for x, mask in batches(shape, ragged)
    ]

    def run(packed):
        for x, lengths in data:
            with torch.set_grad_enabled(training), torch.autocast("cpu", enabled=dtype != "float32"):
                inputs = (
                    torch.nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False) if packed else x
                )
                outputs = layer(inputs)[0]
                if training:
                    outputs = (outputs.data if packed else outputs).flatten()
                    torch.autograd.grad(outputs, [x, *layer.parameters()], outputs.detach())

    return [lambda packed=packed: run(packed) for packed in {False, ragged}]


def milliseconds(kind, cells, ragged, training, dtype):
    runs = torch_runs if kind == "torch" else keras_runs
    scale = 1000 / (RAGGED_BATCHES if ragged else 1)
    return {
        cell: [
            scale * min(median_seconds(run, 0.25) for run in runs(kind, cell, shape, ragged, training, dtype))
            for shape in SHAPES
        ]
        for cell in cells
    }


def all_cells():
    from recurra import layers

    return sorted(name for name, layer in vars(layers).items() if hasattr(layer, "cell_class"))


def matmul_peak():
    """Floating-point operations a second, on all cores."""
    import tensorflow as tf

    a = tf.random.normal((2048, 2048))
    multiply = tf.function(tf.matmul, jit_compile=True)
    return 2 * 2048**3 / median_seconds(lambda: multiply(a, a))


def share_of_peak(cell, shape, ragged, training, ms, peak):
    gates = {"LSTM": 4, "GRU": 3}[cell]
    tokens = np.mean([mask.sum() for _, mask in batches(shape, ragged)])
    return (6 if training else 2) * tokens * (shape[2] + shape[3]) * gates * shape[3] / peak / (ms / 1000)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cell", nargs="+", help="by default, all")
    parser.add_argument("--inference", action="store_true")
    parser.add_argument("--bf16", action="store_true")
    options = parser.parse_args()
    options.cell = options.cell or in_own_process(all_cells)
    training, peak = not options.inference, in_own_process(matmul_peak)
    print(f"float32 matmul peak: {peak / 1e9:.0f} GFLOP/s\n")
    summary = []
    for ragged in (False, True):
        case = (ragged, training, "mixed_bfloat16" if options.bf16 else "float32")
        built_in = [cell for cell in options.cell if cell in BUILT_IN]
        ours, keras = (
            in_own_process(milliseconds, kind, options.cell, *case) for kind in ("recurra", "keras")
        )
        torch = in_own_process(milliseconds, "torch", built_in, *case)
        kind = "ragged" if ragged else "dense"
        for cell in built_in:
            rows = [
                (
                    shape,
                    f"{a:.1f}",
                    f"{b:.1f}",
                    f"{c:.1f}",
                    f"{share_of_peak(cell, shape, ragged, training, a, peak):.0%}",
                )
                for shape, a, b, c in zip(SHAPES, ours[cell], keras[cell], torch[cell], strict=True)
            ]
            print_table([f"{cell}, {kind}", "Recurra ms", "Keras ms", "PyTorch ms", "of peak"], rows)
        for cell in options.cell:
            gains = np.divide(keras[cell], ours[cell])
            over_torch = f"{geometric_mean(np.divide(torch[cell], ours[cell])):.2f}x" if cell in torch else ""
            summary.append(
                (
                    cell,
                    kind,
                    f"{geometric_mean(gains):.2f}x",
                    f"{gains.min():.2f}x at {SHAPES[gains.argmin()]}",
                    over_torch,
                )
            )
    print_table(["cell", "batches", "against Keras", "worst shape", "against PyTorch"], sorted(summary))


if __name__ == "__main__":
    main()
