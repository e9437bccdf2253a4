"""Time and peak memory of `classify` at 1x and 10x the rows, on generated text that is sorted by label."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from harness import print_table, run_recurra

LABELS = [f"topic-{letter}" for letter in "abcdefgh"]


def generate(rows, seed):
    """Yields (text, label), one label after another. A fifth of a text's words belong to its label."""
    letters = np.random.default_rng(0).choice(list("abcdefghijklmnopqrstuvwxyz"), (5000, 8))
    words = np.array(["".join(word[: 3 + index % 6]) for index, word in enumerate(letters)])
    rng = np.random.default_rng(seed)
    for row in range(rows):
        label = row * len(LABELS) // rows
        length = rng.integers(8, 32)
        common = rng.zipf(1.3, length) % 4000
        own = 4000 + 100 * label + rng.integers(100, size=length)
        yield " ".join(words[np.where(rng.random(length) < 0.2, own, common)]), LABELS[label]


def write_examples(path, rows):
    with path.open("w") as file:
        file.write("text,label\n")
        file.writelines(f"{text},{label}\n" for text, label in generate(rows, seed=1))


def write_texts(path, rows):
    """Writes unseen texts, and returns their labels."""
    labels = []
    with path.open("w") as file:
        for text, label in generate(rows, seed=2):
            print(text, file=file)
            labels.append(label)
    return labels


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=30_000, help="in the smaller run")
    parser.add_argument("--epochs", type=int, default=1)
    options = parser.parse_args()
    table = []
    figures = []
    for rows in (options.rows, 10 * options.rows):
        with tempfile.TemporaryDirectory() as folder:
            data, texts, out = (Path(folder, name) for name in ("a.csv", "b.txt", "out"))
            write_examples(data, rows)
            labels = write_texts(texts, rows)
            _, *training = run_recurra("classify", "train", data, "--out", out, "--epochs", options.epochs)
            printed, *predicting = run_recurra("classify", "predict", out, texts)
            accuracy = np.mean([a in b for a, b in zip(labels, printed.splitlines(), strict=True)])
        figures.append([*training, *predicting])
        table.append([f"{rows:,}", *(f"{figure:,.2f}" for figure in figures[-1]), f"{100 * accuracy:.1f}"])
    table.append(["ratio", *(f"{large / small:.2f}" for small, large in zip(*figures, strict=True)), ""])
    print_table(["rows", "train s", "train GiB", "predict s", "predict GiB", "accuracy"], table)


if __name__ == "__main__":
    main()
