"""Training speed of `recurra classify` on banking77, against the same model in PyTorch and in stock Keras.

python benchmarks/classify_speed.py --model DIR        (an export trained on banking77 with default settings)

Needs torch.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

from harness import DATA, in_own_process, print_table

BATCH_TEXTS = 64  # the app's batch on this corpus holds the tokens of this many average texts
TIMED_BATCHES = 50
KERAS_EPOCHS = 2


def torch_rates(rows, labels, sizes):
    import torch
    import torch_peers as peers

    lengths = [len(row) for row in rows]
    batch_tokens = BATCH_TEXTS * sum(lengths) // len(rows)
    chosen = peers.spread(peers.length_batches(lengths, batch_tokens), TIMED_BATCHES)
    batches = [(*peers.padded([rows[i] for i in c]), torch.tensor([labels[i] for i in c])) for c in chosen]
    tokens = sum(lengths[i] for indices in chosen for i in indices)
    return {
        ", ".join(variant): tokens / peers.training_seconds(peers.Classifier(*sizes, *variant), batches)
        for variant in itertools.product(peers.LAYOUTS, peers.OPTIMIZERS)
    }


def keras_rate(path, units, layers):
    from recurra.apps import classify

    with tempfile.TemporaryDirectory() as out:
        model = classify.train(
            path, cell="keras-lstm", units=units, layers=layers, epochs=KERAS_EPOCHS, out=out
        )
        return model.export.metadata["training"]["tokens_per_second"]


def encoded(path, vocabulary_size):
    """Each text's subword ids, split as the app splits it, and each text's class."""
    from recurra.apps.formats import read_labelled
    from recurra.apps.text import Subwords

    texts, labels = zip(*((e.text, e.labels) for e in read_labelled(path)), strict=True)
    rows = Subwords.learn(texts, vocabulary_size, lowercase=True).encode_all(texts)
    classes = {label: i for i, label in enumerate(sorted(set(labels)))}
    return [row.tolist() for row in rows], [classes[label] for label in labels]


def main():
    from recurra.apps import classify

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--data", type=Path, default=DATA)
    arguments = parser.parse_args()
    path, metadata = arguments.data / "banking77/train.csv", classify.load(arguments.model).export.metadata
    cell, units, layers = (metadata["settings"][name] for name in ("cell", "units", "layers"))
    vocabulary, width = metadata["vocabulary_size"], metadata["embedding_width"]

    rows, labels = encoded(path, vocabulary)
    peers = in_own_process(torch_rates, rows, labels, [vocabulary, width, units, layers, max(labels) + 1])
    best, ours = max(peers, key=peers.get), metadata["training"]["tokens_per_second"]
    rates = {
        f"Recurra, `--cell {cell}`": ours,
        f"PyTorch ({best})": peers[best],
        "Recurra, `--cell keras-lstm`": in_own_process(keras_rate, str(path), units, layers),
    }
    print_table(
        ["training", "tokens/s", "Recurra's speed-up"],
        [[name, f"{rate:,.0f}", f"{ours / rate:.2f}x"] for name, rate in rates.items()],
    )
    print(
        f"Tokens are subwords, without padding. Embedding {vocabulary} x {width}, {layers} x BiLSTM {units}."
    )
    print(f"Recurra: every step of the export's run but the first; keras-lstm: of {KERAS_EPOCHS} epochs.")
    print(f"PyTorch: {TIMED_BATCHES} ready-made batches across all lengths, after warm-up; the best of")
    print("; ".join(f"{name} {rate:,.0f}" for name, rate in peers.items()) + ".")


if __name__ == "__main__":
    main()
