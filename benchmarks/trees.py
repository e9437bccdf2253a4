"""Tree-LSTM training speed on SST, against a PyTorch Tree-LSTM that also batches nodes by height.

A step is the forward and backward pass of a binary Tree-LSTM over 300-wide word vectors, with a 5-way
softmax loss at every node. PyTorch's index tensors are built before the clock starts. Ours are built in
the step, from parent indices.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import DATA, TORCH_SETTINGS, in_own_process, median_seconds, print_table

WIDTH = 300
CLASSES = 5
BATCHES = 20
SHAPES = [(32, 150), (64, 150), (32, 300), (64, 300)]  # trees in a batch, units
Batch = tuple[np.ndarray, np.ndarray, np.ndarray]  # parents, labels and mask, each [trees, nodes]
# What prepares a batch, what takes a step, and the size of the matrices in use.
Trainer = tuple[Callable[[Batch], tuple[Any, ...]], Callable[..., Any], int]


def recurra_trainer(units: int) -> Trainer:
    import keras
    import tensorflow as tf

    from recurra.layers import TreeLSTM

    tree = TreeLSTM(units, 2, return_sequences=True, inner_inputs=False)
    head = keras.layers.Dense(CLASSES)

    def prepare(batch: Batch) -> tuple[Any, ...]:
        return tf.random.normal((*batch[0].shape, WIDTH)), *map(tf.constant, batch)

    indices = [tf.TensorSpec((None, None), dtype) for dtype in ("int32", "int32", "bool")]

    @tf.function(input_signature=[tf.TensorSpec((None, None, WIDTH)), *indices])
    def step(vectors: Any, parents: Any, labels: Any, mask: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(vectors)
            logits = head(tree([vectors, parents], mask=mask, training=True))
            loss = tf.reduce_sum(
                tf.where(mask, tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits), 0.0)
            )
        return tape.gradient(loss, [vectors, *tree.trainable_weights, *head.trainable_weights])

    tree.build([(None, None, WIDTH), (None, None)])
    unused = WIDTH * units  # a leaf has no forget gate
    return prepare, step, tree.kernel.numpy().size - unused + tree.recurrent_kernel.numpy().size


def torch_trainer(units: int) -> Trainer:
    """Each height's states are split by the height that reads them, so no step touches a whole table."""
    import torch

    leaf = torch.nn.Linear(WIDTH, 3 * units)
    inner = torch.nn.Linear(2 * units, 5 * units)
    head = torch.nn.Linear(units, CLASSES)
    weights = [*leaf.parameters(), *inner.parameters(), *head.parameters()]

    def prepare(batch: Batch) -> tuple[Any, ...]:
        parents, labels, mask = batch
        children = defaultdict(list)
        height = defaultdict(int)
        reader = defaultdict(int)
        nodes = [(row, node) for row, node in np.argwhere(mask).tolist()]
        for row, node in nodes:  # in post-order
            if (parent := (row, int(parents[row, node])))[1] >= 0:
                children[parent].append((row, node))
                height[parent] = max(height[parent], height[row, node] + 1)
        reader.update({child: height[parent] for parent in children for child in children[parent]})
        nodes.sort(key=lambda node: (height[node], reader[node]))
        levels = []
        for level in range(max(height.values()) + 1):
            own = [node for node in nodes if height[node] == level]
            arrivals = {node: i for i, node in enumerate(node for node in nodes if reader[node] == level)}
            order = torch.tensor([arrivals[child] for node in own for child in children.get(node, ())])
            readers, counts = np.unique([reader[node] for node in own], return_counts=True)
            levels.append((order, readers.tolist(), counts.tolist()))
        vectors = torch.randn(sum(levels[0][2]), WIDTH, requires_grad=True)
        return vectors, levels, torch.tensor([int(labels[node]) for node in nodes])

    def step(vectors: Any, levels: Any, labels: Any) -> Any:
        inbox = defaultdict(list)
        outputs = []
        for level, (order, readers, counts) in enumerate(levels):
            if level == 0:
                i, o, g = leaf(vectors).chunk(3, 1)
                c = i.sigmoid() * g.tanh()
            else:
                below_h, below_c = torch.cat(inbox[level]).index_select(0, order).chunk(2, 1)
                gates, g = inner(below_h.reshape(-1, 2 * units)).split([4 * units, units], 1)
                i, o, f = gates.sigmoid().split([units, units, 2 * units], 1)
                c = i * g.tanh() + (f.view(-1, 2, units) * below_c.view(-1, 2, units)).sum(1)
            outputs.append((o if level else o.sigmoid()) * c.tanh())
            for reader, states in zip(readers, torch.cat([outputs[-1], c], 1).split(counts), strict=True):
                inbox[reader].append(states)
        loss = torch.nn.functional.cross_entropy(head(torch.cat(outputs)), labels, reduction="sum")
        return torch.autograd.grad(loss, [vectors, *weights])

    return prepare, step, leaf.weight.numel() + inner.weight.numel()


def milliseconds(library: str, data: list[list[Any]]) -> list[tuple[float, int]]:
    """The mean time of a step and the model's size, for each of `SHAPES`."""
    times = []
    for (_, units), listed in zip(SHAPES, data, strict=True):
        prepare, step, size = {"recurra": recurra_trainer, "torch": torch_trainer}[library](units)
        batches = [prepare((np.int32(p), np.int32(y), np.bool_(mask))) for p, y, mask in listed]
        seconds = median_seconds(partial(run_all, step, batches), least=5)
        times.append((1000 * seconds / len(batches), size))
    return times


def run_all(step: Callable[..., Any], batches: list[Any]) -> None:
    for batch in batches:
        step(*batch)


def read_batches(path: Path, size: int) -> list[Any]:
    from recurra.layers.trees import batch_trees

    lines = path.read_text(encoding="utf-8").splitlines()
    chosen = np.random.default_rng(0).choice(len(lines), (BATCHES, size), replace=False)
    batches = [batch_trees([lines[i] for i in rows]) for rows in chosen]
    return [np.int32([b.parents, np.where(b.mask, b.labels, 0), b.mask]).tolist() for b in batches]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    path = parser.parse_args().data / "sst" / "train.txt"
    data = [
        read_batches(path, size) for size, _ in SHAPES
    ]  # here, so that PyTorch's process loads no TensorFlow
    # Both get the allocator settings that suit PyTorch best.
    runs = [
        in_own_process(milliseconds, name, data, environment=TORCH_SETTINGS) for name in ("recurra", "torch")
    ]
    (our_times, our_sizes), (torch_times, torch_sizes) = (zip(*run, strict=True) for run in runs)
    assert our_sizes == torch_sizes
    times = zip(SHAPES, our_times, torch_times, strict=True)
    print_table(
        ["trees", "units", "Recurra, ms", "PyTorch, ms", "speed-up"],
        [[*shape, f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.2f}x"] for shape, ours, theirs in times],
    )


if __name__ == "__main__":
    main()
