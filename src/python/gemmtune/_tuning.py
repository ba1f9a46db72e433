"""Devices, workloads and tuning: the reports of the command line's `--json`, as dictionaries."""

import ctypes
import math
import os
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, cast

from . import _abi
from ._arguments import integer
from ._context import Effort, PathLike, c_text, context_with
from ._errors import Error
from ._flags import (
    Devices,
    Inputs,
    ProblemOptions,
    WorkloadOptions,
    c_flags,
    c_workload,
    checked,
    for_each_device,
    look_up_settings,
)
from ._library import call_for_json, check, library, take_json
from ._weights import PackedWeights, flags_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

ShapeArgument = int | str | Sequence[int]

_SHAPE = re.compile(r"\s*(-?\d+)\s*[xX\u00d7]\s*(-?\d+)\s*[xX\u00d7]\s*(-?\d+)\s*")


class TuneOptions(ProblemOptions, total=False):
    """The keywords for one shape: the problem flags of `gemmtune tune` and its settings, with the same defaults."""

    device: Devices | None
    db: PathLike | None
    base_db: PathLike | None
    effort: Effort | None
    budget_ms: int | None
    workspace_bytes: int | str | None
    cublaslt: bool | Literal["on", "off"] | None
    nvrtc: PathLike | None
    log: str | None


class RunOptions(TuneOptions, WorkloadOptions, total=False):
    """Every flag of `gemmtune tune`."""

    gpu: int | None
    force: bool
    shard: str | None
    total_budget_ms: int | None
    hang_timeout_s: int | None


_SETTINGS = TuneOptions.__annotations__.keys() - ProblemOptions.__annotations__.keys()


def _sizes(m: Any, n: Any, k: Any) -> list[int]:
    sizes = [m, n, k]
    if n is None and k is None:
        if isinstance(m, str):
            match = _SHAPE.fullmatch(m)
            sizes = [int(size) for size in match.groups()] if match else []
        else:
            sizes = list(m) if isinstance(m, Sequence) else []
    if len(sizes) != 3:
        raise ValueError(f'the shape is {m!r}, but must be three integers m, n, k or text such as "16x6144x4096"')
    return [integer(name, size, lowest=1) for name, size in zip("mnk", sizes, strict=True)]


def with_weights(m: Any, n: Any, k: Any, options: Mapping[str, Any]) -> tuple[Any, Any, Any, dict[str, Any]]:
    """The sizes and keywords that PackedWeights stand for, if they follow the activations or their number of rows."""
    if not isinstance(n, PackedWeights):
        return m, n, k, dict(options)
    if k is not None:
        raise TypeError("k is given, but PackedWeights have their own")
    flags = flags_of(n)
    # The caller may ask for masked groups instead.
    usual: dict[str, Any] = {"grouping": grouping} if (grouping := flags.pop("grouping")) else {}
    if stated := sorted(flags.keys() & options.keys()):
        raise TypeError(f"{stated[0]} is given, but PackedWeights have their own")
    flags = {name: value for name, value in flags.items() if value is not None}
    depth, columns = n.shape[-2:]
    if shape := tuple(getattr(m, "shape", ())):
        if shape[-1] != depth:
            raise ValueError(f"a has shape {shape} and b has shape {n.shape}, but a's columns must equal b's rows")
        usual["dtype"], m = m.dtype, math.prod(shape[:-1])
    return m, columns, depth, usual | dict(options) | flags


def _problem(m: int, n: int, k: int, options: Mapping[str, Any]) -> _abi.Problem:
    problem = _abi.Problem()
    check(library.gemmtune_problem_parse(f"{m}x{n}x{k}".encode(), c_flags(options), problem))
    return problem


def _settings(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: options.get(name) for name in _SETTINGS}


def _as_for_one_shape(sizes: list[int], options: dict[str, Any]) -> dict[str, Any]:
    """In a list of problems, as in BLAS, ldc also pads D. For one shape it pads only C, as in release 0.1."""
    if "ldc" not in options or "ldd" in options:
        return options
    m, n, k = sizes
    return options | {"ldd": _problem(m, n, k, {name: options[name] for name in options.keys() - {"ldc"}}).ldd}


def one_problem(m: Any, n: Any, k: Any, options: dict[str, Any]) -> _abi.Problem:
    """gemmtune_problem for a shape as `tune` takes it, and checked keywords."""
    sizes = _sizes(m, n, k)
    m, n, k = sizes
    return _problem(m, n, k, _as_for_one_shape(sizes, options))


def _report(function: Any, sizes: list[int], given: Mapping[str, Any]) -> dict[str, Any]:
    options = checked(given, TuneOptions)
    problem = one_problem(sizes, None, None, options)
    with context_with(**_settings(options)) as context:
        return call_for_json(function, context, problem)


