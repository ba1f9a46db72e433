"""The operator `gemmtune::matmul`: its kernel, its shapes, its FLOPs and its rules for autocast and vmap."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import flop_counter

from .._call import launch_gemm, multiply, try_gemm
from .._describe import CallOptions
from .._geometry import unrepeated
from .._matmul import call_options
from .declining import or_by_pytorch

DTYPES = torch.float64, torch.float32, torch.float16, torch.bfloat16
_OPERATOR_DTYPES = *DTYPES, torch.complex64, torch.complex128
NAME = "gemmtune::matmul"

torch.library.define(
    NAME, "(Tensor a, Tensor b, Tensor? bias=None, str? compute=None) -> Tensor", tags=(torch.Tag.pt2_compliant_tag,)
)
product = torch.ops.gemmtune.matmul.default


def broadcasts(shape: Sequence[int], target: Sequence[int]) -> bool:
    """Whether a tensor of `shape` can be expanded to `target`."""
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size == wanted or size == 1 for size, wanted in pairs)


def product_shape(a: Tensor, b: Tensor) -> tuple[int, ...]:
    """The shape of `a @ b`. Sizes may be symbolic."""
    inner = b.shape[-2:][0]
    torch._check(a.shape[-1] == inner, lambda: f"a has {a.shape[-1]} columns, but b has {inner} rows")
    return (*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *b.shape[1:][-1:])


def autocast(tensor: Tensor, device: str) -> Tensor:
    """The tensor as a product on that type of device takes it."""
    if torch.is_autocast_enabled(device) and tensor.dtype in DTYPES[1:]:
        return tensor.to(torch.get_autocast_dtype(device))
    return tensor


def autocast_all(a: Tensor, b: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor, Tensor | None]:
    """The operands as the product takes them."""
    device = "cuda" if a.is_cuda else "cpu" if a.is_cpu else None
    if device is None or not torch.is_autocast_enabled(device):
        return a, b, bias
    return autocast(a, device), autocast(b, device), None if bias is None else autocast(bias, device)


def as_matrices(tensor: Tensor) -> Tensor:
    """The tensor itself, unless its strides are no BLAS layout, like those of the gradient of a sum."""
    if tensor.ndim < 2:
        return tensor.contiguous()
    (rows, columns), (row_stride, column_stride) = tensor.shape[-2:], tensor.stride()[-2:]
    usable = (column_stride == 1 and row_stride >= columns) or (row_stride == 1 and column_stride >= rows)
    return tensor if usable else tensor.contiguous()


def transposed(tensor: Tensor) -> Tensor:
    """`tensor.mT`, for which the vmap behind `jacobian(vectorize=True)` has no rule."""
    return tensor.transpose(-2, -1)


def aligned(tensor: Tensor) -> Tensor:
    """An address is part of a record's key, and `prepare` cannot foresee where in a larger buffer a tensor will lie."""
    is_astray = tensor.data_ptr() % 16 and tensor.is_cuda and (tensor.is_contiguous() or tensor.mT.is_contiguous())
    return tensor.clone() if is_astray else tensor


def compact(tensor: Tensor) -> Tensor:
    """The tensor with its distinct values contiguous. What was expanded stays so."""
    if 0 not in tensor.stride():
        return tensor.contiguous()
    return tensor[unrepeated(tensor.stride())].contiguous().expand(tensor.shape)


def is_matrix(addend: Tensor) -> bool:
    """Whether it varies along both the rows and the columns, so that the library must take it as `c`."""
    return addend.ndim > 1 and min(addend.shape[-2:]) > 1 and 0 not in addend.stride()[-2:]


def operands(a: Tensor, b: Tensor, bias: Tensor | None) -> tuple[Tensor | None, ...]:
    """The arrays of the library's call, in the order of OPERANDS."""
    addend = None if bias is None else compact(bias)
    c, bias = (addend, None) if addend is not None and (is_matrix(addend) or addend.is_complex()) else (None, addend)
    return as_matrices(a), as_matrices(b), c, None, bias, None, None, None


@functools.cache
def options(adds_c: bool, compute: str | None) -> CallOptions:
    """The other arguments of that call."""
    return call_options(beta=float(adds_c), compute=compute)


def tf32_is_allowed() -> bool:
    """Whether PyTorch's own float32 products on a GPU would use tf32."""
    backend = torch.backends.cuda.matmul
    # Once a program has set fp32_precision, reading the older flag raises.
    return bool(backend.fp32_precision == "tf32" if hasattr(backend, "fp32_precision") else backend.allow_tf32)


