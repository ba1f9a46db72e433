"""The operator `gemmtune::grouped_matmul`, with derivatives in both modes and to any order.

Groups of rows and groups along k are each other's derivatives. derivatives.py says why they are recorded this way.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from .._grouped import grouping_of, multiply_groups
from .declining import or_by_pytorch
from .product import DTYPES, aligned, as_matrices, count_flops_of, options, transposed, usual_compute

_NAME = "gemmtune::grouped_matmul"

torch.library.define(
    _NAME,
    "(Tensor a, Tensor b, Tensor offsets, Tensor? bias=None, str? compute=None) -> Tensor",
    tags=(torch.Tag.pt2_compliant_tag,),
)
grouped = torch.ops.gemmtune.grouped_matmul.default


def operands(a: Tensor, b: Tensor, offsets: Tensor, bias: Tensor | None) -> dict[str, Tensor]:
    """The arrays of the library's call."""
    arrays = {"a": as_matrices(a), "b": as_matrices(b), "offsets": offsets.contiguous()}
    return arrays if bias is None else arrays | {"bias": bias.contiguous()}


def _result_shape(a: Tensor, b: Tensor, offsets: Tensor, bias: Tensor | None) -> tuple[int, ...]:
    for name, tensor in (("a", a), ("b", b), ("bias", bias)):
        if tensor is not None and (tensor.dtype != a.dtype or a.dtype not in DTYPES):
            raise TypeError(f"{name} has dtype {tensor.dtype} and a has {a.dtype}, but all must share one of {DTYPES}")
    if offsets.dtype != torch.int32:
        raise TypeError(f"offsets has dtype {offsets.dtype}, but must be int32")
    shape = grouping_of(tuple(a.shape), tuple(b.shape), tuple(offsets.shape), False)[1]
    if bias is not None and tuple(bias.shape) != (offsets.shape[0], shape[-1]):
        raise ValueError(f"bias has shape {tuple(bias.shape)}, but must be {(offsets.shape[0], shape[-1])}")
    return shape


def _fake(a: Tensor, b: Tensor, offsets: Tensor, bias: Tensor | None = None, compute: str | None = None) -> Tensor:
    return a.new_empty(_result_shape(a, b, offsets, bias))


def by_pytorch(a: Tensor, b: Tensor, offsets: Tensor, bias: Tensor | None) -> Tensor:
    """This waits for the GPU, so a miss comes here only if no stored binary can stand in."""
    result = _fake(a, b, offsets, bias).zero_()
    ends = offsets.clamp(0, a.shape[b.ndim == 2]).cummax(0).values.tolist()
    for group, (first, end) in enumerate(itertools.pairwise([0, *ends])):
        part = result[first:end] if b.ndim == 3 else result[group]
        part.copy_(a[first:end] @ b[group] if b.ndim == 3 else a[:, first:end] @ b[first:end])
        if bias is not None:
            part.add_(bias[group])
    return result


def _run(a: Tensor, b: Tensor, offsets: Tensor, bias: Tensor | None = None, compute: str | None = None) -> Tensor:
    _result_shape(a, b, offsets, bias)
    arrays = operands(aligned(a), aligned(b), offsets, bias)
    chosen = options(False, compute or usual_compute(a))
    return or_by_pytorch(
        lambda: multiply_groups(arrays, chosen, None, None, may_decline=True),
        lambda: by_pytorch(a, b, offsets, bias),
        a,
    )


def _flops(a_shape: Sequence[int], b_shape: Sequence[int], *_: Any, **__: Any) -> int:
    """As if every row were in a group."""
    return 2 * a_shape[0] * a_shape[1] * b_shape[-1]


def _sums_by_group(rows: Tensor, offsets: Tensor, compute: str | None) -> Tensor:
    """A product adds them up in f32 and in a fixed order. Eight rows of ones keep it aligned."""
    return grouped(transposed(rows.new_ones(rows.shape[0], 8)), rows, offsets, None, compute)[:, 0]


class _Grouped(_SingleLevelFunction):
    @staticmethod
    def forward(
        ctx: Any, a: Tensor, b: Tensor, bias: Tensor | None, offsets: Tensor, compute: str | None, modes: Any
    ) -> Tensor:
        reverse, forward = modes
        with (
            torch.set_grad_enabled(reverse),
            forward_ad._set_fwd_grad_enabled(forward),
            torch._C._AutoDispatchBelowAutograd(),
        ):
            result = grouped(a, b, offsets, bias, compute)
        ctx.compute, ctx.along_k, ctx.b_is_transposed = compute, b.ndim == 2, b.stride(-2) == 1
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(a if b.requires_grad else None, b if a.requires_grad else None, offsets)
        ctx.save_for_forward(a, b, offsets)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None) -> tuple[Tensor | None, ...]:
        if gradient is None:
            return (None,) * 6
        a, b, offsets = ctx.saved_tensors
        gradient = gradient.contiguous()

        def product(left: Tensor, right: Tensor) -> Tensor:
            return grouped(left, right, offsets, None, ctx.compute)

        for_a = for_b = for_bias = None
        if ctx.needs_input_grad[0]:
            for_a = transposed(product(b, transposed(gradient))) if ctx.along_k else product(gradient, transposed(b))
        if ctx.needs_input_grad[1]:
            if ctx.b_is_transposed and not ctx.along_k:  # The gradient of a weight then has the weight's own strides.
                for_b = transposed(product(transposed(gradient), a))
            else:
                for_b = product(transposed(a), gradient)
        if ctx.needs_input_grad[2]:
            for_bias = gradient.sum(1) if ctx.along_k else _sums_by_group(gradient, offsets, ctx.compute)
        return for_a, for_b, for_bias, None, None, None

    @staticmethod
    def jvp(ctx: Any, of_a: Tensor | None, of_b: Tensor | None, of_bias: Tensor | None, *_: None) -> Tensor:
        with forward_ad._set_fwd_grad_enabled(True):
            a, b, offsets = (torch._unpack_dual(tensor, 0)[0] for tensor in ctx.saved_tensors)
            pairs = [pair for pair in ((of_a, b), (a, of_b)) if pair[0] is not None and pair[1] is not None]
            (left, right), *rest = pairs or [(torch.zeros_like(a), torch.zeros_like(b))]
            first = grouped(left, right, offsets, of_bias, ctx.compute)
            return sum((grouped(*pair, offsets, None, ctx.compute) for pair in rest), first)


def _record(a: Tensor, b: Tensor, offsets: Tensor, bias: Tensor | None = None, compute: str | None = None) -> Tensor:
    modes = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()
    with enable_single_level_autograd_function():
        return _Grouped.apply(a, b, bias, offsets, compute, modes)


torch.library.impl(_NAME, ("cpu", "cuda"), _run)
torch.library.impl(_NAME, "Autograd", _record)
torch.library.register_fake(_NAME, _fake)
count_flops_of(torch.ops.gemmtune.grouped_matmul, _flops)
