"""A text app's training and dev examples: the user's, joined with those that the `--from` model kept."""

import dataclasses
import gzip
import itertools
import json
import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from recurra.apps.data.folds import NEVER, assign_folds
from recurra.apps.data.split import MAX_DEV_EXAMPLES, choose_dev, identities
from recurra.apps.data.store import ExampleStore
from recurra.apps.files import explaining_damaged_data
from recurra.apps.format_version import FORMAT_VERSION, check_format
from recurra.apps.formats import Choices, Skipped, Source, dev_source, reporting_skipped

EXAMPLES_FILE = "examples.jsonl.gz"
FIRST_FOLDED_FORMAT = 3
log = logging.getLogger("recurra")

Reader = Callable[[Any, Skipped, Choices, bool], Iterable[Any]]  # the last argument says if the source is dev


class ExampleKind(NamedTuple):
    """What an app says of its examples.

    Attributes:
        text: What a model is asked. Examples that differ in it only slightly count as the same.
        key: Its hash decides which examples are held out.
        to_json: And `from_json`: how one is kept for `--from`.
        label: Gives the classes, each of which keeps an example in train.
        size: In tokens.
        is_few: Whether a corpus is to be cross-validated, where it would otherwise lose a dev set.
    """

    text: Callable[[Any], str]
    key: Callable[[Any], Any]
    to_json: Callable[[Any], Any]
    from_json: Callable[[Any], Any]
    label: Callable[[Any], Any] | None = None
    size: Callable[[Any], int] = lambda _: 1
    is_few: Callable[[ExampleStore], bool] = lambda _: False


@dataclasses.dataclass(frozen=True)
class Corpus:
    """The examples of a run.

    Attributes:
        held_out: Whether `dev` was taken from the training data.
        has_dev: False where no example could be spared. `dev` is then a part of `train`.
        left_out: How many of the user's dev examples training has too.
        reading: The `Choices.record` of how the data was read.
        folds: In a corpus to cross-validate, that of each training example. `dev` is then a part of `train`.
    """

    train: ExampleStore
    dev: ExampleStore
    kind: ExampleKind
    held_out: bool
    has_dev: bool = True
    left_out: int = 0
    reading: dict[str, Any] = dataclasses.field(default_factory=dict)
    folds: np.ndarray | None = None

    @property
    def scored_dev(self) -> ExampleStore | None:
        """The dev set, if its scores are worth showing."""
        return self.dev if self.has_dev else None

    def keep(self, folder: Path) -> None:
        header = {"format": FORMAT_VERSION, "held_out": self.held_out, "reading": self.reading}
        with gzip.open(folder / EXAMPLES_FILE, "wt", compresslevel=1, encoding="ascii") as file:
            print(json.dumps(header | {"train": len(self.train)}), file=file)
            for example in itertools.chain(
                self.train, self.dev if self.has_dev and self.folds is None else ()
            ):
                print(json.dumps(self.kind.to_json(example)), file=file)


def kept_corpus(folder: Path | None, kind: ExampleKind) -> Corpus | None:
    """What `Corpus.keep` wrote, if anything."""
    if folder is None or not (path := folder / EXAMPLES_FILE).is_file():
        return None
    with explaining_damaged_data(path):
        with gzip.open(path, "rt", encoding="ascii") as file:
            header = json.loads(file.readline())
            check_format(path, header["format"])
            examples = ExampleStore((kind.from_json(json.loads(line)) for line in file), kind.size)
        is_train = np.arange(len(examples)) < header["train"]
        train = examples.where(is_train)
        dev = examples.where(~is_train)
        return Corpus(train, dev, kind, header["held_out"], reading=header["reading"])


