"""`tfds:NAME[:SPLIT]` sources. TensorFlow Datasets is imported only when one is named."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from typing import Any

from recurra.apps.errors import UserError

from .sources import Source, is_tfds
from .table import Cell, Row, Table, to_cell

# A name may end in a version, and a split may hold a slice: imdb_reviews:1.0.0:train[:10%]
_SOURCE = re.compile(r"tfds:([^:]+(?::[\d*]+\.[\d*]+\.[\d*]+)?)(?::(.+))?")
_DEV_SPLITS = ("dev", "validation", "valid", "val")


def dev_source(source: Source) -> Source | None:
    """The dev split of a TFDS dataset that was named without a split, if it has one."""
    return _with_split(source, _DEV_SPLITS)


def evaluation_source(source: Source) -> Source:
    """The test (or else dev) split of a TFDS dataset named without a split; any other source as it is."""
    return _with_split(source, ("test", *_DEV_SPLITS)) or source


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
    try:
        dataset = builder.as_dataset(split=split or (splits[0] if len(splits) == 1 else "train"))
    except ValueError, KeyError, AssertionError:
        raise UserError(
            f"tfds:{name} has no split {split or 'train'!r}. Its splits are: {', '.join(splits)}."
        ) from None
    features = builder.info.features
    readers = {key: reader for key in features if (reader := _cell_reader(features[key]))}

    def rows() -> Iterator[Row]:
        for number, example in enumerate(tfds.as_numpy(dataset), 1):
            yield number, [reader(example[key]) for key, reader in readers.items()]

    table = Table(source, list(readers), rows(), "example")
    keys = list(builder.info.supervised_keys or ())
    if len(keys) == 2 and all(isinstance(key, str) and key in readers for key in keys):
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


def _cell_reader(feature: Any) -> Callable[[Any], Cell] | None:
    """How a feature's values become cells, or None for one that is not text, a label or a number."""
    from tensorflow_datasets import features

    is_sequence = isinstance(feature, features.Sequence)
    item = feature.feature if is_sequence else feature
    if isinstance(item, features.ClassLabel):
        names = [*item.names, ""]  # The label -1 marks an unlabelled example.
        return (lambda ids: tuple(names[i] for i in ids)) if is_sequence else names.__getitem__
    return to_cell if isinstance(item, features.Tensor) and item.shape == () else None