def usual_compute(a: Tensor) -> str | None:
    """The precision of PyTorch's own product of this tensor, if that is lower than its type's."""
    return "tf32" if a.dtype is torch.float32 and a.is_cuda and tf32_is_allowed() else None


def _check(a: Tensor, b: Tensor, bias: Tensor | None) -> None:
    for name, tensor in (("a", a), ("b", b), ("bias", bias)):
        if tensor is not None and (tensor.dtype != a.dtype or a.dtype not in _OPERATOR_DTYPES):
            raise TypeError(
                f"{name} has dtype {tensor.dtype} and a has {a.dtype}, but all must share one of {_OPERATOR_DTYPES}"
            )
    if min(a.ndim, b.ndim) < 2:
        raise ValueError(f"a and b have {a.ndim} and {b.ndim} dimensions, but the operator needs at least 2 of each")


def _by_pytorch(a: Tensor, b: Tensor, bias: Tensor | None) -> Tensor:
    if b.ndim == 2 and (bias is None or bias.shape == b.shape[1:]):
        return torch.nn.functional.linear(a, b.t(), bias).contiguous()
    return (a @ b if bias is None else (a @ b).add_(bias)).contiguous()


def _run(a: Tensor, b: Tensor, bias: Tensor | None = None, compute: str | None = None) -> Tensor:
    _check(a, b, bias)
    arrays = operands(aligned(a), aligned(b), bias)
    # PyTorch's precision follows its global settings, which may be lower than one that the caller has named.
    launch = try_gemm if compute is None else launch_gemm
    chosen = options(arrays[2] is not None, compute or usual_compute(a))
    return or_by_pytorch(lambda: multiply(arrays, chosen, None, launch), lambda: _by_pytorch(a, b, bias), a)


def _under_autocast(a: Tensor, b: Tensor, bias: Tensor | None = None, compute: str | None = None) -> Tensor:
    """For the calls that skip Python's casts: those of a backward pass, or of a graph that was traced without them."""
    cast = autocast_all(a, b, bias)
    with torch._C._DisableAutocast():
        return product(*cast, compute)


def _fake(a: Tensor, b: Tensor, bias: Tensor | None = None, compute: str | None = None) -> Tensor:
    _check(a, b, bias)
    shape = product_shape(a, b)
    if bias is not None and not broadcasts(bias.shape, shape):
        raise ValueError(f"bias has shape {tuple(bias.shape)}, but that must broadcast to {shape}")
    return a.new_empty(shape)


def _flops(a_shape: Sequence[int], *_: Any, out_shape: Sequence[int], **__: Any) -> int:
    """As PyTorch counts them: two for each term of each sum, and none for the addends."""
    return 2 * a_shape[-1] * math.prod(out_shape)


def count_flops_of(operator: Any, formula: Callable[..., int] = _flops) -> None:
    """Shows a product to FlopCounterMode. PyTorch 2.4's `register_flop_formula` would leave it uncounted."""
    flop_counter.flop_registry[operator] = flop_counter.shape_wrapper(formula)


def _mapped(
    info: Any, in_dims: Sequence[int | None], a: Tensor, b: Tensor, bias: Tensor | None = None, compute: Any = None
) -> tuple[Tensor, int]:
    """The mapped axis becomes the first batch axis."""
    a_axis, b_axis, bias_axis = (*in_dims, None)[:3]
    rank = max(a.ndim - (a_axis is not None), b.ndim - (b_axis is not None))

    def in_front(tensor: Any, axis: int | None) -> Any:
        return tensor if axis is None else tensor.movedim(axis, 0)[(slice(None), *(None,) * (rank + 1 - tensor.ndim))]

    if a_axis is None and b_axis is None:
        return product(a, b, None, compute) + in_front(bias, bias_axis), 0
    # Rows that follow one another make one tall GEMM.
    rows = in_front(a, a_axis).contiguous() if b_axis is None else in_front(a, a_axis)
    return product(rows, in_front(b, b_axis), in_front(bias, bias_axis), compute), 0


torch.library.impl(NAME, ("cpu", "cuda"), _run)
torch.library.impl(NAME, "AutocastCPU", _under_autocast)
torch.library.impl(NAME, "AutocastCUDA", _under_autocast)
torch.library.register_fake(NAME, _fake)
count_flops_of(torch.ops.gemmtune.matmul)
if hasattr(torch.library, "register_vmap"):  # PyTorch 2.4 loops over the mapped axis.
    torch.library.register_vmap(NAME, _mapped)