def read_corpus(
    read: Reader,
    data: Source,
    dev: Source | None,
    kind: ExampleKind,
    format: int,
    earlier: Corpus | None,
) -> Corpus:
    """Calls `read` once a source. Nothing in the result's dev set is in its training set."""
    choices = Choices(earlier.reading if earlier else None)

    def store(source: Source, is_dev: bool) -> ExampleStore:
        return ExampleStore(
            reporting_skipped(lambda skipped: read(source, skipped, choices, is_dev)), kind.size
        )

    dev = dev_source(data) if dev is None else dev
    examples = store(data, is_dev=False)
    given = None if dev is None else store(dev, is_dev=True)
    if format < FIRST_FOLDED_FORMAT:
        kind = kind._replace(is_few=lambda _: False)
    if format > 1:
        corpus = _joined(examples, given, kind, earlier)
    elif given is None:  # A run that began in format 1 goes on with the split that it began with.
        in_dev = choose_dev(examples, kind.key, kind.label)
        corpus = Corpus(examples.where(~in_dev), examples.where(in_dev), kind, held_out=True)
    else:
        corpus = Corpus(examples, given, kind, held_out=False)
    if not len(corpus.dev):
        log.warning("There are too few examples to hold any out, so there are no dev scores.")
        stand_in = corpus.train.where(np.arange(len(corpus.train)) < MAX_DEV_EXAMPLES)
        corpus = dataclasses.replace(corpus, dev=stand_in, has_dev=False)
    return dataclasses.replace(corpus, reading=choices.record)


def _joined(
    new: ExampleStore, given: ExampleStore | None, kind: ExampleKind, earlier: Corpus | None
) -> Corpus:
    """A new example replaces any earlier one with the same text, and takes its side of the split."""
    nothing = new.where(np.zeros(len(new), bool))
    old_train = earlier.train if earlier else nothing
    old_dev = earlier.dev if earlier else nothing
    new_ids = identities(new, kind.text)
    train_ids = identities(old_train, kind.text)
    dev_ids = identities(old_dev, kind.text)
    old_train = old_train.where(~np.isin(train_ids, new_ids))
    old_dev = old_dev.where(~np.isin(dev_ids, new_ids))
    was_held_out = earlier is None or earlier.held_out
    if earlier:
        log.info(f"Training also on {len(old_train):,} examples that the earlier model kept.")

    left_out = 0
    if given is not None:
        trained_ids = np.concatenate([new_ids, train_ids, dev_ids if was_held_out else dev_ids[:0]])
        is_seen = np.isin(identities(given, kind.text), trained_ids)
        left_out = int(is_seen.sum())
        say_left_out(left_out, len(given), "examples")
        if left_out < len(given):
            train = _concatenated(kind, new, old_train, old_dev if was_held_out else nothing)
            return Corpus(train, given.where(~is_seen), kind, held_out=False, left_out=left_out)

    if (
        was_held_out
        and kind.is_few(new)
        and kind.is_few(everything := _concatenated(kind, new, old_train, old_dev))
    ):
        return _folded(everything, kind, left_out)

    is_fresh = ~np.isin(new_ids, np.concatenate([train_ids, dev_ids]))
    in_dev = np.isin(new_ids, dev_ids)
    in_dev[is_fresh] = choose_dev(new.where(is_fresh), kind.key, kind.label, new_ids[is_fresh])
    train = _concatenated(kind, new.where(~in_dev), old_train)
    dev = _concatenated(kind, new.where(in_dev), old_dev)
    if len(dev):
        log.info(
            f"Split: {len(dev):,} of the {len(train) + len(dev):,} examples are held out as the dev set."
        )
    return Corpus(train, dev, kind, held_out=was_held_out, left_out=left_out)


def _folded(examples: ExampleStore, kind: ExampleKind, left_out: int) -> Corpus:
    assert kind.label
    folds = assign_folds(identities(examples, kind.text), list(map(kind.label, examples)))
    dev = examples.where(folds != NEVER)
    if not len(dev):
        return Corpus(examples, dev, kind, held_out=True, left_out=left_out)
    log.info(
        f"Split: all {len(examples):,} examples train the model, and cross-validation gives the dev scores."
    )
    return Corpus(examples, dev, kind, held_out=True, left_out=left_out, folds=folds)


def say_left_out(count: int, total: int, what: str) -> None:
    if count:
        log.warning(f"Dev scores leave out {count:,} of the {total:,} dev {what}: training has them too.")


def _concatenated(kind: ExampleKind, first: ExampleStore, *others: ExampleStore) -> ExampleStore:
    return ExampleStore(itertools.chain(first, *others), kind.size) if any(map(len, others)) else first
