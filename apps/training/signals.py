"""Ctrl-C and SIGTERM, held back while stopping would leave the training state half updated."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType


class Signals:
    """Ctrl-C raises `KeyboardInterrupt`, and SIGTERM `SystemExit`, so that clean-up runs for both."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._held = False

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        in_main_thread = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
        earlier = {number: signal.signal(number, self._receive) for number in numbers}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    @contextlib.contextmanager
    def held(self, hold: bool = True) -> Iterator[None]:
        """While held, a signal only sets `received`. Otherwise it raises, as does one that was waiting."""
        earlier = self._held
        self._held = hold
        try:
            if self.received and not hold:
                raise self.exception()
            yield
        finally:
            self._held = earlier

    def exception(self) -> BaseException:
        return KeyboardInterrupt() if self.received == signal.SIGINT else SystemExit(128 + signal.SIGTERM)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        self.received = number
        if not self._held:
            raise self.exception()
