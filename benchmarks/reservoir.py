"""`EchoState` beside reservoirpy: test error, and the time to draw, fit and run a network.

python benchmarks/reservoir.py      (needs reservoirpy and jax)

Both libraries get the same grid of settings, and choose on the last fifth of the training part.
"""

import itertools
import statistics

import numpy as np
from harness import in_own_process, median_seconds, print_table

CASES = [  # task, steps, units
    ("Mackey-Glass", 2000, 100),
    ("Mackey-Glass", 10000, 500),
    ("NARMA-10", 10000, 100),
    ("NARMA-10", 10000, 500),
]
GRID = [
    {"spectral_radius": radius, "leak": leak, "input_scaling": scaling}
    for radius, leak, scaling in itertools.product((0.8, 1.0, 1.25), (0.3, 1.0), (0.03, 0.3))
]
RIDGES = np.logspace(-14, -4, 6).tolist()  # beside the mean squared error
WASHOUT = 100
SEEDS = 5


def series(task, steps):
    """Standardised inputs, and targets."""
    from reservoirpy import datasets

    if task == "Mackey-Glass":
        values = datasets.mackey_glass(steps + 1, seed=0)
        x = values[:-1]
        y = values[1:]
    else:
        u = np.random.default_rng(0).uniform(0, 0.5, (steps + 10, 1))
        y = np.zeros_like(u)
        for t in range(9, steps + 9):
            y[t + 1] = 0.3 * y[t] + 0.05 * y[t] * y[t - 9 : t + 1].sum() + 1.5 * u[t - 9] * u[t] + 0.1
        x = u[9:-1]
        y = y[10:]
    train = x[: steps * 4 // 5]
    return (x - train.mean()) / train.std(), y


def ours(x, y, later, units, seed, settings, ridges):
    """Fits, and predicts `later`, once for each ridge. `predict` starts afresh, so it warms up."""
    from recurra.layers import EchoState

    network = EchoState(units, seed=seed, **settings)
    for network.ridge in ridges:
        yield network.fit(x, y, WASHOUT).predict(np.concatenate([x[-WASHOUT * 4 :], later]))[-len(later) :]


def peer(x, y, later, units, seed, settings, ridges, jax=False):
    if jax:
        from reservoirpy.jax.nodes import Reservoir, Ridge
    else:
        from reservoirpy.nodes import Reservoir, Ridge

    reservoir = Reservoir(
        units,
        sr=settings["spectral_radius"],
        lr=settings["leak"],
        input_scaling=settings["input_scaling"],
        input_connectivity=1.0,  # every unit reads the input and has a bias, as in `EchoState`
        bias=np.random.default_rng(seed).uniform(-0.5, 0.5, units),
        seed=seed,
    )
    states = reservoir.run(x)
    later_states = reservoir.run(later)
    for ridge in ridges:
        yield np.asarray(Ridge(ridge * (len(x) - WASHOUT)).fit(states, y, warmup=WASHOUT).run(later_states))


def errors(library, x, y, *arguments):
    """RMSE on the last fifth."""
    cut = len(x) * 4 // 5
    runs = library(x[:cut], y[:cut], x[cut:], *arguments)
    return [float(np.sqrt(np.mean((predictions - y[cut:]) ** 2))) for predictions in runs]


def measure(name, task, steps, units):
    x, y = series(task, steps)
    library = globals()[name]
    cut = steps * 4 // 5
    tried = [
        (error, settings, ridge)
        for settings in GRID
        for ridge, error in zip(
            RIDGES, errors(library, x[:cut], y[:cut], units, 0, settings, RIDGES), strict=True
        )
    ]
    _, settings, ridge = min(tried, key=lambda trial: trial[0])
    tests = [errors(library, x, y, units, seed, settings, [ridge])[0] for seed in range(1, SEEDS + 1)]
    routes = [library] if name == "ours" else [peer, lambda *arguments: peer(*arguments, jax=True)]
    seconds = min(median_seconds(lambda r=r: errors(r, x, y, units, 0, settings, [ridge])) for r in routes)
    return statistics.median(tests), seconds


def main():
    rows = []
    for case in CASES:
        a, b = (in_own_process(measure, name, *case) for name in ("ours", "peer"))
        times = (f"{1000 * a[1]:.0f}", f"{1000 * b[1]:.0f}", f"{b[1] / a[1]:.1f}x")
        rows.append((*case, f"{a[0]:.2g}", f"{b[0]:.2g}", *times))
    header = ["task", "steps", "units", "RMSE", "reservoirpy RMSE", "ms", "reservoirpy ms", "speed"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
