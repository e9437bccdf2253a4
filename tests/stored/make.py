"""Writes `format-N.tar.xz`: what a user of the installed Recurra would have stored, with its answers.

Run it once for each new format version, with the models that it adds or changes, and never again for that version:

    PYTHONPATH=tests python tests/stored/make.py MODEL ...

For each model, `finished/` is an `--out` folder and `interrupted/` one whose run was stopped part of the way.
"""

import contextlib
import json
import signal
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import keras
import numpy as np
from tiny_encoder import TinyEncoder

from recurra import layers
from recurra.apps import classify, forecast, samples, tag, translate
from recurra.apps.format_version import FORMAT_VERSION
from recurra.apps.training import loop

STEPS_BEFORE_STOPPING = 25
APPS = {"classify": classify, "tag": tag, "translate": translate, "forecast": forecast}
SMALL = {"units": 8, "layers": 1, "batch_size": 8, "learning_rate": 0.02, "epochs": 6}
MODELS = {
    "classify": ("classify", "classify.tsv", SMALL),
    "tag": ("tag", "tag.txt", SMALL),
    "spans": ("tag", "spans.txt", SMALL | {"one_way": True}),
    "translate": ("translate", "translate.tsv", SMALL | {"units": 32, "epochs": 20, "dropout": 0.0}),
    "forecast": ("forecast", "forecast.csv", SMALL | {"horizon": 3, "lookback": 12, "target": "power"}),
    "encoded": ("classify", "classify.tsv", SMALL | {"encoder": "tiny"}),
    "encoded_tags": ("tag", "tag.txt", SMALL | {"encoder": "tiny"}),
    "student": ("classify", "classify.tsv", SMALL | {"teacher": "tiny", "epochs": 1}),
}
QUESTIONS = {
    "classify": ["my parcel", "I lost a password", "the money"],
    "tag": ["The cat saw it.", "No hen ate it ."],
    "spans": ["Ana Li met Omar .", "Zoë saw it ."],
    "translate": ["red cat", "green dog"],
    "forecast": "forecast.csv",
}


def write_data():
    """Each text file has a word that occurs once, and examples that differ only in letter case."""

    topics = {"parcel": "delivery", "money": "refund", "password": "account"}
    openings = ["where is", "Where Is", "I lost", "send", "find", "I want", "about", "and"]
    texts = [f"{a} {b} {c}\t{topics[c]}" for a in openings for b in ("my", "the", "a", "our") for c in topics]
    sentences = [
        f"{a}/DET {b}/NOUN {verb}/VERB it/PRON ./PUNCT"
        for a in ("The", "the", "A", "No", "My")
        for b in ("cat", "dog", "hen", "fox")
        for verb in ("saw", "ate", "had")
    ]
    names = ["Ana", "Omar", "Zoë", "Ana Li", "Omar Khan"]
    spans = [
        " ".join([*(f"{part}/I-PER" for part in name.split()), f"{verb}/O", f"{thing}/O", "./O"])
        for name in names
        for verb in ("met", "saw", "MET", "called")
        for thing in ("it", "them", "us")
    ]
    colours = {"red": "rot", "blue": "blau", "green": "grün", "pink": "rosa", "grey": "grau"}
    animals = {"cat": "Katze", "dog": "Hund", "bird": "Vogel", "fish": "Fisch", "horse": "Pferd"}
    pairs = [f"{a} {b}\t{animals[b]} {colours[a]}" for a in colours for b in animals] * 4
    files = {
        "classify.tsv": ["text\tlabel", *texts, "Qzxvortle money\trefund"],
        "tag.txt": [*sentences, "Qzxvortle/NOUN saw/VERB it/PRON ./PUNCT"],
        "spans.txt": [*spans, "Qzxvortle/I-PER met/O us/O ./O"],
        "translate.tsv": ["source\ttarget", *pairs, "RED CAT\tKatze rot", "Qzxvortle dog\tHund Qzxvortle"],
        "forecast.csv": samples.path("forecast.csv").read_text("utf-8").splitlines()[:301],
    }
    for name, lines in files.items():
        Path(name).write_text("\n".join(lines) + "\n", "utf-8")


@contextlib.contextmanager
def stopped_early():
    train_on = loop._Loop._train_on

    def step(self, *arguments):
        if self.history.steps + 1 == STEPS_BEFORE_STOPPING and self.run.out.name != "teacher":
            signal.raise_signal(signal.SIGINT)
        return train_on(self, *arguments)

    with mock.patch.object(loop._Loop, "_train_on", step), contextlib.suppress(KeyboardInterrupt):
        yield


def write_models(names):
    records = {}
    for name in names:
        app, data, options = MODELS[name]
        questions = QUESTIONS.get(name, QUESTIONS[app])
        model = APPS[app].train(data, out=f"{name}/finished", **options)
        with stopped_early():
            APPS[app].train(data, out=f"{name}/interrupted", **options)
        answers = model.predict(questions)
        records[name] = {
            "app": app,
            "data": data,
            "options": options,
            "questions": questions,
            "answers": answers.to_dict("list") if app == "forecast" else answers,
        }
    Path("models.json").write_text(json.dumps(records, indent=1), "utf-8")


def write_layers():
    """One model with every recurrent layer, a stack, attention and a CRF, all with random weights."""
    rng = np.random.default_rng(0)
    ids = keras.Input((None,), dtype="int32")
    words = keras.layers.Embedding(9, 3, mask_zero=True)(ids)
    kinds = [kind for kind in vars(layers).values() if isinstance(kind, type) and hasattr(kind, "cell_class")]
    outputs = [kind(8, return_sequences=True)(words) for kind in kinds]
    states = layers.Bidirectional(layers.JANET(2, return_sequences=True))(words)
    outputs.append(layers.Stack([layers.GRU(3), layers.IndRNN(3, return_sequences=True)])(words))
    outputs.append(layers.AdditiveAttention(4)(states, states))
    outputs.append(layers.CRF(4)(states))
    model = keras.Model(ids, outputs)
    model.set_weights(
        [w + rng.normal(0, 0.2, w.shape) if w.dtype.kind == "f" else w for w in model.get_weights()]
    )
    model.save("layers.keras")
    batch = np.array([[1, 2, 3, 4, 5], [6, 7, 0, 0, 0]], "int32")
    np.savez("layers.npz", batch, *model(batch))


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    archive_path = Path(__file__).resolve().with_name(f"format-{FORMAT_VERSION}.tar.xz")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_data()
        TinyEncoder().save(Path("tiny"))
        write_layers()
        write_models(sys.argv[1:])
        with tarfile.open(archive_path, "x:xz", preset=9) as archive:
            archive.add(".", filter=anonymous)
