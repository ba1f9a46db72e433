"""Shows how far tuning has come, and carries exceptions such as KeyboardInterrupt out of the library."""

import operator
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from ._abi import ProgressCallback

Progress = Callable[[str, int, int], object]

_BAR_WIDTH = 24
_observers: list[Progress | None] = [None]


def show_bar(stage: str, done: int, total: int) -> None:
    """Draws a bar on stderr, and wipes it when the stage is over."""
    filled = _BAR_WIDTH * done // max(total, 1)
    line = f"gemmtune: {stage} [{'#' * filled:<{_BAR_WIDTH}}] {done}/{total}" if done < total else ""
    print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)


def show_bar_on_terminal(stage: str, done: int, total: int) -> None:
    """The default observer."""
    if sys.stderr is not None and sys.stderr.isatty():
        show_bar(stage, done, total)


def register(observer: Progress) -> int:
    """The `progress_data` under which `callback` reports to `observer`."""
    if observer not in _observers:
        _observers.append(observer)
    return _observers.index(observer)


def _report(index: int | None, stage: bytes, done: int, total: int) -> bool:
    try:
        observer = _observers[index or 0]
        if observer is not None and _relay.error is None:
            observer(stage.decode(), done, total)
    except BaseException as error:
        _relay.error = error
    return _relay.error is not None


class _Relay(threading.local):
    """Calls `_report`, after running the handlers of any signals that arrived while the library was busy.

    Python runs those handlers on entering a function, before its `try` begins, and ctypes would print and drop what
    they raise. A generator, though, resumes inside its `try`. So looking up `__call__` resumes one, through built-in
    callables alone, and the generator yields the function to call.
    """

    __call__: ClassVar[Any] = property(next)
    __next__: ClassVar[Any] = property(operator.attrgetter("_resume"))

    def __init__(self) -> None:
        self.error: BaseException | None = None
        self._resume = self._catch_signals().__next__
        self._resume()

    def _catch_signals(self) -> Iterator[Callable[..., bool]]:
        while True:
            try:
                while True:
                    yield _report
            except GeneratorExit:
                return
            except BaseException as error:
                self.error = error


_relay = _Relay()
callback = ProgressCallback(_relay)


def raise_interruption() -> None:
    """Raises the exception, if any, that made this thread's latest call stop tuning."""
    error, _relay.error = _relay.error, None
    if error is not None:
        raise error
