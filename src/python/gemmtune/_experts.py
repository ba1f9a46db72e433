"""`gemmtune.experts`: a whole routed layer of a mixture-of-experts."""

import ctypes
import functools
from typing import Any, NamedTuple

from . import _abi
from ._arguments import choice, integer
from ._call import check_or_decline
from ._context import context
from ._describe import output_geometry, with_dense_weights
from ._geometry import Geometry, Shape, dense_strides
from ._library import check, library
from ._matmul import Gate, GateOrder, is_being_compiled, untraced
from ._matrices import StrideError, stack_of, storage
from ._named_call import Named, Work, run
from ._types import I64, TYPES, compute_number
from ._weights import PackedWeights, packed_experts
from ._weights_info import WeightsInfo

ARRAYS = "x", "up", "down", "topk_ids", "topk_weights", "up_bias", "down_bias"


class LayerOptions(NamedTuple):
    """The arguments of `experts` other than arrays and the stream, as the fields of gemmtune_experts_layer."""

    gate: int
    gate_order: int
    compute: int
    expected_rows: int
    packed_up: WeightsInfo | None = None
    packed_down: WeightsInfo | None = None


def layer_options(gate: Any, gate_order: Any, compute: Any, expected_rows: int | None) -> LayerOptions:
    """Checks those arguments."""
    gates = {name: number for name, number in _abi.GATE.items() if number}
    return LayerOptions(
        choice("gate", str(gate), gates),
        choice("gate_order", gate_order, _abi.GATE_ORDER),
        compute_number(compute),
        0 if expected_rows is None else integer("expected_rows", expected_rows, lowest=1),
    )


def check_layer_shapes(shapes: dict[str, Shape]) -> None:
    """Checks the shapes of the ARRAYS that are given against one another. Sizes may be symbolic."""
    for name, axes in (("x", ("T", "H")), ("down", ("E", "H", "I")), ("topk_ids", ("T", "topk"))):
        if len(shapes[name]) != len(axes):
            raise ValueError(f"{name} has shape {shapes[name]}, but must be ({', '.join(axes)})")
    (tokens, hidden), (count, _, width), topk = shapes["x"], shapes["down"], shapes["topk_ids"][1]
    wanted = {
        "down": ((count, hidden, width), "E, H, I"),
        "up": ((count, 2 * width, hidden), "E, 2I, H"),
        "topk_ids": ((tokens, topk), "T, topk"),
        "topk_weights": ((tokens, topk), "T, topk"),
        "up_bias": ((count, 2 * width), "E, 2I"),
        "down_bias": ((count, hidden), "E, H"),
    }
    for name, (shape, letters) in wanted.items():
        if name in shapes and shapes[name] != shape:
            raise ValueError(f"{name} has shape {shapes[name]}, but must be ({letters}), which is {shape}")


def _check_types(given: dict[str, Geometry]) -> None:
    for name, like in (("up", "x"), ("down", "x"), ("out", "x"), ("down_bias", "up_bias")):
        if name in given and like in given and given[name].type is not given[like].type:
            own, other = given[name].type.array_name, given[like].type.array_name
            raise TypeError(f"{name} has dtype {own}, but must have that of {like}, which is {other}")
    if given["topk_ids"].type not in (TYPES["i32"], I64):
        raise TypeError(f"topk_ids has dtype {given['topk_ids'].type.array_name}, but must be int32 or int64")


def _stride_fields(given: dict[str, Geometry]) -> dict[str, int]:
    fields = {}
    for name, field in (("x", "ldx"), ("out", "ldy")):
        column_major, fields[field] = storage(name, given[name], stack_of(name, given[name], (), False), False)
        if column_major:
            raise StrideError(f"{name} has {given[name]}, but its rows must be contiguous")
    for name in ("up", "down"):
        geometry = given[name]
        stack = stack_of(name, geometry, geometry.shape[:1], False)
        fields[f"transposed_{name}"], fields[f"ld_{name}"] = storage(name, geometry, stack, False)
        fields[f"stride_{name}"] = stack.batch_strides[0]
        if geometry.shape[0] > 1 and stack.batch_strides[0] <= 0 and 0 not in geometry.shape:
            raise StrideError(f"{name} has {geometry}, but its experts must follow one another")
    for name in given.keys() & {"topk_ids", "topk_weights", "up_bias", "down_bias"}:
        geometry = given[name]
        if 0 not in geometry.shape and not geometry.is_like(geometry._replace(strides=dense_strides(geometry.shape))):
            raise StrideError(f"{name} has {geometry}, but must be contiguous")
    return fields


