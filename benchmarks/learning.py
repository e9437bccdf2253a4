"""Evidence that the cells and the learning rules learn.

python benchmarks/learning.py [adding] [copy] [gradients] [drift] [--plot FILE]   (the plot needs matplotlib)
"""

import argparse

import keras
import learning_memory as memory
import numpy as np
import tensorflow as tf
from harness import print_table

from recurra import layers

BAND = 8  # distances are averaged in bands, since a clocked or dilated cell skips some
PLOTTED_CELLS = ("SimpleRNN", "SkipRNN", "LSTM", "GRU", "JANET", "IndRNN", "IRNN")
DRIFT_STEPS = 20000
DRIFT_BIN = 500
DRIFT_SETTLED = 5000


def memory_curves(task, names, title):
    curves = {name: task(name) for name in names}
    rows = [(name, len(errors) * memory.SCORE_EVERY, f"{errors[-1]:.4f}") for name, errors in curves.items()]
    print_table([task.__name__, "updates", title], rows)
    return {name: (memory.SCORE_EVERY * np.arange(1, len(e) + 1), e) for name, e in curves.items()}


def adding():
    return memory_curves(memory.adding, memory.adding_models(), "MSE")


def copy():
    return memory_curves(memory.copy, memory.copy_models(), "share of symbols wrong")


def gradient_norms(layer_class, steps=26 * BAND):
    """How much an input moves the last output of an untrained layer, by distance. The nearest band is 1."""
    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    layer = layer_class(64, dtype="float64")
    x = tf.constant(random.normal(size=(32, steps, 16)))
    with tf.GradientTape() as tape:
        tape.watch(x)
        probe = layer(x) * random.normal(size=(32, 64))
    norms = np.linalg.norm(tape.gradient(probe, x), axis=-1).mean(axis=0)[::-1].reshape(-1, BAND).mean(axis=1)
    return norms / norms[0]


def gradients():
    norms = {name: gradient_norms(c) for name, c in sorted(vars(layers).items()) if hasattr(c, "cell_class")}
    distances = (16, 48, 96, 200)
    rows = [(name, *(f"{n[d // BAND]:.1g}" for d in distances)) for name, n in norms.items()]
    print_table(["gradient at distance", *distances], rows)
    return {name: (BAND * np.arange(len(norms[name])), norms[name]) for name in PLOTTED_CELLS}


def drifting_stream():
    """y mixes a recent and an older input with its own past. The mix turns through half a circle."""
    random = np.random.default_rng(0)
    x = random.normal(size=DRIFT_STEPS)
    y = np.zeros(DRIFT_STEPS)
    angle = np.linspace(0, np.pi, DRIFT_STEPS)
    for t in range(3, DRIFT_STEPS):
        y[t] = np.tanh(0.5 * y[t - 1] + np.cos(angle[t]) * x[t - 1] + np.sin(angle[t]) * x[t - 3])
    return x[None, :, None], y[None, :, None]


def drift():
    def learner(rule, rate, **options):
        keras.utils.set_random_seed(0)
        return rule(layers.GRUCell(16), keras.layers.Dense(1), keras.optimizers.Adam(rate), **options)

    x, y = drifting_stream()
    frozen = learner(layers.RTRL, 0.003)
    cut = DRIFT_SETTLED
    predictions = {
        "RTRL": learner(layers.RTRL, 0.003).learn(x, y),
        "TruncatedBPTT, 16 steps": learner(layers.TruncatedBPTT, 0.01).learn(x, y),
        "TruncatedBPTT, 1 step": learner(layers.TruncatedBPTT, 0.003, steps=1).learn(x, y),
        "RTRL, then frozen": np.hstack([frozen.learn(x[:, :cut], y[:, :cut]), frozen.predict(x[:, cut:])]),
    }
    errors = {name: np.ravel(made - y) ** 2 for name, made in predictions.items()}
    rows = [(name, f"{e[cut:].mean():.4f}") for name, e in errors.items()]
    print_table(["drift", f"MSE after step {cut}"], [*rows, ("the mean", f"{y[:, cut:].var():.4f}")])
    ends = np.arange(DRIFT_BIN, DRIFT_STEPS + 1, DRIFT_BIN)
    return {name: (ends, e.reshape(-1, DRIFT_BIN).mean(axis=1)) for name, e in errors.items()}


PANELS = {  # task: title, x label, y label
    adding: ("Adding problem, 1,000 steps", "updates", "MSE"),
    copy: ("Copy task, delay 100", "updates", "share of symbols wrong"),
    gradients: ("Gradient of an untrained layer", "distance in steps", "relative norm"),
    drift: ("A drifting stream", "step", "MSE"),
}


def plot(results, path):
    from matplotlib.figure import Figure

    figure = Figure((4 * len(results), 3.4), layout="constrained")
    for place, (task, curves) in enumerate(results.items(), 1):
        title, xlabel, ylabel = PANELS[task]
        axes = figure.add_subplot(1, len(results), place, yscale="log")
        for name, curve in curves.items():
            axes.plot(*curve, label=name)
        axes.set(title=title, xlabel=xlabel, ylabel=ylabel, ylim=(1e-12, 10) if task is gradients else None)
        axes.legend(fontsize="small")
    figure.savefig(path, dpi=90)


def main():
    tasks = {task.__name__: task for task in PANELS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", choices=[*tasks, "all"], default="all")
    parser.add_argument("--plot", metavar="FILE")
    options = parser.parse_args()
    results = {
        task: task() for name, task in tasks.items() if name in options.tasks or "all" in options.tasks
    }
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
