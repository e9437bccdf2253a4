"""The classifier's training step on banking77, against the same model in PyTorch and with Keras's LSTM.

python benchmarks/classify_speed.py
"""

import argparse
from functools import partial
from pathlib import Path

from app_steps import listed, prepared, time_steps
from harness import DATA, TORCH_SETTINGS, in_own_process, print_table


def recurra_step(path, cell):
    with prepared("classify", path, cell=cell) as (task, run):
        seconds, batches, weights = time_steps(task, run)
    model = task.model
    sizes = [*model.embedding.table.shape, model.config.units, len(model.config.labels)]
    return seconds, listed(batches), weights, sizes


def torch_steps(batches, weights, sizes):
    import torch
    import torch_peers as peers

    batches = [
        (*peers.padded(ids, lengths), torch.tensor(targets).argmax(1)) for ids, lengths, targets in batches
    ]
    return peers.training_seconds(partial(peers.Classifier, *sizes), batches, weights)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    path = str(parser.parse_args().data / "banking77" / "train.csv")
    ours, batches, weights, sizes = in_own_process(recurra_step, path, "lstm")
    stock, _, stock_weights, _ = in_own_process(recurra_step, path, "keras-lstm")
    assert stock_weights == weights
    peers = in_own_process(torch_steps, batches, weights, sizes, environment=TORCH_SETTINGS)
    seconds = {"Recurra": ours, "`--cell keras-lstm`": stock} | {f"PyTorch, {k}": v for k, v in peers.items()}
    tokens = sum(len(ids) for ids, _, _ in batches)
    print_table(
        [f"{weights:,} weights", "subwords/s", "Recurra's speed-up"],
        [[name, f"{tokens / own:,.0f}", f"{own / ours:.2f}x"] for name, own in seconds.items()],
    )


if __name__ == "__main__":
    main()
