"""Trains each text app from the command line with default settings, and scores its export on the test set.

python benchmarks/quality.py [CORPUS ...] [--seeds N] [--out DIR] [any option of `train`]
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from harness import DATA, in_own_process, print_table, run_recurra

FIGURES = {
    "classify": ["accuracy", "macro_f1", "calibration_error", "recurrent_alone", "ngrams_alone"],
    "tag": ["accuracy", "unseen_accuracy", "raw_token_f1", "raw_tag_f1", "span_f1"],
    "translate": ["bleu", "chrf"],
}
CORPORA = {  # app, the files of a split, and whether there is a dev split
    "banking77": ("classify", ["{}.csv"], False),
    "trec": ("classify", ["{}.tsv"], False),
    "waimai": ("classify", ["{}.csv"], False),
    "imdb": ("classify", ["{}.csv.gz"], False),
    "sst": ("classify", ["{}.txt"], True),
    "ud_en_ewt": ("tag", ["{}.conllu*"], True),
    "ud_hu_szeged": ("tag", ["{}.conllu"], True),
    "ud_vi_vtb": ("tag", ["{}.conllu"], True),
    "ud_zh_gsd": ("tag", ["{}.conllu"], True),
    "wnut17": ("tag", ["{}.conll"], True),
    "multi30k": ("translate", ["{}.en", "{}.de"], True),
    "tatoeba_en_zh": ("translate", ["{}.tsv"], True),
}
FEW_LABELS = {  # the name in `few`, and the test file
    "few-banking77": ("banking77", "banking77/test.csv"),
    "few-trec": ("trec", "trec/test.tsv"),
    "few-sst2": ("sst2", "few/sst2_test.csv"),
}


def parts_alone(out, test):
    """The accuracy of each of a classifier's two parts."""
    import numpy as np
    import tensorflow as tf

    from recurra.apps.classify.network import SequenceNetwork
    from recurra.apps.classify.signatures import SequenceSignatures, TreeSignatures
    from recurra.apps.formats import read_labelled
    from recurra.apps.text.learning import batches
    from recurra.apps.versions.earlier import load_earlier

    network = load_earlier(out).model
    signatures = (SequenceSignatures if isinstance(network, SequenceNetwork) else TreeSignatures)(network)
    scores = tf.function(
        signatures.scores, input_signature=[tf.TensorSpec([None], tf.string)], autograph=False
    )
    examples = list(read_labelled(test))
    best = np.hstack([np.argmax(scores(batch), axis=2) for batch in batches(e.text for e in examples)])
    right = np.take(network.config.labels, best) == [example.labels[0] for example in examples]
    return dict(zip(["recurrent_alone", "ngrams_alone"], right.mean(axis=1).tolist(), strict=True))


def arguments_for(corpus, data, options):
    """The app, and the data arguments of its `train` and its `evaluate`."""
    if corpus in FEW_LABELS:
        name, test = FEW_LABELS[corpus]
        unlabelled = ["--unlabelled", data / f"few/{name}_unlabelled.txt"] if "--teacher" in options else []
        return "classify", [data / f"few/{name}.csv", *unlabelled], [data / test]
    app, patterns, has_dev = CORPORA[corpus]

    def files(split):
        return [next((data / corpus).glob(pattern.format(split))) for pattern in patterns]

    dev = [part for file in files("dev") for part in ("--dev", file)] if has_dev else []
    return app, [*files("train"), *dev], files("test")


def measure(corpus, data, out, seed, options):
    app, train, test = arguments_for(corpus, data, options)
    _, seconds, memory = run_recurra(app, "train", *train, "--out", out, "--seed", seed, *options)
    figures = json.loads(run_recurra(app, "evaluate", out, *test, "--json")[0])
    if app == "classify" and "--encoder" not in options:
        figures |= in_own_process(parts_alone, str(out), str(test[0]))
    scale = 1 if app == "translate" else 100
    return {name: scale * figures[name] for name in FIGURES[app] if name in figures} | {
        "seconds": seconds,
        "GiB": memory,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("corpora", nargs="*", default=[*CORPORA, *FEW_LABELS])
    parser.add_argument("--seeds", type=int, default=1, help="report the mean of this many")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--out", type=Path, help="keep the exports here")
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        for corpus in arguments.corpora:
            out = (arguments.out or Path(scratch)) / corpus
            runs = [measure(corpus, arguments.data, out, seed, options) for seed in range(arguments.seeds)]
            means = [f"{statistics.fmean(run[name] for run in runs):.2f}" for name in runs[0]]
            print_table(["corpus", *runs[0]], [[corpus, *means]])


if __name__ == "__main__":
    main()
