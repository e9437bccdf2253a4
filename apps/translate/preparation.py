"""From sentence pairs to a translator that is ready to train."""

import logging
from collections.abc import Iterator

import numpy as np

from recurra.apps.data.corpus import Corpus, ExampleKind, kept_corpus, read_corpus
from recurra.apps.data.store import ExampleStore
from recurra.apps.errors import UserError
from recurra.apps.formats import Choices, Pair, Skipped, Source, read_pairs
from recurra.apps.modelling.embeddings import narrowed
from recurra.apps.text import END, Subwords
from recurra.apps.translate.config import TranslationConfig
from recurra.apps.translate.network import TranslationNetwork
from recurra.apps.translate.options import Options
from recurra.apps.translate.task import TranslateTask
from recurra.apps.versions.continuing import continued, earlier_run, model_shape, warn_of_forgetting

MOST_PIECES = 250  # on either side of a training pair
SAMPLE_PAIRS = 100_000
PIECES_A_ROOT_CHARACTER = 3  # the vocabulary grows with the square root of the text
VOCABULARY_BOUNDS = (500, 12_000)
# A sentence is cut at this many times the characters that nearly all of training's sources stay within.
LONGEST_FACTOR = 1.5
NEARLY_ALL = 0.999
LONGEST_BOUNDS = (100, 900)
SMALL_CORPUS_PAIRS = 5000
PRETRAINED_SHARE = 0.9
RANDOM_SHARE = 0.4  # kept beside a pretrained vector, to tell apart pieces that differ only in case

PAIRS = ExampleKind(
    text=lambda pair: pair.source,
    key=lambda pair: pair.source.casefold().split(),
    to_json=list,
    from_json=Pair._make,
)


def prepare(options: Options, format: int) -> TranslateTask:
    run = earlier_run(options, TranslationNetwork, attention=options.attention)
    kept = kept_corpus(run.kept, PAIRS) if run else None
    if run and not kept:
        warn_of_forgetting()
    corpus = _read(options, format, kept)
    if run:
        config = run.model.config
        train = _encoded(corpus.train, Subwords.from_config(config.subwords))
        outputs = _outputs(train, config.vocabulary_size, known=config.outputs)
        return TranslateTask(continued(run.model, options, outputs=outputs), train, corpus)

    sample = corpus.train.sample(SAMPLE_PAIRS)
    subwords = _vocabulary(sample, keep_rare=format == 1)
    train = _encoded(corpus.train, subwords)
    network = TranslationNetwork(_new_config(options, subwords, train, sample))
    if options.pretrained:
        _start_from_pretrained(network, subwords, str(options.pretrained), sample, format)
    return TranslateTask(network, train, corpus)


def _read(options: Options, format: int, kept: Corpus | None) -> Corpus:
    def read(source: Source, skipped: Skipped, choices: Choices, is_dev: bool) -> Iterator[Pair]:
        return read_pairs(
            source,
            options.dev_target if is_dev else options.target,
            source_column=options.source_column,
            target_column=options.target_column,
            encoding=options.encoding,
            skipped=skipped,
            choices=choices,
        )

    return read_corpus(read, options.data, options.dev, PAIRS, format, kept)


def _vocabulary(sample: list[Pair], keep_rare: bool) -> Subwords:
    texts = [text for pair in sample for text in pair]
    size = int(np.clip(PIECES_A_ROOT_CHARACTER * sum(map(len, texts)) ** 0.5, *VOCABULARY_BOUNDS))
    # Each character of an alphabet such as Chinese takes a row that no merged piece can have.
    size += len(set().union(*texts)) // 2
    # The sides are joined, as a name on both is still in one example.
    return Subwords.learn(map(" ".join, sample), size, lowercase=False, keep_rare=keep_rare)


def _encoded(pairs: ExampleStore, subwords: Subwords) -> ExampleStore:
    def encode(chunk: list[Pair]) -> Iterator[tuple[np.ndarray, ...]]:
        sources = subwords.encode_all(pair.source for pair in chunk)
        targets = subwords.encode_all(pair.target for pair in chunk)
        both = zip(sources, targets, strict=True)
        return (pair for pair in both if all(0 < len(ids) <= MOST_PIECES for ids in pair))

    encoded = pairs.map(encode, size=lambda pair: max(map(len, pair)) + 1)
    if not len(encoded):
        raise UserError(
            f"No pair has from 1 to {MOST_PIECES} subwords on each side. Put a sentence on each line."
        )
    if dropped := len(pairs) - len(encoded):
        logging.getLogger("recurra").warning(
            f"Dropped {dropped:,} pairs with a side that is empty or over {MOST_PIECES} subwords."
        )
    return encoded


def _outputs(train: ExampleStore, vocabulary_size: int, known: list[int]) -> list[int]:
    """The `known` pieces, and then any others that the targets use."""
    is_new = np.zeros(vocabulary_size, bool)
    for _, target in train:
        is_new[target] = True
    is_new[known] = False
    return [*known, *np.flatnonzero(is_new).tolist()]


def _new_config(
    options: Options, subwords: Subwords, train: ExampleStore, sample: list[Pair]
) -> TranslationConfig:
    source_pieces = target_pieces = 0
    for source, target in train:
        source_pieces += len(source)
        target_pieces += len(target)
    longest = LONGEST_FACTOR * np.quantile([len(pair.source) for pair in sample], NEARLY_ALL)
    if len(train) < SMALL_CORPUS_PAIRS:
        shape = model_shape(options, cell="gru", units=128, layers=1, dropout=0.2)
    else:
        shape = model_shape(options, cell="gru", units=256, layers=2, dropout=0.2)
    return TranslationConfig(
        subwords=subwords.to_config(),
        outputs=_outputs(train, len(subwords), known=[END]),
        attention=options.attention or "multiplicative",
        length_ratio=max(target_pieces / source_pieces, 1.0),
        longest=int(np.clip(longest, *LONGEST_BOUNDS)),
        **shape,
    )


def _start_from_pretrained(
    network: TranslationNetwork, subwords: Subwords, name: str, sample: list[Pair], format: int
) -> None:
    """The vocabulary stays our own, which keeps case and spacing. Its rows start from the pretrained ones."""
    from recurra.apps.text.pretrained import load_pretrained

    start = network.embedding.table.numpy()
    vectors = load_pretrained(name, [text for pair in sample for text in pair], format).vectors_for(subwords)
    vectors = narrowed(vectors - vectors.mean(axis=0), start.shape[1]) * start.std()
    shared = slice(vectors.shape[1])
    start[:, shared] = PRETRAINED_SHARE * vectors + RANDOM_SHARE * start[:, shared]
    network.embedding.table.assign(start)
