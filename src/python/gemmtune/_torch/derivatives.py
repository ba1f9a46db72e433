"""The derivatives of `gemmtune::matmul`, in reverse and forward mode and to any order.

`torch.library.register_autograd` drops tangents without a word and does not work under `torch.func`, and
`torch.compile` cannot trace an `autograd.Function` that has a `jvp`. So the operator gets a kernel like those of
PyTorch's own operators: it records one level of differentiation, and passes the call on to the levels beneath.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from .product import product, transposed


def _rows(tensor: Tensor) -> Tensor:
    return tensor.reshape(math.prod(tensor.shape[:-1]), tensor.shape[-1])


class _Product(_SingleLevelFunction):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, bias: Tensor | None, compute: str | None, modes: Any) -> Tensor:
        # `apply` has turned both modes off, which would blind the outer levels of torch.func.
        reverse, forward = modes
        with (
            torch.set_grad_enabled(reverse),
            forward_ad._set_fwd_grad_enabled(forward),
            torch._C._AutoDispatchBelowAutograd(),
        ):
            result = product(a, b, bias, compute)
        ctx.compute, ctx.b_is_transposed = compute, b.stride(-2) == 1
        ctx.shapes = a.shape, b.shape, None if bias is None else bias.shape
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(a if b.requires_grad else None, b if a.requires_grad else None)
        ctx.save_for_forward(a, b)
        ctx.result_shape = result.shape
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None) -> tuple[Tensor | None, ...]:
        """For `x @ w.T`, in layout nt, the two products are in layouts nn and tn, however the gradient is stored."""
        if gradient is None:
            return (None,) * 5
        # PyTorch's gradients of complex products take the conjugate transposes.
        a, b = (each.conj() if each is not None and each.is_complex() else each for each in ctx.saved_tensors)
        a_shape, b_shape, bias_shape = ctx.shapes
        gradient = gradient.contiguous()
        for_a = for_b = for_bias = None
        if ctx.needs_input_grad[0]:
            for_a = product(gradient, transposed(b), None, ctx.compute).sum_to_size(a_shape)
        if ctx.needs_input_grad[1]:
            # One GEMM sums over the batch, where that would otherwise take a gradient for each of its matrices.
            rows, gradients = (_rows(a), _rows(gradient)) if len(b_shape) == 2 else (a, gradient)
            if ctx.b_is_transposed:  # The gradient of a weight then has the weight's own strides.
                for_b = transposed(product(transposed(gradients), rows, None, ctx.compute)).sum_to_size(b_shape)
            else:
                for_b = product(transposed(rows), gradients, None, ctx.compute).sum_to_size(b_shape)
        if bias_shape is not None and ctx.needs_input_grad[2]:
            for_bias = gradient.sum_to_size(bias_shape)
        return for_a, for_b, for_bias, None, None

    @staticmethod
    def jvp(ctx: Any, of_a: Tensor | None, of_b: Tensor | None, of_bias: Tensor | None, *_: None) -> Tensor:
        # An outer jvp must see these products, and this one must not see them again.
        with forward_ad._set_fwd_grad_enabled(True):
            a, b = (torch._unpack_dual(tensor, 0)[0] for tensor in ctx.saved_tensors)
            pairs = [pair for pair in ((of_a, b), (a, of_b)) if pair[0] is not None and pair[1] is not None]
            terms = [product(left, right, None, ctx.compute) for left, right in pairs]
            if of_bias is not None:
                terms.append(of_bias if terms else of_bias.expand(ctx.result_shape).clone())
            return sum(terms[1:], terms[0])


def _record(a: Tensor, b: Tensor, bias: Tensor | None = None, compute: str | None = None) -> Tensor:
    modes = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()
    with enable_single_level_autograd_function():
        return _Product.apply(a, b, bias, compute, modes)


torch.library.impl(product.name(), "Autograd", _record)


def differentiable_product(a: Tensor, b: Tensor, bias: Tensor | None, compute: str | None) -> Tensor:
    """The operator. Where no derivative can be asked for, it skips the kernel above, which doubles a call's time."""
    if (
        torch.compiler.is_compiling()
        or torch.is_grad_enabled()
        or forward_ad._current_level >= 0
        or torch._C._are_functorch_transforms_active()
    ):
        return product(a, b, bias, compute)
    with torch._C._AutoDispatchBelowAutograd():
        return product(a, b, bias, compute)