def _run(inputs: Inputs, options: Mapping[str, Any]) -> dict[str, Any]:
    settings = _settings(options) | look_up_settings(options)
    limits = options.keys() & {"total_budget_ms", "hang_timeout_s"}
    run = _abi.TuneOptions(
        force=bool(options.get("force")),
        one_gpu="gpu" in options,
        shard=c_text("shard", options["shard"]) if "shard" in options else None,
        **{name: integer(name, options[name], lowest=1) for name in limits},
    )
    if run.shard == b"":
        raise ValueError("shard is empty, but must be I/N or be left out")
    problems, text = c_workload(inputs, options), ctypes.c_void_p()
    with context_with(**settings) as context:
        status = library.gemmtune_tune_workload(context, problems, run, text)
        report = take_json(text.value) if text.value else None
        try:
            check(status)
        except Error as error:
            error.report = report
            raise
    return report or {}


def _names_inputs(first: Any) -> bool:
    """Whether the only positional argument is a file or a list of inputs, and not one shape."""
    if isinstance(first, str):
        return not _SHAPE.fullmatch(first)
    texts = first if isinstance(first, Sequence) else [first]
    return any(isinstance(text, (str, os.PathLike)) for text in texts)


def tune(
    m: ShapeArgument | Inputs,
    n: int | PackedWeights | None = None,
    k: int | None = None,
    **options: "Unpack[RunOptions]",
) -> dict[str, Any]:
    """Finds and stores the fastest kernel for each problem, unless the database holds it already.

    >>> gemmtune.tune(16, 6144, 4096, dtype="bf16")["results"][0]["variant"]
    >>> gemmtune.tune("16x6144x4096", device="h100-sxm")  # needs no GPU, and stores a prediction
    >>> gemmtune.tune("config.json", tokens="1..8192", tp=2, db="cache")
    >>> gemmtune.tune(16, w.T, dtype="f16")  # for PackedWeights

    The input is a shape, any file that `gemmtune tune` reads, or a list of those. The keywords are that command's
    flags, with underscores for dashes. The default problem is row-major bf16 in layout "nt", as in `x @ w.T`. Other
    threads run meanwhile, and Ctrl-C stops it.

    One shape is timed in this process. A file or a list is timed in worker processes, which outlive a faulting kernel,
    and so is a shape with `force`, `gpu`, `shard`, `total_budget_ms` or `hang_timeout_s`. If some of the problems fail,
    the others are stored before `Error` is raised.

    Returns:
        {"results": [{"problem", "origin", "variant", "time_us", ...}], "compiled", "timed"}, and from worker processes
        the rest of what `gemmtune tune --json` prints. If `device` is a list, {"devices": [such a report for each]}.
    """
    m, n, k, given = with_weights(m, n, k, checked(options, RunOptions))
    if cards := for_each_device(given):
        return {"devices": [tune(m, n, k, **card) for card in cards]}
    for switch in ("force", "unfused", "experts", "weight_only"):
        if not given.get(switch):
            given.pop(switch, None)
    if n is None and k is None and _names_inputs(m):
        return _run(cast(Inputs, m), given)
    sizes = _sizes(m, n, k)
    if given.keys() <= TuneOptions.__annotations__.keys():
        return _report(library.gemmtune_tune, sizes, given)
    return _run("x".join(map(str, sizes)), _as_for_one_shape(sizes, given))


def workload(inputs: Inputs, **options: "Unpack[WorkloadOptions]") -> dict[str, Any]:
    """The problems that `tune` would take from these shapes and files, and the lines that it would skip. Needs no GPU.

    >>> gemmtune.workload("config.json", tokens=[1, 16, 128])["problems"]
    """
    return call_for_json(library.gemmtune_workload_json, c_workload(inputs, checked(options, WorkloadOptions)))


def frontier(
    m: ShapeArgument, n: int | None = None, k: int | None = None, **options: "Unpack[TuneOptions]"
) -> dict[str, Any]:
    """Tunes one shape in all four layouts. Each result also has "native", and "relative_time" to the native layout."""
    return _report(library.gemmtune_frontier, _sizes(m, n, k), options)


def probe(device: int | PathLike | None = None) -> dict[str, Any]:
    """The Device record of a GPU by its ordinal (0 by default), a registry card such as "h100-sxm", or a saved file."""
    if isinstance(device, (str, os.PathLike)):
        return call_for_json(library.gemmtune_device_json, c_text("device", device), 0)
    return call_for_json(library.gemmtune_device_json, None, integer("device", device or 0, highest=2**31 - 1))


def devices() -> list[dict[str, Any]]:
    """The Device records of the registry's cards. Needs no GPU."""
    return list(call_for_json(library.gemmtune_registry_json)["devices"])
