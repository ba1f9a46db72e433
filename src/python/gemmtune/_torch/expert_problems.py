"""The problems that a patched layer of experts will run, found by running it on the meta device."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .. import _abi
from .._experts import ARRAYS, describe_layer, layer_options
from .._grouped import describe_groups
from .._kinds import torch_geometry
from .._library import check, library
from . import expert_layers, experts, grouped
from .product import options
from .rows import Recorder, Row


class Stack(NamedTuple):
    """One of the layer's two weights."""

    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    is_trained: bool


class ExpertsShape(NamedTuple):
    """All that a layer's problems depend on, besides the tokens."""

    up: Stack
    down: Stack
    dtype: torch.dtype
    has_bias: bool
    trains_bias: bool
    topk: int
    gate: tuple[str, str] | None
    compute: str | None
    is_head: bool = False


def shape_of(name: str, layer: nn.Module, dtype: torch.dtype, compute: str | None) -> ExpertsShape:
    """`dtype` is that of the weights once autocast has had its way."""
    topk = expert_layers.topk_of(name, layer)
    up, down, *biases = expert_layers.parameters(layer)
    stacks = (Stack(tuple(each.shape), each.stride(), each.requires_grad) for each in (up, down))
    trains_bias = any(each is not None and each.requires_grad for each in biases)
    return ExpertsShape(
        next(stacks), next(stacks), dtype, layer.has_bias, trains_bias, topk, expert_layers.gate_of(layer), compute
    )


def _named(arrays: dict[str, Tensor | None]) -> Any:
    return tuple((name, torch_geometry(name, each)) for name, each in arrays.items() if each is not None)


def _of_grouped(a: Tensor, b: Tensor, offsets: Tensor, bias: Tensor | None = None, *_: Any) -> list[_abi.Problem]:
    return [describe_groups(_named(grouped.operands(a, b, offsets, bias)), options(False, None), 0)[0]]


def _of_fused(*arguments: Any) -> list[_abi.Problem]:
    arrays, (gate, gate_order, *_) = arguments[: len(ARRAYS)], arguments[len(ARRAYS) :]
    named = _named(dict(zip(ARRAYS, experts.operands(arrays), strict=True)))
    layer = describe_layer(named, layer_options(gate, gate_order, None, None))[0]
    problems = [_abi.Problem(), _abi.Problem()]
    check(library.gemmtune_experts_problems(layer, *problems))
    return problems


def rows_at(shape: ExpertsShape, tokens: int, backward: bool) -> list[Row]:
    """A layer runs other GEMMs when autograd is watching, and either may happen, so these are those of both."""
    with torch.inference_mode(False), torch.enable_grad(), torch._C._DisableAutocast():
        like = torch.empty((), dtype=shape.dtype, device="meta")
        up, down = (
            like.new_empty_strided(*each[:2]).requires_grad_(each.is_trained) for each in (shape.up, shape.down)
        )
        biases = (
            like.new_empty(each.shape[:2]).requires_grad_(shape.trains_bias) if shape.has_bias else None
            for each in (up, down)
        )
        x = like.new_empty(tokens, up.shape[2]).requires_grad_()
        ids = like.new_empty(tokens, shape.topk, dtype=torch.int64)
        arrays = x, up, down, ids, like.new_empty(ids.shape), *biases
        stand_in = experts.gating("swiglu", "halves")  # Only its shape matters.
        with Recorder({grouped.grouped: _of_grouped, experts.fused: _of_fused}) as recorder:
            with torch.no_grad():
                experts.routed(arrays, shape.gate, stand_in)
            result = experts.routed(arrays, shape.gate, stand_in)
            if backward:
                result.backward(torch.empty_like(result))
    return list(recorder.rows)
