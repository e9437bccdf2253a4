"""From tagged sentences to a tagger that is ready to train."""

import dataclasses
from pathlib import Path
from typing import Any

from recurra.apps.data.corpus import Corpus, kept_corpus
from recurra.apps.data.folds import FEW_EXAMPLES
from recurra.apps.formats import TaggedSentence
from recurra.apps.formats.text.conllu import TAG_FIELDS
from recurra.apps.formats.text.tag_columns import DEFAULT_COLUMN
from recurra.apps.formats.text.tag_schemes import OUTSIDE
from recurra.apps.modelling.embeddings import pretrained_table, student_table
from recurra.apps.tag.config import SegmenterConfig, TagConfig, WordConfig
from recurra.apps.tag.encoded_task import EncodedTagTask
from recurra.apps.tag.network import TagNetwork
from recurra.apps.tag.options import Options
from recurra.apps.tag.reading import SENTENCES, check_sizes, read_sentences, settle_tags, tag_counts
from recurra.apps.tag.student_task import Lessons, StudentTagTask, take_lessons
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
from recurra.apps.teaching import (
    is_export,
    read_unlabelled,
    require_teacher,
    suggest_an_encoder,
    teacher_table,
    train_teacher,
)
from recurra.apps.text.encoders.encoder import Encoder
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
from recurra.apps.versions.encoders import describe_encoder, encoder_for

SAMPLE_SENTENCES = 50_000
UNITS = 128
ONE_WAY_UNITS = 192
DROPOUT = 0.35
OPEN_DROPOUT = 0.45
STUDENT_WIDTH = 128


def prepare(options: Options, format: int) -> TagTask:
    run = earlier_run(options, TagNetwork, one_way=options.one_way)
    before = run.model.config if run else None
    column = options.column or (before.column if before else DEFAULT_COLUMN)
    require_teacher(options, before.teacher if before else None)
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

    encoder = encoder_for(options, run)
    fields: dict[str, Any] = {"tags": tags, "column": column}
    sample = corpus.train.sample(SAMPLE_SENTENCES)
    lessons = _lessons(options, format, corpus, sample, fields | {"spans": spans})
    if lessons:
        fields["teacher"] = Path(options.teacher or "").name
        sample = sample + ([] if lessons.are_copies else lessons.sentences[:SAMPLE_SENTENCES])

    if run is None:
        network = _new_network(options, format, sample, encoder, fields | {"spans": spans})
    elif format == 1:
        network = continued(run.model, options, **fields)
    else:
        network = _grown_network(run, continued_config(run.model, options, **fields), sample)
    if encoder:
        return EncodedTagTask(network, corpus, encoder, is_new=run is None)
    if lessons:
        return StudentTagTask(network, corpus, lessons)
    if len(corpus.train) <= FEW_EXAMPLES:
        suggest_an_encoder()
    return TagTask(network, corpus)


def _lessons(
    options: Options, format: int, corpus: Corpus, sample: list[TaggedSentence], fields: dict[str, Any]
) -> Lessons | None:
    name = options.teacher
    if not name:
        return None

    def task(for_teacher: Options, _: int) -> EncodedTagTask:
        encoder = Encoder(name, "--teacher")
        return EncodedTagTask(
            _new_network(for_teacher, format, sample, encoder, fields), corpus, encoder, True
        )

    unlabelled = read_unlabelled(options, corpus)
    is_own = not is_export(name)
    path = train_teacher("tag", options, task, one_way=False) if is_own else name
    return take_lessons(path, is_own, fields["tags"], unlabelled, sample)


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
    options: Options,
    format: int,
    sample: list[TaggedSentence],
    encoder: Encoder | None,
    fields: dict[str, Any],
) -> TagNetwork:
    """`fields` are those of its config that are settled."""
    table_name = options.pretrained or teacher_table(options)
    open_names = _has_open_names(fields["spans"], table_name or encoder)
    vocabulary = learn_vocabulary(sample, OPEN_RARITY if open_names else RARITY, keep_rare=format == 1)
    words = WordConfig(len(vocabulary.of_words))
    if table_name:
        texts = [" ".join(sentence.tokens) for sentence in sample]
        if options.pretrained:
            subwords, table = pretrained_table(table_name, texts, format)
        else:
            subwords, table = student_table(table_name, texts, STUDENT_WIDTH)
        words = dataclasses.replace(words, subwords=subwords.to_config(), table_width=table.shape[1])
    shape = model_shape(
        options,
        units=ONE_WAY_UNITS if options.one_way else UNITS,
        layers=2,
        dropout=OPEN_DROPOUT if open_names else DROPOUT,
    )
    shape["pretrained"] = table_name and Path(table_name).name
    fields = (
        fields | shape | _vocabulary_fields(vocabulary, words, _has_spaced_words(sample), options.one_way)
    )
    network = TagNetwork(
        TagConfig(**fields, one_way=options.one_way, encoder=describe_encoder(encoder) if encoder else None)
    )
    fill(network.words.features, vocabulary.of_words)
    fill(network.segmenter.features, vocabulary.of_letters)
    if table_name:
        network.words.pretrained.table.assign(table)
    return network


def _grown_network(run: Earlier[TagNetwork], config: TagConfig, sample: list[TaggedSentence]) -> TagNetwork:
    """The `--from` network, with the new data's features added to its own."""
    earlier = run.model
    rarity = OPEN_RARITY if _has_open_names(config.spans, config.pretrained or config.encoder) else RARITY
    vocabulary = with_earlier(learn_vocabulary(sample, rarity, keep_rare=False), earlier, run.format, rarity)
    spaced_words = config.segmenter.spaced_words or _has_spaced_words(sample)
    fields = _vocabulary_fields(vocabulary, config.word_encoder, spaced_words, config.one_way)
    network = TagNetwork(dataclasses.replace(config, **fields))
    copy_weights(earlier, network, but=[*network.words.features.weights, *network.segmenter.features.weights])
    fill(network.words.features, vocabulary.of_words, earlier.words.features)
    fill(network.segmenter.features, vocabulary.of_letters, earlier.segmenter.features)
    return network
