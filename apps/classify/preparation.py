"""From labelled data to a classifier that is ready to train."""

import itertools
from collections.abc import Iterable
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
from recurra.apps.formats import Choices, LabelledText, Skipped, Source, read_labelled
from recurra.apps.modelling.embeddings import pretrained_table
from recurra.apps.text import Subwords
from recurra.apps.training.corpus import ExampleKind, kept_corpus, read_corpus, require_earlier_labels
from recurra.apps.training.preparation import continued, earlier_run, model_shape, warn_of_forgetting
from recurra.apps.training.settings import Settings
from recurra.layers.trees import parse_brackets

EMBEDDING_WIDTH = 128
MOST_CLASSES = 10_000
SAMPLE_TEXTS, SAMPLE_BYTES = 50_000, 40 * 2**20


def _words(example: LabelledText) -> str:
    return " ".join(filter(None, example.tree.words)) if example.tree else example.text


EXAMPLES = ExampleKind(
    text=_words,
    key=lambda example: example.text,
    to_json=lambda example: [example.text, example.labels, example.tree is not None],
    from_json=lambda kept: LabelledText(
        kept[0], tuple(kept[1]), parse_brackets(kept[0]) if kept[2] else None
    ),
    label=lambda example: example.labels,
)


def prepare(
    settings: Settings,
    data: Source,
    dev: Source | None,
    text: str | None,
    label: str | None,
    pooling: str | None,
    multi_label: bool,
) -> Any:
    run = earlier_run(settings, ClassifierModel, pooling=pooling, multi_label=multi_label)
    earlier, kept = run and run.model, kept_corpus(run and run.kept, EXAMPLES)
    multi_label = multi_label or bool(earlier and earlier.config["multi_label"])
    options: dict[str, Any] = {"text": text, "label": label, "encoding": settings.encoding}

    def read(source: Source, skipped: Skipped, choices: Choices, _: bool) -> Iterable[LabelledText]:
        for example in read_labelled(
            source, multi_label=multi_label, skipped=skipped, choices=choices, **options
        ):
            if earlier and isinstance(earlier, TreeClassifier) == (example.tree is None):
                kind = "plain text" if example.tree else "trees"
                raise UserError(f"--from names a model of {kind}, and this data is not that.")
            yield example

    corpus = read_corpus(read, data, dev, EXAMPLES, settings, kept)
    sample = corpus.train.sample(SAMPLE_TEXTS, max_bytes=SAMPLE_BYTES)
    trees = sample[0].tree is not None
    kind = TreeClassifier if trees else SequenceClassifier
    if trees and (settings.cell or settings.layers or pooling or multi_label):
        raise UserError(
            "Trees train one Tree-LSTM: --cell, --layers, --pooling and --multi-label do not apply."
        )

    known, found = earlier.config["labels"] if earlier else [], _labels_in(corpus.train)
    if earlier and not kept:
        require_earlier_labels("classes", known, found)
        warn_of_forgetting()
    labels = _checked([*known, *sorted(found - set(known))], multi_label)
    texts = [example.text for example in sample]
    ngrams, keys, idf = choose_ngrams(texts, len(labels), kind.plain, keep_rare=settings.format == 1)
    if earlier:
        # The n-gram model is fitted afresh, so its old weights only have to fit into the new ones.
        spare = max(earlier.config["ngrams"]["features"] - len(keys), 0)
        model = continued(earlier, settings, labels=labels, ngrams=ngrams | {"features": len(keys) + spare})
    else:
        model = _new_model(
            settings, sample, {"labels": labels, "multi_label": multi_label, "ngrams": ngrams}, pooling
        )
    model.ngrams.fill(keys, idf, has_rare=settings.format == 1)
    task: type[ClassifyTask] = TreeTask if trees else SequenceTask
    return task(model, corpus, sample)


def _labels_in(examples: Iterable[LabelledText]) -> set[str]:
    each = (filter(None, example.tree.labels) if example.tree else example.labels for example in examples)
    return set(itertools.chain.from_iterable(each))


def _checked(labels: list[str], multi_label: bool) -> list[str]:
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
    texts = list(map(_words, sample))
    characters, table = sum(map(len, texts)), None
    if settings.pretrained:
        subwords, table = pretrained_table(settings.pretrained, texts, settings.format)
    else:
        size = int(np.clip(4 * characters**0.5, 500, 20_000))
        subwords = Subwords.learn(texts, size, lowercase=True, keep_rare=settings.format == 1)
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