def describe_layer(named: Named, options: LayerOptions) -> tuple[_abi.ExpertsLayer, Geometry]:
    """The library's layer for these arrays, and its result. Needs no GPU."""
    given, fields = dict(named), options._asdict()
    packed = {name: info for name in ("up", "down") if (info := fields.pop(f"packed_{name}"))}
    for name, info in packed.items():
        given = with_dense_weights(given, name, info)
    check_layer_shapes({name: geometry.shape for name, geometry in given.items()})
    _check_types(given)
    x, ids = given["x"], given["topk_ids"]
    given["out"] = output_geometry(given | {"a": x, "b": given["up"]}, x.shape, x.type)
    bias = given.get("up_bias") or given.get("down_bias")
    fields |= _stride_fields(given)
    for name, info in packed.items():
        fields |= {f"packed_{name}": info.pointer(), f"transposed_{name}": 0, f"ld_{name}": 0, f"stride_{name}": 0}
    layer = _abi.ExpertsLayer(
        tokens=x.shape[0],
        hidden=x.shape[1],
        intermediate=given["down"].shape[2],
        experts=integer("the number of experts", given["up"].shape[0], 1, 2**31 - 1),
        topk=integer("topk", ids.shape[1], 1, 2**31 - 1),
        type=x.type.number,
        up_bias="up_bias" in given,
        down_bias="down_bias" in given,
        type_bias=bias.type.number if bias else 0,
        type_topk_weights=given["topk_weights"].type.number,
        id_bytes=ids.type.bytes,
        **fields,
    )
    return layer, given["out"]


@functools.lru_cache(maxsize=1024)
def _work(options: LayerOptions, may_decline: bool, named: Named) -> Work:
    layer, out = describe_layer(named, options)
    size = ctypes.c_int64()
    check(library.gemmtune_experts_scratch_bytes(layer, size))

    def enqueue(pointers: dict[str, int], stream: int) -> None:
        inputs = {name: pointers.get(name) for name in ARRAYS}
        operands = _abi.ExpertsOperands(y=pointers["out"], scratch=pointers["scratch"], scratch_bytes=size, **inputs)
        call = functools.partial(library.gemmtune_experts, context(), layer, operands, stream)
        check_or_decline(call(None), call if may_decline else None)

    return Work(out, enqueue, size.value)


def run_layer(arrays: tuple[Any, ...], out: Any, options: LayerOptions, stream: Any, may_decline: bool = False) -> Any:
    """`experts` on checked options. `arrays` are in the order of ARRAYS."""
    named = dict(zip(ARRAYS, arrays, strict=True))
    if missing := [name for name in ARRAYS[:5] if named[name] is None]:
        raise TypeError(f"{missing[0]} is None, but must be an array")
    named["up"], up = packed_experts("up", named["up"], named["x"], stream)
    named["down"], down = packed_experts("down", named["down"], named["x"], stream)
    if up or down:
        options = options._replace(packed_up=up, packed_down=down)
    packed = [name for name, info in (("up", options.packed_up), ("down", options.packed_down)) if info]
    return run(named | {"out": out}, functools.partial(_work, options, may_decline), stream, packed)


def experts(
    x: Any,
    up: Any,
    down: Any,
    topk_ids: Any,
    topk_weights: Any,
    *,
    gate: Gate = "swiglu",
    gate_order: GateOrder = "halves",
    up_bias: Any = None,
    down_bias: Any = None,
    expected_rows: int | None = None,
    compute: Any = None,
    out: Any = None,
    stream: Any = None,
) -> Any:
    """Sends each token through the experts that it picked, and adds up their results by its weights.

    For token t, that is the sum over j of `topk_weights[t, j] * (down[e] @ gate(up[e] @ x[t] + up_bias[e]) +
    down_bias[e])`, where e is `topk_ids[t, j]`. It takes four launches, never waits for the GPU, and gives the same
    bits on every run. Arrays follow the rules of `matmul`. Autograd sees none of this; use `gemmtune.torch.experts`.

    Args:
        x: Shape (T, H), in float16, bfloat16 or float32.
        up: Shape (E, 2I, H). Weights that are stored as (E, H, 2I) are passed as their transposed view.
        down: Shape (E, H, I), or such a view. Either may be PackedWeights, if x is float16 or bfloat16.
        topk_ids: Shape (T, topk), in int32 or int64. An id that names no expert, such as -1, is skipped.
        topk_weights: Shape (T, topk), in float32 or x's dtype.
        gate: "swiglu", "geglu", "geglu_tanh" or "gpt_oss".
        gate_order: Whether the gate's two sides are the "halves" of up's rows, or are "interleaved".
        up_bias: Shape (E, 2I).
        down_bias: Shape (E, H).
        expected_rows: How many of `topk_ids` usually name an expert, if far from all. It only chooses the kernels.
        compute: The least precision accepted, such as "tf32".
        out: Receives the result. It may overlap no input.
        stream: A framework's stream or a handle. By default, the current stream of x's framework.

    Returns:
        `out`, or a new array of x's kind, shape and dtype.
    """
    arrays = x, up, down, topk_ids, topk_weights, up_bias, down_bias
    is_packed = isinstance(up, PackedWeights) or isinstance(down, PackedWeights)
    if stream is None and is_being_compiled(x) and not is_packed:
        from ._torch.experts import traced_experts

        return traced_experts(arrays, out, gate, gate_order, compute, expected_rows)
    return untraced(run_layer, x)(arrays, out, layer_options(gate, gate_order, compute, expected_rows), stream)
