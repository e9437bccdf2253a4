"""A tagger's corpus, with its tags in one scheme."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from typing import Any

from recurra.apps.data.corpus import Corpus, ExampleKind, read_corpus
from recurra.apps.data.store import ExampleStore
from recurra.apps.errors import UserError
from recurra.apps.formats import Choices, Skipped, Source, TaggedSentence, read_tagged
from recurra.apps.formats.text.spacing import GuessedSentence
from recurra.apps.formats.text.tag_checks import TagCensus
from recurra.apps.formats.text.tag_schemes import OUTSIDE, Scheme, marks_spans
from recurra.apps.tag import format_1
from recurra.apps.tag.config import TagConfig
from recurra.apps.tag.options import Options, as_tag_names

LEAST_TAGS = 2
MOST_TAGS = 5000
LONGEST_SENTENCE = 20_000
MOST_CHARACTERS = 200_000  # in a training sentence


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


def read_sentences(
    options: Options, format: int, column: str, known: list[str], kept: Corpus | None
) -> Corpus:
    """`known` are the tags of the `--from` model, and `kept` its data."""
    tag_names = as_tag_names(options.tag_names) or (kept.reading.get("tag_names") if kept else None)

    def read(source: Source, skipped: Skipped, choices: Choices, is_dev: bool) -> Iterator[TaggedSentence]:
        census = TagCensus()
        sentences = read_tagged(
            source,
            column=column,
            tag_names=tag_names,
            encoding=options.encoding,
            skipped=skipped,
            choices=choices,
            census=census,
        )
        if format == 1:
            yield from map(format_1.respelt, sentences)
            return
        yield from sentences
        if not is_dev:
            census.check(choices.record.get("tags", ""), meant=[*known, *(tag_names or ())])

    corpus = read_corpus(read, options.data, options.dev, SENTENCES, format, kept)
    if not tag_names:
        return corpus
    return dataclasses.replace(corpus, reading=corpus.reading | {"tag_names": tag_names})


def settle_tags(corpus: Corpus, format: int, before: TagConfig | None) -> tuple[Corpus, set[str], bool]:
    """The corpus, the tags that it trains, and whether those mark spans. `before` is the `--from` model's."""
    known = Counter(before.tags if before else ())
    counts = tag_counts(corpus.train)
    spans = (format_1.marks_spans if format == 1 else marks_spans)(counts + known)
    if before and spans != (before.spans or marks_spans(known)):
        raise UserError(
            "The --from model's tags and this data's are of different kinds: only one marks spans."
        )
    if not spans:
        return corpus, set(counts), False
    corpus = _in_scheme(corpus, Scheme(known or counts))
    return corpus, {*tag_counts(corpus.train), *([OUTSIDE] if format == 1 else [])}, True


def tag_counts(sentences: ExampleStore) -> Counter[str]:
    return Counter(tag for sentence in sentences for tag in sentence.tags)


def _in_scheme(corpus: Corpus, scheme: Scheme) -> Corpus:
    def converted(sentences: ExampleStore) -> ExampleStore:
        return ExampleStore((s._replace(tags=scheme.well_formed(s.tags)) for s in sentences), SENTENCES.size)

    return dataclasses.replace(corpus, train=converted(corpus.train), dev=converted(corpus.dev))


def check_sizes(corpus: Corpus, tags: list[str]) -> None:
    if not LEAST_TAGS <= len(tags) <= MOST_TAGS:
        raise UserError(
            f"Training needs from {LEAST_TAGS} to {MOST_TAGS:,} tags, and the data has {len(tags):,}. "
            "Check --column."
        )
    for sentences in (corpus.train, corpus.dev):
        tokens = sentences.sizes.max()
        characters = max(len(sentence.text) for sentence in sentences)
        if tokens > LONGEST_SENTENCE or characters > MOST_CHARACTERS:
            raise UserError(
                f"Sentences have up to {tokens:,} tokens and {characters:,} characters, and the limits are "
                f"{LONGEST_SENTENCE:,} and {MOST_CHARACTERS:,}. Put a blank line after each sentence."
            )
