"""From labelled data to a classifier that is ready to train."""

import dataclasses
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from recurra.apps.classify.config import NgramConfig, SequenceConfig, TreeConfig
from recurra.apps.classify.featuriser import SubwordFeaturiser, TreeFeaturiser
from recurra.apps.classify.network import EMBEDDING_SCALE, ClassifierNetwork, SequenceNetwork, TreeNetwork
from recurra.apps.classify.ngrams import choose_ngrams
from recurra.apps.classify.options import Options
from recurra.apps.classify.sequence_task import SequenceTask
from recurra.apps.classify.svm import ERROR_COST, ERROR_COST_WITH_RARE
from recurra.apps.classify.tree_task import TreeTask
from recurra.apps.data.corpus import Corpus, ExampleKind, kept_corpus, read_corpus
from recurra.apps.errors import UserError
from recurra.apps.formats import Choices, LabelledText, Skipped, Source, read_labelled
from recurra.apps.modelling.embeddings import pretrained_table
from recurra.apps.text import Subwords
from recurra.apps.versions.continuing import (
    continued,
    earlier_run,
    model_shape,
    require_earlier_labels,
    warn_of_forgetting,
)
from recurra.layers.trees import parse_brackets

MOST_CLASSES = 10_000
SAMPLE_TEXTS = 50_000
SAMPLE_BYTES = 40 * 2**20
EMBEDDING_WIDTH = 128
PIECES_A_ROOT_CHARACTER = 4  # the vocabulary grows with the square root of the text
LEAST_PIECES = 500
MOST_PIECES = 20_000
UNITS = 128
LONG_TEXT_UNITS = 64  # there, n-grams carry much of the load
LONG_TEXT_CHARACTERS = 500


def _words(example: LabelledText) -> str:
    return " ".join(filter(None, example.tree.words)) if example.tree else example.text


def _from_json(kept: list[Any]) -> LabelledText:
    text, labels, is_tree = kept
    return LabelledText(text, tuple(labels), parse_brackets(text) if is_tree else None)


EXAMPLES = ExampleKind(
    text=_words,
    key=lambda example: example.text,
    to_json=lambda example: [example.text, example.labels, example.tree is not None],
    from_json=_from_json,
    label=lambda example: example.labels,
)


def prepare(options: Options, format: int) -> SequenceTask | TreeTask:
    run = earlier_run(options, ClassifierNetwork, pooling=options.pooling, multi_label=options.multi_label)
    earlier = run.model if run else None
    kept = kept_corpus(run.kept, EXAMPLES) if run else None
    if earlier and earlier.config.multi_label:
        options = dataclasses.replace(options, multi_label=True)
    corpus = _read(options, format, earlier, kept)
    sample = corpus.train.sample(SAMPLE_TEXTS, max_bytes=SAMPLE_BYTES)
    has_trees = sample[0].tree is not None
    if has_trees and (options.cell or options.layers or options.pooling or options.multi_label):
        raise UserError(
            "Trees train one Tree-LSTM: --cell, --layers, --pooling and --multi-label do not apply."
        )

    known = earlier.config.labels if earlier else []
    found = _labels_in(corpus.train)
    if earlier and not kept:
        require_earlier_labels("classes", known, found)
        warn_of_forgetting()
    labels = [*known, *sorted(found - set(known))]
    _check_labels(labels, options.multi_label)

    keep_rare = format == 1
    plain = TreeFeaturiser.plain if has_trees else SubwordFeaturiser.plain
    ngrams = choose_ngrams([example.text for example in sample], len(labels), plain, keep_rare)
    if earlier:
        # The n-gram model is fitted afresh, so its old weights only have to fit into the new ones.
        room = max(earlier.config.ngrams.features, ngrams.config.features)
        network = continued(
            earlier, options, labels=labels, ngrams=NgramConfig(room, ngrams.config.characters)
        )
    else:
        network = _new_network(options, format, sample, labels, ngrams.config)
    network.ngrams.fill(ngrams.keys, ngrams.idf)
    task_class = TreeTask if has_trees else SequenceTask
    return task_class(network, corpus, sample, ERROR_COST_WITH_RARE if keep_rare else ERROR_COST)


def _read(options: Options, format: int, earlier: ClassifierNetwork | None, kept: Corpus | None) -> Corpus:
    def read(source: Source, skipped: Skipped, choices: Choices, _: bool) -> Iterable[LabelledText]:
        for example in read_labelled(
            source,
            text=options.text,
            label=options.label,
            multi_label=options.multi_label,
            encoding=options.encoding,
            skipped=skipped,
            choices=choices,
        ):
            if earlier and isinstance(earlier, TreeNetwork) == (example.tree is None):
                kind = "plain text" if example.tree else "trees"
                raise UserError(f"--from names a model of {kind}, and this data is not that.")
            yield example

    return read_corpus(read, options.data, options.dev, EXAMPLES, format, kept)


def _labels_in(examples: Iterable[LabelledText]) -> set[str]:
    each = (filter(None, example.tree.labels) if example.tree else example.labels for example in examples)
    return set(itertools.chain.from_iterable(each))


def _check_labels(labels: list[str], multi_label: bool) -> None:
    if len(labels) < (1 if multi_label else 2):
        raise UserError(f"Training needs two classes or more, and the data has only {labels}. Check --label.")
    if len(labels) > MOST_CLASSES:
        raise UserError(
            f"The data has {len(labels):,} classes, and the limit is {MOST_CLASSES:,}. Check --label."
        )


def _new_network(
    options: Options, format: int, sample: list[LabelledText], labels: list[str], ngrams: NgramConfig
) -> ClassifierNetwork:
    texts = list(map(_words, sample))
    subwords, table = _vocabulary(options, format, texts)
    shared: dict[str, Any] = {
        "labels": labels,
        "multi_label": options.multi_label,
        "ngrams": ngrams,
        "subwords": subwords.to_config(),
        "embedding_width": EMBEDDING_WIDTH if table is None else table.shape[1],
    }
    network: ClassifierNetwork
    if trees := [example.tree for example in sample if example.tree]:
        is_binary = all(len(children) <= 2 for tree in trees for children in tree.children)
        shape = model_shape(options, units=160, layers=1, dropout=0.4)
        shape["cell"] = "tree-lstm"
        network = TreeNetwork(TreeConfig(**shared, **shape, arity=2 if is_binary else None))
    else:
        is_long = sum(map(len, texts)) > LONG_TEXT_CHARACTERS * len(texts)
        shape = model_shape(options, units=LONG_TEXT_UNITS if is_long else UNITS, layers=1, dropout=0.3)
        network = SequenceNetwork(SequenceConfig(**shared, **shape, pooling=options.pooling or "max"))
    if table is not None:
        network.embedding.table.assign(EMBEDDING_SCALE * table)
    return network


def _vocabulary(options: Options, format: int, texts: list[str]) -> tuple[Subwords, np.ndarray | None]:
    """And its table, if it is pretrained."""
    if options.pretrained:
        return pretrained_table(options.pretrained, texts, format)
    size = PIECES_A_ROOT_CHARACTER * sum(map(len, texts)) ** 0.5
    size = int(np.clip(size, LEAST_PIECES, MOST_PIECES))
    return Subwords.learn(texts, size, lowercase=True, keep_rare=format == 1), None
