"""Training throughput on ETTh1: the forecaster's network against the same network in PyTorch.

python benchmarks/forecast_speed.py [--data FOLDER] [--epochs N] [--train-rows N]

Both sides cut their batches from the same rows, and take clipped AdamW steps on the same loss. The first
step, in which Recurra compiles, is left out on both. PyTorch gets the faster of one thread and all.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
from app_steps import prepared
from harness import DATA, TORCH_SETTINGS, in_own_process, print_table

LOOKBACK = 720
HORIZON = 96


def recurra_pace(file, rows, epochs):
    from recurra.apps.forecast import task as forecast_task
    from recurra.apps.training.loop import fit

    options = {"horizon": HORIZON, "lookback": LOOKBACK, "split": (rows, 2880, 0), "epochs": epochs}
    with prepared("forecast", file, **options) as (task, run):
        history = fit(task, task.train, task.recipe, run, task.dev)
    network = task.model.recurrent
    assert network.groups == 7 and network.drifts, "The PyTorch model below is no longer the same model."
    shape = {name: getattr(task.config, name) for name in ("units", "segment", "dropout", "move")}
    shape |= {"batch": task.recipe.batch_size, "squared_weight": forecast_task.SQUARED_WEIGHT}
    shape["weights"] = sum(int(np.prod(weight.shape)) for weight in task.model.trainable_weights)
    return history.tokens_per_second / LOOKBACK, shape


def torch_pace(file, rows, epochs, shape, threads):
    import torch
    from torch import nn
    from torch.nn.functional import relu, softplus

    torch.set_num_threads(threads)
    values = np.loadtxt(file, "float32", delimiter=",", skiprows=1, usecols=range(1, 8), max_rows=rows)
    values = torch.tensor((values - values.mean(axis=0)) / values.std(axis=0))
    windows = values.T.contiguous().unfold(1, LOOKBACK + HORIZON, 1)  # [series, windows, steps]
    units = shape["units"]
    segment = shape["segment"]
    scale = shape["move"]
    embed = nn.Linear(segment, units)
    gru = nn.GRU(units, units)
    head = nn.Linear(2 * units, 4 * HORIZON)
    identity = nn.Parameter(torch.zeros(7, 1, units))
    dropout = nn.Dropout(shape["dropout"])
    weights = [identity, *nn.ModuleList([embed, gru, head]).parameters()]
    assert sum(weight.numel() for weight in weights) == shape["weights"]
    optimizer = torch.optim.AdamW(weights, 1e-3, fused=True)

    def step(chosen):
        history, future = windows[:, chosen].flatten(0, 1).split([LOOKBACK, HORIZON], dim=1)
        anchor = history[:, -1:]
        spread = history.std(1, correction=0, keepdim=True) + 0.2 * scale
        segments = ((history - anchor) / scale).view(7, len(chosen), -1, segment).permute(2, 0, 1, 3)
        embedded = relu(embed(segments) + identity).flatten(1, 2)
        features = torch.cat([gru(embedded)[1][0], embedded[-1]], dim=1)
        median, skew, below, above = head(dropout(features)).chunk(4, dim=1)
        error = future - anchor - scale * median
        loss = error.abs() + shape["squared_weight"] * (error - scale * skew).square()
        for margin in (spread * softplus(below) + error, spread * softplus(above) - error):
            loss = loss + 0.1 * margin + relu(-margin)
        optimizer.zero_grad()
        loss.mean().backward()
        nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()

    first, *rest = (b for _ in range(epochs) for b in torch.randperm(windows.shape[1]).split(shape["batch"]))
    step(first)
    began = time.perf_counter()
    for chosen in rest:
        step(chosen)
    return sum(map(len, rest)) / (time.perf_counter() - began)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--train-rows", type=int, default=8640)
    options = parser.parse_args()
    case = (str(options.data / "ett" / "ETTh1.csv"), options.train_rows, options.epochs)
    ours, shape = in_own_process(recurra_pace, *case)
    theirs = max(
        in_own_process(torch_pace, *case, shape, n, environment=TORCH_SETTINGS) for n in {1, os.cpu_count()}
    )
    print("GRU of {units}, segments of {segment}, {batch} windows of 7 series a batch\n".format(**shape))
    print_table(
        ["Recurra windows/s", "PyTorch windows/s", "ratio"],
        [(f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}x")],
    )


if __name__ == "__main__":
    main()
