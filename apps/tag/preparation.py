"""From tagged sentences to a tagger that is ready to train."""

from collections import Counter
from typing import Any

import numpy as np
import tensorflow as tf

from recurra.apps.errors import UserError
from recurra.apps.formats import Source, TaggedSentence, read_tagged
from recurra.apps.modelling.embeddings import pretrained_table
from recurra.apps.tag.features import FeatureCounts, word_features
from recurra.apps.tag.model import TagModel
from recurra.apps.tag.segmenter import letters_of
from recurra.apps.tag.spans import marks_spans, well_formed
from recurra.apps.tag.task import TagTask
from recurra.apps.tag.typography import as_typed
from recurra.apps.text import normalise
from recurra.apps.training.preparation import continued, earlier_model, model_shape, read_train_and_dev
from recurra.apps.training.settings import Settings
from recurra.apps.training.store import ExampleStore

MOST_TAGS = 5000
LONGEST_SENTENCE = 20_000
SAMPLE_SENTENCES = 50_000
SAMPLE_LETTERS = 500_000


def prepare(settings: Settings, data: Source, dev: Source | None, column: str | None, one_way: bool) -> Any:
    earlier = earlier_model(settings, TagModel, one_way=one_way)
    column = column or (earlier.config["column"] if earlier else "upos")
    options: dict[str, Any] = {"column": column, "encoding": settings.encoding}
    train, dev_examples, _ = read_train_and_dev(
        lambda source, skipped, _: read_tagged(source, skipped=skipped, **options),
        data,
        dev,
        key=lambda s: s.tokens,
        size=_words,
    )
    known = earlier.config["tags"] if earlier else []
    found = {tag for sentence in train for tag in sentence.tags} | set(known)
    spans = marks_spans(found)
    if spans:
        marks_ends = any(tag[0] in "ES" for tag in found)
        train = train.map(
            lambda chunk: (s._replace(tags=well_formed(s.tags, marks_ends)) for s in chunk), _words
        )
        found = {tag for sentence in train for tag in sentence.tags} | {"O"}
    tags = [*known, *sorted(found - set(known))]
    _check(tags, train)

    sample = train.sample(SAMPLE_SENTENCES)
    if earlier:
        if spans != earlier.config["spans"]:
            raise UserError(
                "The --from model's tags and this data's are of different kinds: only one marks spans."
            )
        model = continued(earlier, settings, tags=tags, column=column)
    else:
        model = _new_model(
            settings, sample, {"tags": tags, "column": column, "spans": spans, "one_way": one_way}
        )
    return TagTask(model, train, dev_examples)


def _words(sentence: TaggedSentence) -> int:
    return len(sentence.tokens)


def _check(tags: list[str], train: ExampleStore) -> None:
    if not 2 <= len(tags) <= MOST_TAGS:
        raise UserError(
            f"Training needs from 2 to {MOST_TAGS:,} tags, and the data has {len(tags):,}. Check --column."
        )
    if train.sizes.max() > LONGEST_SENTENCE:
        raise UserError(
            f"One sentence has {train.sizes.max():,} tokens, and the limit is {LONGEST_SENTENCE:,}. "
            "Put a blank line after each sentence."
        )


def _new_model(settings: Settings, sample: list[TaggedSentence], config: dict[str, Any]) -> TagModel:
    counts = Counter(token for sentence in sample for token in sentence.tokens)
    of_words = FeatureCounts(word_features(normalise(tf.constant(list(counts))).text), list(counts.values()))
    rng = np.random.default_rng(0)
    texts = [as_typed(sample[i], rng)[0] for i in rng.permutation(len(sample))]
    texts = texts[: 1 + np.searchsorted(np.cumsum([len(text) for text in texts]), SAMPLE_LETTERS)]
    letters = letters_of(tf.constant(texts)).features
    of_letters = FeatureCounts(letters, np.ones(len(letters)), least=2)

    words: dict[str, Any] = {"features": len(of_words.keys)}
    if settings.pretrained:
        subwords, table = pretrained_table(settings.pretrained, [" ".join(s.tokens) for s in sample])
        words |= {"subwords": subwords.to_config(), "table_width": table.shape[1]}
    segmenter = {
        "features": len(of_letters.keys),
        "spaced_words": any(len(word.split()) > 1 for word in counts),
    }
    config |= {"word_encoder": words, "segmenter": segmenter, "words": list(counts)}
    config["feature_ids"] = of_words.ids_by_column() if config["one_way"] else None
    # Most names in new text are new. A model that can look them up should not learn training's by heart.
    open_names = config["spans"] and settings.pretrained
    units, dropout = 192 if config["one_way"] else 128, 0.45 if open_names else 0.35
    model = TagModel(config | model_shape(settings, units=units, layers=2, dropout=dropout))
    model.words.features.fill(of_words, rarity=20 if open_names else 0.5)
    model.segmenter.features.fill(of_letters)
    if settings.pretrained:
        model.words.pretrained.table.assign(table)
    return model
