"""From tagged sentences to a tagger that is ready to train."""

import dataclasses
from typing import Any

from recurra.apps.data.corpus import kept_corpus
from recurra.apps.formats import TaggedSentence
from recurra.apps.formats.text.conllu import TAG_FIELDS
from recurra.apps.formats.text.tag_columns import DEFAULT_COLUMN
from recurra.apps.formats.text.tag_schemes import OUTSIDE
from recurra.apps.modelling.embeddings import pretrained_table
from recurra.apps.tag.config import SegmenterConfig, TagConfig, WordConfig
from recurra.apps.tag.network import TagNetwork
from recurra.apps.tag.options import Options
from recurra.apps.tag.reading import SENTENCES, check_sizes, read_sentences, settle_tags, tag_counts
from recurra.apps.tag.task import TagTask
from recurra.apps.tag.vocabulary import (
    OPEN_RARITY,
    RARITY,
    Vocabulary,
    fill,
    ids_by_column,
    learn_vocabulary,
    with_earlier,
)
from recurra.apps.versions.continuing import (
    continued,
    continued_config,
    copy_weights,
    earlier_run,
    model_shape,
    require_earlier_labels,
    warn_of_forgetting,
)
from recurra.apps.versions.earlier import Earlier

SAMPLE_SENTENCES = 50_000
UNITS = 128
ONE_WAY_UNITS = 192
DROPOUT = 0.35
OPEN_DROPOUT = 0.45


def prepare(options: Options, format: int) -> TagTask:
    run = earlier_run(options, TagNetwork, one_way=options.one_way)
    before = run.model.config if run else None
    column = options.column or (before.column if before else DEFAULT_COLUMN)
    known = before.tags if before else []
    is_same_task = before is not None and not _is_another_field(before.column, column)
    kept = kept_corpus(run.kept, SENTENCES) if run and is_same_task else None

    corpus = read_sentences(options, format, column, known, kept)
    corpus, found, spans = settle_tags(corpus, format, before)
    if is_same_task and not kept:
        require_earlier_labels("tags", set(known) - {OUTSIDE}, found.union(tag_counts(corpus.dev)))
        warn_of_forgetting()
    tags = [*known, *sorted(found - set(known))]
    check_sizes(corpus, tags)

    sample = corpus.train.sample(SAMPLE_SENTENCES)
    if run is None:
        network = _new_network(options, format, sample, tags=tags, column=column, spans=spans)
    elif format == 1:
        network = continued(run.model, options, tags=tags, column=column)
    else:
        network = _grown_network(run, continued_config(run.model, options, tags=tags, column=column), sample)
    return TagTask(network, corpus)


def _is_another_field(before: str, now: str) -> bool:
    """Going from UPOS to XPOS, say, is a new task, for which the earlier examples would be wrong."""
    fields = {str(before).lower(), str(now).lower()}
    return len(fields) > 1 and fields <= TAG_FIELDS.keys()


def _has_open_names(spans: bool, pretrained: Any) -> bool:
    """Most names in new text are new. A model that can look them up is regularised more."""
    return bool(spans and pretrained)


def _has_spaced_words(sample: list[TaggedSentence]) -> bool:
    return any(len(token.split()) > 1 for sentence in sample for token in sentence.tokens)


def _vocabulary_fields(
    vocabulary: Vocabulary, words: WordConfig, spaced_words: bool, one_way: bool
) -> dict[str, Any]:
    """Those of a `TagConfig`."""
    return {
        "word_encoder": dataclasses.replace(words, features=len(vocabulary.of_words)),
        "segmenter": SegmenterConfig(len(vocabulary.of_letters), spaced_words),
        "words": vocabulary.words,
        "feature_ids": ids_by_column(vocabulary.of_words) if one_way else None,
    }


def _new_network(
    options: Options, format: int, sample: list[TaggedSentence], tags: list[str], column: str, spans: bool
) -> TagNetwork:
    open_names = _has_open_names(spans, options.pretrained)
    vocabulary = learn_vocabulary(sample, OPEN_RARITY if open_names else RARITY, keep_rare=format == 1)
    words = WordConfig(len(vocabulary.of_words))
    if options.pretrained:
        texts = [" ".join(sentence.tokens) for sentence in sample]
        subwords, table = pretrained_table(options.pretrained, texts, format)
        words = dataclasses.replace(words, subwords=subwords.to_config(), table_width=table.shape[1])
    shape = model_shape(
        options,
        units=ONE_WAY_UNITS if options.one_way else UNITS,
        layers=2,
        dropout=OPEN_DROPOUT if open_names else DROPOUT,
    )
    fields = _vocabulary_fields(vocabulary, words, _has_spaced_words(sample), options.one_way)
    network = TagNetwork(TagConfig(tags, column, spans, options.one_way, **fields, **shape))
    fill(network.words.features, vocabulary.of_words)
    fill(network.segmenter.features, vocabulary.of_letters)
    if options.pretrained:
        network.words.pretrained.table.assign(table)
    return network


def _grown_network(run: Earlier[TagNetwork], config: TagConfig, sample: list[TaggedSentence]) -> TagNetwork:
    """The `--from` network, with the new data's features added to its own."""
    earlier = run.model
    rarity = OPEN_RARITY if _has_open_names(config.spans, config.pretrained) else RARITY
    vocabulary = with_earlier(learn_vocabulary(sample, rarity, keep_rare=False), earlier, run.format, rarity)
    spaced_words = config.segmenter.spaced_words or _has_spaced_words(sample)
    fields = _vocabulary_fields(vocabulary, config.word_encoder, spaced_words, config.one_way)
    network = TagNetwork(dataclasses.replace(config, **fields))
    copy_weights(earlier, network, but=[*network.words.features.weights, *network.segmenter.features.weights])
    fill(network.words.features, vocabulary.of_words, earlier.words.features)
    fill(network.segmenter.features, vocabulary.of_letters, earlier.segmenter.features)
    return network
