"""Devices, and tuning by shape: the reports of the command line's `--json`, as dictionaries."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from . import _abi
from ._arguments import choice, integer, real
from ._context import Effort, PathLike, c_text, context_with
from ._library import call_for_json, library
from ._matmul import Activation
from ._types import compute_number, name_of, type_named

if TYPE_CHECKING:
    from typing_extensions import Unpack

Scale = Literal["none", "tensor", "vector", "block_1x128", "block_128x128", "block_1x16"]
ShapeArgument = int | str | Sequence[int]


class TuneOptions(TypedDict, total=False):
    """The keywords of `tune` and `frontier`. They are the flags of `gemmtune tune`, with the same defaults."""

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
    bias: Literal["none", "per_row", "per_column"] | None
    activation: Activation | None
    scale_a: Scale | None
    scale_b: Scale | None
    scale_d: Scale | None
    lda: int
    ldb: int
    ldc: int
    ldd: int
    device: str | None
    db: PathLike | None
    effort: Effort | None
    budget_ms: int | None


_CONTEXT_OPTIONS = "device", "db", "effort", "budget_ms"
_TYPE_FIELDS = {"b_dtype": "type_b", "c_dtype": "type_c", "out_dtype": "type_d", "bias_dtype": "type_bias"}
_CHOICES = {"bias": _abi.BIAS, "activation": _abi.ACTIVATION} | {f"scale_{name}": _abi.SCALE for name in "abd"}


def _sizes(m: Any, n: Any, k: Any) -> list[int]:
    sizes = [m, n, k]
    if n is None and k is None:
        if isinstance(m, str):
            match = re.fullmatch(r"\s*(-?\d+)\s*[xX\u00d7]\s*(-?\d+)\s*[xX\u00d7]\s*(-?\d+)\s*", m)
            sizes = [int(size) for size in match.groups()] if match else []
        else:
            sizes = list(m) if isinstance(m, Sequence) else []
    if len(sizes) != 3:
        raise ValueError(f'the shape is {m!r}, but must be three integers m, n, k or text such as "16x6144x4096"')
    return [integer(name, size, lowest=1) for name, size in zip("mnk", sizes, strict=True)]


def _type_number(argument: str, dtype: Any) -> int:
    return _abi.TYPE_NVFP4 if name_of(dtype) == "nvfp4" else type_named(argument, dtype).number


def _problem(m: int, n: int, k: int, options: dict[str, Any]) -> _abi.Problem:
    layout = options.get("layout", "nt")
    problem = _abi.Problem(
        m=m,
        n=n,
        k=k,
        order=choice("order", options.get("order", "row"), _abi.ORDER),
        layout=choice("layout", layout, _abi.LAYOUT),
        type_a=_type_number("dtype", options.get("dtype", "bf16")),
        compute=compute_number(options.get("compute")),
        fast_accumulation=bool(options.get("fast_accumulation")),
        alpha=1,
        beta=real("beta", options.get("beta", 0)),
        batch=integer("batch", options.get("batch", 1), lowest=1),
        **{field: _type_number(name, options[name]) for name, field in _TYPE_FIELDS.items() if name in options},
        **{name: choice(name, options.get(name), numbers) for name, numbers in _CHOICES.items()},
    )
    # The matrices of a batch follow one another with no gap.
    for name, letter, extent in zip("abdc", layout.lower() + "nn", ((m, k), (k, n), (m, n), (m, n)), strict=True):
        lines, length = extent if (letter == "n") == (problem.order == _abi.ORDER["row"]) else extent[::-1]
        ld = integer(f"ld{name}", options.get(f"ld{name}", problem.ldd if name == "c" else length), lowest=1)
        setattr(problem, f"ld{name}", ld)
        setattr(problem, f"stride_{name}", min(lines * ld, 2**63 - 1) if problem.batch > 1 else 0)
    return problem


def _report(function: Any, sizes: list[int], given: dict[str, Any]) -> dict[str, Any]:
    if unknown := sorted(given.keys() - TuneOptions.__annotations__.keys()):
        raise TypeError(f"{unknown[0]} is not a keyword; they are {', '.join(TuneOptions.__annotations__)}")
    options = {name: value for name, value in given.items() if value is not None}
    m, n, k = sizes
    problem = _problem(m, n, k, options)
    with context_with(**{name: options.get(name) for name in _CONTEXT_OPTIONS}) as context:
        return call_for_json(function, context, problem)


def tune(
    m: ShapeArgument, n: int | None = None, k: int | None = None, **options: "Unpack[TuneOptions]"
) -> dict[str, Any]:
    """Finds and stores the fastest kernel for a problem, unless the database holds it already.

    >>> gemmtune.tune(16, 6144, 4096, dtype="bf16")["results"][0]["variant"]
    >>> gemmtune.tune("16x6144x4096", device="h100-sxm")  # needs no GPU, and stores a prediction

    Other threads run meanwhile, and Ctrl-C stops it. The default problem is row-major bf16 in layout "nt", as in
    `x @ w.T`. The keywords are the flags of `gemmtune tune`: dtype, b_dtype, c_dtype, out_dtype, bias_dtype, compute,
    fast_accumulation, layout, order, batch, beta, bias, activation, scale_a, scale_b, scale_d, lda, ldb, ldc, ldd,
    device, db, effort and budget_ms.

    Returns:
        {"results": [{"problem", "origin", "variant", "time_us", ...}], "compiled", "timed"}
    """
    return _report(library.gemmtune_tune, _sizes(m, n, k), dict(options))


def frontier(
    m: ShapeArgument, n: int | None = None, k: int | None = None, **options: "Unpack[TuneOptions]"
) -> dict[str, Any]:
    """`tune` in all four layouts. Each result also has "native", and "relative_time" to the native layout."""
    return _report(library.gemmtune_frontier, _sizes(m, n, k), dict(options))


def probe(device: int | str | None = None) -> dict[str, Any]:
    """The Device record of a GPU by its ordinal (0 by default), or of a registry card such as "h100-sxm"."""
    if isinstance(device, str):
        return call_for_json(library.gemmtune_device_json, c_text("device", device), 0)
    return call_for_json(library.gemmtune_device_json, None, integer("device", device or 0, highest=2**31 - 1))


def devices() -> list[dict[str, Any]]:
    """The Device records of the registry's cards. Needs no GPU."""
    return list(call_for_json(library.gemmtune_registry_json)["devices"])
