"""Deferring Ctrl-C and SIGTERM while a finished evaluation is being recorded."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType


class DeferredInterrupts:
    """A context manager that delays SIGINT and SIGTERM until the end of its block.

    It takes effect only inside `handlers_installed()`, and only on the main thread.
    """

    def __init__(self) -> None:
        self._original_handlers: dict[int, Callable[[int, FrameType | None], object]] = {}
        self._deferred_signals: list[int] | None = None  # None outside the block.

    @contextlib.contextmanager
    def handlers_installed(self) -> Iterator[None]:
        """Route SIGINT and SIGTERM through this object, and restore their handlers afterwards."""
        try:
            if threading.current_thread() is threading.main_thread():
                for signum in (signal.SIGINT, signal.SIGTERM):
                    handler = signal.getsignal(signum)
                    if callable(handler):
                        self._original_handlers[signum] = handler
                        signal.signal(signum, self._handle_or_defer)
            yield
        finally:
            for number, original in self._original_handlers.items():
                if signal.getsignal(number) == self._handle_or_defer:
                    signal.signal(number, original)

    def __enter__(self) -> None:
        self._deferred_signals = []

    def __exit__(self, *_: object) -> None:
        """Stop deferring, and deliver the first signal that arrived inside the block."""
        signals, self._deferred_signals = self._deferred_signals, None
        if signals:
            self._handle_or_defer(signals[0], frame=None)

    def _handle_or_defer(self, signum: int, frame: FrameType | None) -> None:
        if self._deferred_signals is None:  # Outside a `with` block, handle the signal at once.
            self._original_handlers[signum](signum, frame)
        else:
            self._deferred_signals.append(signum)
