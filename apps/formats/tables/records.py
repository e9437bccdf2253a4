"""Tables whose rows name their own fields: JSON, Parquet and Python data."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

import orjson

from recurra.apps.errors import UserError
from recurra.apps.formats.sources import SAMPLE_ROWS, File, describe, open_bytes
from recurra.apps.formats.tables.table import Table, to_cell


def from_json(file: File, look_ahead: int) -> Table:
    def parse(text: str, first_line: int) -> Any:
        try:
            return orjson.loads(text)
        except orjson.JSONDecodeError as error:
            where = file.where(first_line + error.lineno - 1)
            raise UserError(f"{where}: not valid JSON ({error.msg}).") from None

    first = file.first_line()
    if first in ("[", "{") or first[1:].lstrip().startswith(("{", "[")) and first.startswith("["):
        document = parse("\n".join(file.lines()), 1)
        if not isinstance(document, list):
            raise UserError(f"{file.name}: expected one JSON object a line, or one array of objects.")
        return from_records(file.name, enumerate(document, 1), "item")
    records = ((number, parse(line, number)) for number, line in enumerate(file.lines(), 1) if line.strip())
    return from_records(file.name, records, "line", look_ahead)


def parquet_records(file: File) -> Iterator[dict[str, Any]]:
    import pyarrow
    import pyarrow.parquet

    with open_bytes(file.path) as stream:
        try:
            for batch in pyarrow.parquet.ParquetFile(stream).iter_batches(batch_size=4096):
                yield from batch.to_pylist()
        except pyarrow.ArrowException as error:
            raise UserError(f"Cannot read {file.name} as Parquet: {error}") from None


def from_python(source: Any) -> Table:
    if hasattr(source, "to_frame"):  # a pandas Series
        source = source.to_frame(source.name or "1")
    if hasattr(source, "itertuples"):
        import pandas as pd

        frame = (
            source if source.index.name is None and source.index.dtype.kind == "i" else source.reset_index()
        )
        # A gap turns a column of whole numbers into floats, and the label 1 into "1.0".
        values = frame.convert_dtypes().itertuples(index=False, name=None)
        rows = ([to_cell(None if value is pd.NA else value) for value in row] for row in values)
        return Table(describe(source), [str(name) for name in frame.columns], enumerate(rows, 1))
    if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        raise UserError(f"Expected a path, a list or a DataFrame as data, received {type(source).__name__}.")
    items = source.tolist() if hasattr(source, "tolist") else source
    return from_records(describe(source), enumerate(items, 1), "item")


def from_records(
    name: str, records: Iterator[tuple[int, Any]], unit: str = "row", look_ahead: int = SAMPLE_ROWS
) -> Table:
    flat = ((number, _fields(record)) for number, record in records)
    head = list(islice(flat, look_ahead))
    keys = list(dict.fromkeys(key for _, fields in head for key in fields))
    rows = ((number, [to_cell(fields.get(key)) for key in keys]) for number, fields in chain(head, flat))
    return Table(name, [str(key) for key in keys], rows, unit, look_ahead)


def _fields(record: Any) -> Mapping[Any, Any]:
    """A record's values by name or number. Those of a nested object are named `outer.inner`."""
    if not isinstance(record, dict):
        if hasattr(record, "_asdict"):
            return record._asdict()
        return dict(enumerate(record if isinstance(record, list | tuple) else [record], 1))
    if dict not in map(type, record.values()):
        return record
    fields = {}
    for key, value in record.items():
        fields.update(
            {f"{key}.{k}": v for k, v in value.items()} if isinstance(value, dict) else {key: value}
        )
    return fields
