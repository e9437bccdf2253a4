"""From tagged sentences to a tagger that is ready to train."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from recurra.apps.errors import UserError
from recurra.apps.formats import Choices, Skipped, Source, TaggedSentence, read_tagged
from recurra.apps.formats.conllu import TAG_FIELDS
from recurra.apps.formats.spacing import GuessedSentence
from recurra.apps.formats.tag_checks import TagCensus
from recurra.apps.formats.tag_columns import DEFAULT_COLUMN
from recurra.apps.formats.tag_schemes import OUTSIDE, Scheme, marks_spans
from recurra.apps.modelling.embeddings import pretrained_table
from recurra.apps.tag import format_1
from recurra.apps.tag.model import TagModel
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
from recurra.apps.training.corpus import Corpus, ExampleKind, kept_corpus, read_corpus, require_earlier_labels
from recurra.apps.training.earlier import Earlier, copy_weights
from recurra.apps.training.preparation import continued_config, earlier_run, model_shape, warn_of_forgetting
from recurra.apps.training.settings import Settings
from recurra.apps.training.store import ExampleStore

MOST_TAGS = 5000
LONGEST_SENTENCE = 20_000
MOST_CHARACTERS = 200_000  # in a training sentence
SAMPLE_SENTENCES = 50_000


def _from_json(kept: list[Any]) -> TaggedSentence:
    tokens, tags, text, spans, is_guessed = kept
    return (GuessedSentence if is_guessed else TaggedSentence)(tokens, tags, text, list(map(tuple, spans)))


SENTENCES = ExampleKind(
    text=lambda sentence: " ".join(sentence.tokens),
    key=lambda sentence: sentence.tokens,
    to_json=lambda sentence: [*sentence, isinstance(sentence, GuessedSentence)],
    from_json=_from_json,
    size=lambda sentence: len(sentence.tokens),
)


def prepare(
    settings: Settings,
    data: Source,
    dev: Source | None,
    column: str | None,
    tag_names: Sequence[str] | None,
    one_way: bool,
) -> TagTask:
    run = earlier_run(settings, TagModel, one_way=one_way)
    before: dict[str, Any] = run.model.config if run else {"column": DEFAULT_COLUMN, "tags": []}
    column = column or before["column"]
    # Going from UPOS to XPOS, say, is a new task, for which the earlier examples would be wrong.
    fields = {str(name).lower() for name in (column, before["column"])}
    same_task = run and not (len(fields) == 2 and fields <= TAG_FIELDS.keys())
    kept = kept_corpus(run.kept, SENTENCES) if run and same_task else None
    corpus = _read(settings, data, dev, column, tag_names, before["tags"], kept)

    known, counts = before["tags"], _tag_counts(corpus.train)
    spans = (marks_spans if settings.format > 1 else format_1.marks_spans)(counts + Counter(known))
    if run and spans != (before["spans"] or marks_spans(Counter(known))):
        raise UserError(
            "The --from model's tags and this data's are of different kinds: only one marks spans."
        )
    if spans:
        corpus = _in_scheme(corpus, Scheme(Counter(known) or counts))
        counts = _tag_counts(corpus.train) + Counter([OUTSIDE] if settings.format == 1 else [])
    if same_task and not kept:
        require_earlier_labels("tags", set(known) - {OUTSIDE}, counts + _tag_counts(corpus.dev))
        warn_of_forgetting()
    tags = [*known, *sorted(counts.keys() - set(known))]
    _check_tags(tags)
    _check_lengths(corpus.train)
    _check_lengths(corpus.dev)

    sample = corpus.train.sample(SAMPLE_SENTENCES)
    if run:
        model = _continued_model(settings, sample, run, {"tags": tags, "column": column})
    else:
        model = _new_model(
            settings, sample, {"tags": tags, "column": column, "spans": spans, "one_way": one_way}
        )
    return TagTask(model, corpus)


def _read(
    settings: Settings,
    data: Source,
    dev: Source | None,
    column: str,
    tag_names: Sequence[str] | None,
    known: list[str],
    kept: Corpus | None,
) -> Corpus:
    tag_names = tag_names or (kept.reading.get("tag_names") if kept else None)
    options: dict[str, Any] = {"column": column, "tag_names": tag_names, "encoding": settings.encoding}

    def read(source: Source, skipped: Skipped, choices: Choices, is_dev: bool) -> Iterator[TaggedSentence]:
        census = TagCensus()
        sentences = read_tagged(source, skipped=skipped, choices=choices, census=census, **options)
        if settings.format == 1:
            yield from map(format_1.respelt, sentences)
            return
        yield from sentences
        if not is_dev:
            census.check(choices.record.get("tags", ""), meant=[*known, *(tag_names or ())])

    corpus = read_corpus(read, data, dev, SENTENCES, settings, kept)
    return dataclasses.replace(
        corpus, reading=corpus.reading | ({"tag_names": tag_names} if tag_names else {})
    )


def _tag_counts(sentences: ExampleStore) -> Counter[str]:
    return Counter(tag for sentence in sentences for tag in sentence.tags)


def _in_scheme(corpus: Corpus, scheme: Scheme) -> Corpus:
    def converted(sentences: ExampleStore) -> ExampleStore:
        return ExampleStore((s._replace(tags=scheme.well_formed(s.tags)) for s in sentences), SENTENCES.size)

    return dataclasses.replace(corpus, train=converted(corpus.train), dev=converted(corpus.dev))


def _check_tags(tags: list[str]) -> None:
    if not 2 <= len(tags) <= MOST_TAGS:
        raise UserError(
            f"Training needs from 2 to {MOST_TAGS:,} tags, and the data has {len(tags):,}. Check --column."
        )


def _check_lengths(sentences: ExampleStore) -> None:
    tokens, characters = sentences.sizes.max(), max(len(sentence.text) for sentence in sentences)
    if tokens > LONGEST_SENTENCE or characters > MOST_CHARACTERS:
        raise UserError(
            f"Sentences have up to {tokens:,} tokens and {characters:,} characters, and the limits are "
            f"{LONGEST_SENTENCE:,} and {MOST_CHARACTERS:,}. Put a blank line after each sentence."
        )


def _has_open_names(spans: bool, pretrained: Any) -> bool:
    """Most names in new text are new. A model that can look them up is regularised more."""
    return bool(spans and pretrained)


def _with_vocabulary(
    config: dict[str, Any], vocabulary: Vocabulary, sample: list[TaggedSentence]
) -> dict[str, Any]:
    is_spaced = any(len(token.split()) > 1 for sentence in sample for token in sentence.tokens)
    return config | {
        "word_encoder": config["word_encoder"] | {"features": len(vocabulary.of_words)},
        "segmenter": {
            "features": len(vocabulary.of_letters),
            "spaced_words": is_spaced or config.get("segmenter", {}).get("spaced_words", False),
        },
        "words": vocabulary.words,
        "feature_ids": ids_by_column(vocabulary.of_words) if config["one_way"] else None,
    }


def _new_model(settings: Settings, sample: list[TaggedSentence], config: dict[str, Any]) -> TagModel:
    open_names = _has_open_names(config["spans"], settings.pretrained)
    vocabulary = learn_vocabulary(
        sample, OPEN_RARITY if open_names else RARITY, keep_rare=settings.format == 1
    )
    config["word_encoder"] = {"features": len(vocabulary.of_words)}
    if settings.pretrained:
        texts = [" ".join(sentence.tokens) for sentence in sample]
        subwords, table = pretrained_table(settings.pretrained, texts, settings.format)
        config["word_encoder"] |= {"subwords": subwords.to_config(), "table_width": table.shape[1]}
    units, dropout = 192 if config["one_way"] else 128, 0.45 if open_names else 0.35
    shape = model_shape(settings, units=units, layers=2, dropout=dropout)
    model = TagModel(_with_vocabulary(config, vocabulary, sample) | shape)
    fill(model.words.features, vocabulary.of_words)
    fill(model.segmenter.features, vocabulary.of_letters)
    if settings.pretrained:
        model.words.pretrained.table.assign(table)
    return model


def _continued_model(
    settings: Settings, sample: list[TaggedSentence], run: Earlier, changes: dict[str, Any]
) -> TagModel:
    """The `--from` model, with the new data's features added to its own."""
    earlier = run.model
    config = continued_config(earlier, settings, **changes)
    if settings.format == 1:
        model = TagModel(config)
        copy_weights(earlier, model)
        return model
    rarity = OPEN_RARITY if _has_open_names(config["spans"], config["pretrained"]) else RARITY
    vocabulary = with_earlier(learn_vocabulary(sample, rarity, keep_rare=False), earlier, run.format, rarity)
    model = TagModel(_with_vocabulary(config, vocabulary, sample))
    copy_weights(earlier, model, but=[*model.words.features.weights, *model.segmenter.features.weights])
    fill(model.words.features, vocabulary.of_words, earlier.words.features)
    fill(model.segmenter.features, vocabulary.of_letters, earlier.segmenter.features)
    return model
