"""The library contexts of this process: their settings and their counts."""

import atexit
import ctypes
import os
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from . import _abi, _progress
from ._arguments import choice, integer
from ._library import call_for_pointer, check, library

Effort = Literal["quick", "normal", "exhaustive"]
OnMiss = Literal["tune", "predict", "require", "fallback", "background"]
PathLike = str | os.PathLike[str]

_COUNTS = [field[0] for field in _abi.Stats._fields_[1:]]

# None is ever destroyed: a captured graph may use a context's kernels and workspace until the process ends.
_contexts: dict[frozenset[tuple[str, Any]], int] = {}
_counts_of_ended: Counter[str] = Counter()
_lock = threading.Lock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
_settings: dict[str, Any] = {}
_current = 0


def c_text(argument: str, value: PathLike) -> bytes:
    """A name or a path as a C string."""
    if not isinstance(value, (str, os.PathLike)):
        raise TypeError(f"{argument} is {value!r}, but must be a string or a path")
    text = os.fsencode(value)
    if b"\0" in text:
        raise ValueError(f"{argument} is {value!r}, but must not contain a zero byte")
    return text


def _byte_count(argument: str, value: Any, lowest: int = 0) -> int:
    """An integer, or text such as "32MiB", which the library reads."""
    if isinstance(value, str):
        count = ctypes.c_int64()
        if library.gemmtune_bytes_parse(c_text(argument, value), count):
            raise ValueError(f"{argument} is {value!r}, but must be an integer, or a size such as 32MiB")
        value = count.value
    return integer(argument, value, lowest)


def _c_value(name: str, value: Any) -> Any:
    if name in ("on_miss", "effort"):
        return choice(name, value, _abi.ON_MISS if name == "on_miss" else _abi.EFFORT)
    if name == "cublaslt":
        return choice(name, {True: "on", False: "off"}.get(value, value), _abi.SWITCH)
    if name == "workspace_bytes":
        return _byte_count(name, value) or -1
    if name == "background_bytes":
        return _byte_count(name, value, lowest=1)
    if name == "budget_ms":
        return integer(name, value, lowest=1)
    if name == "ordinal":
        return integer(name, value, highest=2**31 - 1)
    return c_text(name, value)


def _create(settings: dict[str, Any]) -> int:
    fields = {name: _c_value(name, value) for name, value in settings.items() if name != "progress"}
    progress = settings.get("progress", _progress.show_bar_on_terminal)
    if not isinstance(progress, bool) and not callable(progress):
        raise TypeError(f"progress is {progress!r}, but must be True, False or a function of (stage, done, total)")
    observer = 0 if progress is False else _progress.register(_progress.show_bar if progress is True else progress)
    options = _abi.Options(progress=_progress.callback, progress_data=observer, **fields)
    return call_for_pointer(library.gemmtune_context_create, options)


def _given(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _context_for(settings: dict[str, Any]) -> int:
    environment = [(name, value) for name, value in os.environ.items() if name.startswith(("GEMMTUNE_", "XDG_CACHE_"))]
    key = frozenset([*settings.items(), *environment])
    with _lock:
        if key not in _contexts:
            _contexts[key] = _create(settings)
        return _contexts[key]


def context() -> int:
    """The context with the configured settings."""
    global _current
    if not _current:
        _current = _context_for(_settings)
    return _current


@contextmanager
def context_with(**overrides: Any) -> Iterator[int]:
    """A context for tuning, with the configured settings but for those of `overrides` that are not None."""
    if not _given(overrides):
        yield context()
        # As at the end of a context, a failure to fold the journal loses nothing.
        library.gemmtune_context_flush(context())
        return
    handle = _create(_settings | _given(overrides))
    try:
        yield handle
    finally:
        with _lock:
            _counts_of_ended.update(_counts(handle))
        library.gemmtune_context_destroy(handle)


def configure(
    *,
    db: PathLike | None = None,
    on_miss: OnMiss | None = None,
    effort: Effort | None = None,
    budget_ms: int | None = None,
    workspace_bytes: int | str | None = None,
    cublaslt: bool | None = None,
    nvrtc: PathLike | None = None,
    record: PathLike | None = None,
    log: str | None = None,
    ordinal: int | None = None,
    progress: bool | _progress.Progress | None = None,
    base_db: PathLike | None = None,
    background_bytes: int | str | None = None,
) -> None:
    """Replaces the settings of later calls. One left out comes from its GEMMTUNE_ variable, or is the default.

    Args:
        db: The database folder.
        on_miss: What a call does when no record serves its problem.
        effort: How many candidates tuning tries.
        budget_ms: The time for tuning one problem.
        workspace_bytes: The most GPU memory that one call may need besides its operands, such as 0 or "32MiB".
        cublaslt: Whether cuBLASLt may be a candidate.
        nvrtc: The path of libnvrtc, or "none" to forbid compiling.
        record: A file to which the problems of this process are appended, for `gemmtune tune FILE`.
        log: The level of messages on stderr: "off", "error", "warn", "info", "debug" or "trace".
        ordinal: The GPU for host arrays and for `tune`, when no CUDA context is current.
        progress: Whether tuning draws a bar on stderr (by default, only on a terminal), or a function to call with
            (stage, done, total). An exception from it stops the tuning and reaches the caller.
        base_db: A database folder that is read under `db`, and never written.
        background_bytes: The most GPU memory that a background search may take for its operands.
    """
    settings = _given(locals())
    for name in settings.keys() & {"db", "base_db", "record"}:
        # The same relative path is another file after a change of directory.
        if path := c_text(name, settings[name]):
            settings[name] = str(Path(os.fsdecode(path)).absolute())
    global _current, _settings
    _current, _settings = _context_for(settings), settings


def _counts(handle: int) -> dict[str, int]:
    counts = _abi.Stats()
    check(library.gemmtune_context_stats(handle, counts))
    return {name: getattr(counts, name) for name in _COUNTS}


def stats() -> dict[str, int]:
    """Counts since the process began: `compiled`, `timed`, `hits`, `launches` and the rest of gemmtune_stats."""
    each = [_counts_of_ended, *map(_counts, list(_contexts.values()))]
    return {name: sum(counts[name] for counts in each) for name in _COUNTS}


@contextmanager
def on_gpu(ordinal: int) -> Iterator[None]:
    """Makes a GPU current, so that memory, plans and the default streams are that GPU's."""
    handle = context()
    check(library.gemmtune_gpu_push(handle, ordinal))
    try:
        yield
    finally:
        library.gemmtune_gpu_pop(handle)


@atexit.register
def _flush() -> None:
    # A failure loses nothing: the records stay in the database's journal.
    for handle in list(_contexts.values()):
        library.gemmtune_context_flush(handle)
