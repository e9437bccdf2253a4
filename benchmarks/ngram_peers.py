"""Test accuracy of the n-gram classifiers that `recurra classify` has to beat.

python benchmarks/ngram_peers.py [CORPUS ...]        (needs fasttext-community)
"""

import argparse
import random
import re
import tempfile
from pathlib import Path

import fasttext
from harness import DATA, print_table
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import accuracy_score
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.pipeline import make_union
from sklearn.svm import LinearSVC

from recurra.apps.formats import read_labelled

CORPORA = {"banking77": "{}.csv", "trec": "{}.tsv", "waimai": "{}.csv", "imdb": "{}.csv.gz", "sst": "{}.txt"}
LONG_TEXTS = {"imdb"}  # character n-grams and 25 epochs of fastText each take minutes on these
TOKEN = r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+|\S"  # a Han character, a word or a mark


def read(path):
    """Texts and labels, shuffled: some files are sorted by class. A tree gives its words and root label."""
    examples = list(read_labelled(path))
    random.Random(0).shuffle(examples)
    texts = [" ".join(filter(None, e.tree.words)) if e.tree else e.text for e in examples]
    return texts, [e.labels[0] for e in examples]


def svm_predictions(texts, labels, test_texts, characters):
    parts = [TfidfVectorizer(token_pattern=TOKEN, ngram_range=(1, 2), sublinear_tf=True)]
    if characters:
        parts.append(TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True))
    features = make_union(*parts)
    fifth = ShuffleSplit(1, test_size=0.2, random_state=0)
    svm = GridSearchCV(LinearSVC(random_state=0), {"C": [0.1, 0.3, 1.0]}, cv=fifth)
    return svm.fit(features.fit_transform(texts), labels).predict(features.transform(test_texts))


def fasttext_predictions(texts, labels, test_texts):
    def spaced(text):
        return " ".join(re.findall(TOKEN, text.lower()))

    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "train.txt")
        lines = (f"__label__{label} {spaced(text)}\n" for text, label in zip(texts, labels, strict=True))
        path.write_text("".join(lines), "utf-8")
        model = fasttext.train_supervised(str(path), wordNgrams=2, epoch=25, lr=0.5, thread=1, verbose=0)
    return [best.removeprefix("__label__") for (best,) in model.predict(list(map(spaced, test_texts)))[0]]


def accuracies(corpus, data):
    train, (texts, labels) = (read(data / corpus / CORPORA[corpus].format(s)) for s in ("train", "test"))

    def percent(predictions):
        return f"{100 * accuracy_score(labels, predictions):.1f}"

    short = corpus not in LONG_TEXTS
    return (
        percent(svm_predictions(*train, texts, characters=short)),
        percent(fasttext_predictions(*train, texts)) if short else "not run",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="*", default=list(CORPORA))
    parser.add_argument("--data", type=Path, default=DATA)
    arguments = parser.parse_args()
    rows = ([corpus, *accuracies(corpus, arguments.data)] for corpus in arguments.corpora)
    print_table(["corpus", "TF-IDF + linear SVM", "fastText"], rows)
    print("SVM: word 1-2-grams and character 2-5-grams (words only on imdb); C chosen on a fifth of train.")
    print("fastText: bigrams, 25 epochs, learning rate 0.5. On sst both learn from root labels alone.")


if __name__ == "__main__":
    main()
