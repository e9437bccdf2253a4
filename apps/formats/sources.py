"""What users name as data, and the lines of their text files."""

import bz2
import glob
import gzip
import io
import lzma
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from recurra.apps.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

type Source = str | os.PathLike[str] | Sequence[Any] | pd.DataFrame

STDIN = "-"
ENCODING_ADVICE = "Name the file's encoding with --encoding, such as cp1252, utf-16 or gb18030."
MAX_LINE = 2**24  # characters
SAMPLE_ROWS = 1000  # how far readers look ahead to find a file's layout

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_NOTE = re.compile(r"(readme|licen[cs]e)\b|_", re.IGNORECASE)
_SYSTEM_ENTRY = re.compile(
    r"\..*|~\$.*|thumbs\.db|desktop\.ini|__macosx|__pycache__|@eadir|_temporary|_delta_log|_spark_metadata",
    re.IGNORECASE,
)
_TABLE_NAME = re.compile(r".*\.([ct]sv|jsonl|ndjson|parquet|xlsx)(\.\w+)?", re.IGNORECASE)
_SPLIT_NAME = re.compile(r"(?<![a-z])(train|dev|val|test)(?:ing|id|idation)?(?![a-z])")


def is_tfds(source: Source) -> bool:
    return isinstance(source, str) and source.startswith("tfds:")


def is_files(source: Source) -> bool:
    return isinstance(source, str | os.PathLike) and not is_tfds(source)


def describe(source: Source) -> str:
    """What to call a source in a message."""
    if isinstance(source, str | os.PathLike):
        return "standard input" if str(source) == STDIN else str(source)
    return f"the {type(source).__name__}"


def is_system_entry(name: str) -> bool:
    """Whether a file or folder is hidden, or one that programs leave beside data."""
    return bool(_SYSTEM_ENTRY.fullmatch(name))


def in_natural_order(paths: Iterable[Path]) -> list[Path]:
    """By name, with numbers by their size: part-2 comes before part-10."""

    def key(path: Path) -> list[Any]:
        parts = re.split("([0-9]+)", str(path))
        return [int(part) if index % 2 else part for index, part in enumerate(parts)]

    return sorted(sorted(paths), key=key)


def folder_entries(folder: Path) -> list[Path]:
    """A folder's data, without hidden files and notes. Refuses to mix training and test data."""

    def is_data(entry: Path) -> bool:
        is_note = _NOTE.match(entry.name) and not (entry.is_dir() or _TABLE_NAME.fullmatch(entry.name))
        return not (is_note or is_system_entry(entry.name))

    entries = in_natural_order(filter(is_data, folder.iterdir()))
    splits = {match[1]: entry for entry in entries if (match := _SPLIT_NAME.search(entry.name.lower()))}
    if "train" in splits and len(splits) > 1:
        names = ", ".join(entry.name for entry in splits.values())
        raise UserError(f"{folder} holds several splits ({names}). Name one, such as {splits['train']}.")
    return entries


def find_paths(source: Source) -> list[Path]:
    """The files of a path, a folder or a glob, in order."""
    if str(source) == STDIN:
        return [Path(STDIN)]
    path = Path(os.path.expanduser(str(source)))  # noqa: PTH111 (Path.expanduser raises on "~name")
    try:
        if path.is_dir():
            found = folder_entries(path)
        elif path.exists():
            return [path]
        else:
            found = in_natural_order(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
            if not found:
                raise UserError(f"{source}: no such file.")
    except OSError as error:
        raise UserError(f"Cannot read {source}: {error.strerror}.") from None
    files = [entry for entry in found if not entry.is_dir()]
    if not files:
        raise UserError(f"{source} holds no files.")
    return files


class File:
    """One file or pipe, opened when first read. Its opening lines can be seen without using them up."""

    def __init__(self, path: Path, encoding: str, advice: str = ENCODING_ADVICE) -> None:
        self.path = path
        self.name = describe(path)
        plain = path.with_suffix("") if path.suffix.lower() in _OPENERS else path
        self.suffix = plain.suffix.lower()
        self._seen: list[str] = []
        self._unseen = _read_lines(path, encoding, advice)

    def where(self, line: int) -> str:
        return f"{self.name}, line {line}"

    def peek(self, limit: int = SAMPLE_ROWS) -> Iterator[str]:
        """Up to `limit` opening lines, read only as they are asked for."""
        size = 0
        for index in range(limit):
            if index == len(self._seen):
                if size > MAX_LINE or not (line := next(self._unseen, "")):
                    return
                self._seen.append(line)
            size += len(self._seen[index])
            yield bare(self._seen[index])

    def first_line(self) -> str:
        """The first line that is not blank, stripped."""
        return next(filter(None, map(str.strip, self.peek())), "")

    def raw_lines(self) -> Iterator[str]:
        """Every line, with its byte-order mark and line end."""
        return chain(self._seen, self._unseen)

    def lines(self) -> Iterator[str]:
        return map(bare, self.raw_lines())


def bare(line: str) -> str:
    # Files joined with `cat` have byte-order marks on later lines too.
    return line.rstrip("\r\n").lstrip("\ufeff")


# A pipe cannot be opened twice, so one that was only peeked at waits here for its reader.
_peeked_pipes: dict[Path, File] = {}


def keep_for_next_reader(file: File) -> None:
    if not file.path.is_file():
        _peeked_pipes[file.path] = file


def open_files(source: Source, encoding: str) -> Iterator[File]:
    for path in find_paths(source):
        yield _peeked_pipes.pop(path) if path in _peeked_pipes else File(path, encoding)


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        if str(path) == STDIN:
            yield sys.stdin.buffer
        else:
            with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as stream:
                yield stream
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"Cannot read {describe(path)}: {reason}.") from None


def _read_lines(path: Path, encoding: str, advice: str) -> Iterator[str]:
    with open_bytes(path) as stream:
        try:
            text = io.TextIOWrapper(stream, encoding=encoding, newline="")
        except LookupError:
            raise UserError(f"Unknown --encoding {encoding!r}. Try utf-8, utf-16 or cp1252.") from None
        number = 1
        try:
            while line := text.readline(MAX_LINE):
                if len(line) == MAX_LINE:
                    raise UserError(f"{describe(path)}, line {number}: over {MAX_LINE:,} characters long.")
                yield line
                number += 1
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):  # Decoding runs a block ahead of the lines.
                before = error.object[: error.start].decode(encoding, "ignore")
                number += len(re.findall(r"\r\n?|\n", before))
            raise UserError(f"{describe(path)}, line {number}: not {encoding} text. {advice}") from None
        finally:
            if not stream.closed:
                text.detach()  # Otherwise it would close standard input.
