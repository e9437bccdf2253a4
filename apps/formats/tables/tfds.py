"""`tfds:NAME[:SPLIT]` sources. TensorFlow Datasets is imported only when one is named."""

import functools
import logging
import operator
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from itertools import islice
from typing import Any, NamedTuple

from recurra.apps.errors import UserError
from recurra.apps.formats.sources import Source, is_tfds
from recurra.apps.formats.tables.table import Cell, Row, Table, to_cell

# A name may end in a version, and a split may hold a slice: imdb_reviews:1.0.0:train[:10%]
_SOURCE = re.compile(r"tfds:([^:]+(?::[\d*]+\.[\d*]+\.[\d*]+)?)(?::(.+))?")
_DEV_SPLITS = ("dev", "validation", "valid", "val")
_PEEKED_EXAMPLES = 100
_NO_LABEL = {"", "_"}

log = logging.getLogger("recurra")


class _Column(NamedTuple):
    keys: tuple[str, ...]  # those that lead to its value in an example
    read: Callable[[Any], Cell]

    def cell(self, example: dict[str, Any]) -> Cell:
        return self.read(functools.reduce(operator.getitem, self.keys, example))


def dev_source(source: Source) -> Source | None:
    """The dev split of a TFDS dataset that was named without a split, if it has one."""
    return _with_split(source, _DEV_SPLITS)


def evaluation_source(source: Source) -> Source:
    """For a TFDS dataset named without a split: its test split if that has labels, or else its dev split."""
    test = _with_split(source, ("test",))
    dev = _with_split(source, _DEV_SPLITS)
    if test and dev and not _labelled_columns(dev) <= _labelled_columns(test):
        log.info(f"Scoring {dev}, as the test split has no labels.")
        return dev
    if chosen := test or dev:
        log.info(f"Scoring {chosen}.")
    return chosen or source


def _labelled_columns(source: str) -> set[str]:
    """The columns that may hold answers, and that some of the first examples fill."""
    from tensorflow_datasets import features

    builder = _prepare(_parse(source)[0])
    table = open_tfds(source)
    classes = [
        name
        for name, feature in builder.info.features.items()
        if isinstance(_item(feature), features.ClassLabel) or name == table.supervised[1]
    ]
    return {
        name
        for _, cells in islice(table.rows, _PEEKED_EXAMPLES)
        for name, cell in zip(table.names, cells, strict=True)
        if (name in classes or not classes)
        and not _NO_LABEL.issuperset(cell if isinstance(cell, tuple) else [cell])
    }


def _with_split(source: Source, wanted: tuple[str, ...]) -> str | None:
    if not is_tfds(source):
        return None
    name, split = _parse(str(source))
    splits = () if split else _prepare(name).info.splits
    # A dataset's only split is what it trains on.
    return next((f"{source}:{split}" for split in wanted if split in splits and len(splits) > 1), None)


def open_tfds(source: str) -> Table:
    import tensorflow_datasets as tfds

    name, split = _parse(source)
    builder = _prepare(name)
    splits = [str(known) for known in builder.info.splits]
    split = split or (splits[0] if len(splits) == 1 else "train")
    for named in re.sub(r"\[.*?]|\s", "", split).split("+"):
        if named not in (*splits, "all"):
            raise UserError(f"tfds:{name} has no split {named!r}. Its splits are: {', '.join(splits)}.")
    try:
        dataset = builder.as_dataset(split=split)
    except ValueError, KeyError, AssertionError:
        sizes = ", ".join(f"{known} has {builder.info.splits[known].num_examples:,}" for known in splits)
        raise UserError(f"tfds:{name}: the slice {split!r} selects no examples ({sizes}).") from None
    columns = _named_columns(name, builder.info.features)

    def rows() -> Iterator[Row]:
        for number, example in enumerate(tfds.as_numpy(dataset), 1):
            yield number, [column.cell(example) for column in columns.values()]

    table = Table(source, list(columns), rows(), "example")
    keys = list(builder.info.supervised_keys or ())
    if len(keys) == 2 and all(isinstance(key, str) and key in columns for key in keys):
        table.supervised = (keys[0], keys[1])
    return table


def _parse(source: str) -> tuple[str, str | None]:
    if not (match := _SOURCE.fullmatch(source)):
        raise UserError(f"Expected tfds:NAME or tfds:NAME:SPLIT, received {source!r}.")
    return match[1], match[2]


def _prepare(name: str) -> Any:
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core import visibility

    try:
        # Listing community datasets, as TFDS does to explain a misspelt name, asks remote buckets.
        with visibility.set_availables_tmp([visibility.DatasetType.TFDS_PUBLIC]), redirect_stdout(sys.stderr):
            builder = tfds.builder(name)
            if not builder.is_prepared():
                config = tfds.download.DownloadConfig(try_download_gcs=False)
                builder.download_and_prepare(download_config=config)
    except tfds.core.DatasetNotFoundError as error:
        hint = re.search(r"Did you mean.*", str(error))
        raise UserError(f"TensorFlow Datasets has no dataset {name!r}. {hint[0] if hint else ''}") from None
    except Exception as error:  # Each dataset's own code downloads and parses, and fails in its own way.
        raise UserError(f"Cannot prepare tfds:{name}: {error}") from error
    return builder


def _named_columns(dataset: str, root: Any) -> dict[str, _Column]:
    """A nested feature, such as a `Translation`, gives a column for each of its parts."""
    found = dict(_columns(root, ()))
    if unread := [".".join(keys) for keys, column in found.items() if column is None]:
        _say_once(f"tfds:{dataset}: left out {', '.join(unread)}, which is not text, a label or a number.")
    return {".".join(keys): column for keys, column in found.items() if column}


def _columns(feature: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], _Column | None]]:
    from tensorflow_datasets import features

    if isinstance(feature, features.TranslationVariableLanguages) and feature.languages:
        for language in feature.languages:
            yield (*keys, language), _Column(keys, functools.partial(_in_language, language.encode()))
    elif isinstance(feature, features.FeaturesDict):
        for key, part in feature.items():
            yield from _columns(part, (*keys, key))
    else:
        reader = _cell_reader(feature)
        yield keys, _Column(keys, reader) if reader else None


def _in_language(language: bytes, texts: dict[str, Any]) -> Cell:
    return to_cell(dict(zip(texts["language"], texts["translation"], strict=True)).get(language, b""))


@functools.cache  # a dataset is opened for each split and each pass
def _say_once(message: str) -> None:
    log.info(message)


def _item(feature: Any) -> Any:
    from tensorflow_datasets import features

    return feature.feature if isinstance(feature, features.Sequence) else feature


def _cell_reader(feature: Any) -> Callable[[Any], Cell] | None:
    """How a feature's values become cells, or None for one that is not text, a label or a number."""
    from tensorflow_datasets import features

    item = _item(feature)
    is_sequence = item is not feature
    if isinstance(item, features.ClassLabel):
        names = [*item.names, ""]  # The label -1 marks an unlabelled example.
        return (lambda ids: tuple(names[i] for i in ids)) if is_sequence else names.__getitem__
    return to_cell if isinstance(item, features.Tensor) and item.shape == () else None
