"""Our encoders beside the `transformers` library's: the same ids and hidden states, and the speed of encoding.

python benchmarks/encoders.py [MODEL ...] [--texts N] [--timed N]
"""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import DATA, TORCH_SETTINGS, in_own_process, print_table

from recurra.apps.formats import read_labelled, read_tagged

MODELS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "intfloat/e5-small-v2",
    "distilbert/distilbert-base-uncased",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "FacebookAI/xlm-roberta-base",
]
COMPARED_STATES = 40
TORCH_BATCHES = (32, 128)


def real_texts(data, count):
    """Queries, tweets, Hungarian, Vietnamese and Chinese in turn."""
    corpora = [
        read_labelled(data / "banking77/test.csv"),
        read_tagged(data / "wnut17/test.conll"),
        read_tagged(data / "ud_hu_szeged/test.conllu"),
        read_tagged(data / "ud_vi_vtb/test.conllu"),
        read_labelled(data / "waimai/test.csv"),
    ]
    in_turn = itertools.chain.from_iterable(zip(*corpora, strict=False))
    return [example.text for example in itertools.islice(in_turn, count)]


def ours(name, texts, timed, file):
    from recurra.apps.console import process

    process.set_up_tensorflow()
    process.keep_freed_memory()
    import tensorflow as tf

    from recurra.apps.data.encoded import encode_corpus, split_rows
    from recurra.apps.data.store import ExampleStore
    from recurra.apps.text.encoders.encoder import Encoder

    encoder = Encoder(name)
    ids, lengths = encoder.tokenizer(tf.constant(texts))
    traced = tf.function(encoder.texts, input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    np.save(file, traced(texts[:COMPARED_STATES]).states)
    began = time.perf_counter()
    encode_corpus(ExampleStore(timed), lambda batch: split_rows(*traced(batch)[:2]), len, len, "texts")
    return [
        row.tolist() for row in np.split(ids.numpy(), np.cumsum(lengths)[:-1])
    ], time.perf_counter() - began


def theirs(name, texts, timed, file):
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name).eval()

    @torch.inference_mode()
    def states(batch):
        inputs = tokenizer(batch, padding=True, return_tensors="pt")
        return torch.stack(model(**inputs, output_hidden_states=True).hidden_states[-4:]).mean(0)

    def seconds(rows):
        began = time.perf_counter()
        for batch in itertools.batched(sorted(timed, key=len), rows, strict=False):
            states(list(batch))
        return time.perf_counter() - began

    np.save(file, torch.cat([states([text])[0, 1:-1] for text in texts[:COMPARED_STATES]]).numpy())
    return tokenizer(texts, add_special_tokens=False)["input_ids"], min(map(seconds, TORCH_BATCHES))


def compare(name, texts, timed):
    with tempfile.TemporaryDirectory() as folder:
        files = [str(Path(folder, f"{side}.npy")) for side in ("ours", "theirs")]
        our_ids, our_seconds = in_own_process(ours, name, texts, timed, files[0])
        their_ids, their_seconds = in_own_process(
            theirs, name, texts, timed, files[1], environment=TORCH_SETTINGS
        )
        our_states, their_states = (
            np.split(np.load(file), np.cumsum([len(row) for row in ids[: COMPARED_STATES - 1]]))
            for file, ids in zip(files, (our_ids, their_ids), strict=True)
        )
    same = [a == b for a, b in zip(our_ids, their_ids, strict=True)]
    pairs = itertools.compress(zip(our_states, their_states, strict=True), same)
    difference = max(np.abs(a - b).max() for a, b in pairs)
    speed = [f"{len(timed) / our_seconds:.0f}", f"{their_seconds / our_seconds:.2f}x"] if timed else ["", ""]
    return [name, f"{np.mean(same):.1%}", f"{difference:.0e}", *speed]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--texts", type=int, default=2000, help="to compare the ids of")
    parser.add_argument("--timed", type=int, default=1000, help="banking77 texts to time")
    parser.add_argument("--data", type=Path, default=DATA)
    arguments = parser.parse_args()
    texts = real_texts(arguments.data, arguments.texts)
    queries = read_labelled(arguments.data / "banking77/test.csv")
    timed = [example.text for example in itertools.islice(queries, arguments.timed)]
    print_table(
        ["model", "texts with the same ids", "largest difference in a state", "texts/s", "against PyTorch"],
        (compare(name, texts, timed) for name in arguments.models),
    )


if __name__ == "__main__":
    main()
