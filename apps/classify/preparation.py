"""From labelled data to a classifier that is ready to train."""

from collections import Counter
from typing import Any

import numpy as np

from recurra.apps.classify.model import EMBEDDING_SCALE, ClassifierModel
from recurra.apps.classify.ngrams import choose_ngrams
from recurra.apps.classify.sequence_model import SequenceClassifier
from recurra.apps.classify.sequence_task import SequenceTask
from recurra.apps.classify.task import ClassifyTask
from recurra.apps.classify.tree_model import TreeClassifier
from recurra.apps.classify.tree_task import TreeTask
from recurra.apps.errors import UserError
from recurra.apps.formats import LabelledText, Source, read_labelled
from recurra.apps.modelling.embeddings import pretrained_table
from recurra.apps.text import Subwords
from recurra.apps.training.preparation import continued, earlier_model, model_shape, read_train_and_dev
from recurra.apps.training.settings import Settings
from recurra.apps.training.store import ExampleStore

EMBEDDING_WIDTH = 128
MOST_CLASSES = 10_000
SAMPLE_TEXTS, SAMPLE_BYTES = 50_000, 40 * 2**20


def prepare(
    settings: Settings,
    data: Source,
    dev: Source | None,
    text: str | None,
    label: str | None,
    pooling: str | None,
    multi_label: bool,
) -> Any:
    earlier = earlier_model(settings, ClassifierModel, pooling=pooling, multi_label=multi_label)
    multi_label = multi_label or bool(earlier and earlier.config["multi_label"])
    options: dict[str, Any] = {
        "text": text,
        "label": label,
        "multi_label": multi_label,
        "encoding": settings.encoding,
    }
    corpus = read_train_and_dev(
        lambda source, skipped, _: read_labelled(source, skipped=skipped, **options),
        data,
        dev,
        key=lambda example: example.text,
        label=lambda example: example.labels,
    )
    sample = corpus.train.sample(SAMPLE_TEXTS, max_bytes=SAMPLE_BYTES)
    trees = sample[0].tree is not None
    kind = TreeClassifier if trees else SequenceClassifier
    if earlier and not isinstance(earlier, kind):
        raise UserError(
            f"--from names a model of {'plain text' if trees else 'trees'}, and this data is not that."
        )
    if trees and (settings.cell or settings.layers or pooling or multi_label):
        raise UserError(
            "Trees train one Tree-LSTM: --cell, --layers, --pooling and --multi-label do not apply."
        )

    labels = _labels(corpus.train, earlier.config["labels"] if earlier else [], multi_label)
    ngrams, keys, idf = choose_ngrams([example.text for example in sample], len(labels), kind.plain)
    if earlier:
        # The n-gram model is fitted afresh, so its old weights only have to fit into the new ones.
        spare = max(earlier.config["ngrams"]["features"] - len(keys), 0)
        model = continued(earlier, settings, labels=labels, ngrams=ngrams | {"features": len(keys) + spare})
    else:
        model = _new_model(
            settings, sample, {"labels": labels, "multi_label": multi_label, "ngrams": ngrams}, pooling
        )
    model.ngrams.fill(keys, idf)
    task: type[ClassifyTask] = TreeTask if trees else SequenceTask
    return task(model, corpus, sample)


def _labels(train: ExampleStore, known: list[str], multi_label: bool) -> list[str]:
    counts: Counter[str] = Counter()
    for example in train:
        counts.update(filter(None, example.tree.labels) if example.tree else example.labels)
    labels = [*known, *sorted(counts.keys() - set(known))]
    if len(labels) < (1 if multi_label else 2):
        raise UserError(f"Training needs two classes or more, and the data has only {labels}. Check --label.")
    if len(labels) > MOST_CLASSES:
        raise UserError(
            f"The data has {len(labels):,} classes, and the limit is {MOST_CLASSES:,}. Check --label."
        )
    return labels


def _new_model(
    settings: Settings, sample: list[LabelledText], config: dict[str, Any], pooling: str | None
) -> ClassifierModel:
    trees = [example.tree for example in sample if example.tree]
    texts = [" ".join(filter(None, tree.words)) for tree in trees] or [e.text for e in sample]
    characters = sum(map(len, texts))
    if settings.pretrained:
        subwords, table = pretrained_table(settings.pretrained, texts)
    else:
        subwords, table = (
            Subwords.learn(texts, int(np.clip(4 * characters**0.5, 500, 20_000)), lowercase=True),
            None,
        )
    config |= {
        "subwords": subwords.to_config(),
        "embedding_width": EMBEDDING_WIDTH if table is None else table.shape[1],
    }
    if trees:
        binary = all(len(children) <= 2 for tree in trees for children in tree.children)
        shape = model_shape(settings, units=160, layers=1, dropout=0.4) | {"cell": "tree-lstm"}
        model: ClassifierModel = TreeClassifier(config | shape | {"arity": 2 if binary else None})
    else:
        units = 64 if characters > 500 * len(texts) else 128  # on long texts, n-grams carry much of the load
        shape = model_shape(settings, units=units, layers=1, dropout=0.3)
        model = SequenceClassifier(config | shape | {"pooling": pooling or "max"})
    if table is not None:
        model.embedding.table.assign(EMBEDDING_SCALE * table)
    return model
