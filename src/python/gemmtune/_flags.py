"""Keywords that stand for the command line's flags. Their values go to the library as text, and it parses them."""

import ctypes
import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypedDict

from . import _abi
from ._arguments import integer
from ._context import PathLike, c_text
from ._library import call_for_json, library
from ._matmul import Activation, Gate, GateOrder
from ._types import name_of

Scale = Literal["none", "tensor", "vector", "block_1x128", "block_128x128", "block_1x16", "block_1x32"]
Inputs = PathLike | Sequence[PathLike]
Devices = PathLike | Sequence[PathLike]


class ProblemOptions(TypedDict, total=False):
    """The flags that state a problem, for type checkers. The library says which exist. A type may also be a dtype."""

    dtype: Any
    b_dtype: Any
    c_dtype: Any
    out_dtype: Any
    bias_dtype: Any
    compute: Any
    fast_accumulation: bool
    layout: Literal["nn", "nt", "tn", "tt"]
    order: Literal["row", "col"]
    batch: int
    beta: float
    bias: Literal["none", "per_row", "per_column"] | bool | None
    activation: Activation | None
    gate: Gate | None
    gate_order: GateOrder | None
    grouping: Literal["none", "m", "masked", "k"] | None
    groups: int
    gather: bool
    pointer_batch: bool
    device_scalars: bool
    group_size: int
    group_scale_dtype: Any
    zero_points: bool
    act_order: bool
    k_padding: int
    scale_a: Scale | None
    scale_b: Scale | None
    scale_d: Scale | None
    lda: int
    ldb: int
    ldc: int
    ldd: int
    align_a: int
    align_b: int
    align_c: int
    align_d: int


class WorkloadOptions(ProblemOptions, total=False):
    """Also those that say how to read a model's configuration."""

    tokens: str | int | Iterable[int] | None
    tp: int | None
    unfused: bool | None
    experts: bool | None
    ep: int | None
    weight_only: bool | None


class LookUpOptions(TypedDict, total=False):
    """The settings that decide which record a problem finds."""

    device: Devices | None
    gpu: int | None
    db: PathLike | None
    base_db: PathLike | None
    workspace_bytes: int | str | None
    cublaslt: bool | Literal["on", "off"] | None
    log: str | None


def look_up_settings(options: Mapping[str, Any]) -> dict[str, Any]:
    """The LookUpOptions among `options`, under the names that a context has for them."""
    if "gpu" in options and "device" in options:
        raise ValueError("gpu and device are both given, but device uses no GPU")
    return {"ordinal" if name == "gpu" else name: options.get(name) for name in LookUpOptions.__annotations__}


def for_each_device(options: Mapping[str, Any]) -> list[dict[str, Any]]:
    """If `device` is a list, the options for each of its cards, which share a total budget. Otherwise nothing."""
    cards = options.get("device")
    if not isinstance(cards, (list, tuple)):
        return []
    if not cards:
        raise ValueError("device is empty, but must name a card or be left out")
    # A misspelt card is refused before any work is done for the others.
    for card in cards:
        call_for_json(library.gemmtune_device_json, c_text("device", card), 0)
    shared = dict(options)
    if "total_budget_ms" in shared:
        shared["total_budget_ms"] = -(-integer("total_budget_ms", shared["total_budget_ms"], lowest=1) // len(cards))
    if isinstance(shared.get("tokens"), Iterator):
        shared["tokens"] = list(shared["tokens"])
    return [shared | {"device": card} for card in cards]


@functools.cache
def _problem_flags() -> tuple[str, ...]:
    return tuple(call_for_json(library.gemmtune_problem_flags_json)["flags"])


def checked(given: Mapping[str, Any], keywords: type) -> dict[str, Any]:
    """Those of `given` that are not None. Raises TypeError for one that is no problem's flag and not in `keywords`."""
    known = dict.fromkeys([*_problem_flags(), *keywords.__annotations__])
    if unknown := sorted(given.keys() - known.keys()):
        raise TypeError(f"{unknown[0]} is not a keyword; they are {', '.join(known)}")
    return {name: value for name, value in given.items() if value is not None}


def c_list(argument: str, texts: Iterable[PathLike]) -> Any:
    """Names or paths as a C list that ends with NULL."""
    encoded = [c_text(argument, text) for text in texts]
    return (ctypes.c_char_p * (len(encoded) + 1))(*encoded)


def c_flags(options: Mapping[str, Any]) -> Any:
    """The problem's part of `options`, as the library's list of NAME=VALUE."""
    names = [name for name in options if name in _problem_flags()]
    return c_list("a keyword", (f"{name}={_text(options[name])}" for name in names))


def _text(value: Any) -> str:
    # name_of remembers its answers, and so would confuse 1, 1.0 and True.
    return str(value) if isinstance(value, (str, int, float)) else name_of(value)


def _tokens(tokens: Any) -> str:
    if isinstance(tokens, str):
        text = tokens
    elif isinstance(tokens, range) and tokens.step == 1 and tokens:
        text = f"{tokens[0]}..{tokens[-1]}"
    else:
        counts = tokens if isinstance(tokens, Iterable) else [tokens]
        text = ",".join(str(integer("tokens", count, lowest=1)) for count in counts)
    if not text:
        raise ValueError("tokens is empty, but must have a count or be left out")
    return text


def c_workload(inputs: Inputs, options: Mapping[str, Any]) -> _abi.Workload:
    """gemmtune_workload for one shape or file, or a list of them."""
    several = isinstance(inputs, Iterable) and not isinstance(inputs, (str, bytes, os.PathLike))
    listed: Any = inputs if several else [inputs]
    # A path object is a file even if its name looks like a shape.
    texts = [os.path.join(os.curdir, each) if isinstance(each, os.PathLike) else each for each in listed]
    return _abi.Workload(
        inputs=c_list("an input", texts),
        flags=c_flags(options),
        tokens=c_text("tokens", _tokens(options["tokens"])) if "tokens" in options else None,
        tensor_parallel=integer("tp", options["tp"], lowest=1) if "tp" in options else 0,
        unfused=bool(options.get("unfused")),
        experts=bool(options.get("experts")),
        expert_parallel=integer("ep", options["ep"], lowest=1) if "ep" in options else 0,
        weight_only=bool(options.get("weight_only")),
    )
