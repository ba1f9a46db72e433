"""Loads libgemmtune.so, and turns what its functions return into Python values."""

import ctypes
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import _abi
from ._errors import error_for
from ._progress import raise_interruption


def _find() -> Path:
    if chosen := os.environ.get("GEMMTUNE_LIBRARY"):
        return Path(chosen).resolve()
    package = Path(__file__).resolve().parent
    in_wheel = package / "lib/libgemmtune.so"
    in_checkout = package.parent.parent.parent / "build/lib/libgemmtune.so"
    return in_checkout if not in_wheel.exists() and in_checkout.exists() else in_wheel


def _load(path: Path) -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(str(path))
    except OSError as error:
        raise ImportError(
            f"{error}. Install gemmtune with pip, run tools/quickstart in a checkout, "
            "or set GEMMTUNE_LIBRARY to the path of libgemmtune.so"
        ) from error
    with_status = {name: (ctypes.c_int32, arguments) for name, arguments in _abi.PROTOTYPES.items()}
    for name, (result, arguments) in {**with_status, **_abi.OTHER_PROTOTYPES}.items():
        function = getattr(loaded, f"gemmtune_{name}")
        function.restype, function.argtypes = result, arguments
    return loaded


_path = _find()
# A CDLL releases the GIL for the length of each call.
library = _load(_path)


def library_path() -> Path:
    """The libgemmtune.so that the package loaded."""
    return _path


def version() -> str:
    """The library's version, such as "0.2.0"."""
    return str(library.gemmtune_version().decode())


def check(status: int) -> None:
    """Raises what a nonzero status stands for."""
    if status:
        message = library.gemmtune_last_error().decode(errors="replace")
        raise_interruption()
        raise error_for(library.gemmtune_status_name(status).decode(), message)


def call_for_pointer(function: Callable[..., int], *arguments: Any) -> int:
    """Calls a function whose last argument receives a pointer or a handle."""
    pointer = ctypes.c_void_p()
    check(function(*arguments, pointer))
    return pointer.value or 0


def call_for_int(function: Callable[..., int], *arguments: Any) -> int:
    """Calls a function whose last argument receives an int32_t."""
    number = ctypes.c_int32()
    check(function(*arguments, number))
    return number.value


def call_for_json(function: Callable[..., int], *arguments: Any) -> dict[str, Any]:
    """Calls a function whose last argument receives a JSON object."""
    return take_json(call_for_pointer(function, *arguments))


def take_json(text: int) -> dict[str, Any]:
    """Parses and frees text that the library has returned."""
    try:
        return dict(json.loads(ctypes.string_at(text)))
    finally:
        library.gemmtune_string_free(text)
