"""Accuracy of `GraphNetwork` on Cora (nodes of one graph) and MUTAG (whole graphs).

Cora uses the public split. Its dev nodes chose the width and the regularisation, and choose the epoch. MUTAG
uses stratified 10-fold cross-validation with untuned settings and a fixed schedule: no test fold chooses.
"""

import argparse
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from harness import DATA, print_table
from sklearn.model_selection import StratifiedKFold

from recurra.layers import GraphNetwork


def cora(folder, seed, units=64, epochs=200):
    """Dev and test accuracy at the epoch with the best dev accuracy."""
    nodes = pd.read_csv(folder / "nodes.tsv", sep="\t")
    pairs = pd.read_csv(folder / "edges.tsv", sep="\t").to_numpy()
    loops = np.arange(len(nodes)).repeat(2).reshape(-1, 2)
    edges = tf.constant(np.concatenate([pairs, pairs[:, ::-1], loops])[None])
    words = nodes["words"].str.split().explode().astype(int)
    places = np.stack([words.index, words], axis=1)
    labels = nodes["label"].to_numpy()
    train, dev, test = (np.flatnonzero(nodes["split"] == name) for name in ("train", "val", "test"))
    shape = (len(nodes), words.max() + 1)
    scaled = np.float32(words.groupby(level=0).transform("size") ** -0.5)

    keras.utils.set_random_seed(seed)
    table = keras.Variable("glorot_uniform", (shape[1], units))
    drop_words = keras.layers.Dropout(0.7)
    drop_nodes = keras.layers.Dropout(0.8, (1, shape[0], 1))
    network = GraphNetwork(units, aggregation="mean", return_sequences=True, dropout=0.3)
    head = keras.Sequential([keras.layers.Dropout(0.3), keras.layers.Dense(labels.max() + 1)])
    optimizer = keras.optimizers.Adam(0.01)

    def logits(training):
        bags = tf.SparseTensor(places, drop_words(scaled, training=training), shape)
        features = drop_nodes(tf.sparse.sparse_dense_matmul(bags, table.value)[None], training=training)
        return head(network([features, edges], training=training)[0], training=training)

    logits(False)
    weights = [table, *network.trainable_weights, *head.trainable_weights]
    optimizer.build(weights)

    @tf.function
    def epoch():
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
                labels[train], tf.gather(logits(True), train)
            )
            loss = tf.reduce_mean(losses) + 2e-3 * sum(tf.nn.l2_loss(w) for w in weights)
        optimizer.apply(tape.gradient(loss, weights), weights)
        return tf.argmax(logits(False), axis=1) == labels

    best = max((epoch().numpy() for _ in range(epochs)), key=lambda right: right[dev].mean())
    return best[dev].mean(), best[test].mean()


def read_mutag(folder):
    """Padded atom types, bonds and bond types, with types counted from 1, and each molecule's label."""
    bonds, bond_types, molecule, labels, atom_types = (
        np.loadtxt(folder / f"MUTAG_{name}.txt", int, delimiter=",")
        for name in ("A", "edge_labels", "graph_indicator", "graph_labels", "node_labels")
    )
    owner = molecule[bonds[:, 0] - 1]
    bonds = bonds - 1 - np.searchsorted(molecule, owner)[:, None]

    def padded(values, groups, padding):
        rows = [values[groups == group] for group in range(1, len(labels) + 1)]
        return keras.utils.pad_sequences(rows, padding="post", value=padding)

    return [
        padded(atom_types + 1, molecule, 0),
        padded(bonds, owner, -1),
        padded(bond_types + 1, owner, 0),
    ], labels > 0


def mutag(folder, seed, units=32, batch_size=32, steps=500):
    """The share of molecules that are classified rightly when their fold is held out."""
    data, labels = read_mutag(folder)
    atoms, bonds, bond_types = inputs = [keras.Input(x.shape[1:], dtype="int32") for x in data]
    keras.utils.set_random_seed(seed)
    nodes = keras.layers.Embedding(int(data[0].max()) + 1, units, "random_normal", mask_zero=True)(atoms)
    edges = keras.layers.Embedding(int(data[2].max()) + 1, units, "random_normal")(bond_types)
    model = keras.Model(inputs, keras.layers.Dense(1, "sigmoid")(GraphNetwork(units)([nodes, bonds, edges])))
    schedule = keras.optimizers.schedules.CosineDecay(0.01, steps)
    model.compile(
        keras.optimizers.Adam(schedule, global_clipnorm=1.0), "binary_crossentropy", steps_per_execution=50
    )
    model.optimizer.build(model.trainable_weights)
    variables = [*model.variables, *model.optimizer.variables]
    untrained = [v.numpy() for v in variables]
    right = 0
    for train, test in StratifiedKFold(10, shuffle=True, random_state=seed).split(labels, labels):
        for variable, value in zip(variables, untrained, strict=True):
            variable.assign(value)
        rows = (
            np.random.default_rng(seed).permuted(np.tile(train, (steps, 1)), axis=1)[:, :batch_size].ravel()
        )
        model.fit([x[rows] for x in data], labels[rows], batch_size, shuffle=False, verbose=0)
        right += np.sum((model([x[test] for x in data]).numpy()[:, 0] > 0.5) == labels[test])
    return right / len(labels)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    seeds = range(arguments.seeds)
    dev, test = zip(*(cora(arguments.data / "cora", seed) for seed in seeds), strict=True)
    results = {
        "Cora, dev": dev,
        "Cora, test": test,
        "MUTAG, 10-fold": [mutag(arguments.data / "mutag", s) for s in seeds],
    }
    rows = [
        [name, f"{100 * np.mean(runs):.1f}", ", ".join(f"{100 * x:.1f}" for x in runs)]
        for name, runs in results.items()
    ]
    print_table(["data", "mean accuracy", "each seed"], rows)


if __name__ == "__main__":
    main()
