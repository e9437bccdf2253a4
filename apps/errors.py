"""The one error that users see as a plain message, and a way to keep libraries' chatter from them."""

import contextlib
import logging
from collections.abc import Iterator


class UserError(ValueError):
    """A problem with the user's files or options. The command line prints it with no traceback."""


@contextlib.contextmanager
def only_errors_from(library: str) -> Iterator[None]:
    log = logging.getLogger(library)
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
