"""A classifier's corpus and its classes."""

import itertools
from collections.abc import Iterable
from typing import Any

from recurra.apps.classify.network import ClassifierNetwork, TreeNetwork
from recurra.apps.classify.options import Options
from recurra.apps.classify.plan import is_few
from recurra.apps.data.corpus import Corpus, ExampleKind, read_corpus
from recurra.apps.errors import UserError
from recurra.apps.formats import Choices, LabelledText, Skipped, Source, read_labelled
from recurra.layers.trees import parse_brackets

MOST_CLASSES = 10_000


def words_of(example: LabelledText) -> str:
    return " ".join(filter(None, example.tree.words)) if example.tree else example.text


def _from_json(kept: list[Any]) -> LabelledText:
    text, labels, is_tree = kept
    return LabelledText(text, tuple(labels), parse_brackets(text) if is_tree else None)


EXAMPLES = ExampleKind(
    text=words_of,
    key=lambda example: example.text,
    to_json=lambda example: [example.text, example.labels, example.tree is not None],
    from_json=_from_json,
    label=lambda example: example.labels,
    is_few=is_few,
)


def read_examples(
    options: Options, format: int, earlier: ClassifierNetwork | None, kept: Corpus | None
) -> Corpus:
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


def labels_in(examples: Iterable[LabelledText]) -> set[str]:
    each = (filter(None, example.tree.labels) if example.tree else example.labels for example in examples)
    return set(itertools.chain.from_iterable(each))


def check_labels(labels: list[str], multi_label: bool) -> None:
    if len(labels) < (1 if multi_label else 2):
        raise UserError(f"Training needs two classes or more, and the data has only {labels}. Check --label.")
    if len(labels) > MOST_CLASSES:
        raise UserError(
            f"The data has {len(labels):,} classes, and the limit is {MOST_CLASSES:,}. Check --label."
        )
