"""gemmtune in PyTorch: whole models, autograd and torch.compile.

>>> import gemmtune.torch
>>> gemmtune.torch.prepare(model, tokens="1..8192")
>>> gemmtune.torch.patch(model)

CPU tensors work too, by way of copies to the GPU and back.
"""

from collections.abc import Iterable
from typing import Any, TypeVar

from torch import Tensor, nn

from ._context import Effort, PathLike
from ._flags import Devices
from ._matmul import Gate, GateOrder, ScaleMode
from ._torch import gemm, layers, loading, patching, problems
from ._torch.experts import gating, routed
from ._torch.functional import float_matmul, layer_product
from ._torch.grouped import grouped
from ._torch.product import autocast_all
from ._torch.quantised import QuantizedExperts, QuantizedLinear
from ._torch.report import Report, survey, warn_if_most_is_left
from ._tuning import tune

__all__ = [
    "Linear",
    "QuantizedExperts",
    "QuantizedLinear",
    "Report",
    "experts",
    "grouped_matmul",
    "linear",
    "load_quantized",
    "matmul",
    "patch",
    "prepare",
    "report",
    "unpatch",
]

_Model = TypeVar("_Model", bound=nn.Module)


def matmul(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    *,
    compute: str | None = None,
    scale_a: Tensor | float | None = None,
    scale_b: Tensor | float | None = None,
    scale_a_mode: ScaleMode | None = None,
    scale_b_mode: ScaleMode | None = None,
    out_dtype: Any = None,
) -> Tensor:
    """`torch.matmul(a, b) + bias`, for any bias that broadcasts. The keywords are as for `gemmtune.matmul`.

    float64, float32, float16, bfloat16 and the complex types are differentiable, and the real ones follow autocast. By
    default, float32 uses tf32 exactly when PyTorch's own products would. With fp8 or int8 inputs, or with `out_dtype`,
    asking for a derivative raises.
    """
    if a.element_size() > 1 and all(each is None for each in (scale_a, scale_b, scale_a_mode, scale_b_mode, out_dtype)):
        return float_matmul(a, b, bias, compute)
    return gemm.scaled_matmul(a, b, bias, (scale_a, scale_b), (scale_a_mode, scale_b_mode), compute, out_dtype)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None, *, compute: str | None = None) -> Tensor:
    """`torch.nn.functional.linear`: `input @ weight.T + bias`, in one kernel."""
    return matmul(input, weight.t(), bias, compute=compute)


def grouped_matmul(
    a: Tensor, b: Tensor, offsets: Tensor, bias: Tensor | None = None, *, compute: str | None = None
) -> Tensor:
    """`gemmtune.grouped_matmul` with `offsets`, under autograd and autocast. `bias` has shape (G, n)."""
    a, b, bias = autocast_all(a, b, bias)
    return grouped(a, b, offsets, bias, compute)


def experts(
    x: Tensor,
    up: Tensor,
    down: Tensor,
    topk_ids: Tensor,
    topk_weights: Tensor,
    *,
    gate: Gate = "swiglu",
    gate_order: GateOrder = "halves",
    up_bias: Tensor | None = None,
    down_bias: Tensor | None = None,
    compute: str | None = None,
) -> Tensor:
    """`gemmtune.experts` under autograd and autocast.

    When a derivative may be asked for, it runs as two grouped products with PyTorch's own gate between them, since the
    backward pass needs the gate's input.
    """
    arrays = x, up, down, topk_ids, topk_weights, up_bias, down_bias
    return routed(arrays, (gate, gate_order), gating(gate, gate_order), compute)


class Linear(nn.Linear):
    """`nn.Linear` through gemmtune. Sparse, jagged, complex, quantised and distributed tensors stay with PyTorch."""

    def forward(self, input: Tensor) -> Tensor:
        return layer_product(input, self.weight, self.bias)


def patch(model: _Model, *, filter: layers.Filter | None = None) -> _Model:
    """Reroutes each `nn.Linear`, `nn.MultiheadAttention`, and transformers `Conv1D` or layer of experts, in place.

    Returns `model`. Parameters, hooks and the state dict stay as they are, and subclasses are left alone.
    `filter(name, layer)` says which layers to take. Warns if most of the weights are out of reach; `report` says why.
    """
    patching.patch(model, filter)
    warn_if_most_is_left(model, any(map(layers.is_patched, model.modules())))
    return model


def unpatch(model: _Model) -> _Model:
    """Undoes `patch`, and returns `model`."""
    patching.unpatch(model)
    return model


def load_quantized(model: _Model, checkpoint: PathLike, *, device: Any = None) -> _Model:
    """Fills a model from a quantised safetensors checkpoint, in place, and returns it.

    >>> with torch.device("meta"):
    ...     model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder))
    >>> gemmtune.torch.load_quantized(model, folder, device="cuda").eval()

    Each quantised layer becomes a `QuantizedLinear` or a `QuantizedExperts`, straight from its stored codes. The other
    tensors are read in the model's own dtypes. Needs the safetensors package, and no GPU.

    Args:
        model: Built from the checkpoint's configuration with plain layers. It may be on the meta device.
        checkpoint: The folder, with one safetensors file or several and their index.
        device: Where the tensors go. By default each stays where the model has it, and the meta device means the CPU.

    Raises:
        ValueError: If a tensor is missing, or has the wrong shape or dtype. The model may then be partly filled.
        gemmtune.Error: For a scheme that cannot be packed.
    """
    loading.load(model, checkpoint, device)
    return model


def report(model: nn.Module) -> Report:
    """What is rerouted in `model` and what is left to PyTorch, with the reasons and the share of the weights.

    >>> print(gemmtune.torch.report(gemmtune.torch.patch(model)))
    """
    return survey(model)


def prepare(
    model: nn.Module,
    *,
    tokens: str | int | Iterable[int],
    device: Devices | None = None,
    db: PathLike | None = None,
    backward: bool = False,
    effort: Effort | None = None,
    filter: layers.Filter | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Tunes what `patch(model)` will run, or with `device` prepares it with no GPU. Returns what `gemmtune.tune` does.

    The model is neither run nor changed, and may be on the meta device. Its dtype counts, and so do the autocast and
    tf32 settings at this call.

    Args:
        model: Patched or not.
        tokens: The rows that a layer sees in one call, over the whole batch: a number, a list, a range or "1..8192".
        device: A card to prepare for, such as "h100-sxm", or a list. By default, this machine's GPU times them.
        db: The database folder.
        backward: Also take the gradients of each layer's input, and of each weight that requires grad.
        effort: How many candidates tuning tries.
        filter: As for `patch`. Quantised layers always run in gemmtune, so they are taken whatever it says.
        **options: Other settings of `gemmtune.tune`, such as `total_budget_ms` and `shard`.
    """
    problems.refuse_problem_flags(options)
    rows = problems.problems(model, tokens, backward, filter)
    if not rows:
        raise ValueError("model has no layer that patch would reroute. See gemmtune.torch.report(model)")
    warn_if_most_is_left(model, True)
    with problems.as_file(rows) as path:
        return tune(path, device=device, db=db, effort=effort, **options)
