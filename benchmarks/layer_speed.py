"""Each layer against stock Keras, PyTorch and an earlier checkout, on dense and on ragged batches.

python benchmarks/layer_speed.py [--cell LSTM OwnLSTM ...] [--mode train | eager | predict | function]
                                 [--odd-widths] [--bf16] [--without-avx512] [--earlier DIR] [--peer NAME ...]
                                 [--batches dense | ragged]

`OwnLSTM` is an LSTM that is written here, as a user would write it. DIR is on the path of the earlier checkout's
process, so it holds a `recurra` package.
"""

import argparse
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from harness import TORCH_SETTINGS, in_own_process, median_seconds, print_table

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
ODD_SHAPES = [
    (1, 100, 50, 70),
    (4, 2000, 20, 30),
    (16, 200, 100, 250),
    (32, 100, 100, 150),
    (32, 500, 30, 50),
    (64, 30, 300, 200),
    (64, 50, 300, 500),
    (256, 10, 50, 100),
]
ORDINARY_ROWS = 8
TORCH_CELLS = {"LSTM": "LSTM", "OwnLSTM": "LSTM", "GRU": "GRU"}
RAGGED_BATCHES = 5
PREDICTED_VALUES = 2**24  # in the inputs and outputs of one `predict`
SECONDS = 0.25
WITHOUT_AVX512 = {
    "RECURRA_DISABLE_CPU_FEATURES": "avx512",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


class Case(NamedTuple):
    shape: tuple
    ragged: bool
    mode: str
    dtype: str

    def batches(self):
        """Ragged lengths are log-normal, as sentences' are: the mean is 30% of `steps`, which caps them."""
        batch, steps, inputs, units = self.shape
        rng = np.random.default_rng(0)
        count = RAGGED_BATCHES if self.ragged else 1
        if self.mode == "predict":
            count = max(RAGGED_BATCHES, PREDICTED_VALUES // (batch * steps * (inputs + units)))
        for _ in range(count):
            lengths = np.full(batch, steps)
            if self.ragged:
                lengths = np.clip(rng.lognormal(np.log(steps / 4), 0.6, batch).round(), 1, steps).astype(int)
            mask = np.arange(steps if self.mode == "predict" else lengths.max()) < lengths[:, None]
            yield rng.standard_normal((*mask.shape, inputs), "float32"), mask


def own_lstm_cell(units, **options):
    from keras import ops

    from recurra import layers

    class OwnLSTMCell(layers.Cell):
        gates = 4

        @property
        def state_size(self):
            return [self.units, self.units]

        def step(self, weights, projected, state):
            h, c = state
            z = projected + ops.matmul(h, weights["recurrent_kernel"])
            n = self.units
            gates = ops.sigmoid(z[:, : 3 * n])
            c = gates[:, n : 2 * n] * c + gates[:, :n] * ops.tanh(z[:, 3 * n :])
            h = gates[:, 2 * n :] * ops.tanh(c)
            return h, [h, c]

    return OwnLSTMCell(units, **options)


def make_layer(kind, cell, units, **options):
    import keras

    from recurra import layers

    if kind == "keras" and cell in (*TORCH_CELLS, "SimpleRNN"):
        return getattr(keras.layers, TORCH_CELLS.get(cell, cell))(units, return_sequences=True, **options)
    made = (own_lstm_cell if cell == "OwnLSTM" else getattr(layers, cell + "Cell"))(units, **options)
    return (keras.layers.RNN if kind == "keras" else layers.Recurrent)(made, return_sequences=True, **options)


def keras_step(layer, inputs, ragged, training=True):
    import tensorflow as tf

    signature = [
        tf.TensorSpec((None, None, inputs), layer.compute_dtype),
        tf.TensorSpec((None, None), tf.bool),
    ]

    @tf.function(input_signature=signature)
    def step(x, mask):
        if not training:
            return layer(x, mask=mask if ragged else None)
        with tf.GradientTape() as tape:
            tape.watch(x)
            outputs = layer(x, mask=mask if ragged else None, training=True)
        return tape.gradient(outputs, [x, *layer.trainable_variables], outputs)

    layer.build((None, None, inputs))
    return step


def keras_runs(kind, cell, case, batches):
    """The layer's weight count, and the ways to run the batches."""
    import keras
    import tensorflow as tf

    rows, steps, inputs, units = case.shape
    layer = make_layer(kind, cell, units, dtype=case.dtype)
    step = keras_step(layer, inputs, case.ragged, case.mode == "train")
    if case.mode == "predict":
        given = [keras.Input((steps, inputs)), keras.Input((steps,), dtype="bool")]
        model = keras.Model(given, layer(given[0], mask=given[1] if case.ragged else None))
        arrays = list(map(np.concatenate, zip(*batches, strict=True)))
        return layer.count_params(), [lambda: model.predict(arrays, batch_size=rows, verbose=0)]

    def call(x, mask):
        return layer(x, mask=mask if case.ragged else None)

    tensors = [(tf.cast(x, layer.compute_dtype), tf.constant(mask)) for x, mask in batches]
    return layer.count_params(), [lambda: _each(call if case.mode == "eager" else step, tensors)]


def torch_runs(kind, cell, case, batches):
    """Padded, and for ragged batches packed too."""
    import torch
    from torch.nn.utils import rnn

    torch.set_flush_denormal(True)
    rows, steps, inputs, units = case.shape
    training = case.mode == "train"
    dtype = getattr(torch, case.dtype.removeprefix("mixed_"))
    layer = getattr(torch.nn, TORCH_CELLS[cell])(inputs, units)
    # Its LSTM adds two biases where one would do.
    weights = sum(w.numel() for w in layer.parameters()) - (4 * units if TORCH_CELLS[cell] == "LSTM" else 0)

    def run(packed, x, lengths):
        with torch.inference_mode(not training), torch.autocast("cpu", enabled=dtype != torch.float32):
            outputs = layer(rnn.pack_padded_sequence(x, lengths, enforce_sorted=False) if packed else x)[0]
            if training:
                values = outputs.data if packed else outputs
                torch.autograd.grad(values, [x, *layer.parameters()], values.detach())
        return outputs

    def predict(packed):
        """From NumPy to one padded array, as `model.predict` goes."""
        answers = np.zeros((len(batches), rows, steps, units), "float32")
        for answer, (x, mask) in zip(answers, batches, strict=True):
            lengths = torch.from_numpy(mask.sum(1))
            outputs = run(packed, torch.from_numpy(x[:, : lengths.max()]).transpose(0, 1), lengths)
            outputs = rnn.pad_packed_sequence(outputs)[0] if packed else outputs
            answer[:, : len(outputs)] = outputs.transpose(0, 1).float().numpy()

    if case.mode == "predict":
        return weights, [lambda packed=packed: predict(packed) for packed in {False, case.ragged}]
    tensors = [
        (
            torch.tensor(x, dtype=dtype).transpose(0, 1).contiguous().requires_grad_(training),
            torch.tensor(mask.sum(1)),
        )
        for x, mask in batches
    ]
    ways = [[(packed, *batch) for batch in tensors] for packed in {False, case.ragged}]
    return weights, [lambda way=way: _each(run, way) for way in ways]


def _each(function, batches):
    for batch in batches:
        function(*batch)


def measure(kind, cells, cases):
    """For each cell and case, the weight count and the quickest way's milliseconds a batch."""
    found = {cell: [] for cell in cells}
    for case in map(Case._make, cases):
        batches = list(case.batches())
        for cell in cells:
            weights, runs = (torch_runs if kind == "torch" else keras_runs)(kind, cell, case, batches)
            found[cell].append(
                (weights, 1000 * min(median_seconds(run, SECONDS) for run in runs) / len(batches))
            )
    return found


def all_cells():
    from recurra import layers

    return ["OwnLSTM", *sorted(name for name, layer in vars(layers).items() if hasattr(layer, "cell_class"))]


def milliseconds(options, cases):
    """By contender and cell. PyTorch gets the quicker of its default allocator settings and tuned ones."""
    shared = WITHOUT_AVX512 if options.without_avx512 else {}
    contenders = {"Recurra": ("recurra", options.cell, [{}])}
    if "keras" in options.peer:
        contenders["Keras"] = ("keras", options.cell, [{}])
    if "torch" in options.peer:
        contenders["PyTorch"] = ("torch", [c for c in options.cell if c in TORCH_CELLS], [{}, TORCH_SETTINGS])
    if options.earlier:
        contenders["earlier"] = ("recurra", options.cell, [{"PYTHONPATH": options.earlier}])
    times = {}
    weights = {}
    for name, (kind, cells, settings) in contenders.items():
        runs = [in_own_process(measure, kind, cells, cases, environment=shared | own) for own in settings]
        times[name] = {}
        for cell in cells:
            counts, times[name][cell] = np.min([run[cell] for run in runs], axis=0).T
            assert (weights.setdefault(cell, counts) == counts).all(), f"{name}'s {cell} is another size."
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cell", nargs="+", help="by default, all")
    parser.add_argument("--mode", choices=["train", "eager", "predict", "function"], default="train")
    parser.add_argument("--peer", nargs="*", choices=["keras", "torch"], default=["keras", "torch"])
    parser.add_argument("--batches", nargs="+", choices=["dense", "ragged"], default=["dense", "ragged"])
    parser.add_argument("--earlier", metavar="DIR")
    for flag in ("--odd-widths", "--bf16", "--without-avx512"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()
    options.cell = options.cell or in_own_process(all_cells)
    shapes = ODD_SHAPES if options.odd_widths else SHAPES
    is_ordinary = np.array([shape[0] >= ORDINARY_ROWS for shape in shapes])
    dtype = "mixed_bfloat16" if options.bf16 else "float32"

    for title in options.batches:
        ragged = title == "ragged"
        times = milliseconds(options, [Case(shape, ragged, options.mode, dtype) for shape in shapes])
        for cell in set(options.cell) & {"LSTM", "GRU"}:
            columns = [[f"{ms:.2f}" for ms in own[cell]] for own in times.values()]
            print_table([f"{cell}, {title}, ms", *times], zip(shapes, *columns, strict=True))
        ours = times.pop("Recurra")

        def speed_ups(gains):
            return (
                f"{geometric_mean(gains[is_ordinary]):.2f} / {geometric_mean(gains):.2f} / {gains.min():.2f}"
            )

        rows = [
            [c, *(speed_ups(p[c] / ours[c]) if c in p else "" for p in times.values())] for c in options.cell
        ]
        print_table(
            [f"{title}: speed-up from {ORDINARY_ROWS} rows / on all shapes / on the worst", *times], rows
        )


if __name__ == "__main__":
    main()
