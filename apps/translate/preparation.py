"""From sentence pairs to a translator that is ready to train."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

from recurra.apps.errors import UserError
from recurra.apps.formats import Choices, Pair, Skipped, Source, read_pairs
from recurra.apps.modelling.embeddings import narrowed
from recurra.apps.text import END, Subwords
from recurra.apps.training.corpus import ExampleKind, kept_corpus, read_corpus
from recurra.apps.training.preparation import continued, earlier_run, model_shape, warn_of_forgetting
from recurra.apps.training.settings import Settings
from recurra.apps.training.store import ExampleStore
from recurra.apps.translate.model import TranslationModel
from recurra.apps.translate.task import TranslateTask

MOST_PIECES = 250  # on either side of a training pair
SAMPLE_PAIRS = 100_000

PAIRS = ExampleKind(
    text=lambda pair: pair.source,
    key=lambda pair: pair.source.casefold().split(),
    to_json=list,
    from_json=Pair._make,
)


def prepare(
    settings: Settings,
    data: tuple[Source, Source | None],
    dev: tuple[Source | None, Source | None],
    columns: dict[str, Any],
    attention: str | None,
) -> TranslateTask:
    """`data` and `dev` are each a source of pairs and None, or the two sides' sources."""
    if settings.units and settings.units % 2:
        raise UserError(
            f"--units must be even, as the encoder's two directions share it. Got {settings.units}."
        )
    run = earlier_run(settings, TranslationModel, attention=attention)
    earlier, kept = run and run.model, kept_corpus(run and run.kept, PAIRS)
    if earlier and not kept:
        warn_of_forgetting()

    def read(source: Source, skipped: Skipped, choices: Choices, is_dev: bool) -> Iterator[Pair]:
        options: dict[str, Any] = columns | {"encoding": settings.encoding, "choices": choices}
        return read_pairs(source, (dev if is_dev else data)[1], skipped=skipped, **options)

    corpus = read_corpus(read, data[0], dev[0], PAIRS, settings, kept)
    sample = corpus.train.sample(SAMPLE_PAIRS)
    texts = [text for pair in sample for text in pair]
    characters = sum(map(len, texts))
    # Each character of an alphabet such as Chinese takes a row that no merged piece can have.
    size = int(np.clip(3 * characters**0.5, 500, 12_000)) + len(set().union(*texts)) // 2
    if earlier:
        subwords = earlier.subwords
    else:  # A name on both sides of a pair is still in one example.
        subwords = Subwords.learn(
            map(" ".join, sample), size, lowercase=False, keep_rare=settings.format == 1
        )
    train = _encoded(corpus.train, subwords)

    used, lengths = np.zeros(len(subwords), bool), np.zeros(2)
    for source, target in train:
        used[target] = True
        lengths += len(source), len(target)
    known = earlier.config["outputs"] if earlier else [END]
    used[known] = False
    outputs = [*known, *np.flatnonzero(used).tolist()]
    if earlier:
        return TranslateTask(continued(earlier, settings, outputs=outputs), train, corpus)

    config = {
        "subwords": subwords.to_config(),
        "outputs": outputs,
        "attention": attention or "multiplicative",
        "length_ratio": max(lengths[1] / lengths[0], 1.0),
        "longest": int(np.clip(1.5 * np.quantile([len(pair.source) for pair in sample], 0.999), 100, 900)),
    }
    small = len(train) < 5000
    model = TranslationModel(
        config
        | model_shape(
            settings, cell="gru", units=128 if small else 256, layers=1 if small else 2, dropout=0.2
        )
    )
    if settings.pretrained:
        _start_from_pretrained(model, settings, texts)
    return TranslateTask(model, train, corpus)


def _encoded(pairs: ExampleStore, subwords: Subwords) -> ExampleStore:
    def encode(chunk: list[Pair]) -> Iterator[tuple[np.ndarray, ...]]:
        both = zip(*map(subwords.encode_all, zip(*chunk, strict=True)), strict=True)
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


def _start_from_pretrained(model: TranslationModel, settings: Settings, texts: list[str]) -> None:
    """The vocabulary stays our own, which keeps case and spacing. Its rows start from the pretrained ones."""
    from recurra.apps.text.pretrained import load_pretrained

    start = model.embedding.table.numpy()
    vectors = load_pretrained(str(settings.pretrained), texts, settings.format).vectors_for(model.subwords)
    vectors = narrowed(vectors - vectors.mean(axis=0), start.shape[1]) * start.std()
    # Some of the random start is kept, to tell apart pieces that differ only in case.
    start[:, : vectors.shape[1]] = 0.9 * vectors + 0.4 * start[:, : vectors.shape[1]]
    model.embedding.table.assign(start)
