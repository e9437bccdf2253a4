"""Writing files so that a crash or a full disk leaves the earlier ones whole."""

import contextlib
import errno
import os
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from recurra.apps.errors import UserError

NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write to, which takes the place of `path` once it is complete and on the disk."""
    partial = path.with_name("partial-" + path.name)
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def explaining_full_disk(place: str | Path) -> Iterator[None]:
    """Turns a lack of room into a `UserError`. TensorFlow and HDF5 report it only in their message."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        for reason in NO_ROOM:
            if reason in str(error):
                raise UserError(
                    f"Cannot write to {place}: {reason}. Free some space and try again."
                ) from None
        raise


@contextlib.contextmanager
def explaining_damaged_data(path: Path) -> Iterator[None]:
    """Around the reading of what a run kept for `--from`."""
    try:
        yield
    except UserError:
        raise
    except OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile, zlib.error:
        raise UserError(f"{path} is damaged. Remove it, and give the earlier data with the new.") from None
