"""The modules that hold packed weights: `QuantizedLinear` and `QuantizedExperts`."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .._experts import check_layer_shapes
from .._matmul import Gate, GateOrder
from .._types import PACKED_TYPES
from .._weights import PackedWeights, described, flags_of
from .experts import Gating, gating, in_groups
from .packed import description_of, info_in, packed_experts, packed_matmul
from .product import autocast
from .rows import Row


def _frozen(name: str, tensor: Tensor | None, shape: tuple[int, ...]) -> nn.Parameter | None:
    if tensor is not None and tuple(tensor.shape) != shape:
        raise ValueError(f"{name} has shape {tuple(tensor.shape)}, but must have {shape}")
    return None if tensor is None else nn.Parameter(tensor.detach(), requires_grad=False)


def _like(tensor: Tensor | None, x: Tensor) -> Tensor | None:
    return None if tensor is None else tensor.to(x.dtype)


def _autocast(x: Tensor) -> Tensor:
    return autocast(x, "cuda" if x.is_cuda else "cpu")


class QuantizedModule(nn.Module):
    """Keeps each of its PackedWeights as a buffer of bytes, which moves with the module and never changes its dtype."""

    _typed: Tensor

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self._descriptions: dict[str, str] = {}
        self.register_buffer("_typed", torch.empty(0, dtype=dtype), persistent=False)

    @property
    def dtype(self) -> torch.dtype:
        """The dtype of the inputs that `prepare` expects. It follows `to`, `half` and `bfloat16`."""
        return self._typed.dtype

    def _hold(self, name: str, argument: str, weights: PackedWeights, axes: Sequence[str]) -> tuple[int, ...]:
        """Returns their shape."""
        if not isinstance(weights, PackedWeights):
            raise TypeError(f"{argument} is of type {type(weights).__name__}, but must be PackedWeights")
        if len(weights.shape) != len(axes) or weights._transposed:
            raise ValueError(f"{argument} is {weights}, but must be ({', '.join(axes)}) and not transposed")
        data = weights.data
        is_writable = getattr(getattr(data, "flags", None), "writeable", True)
        self.register_buffer(name, torch.as_tensor(data if is_writable else data.copy()))
        self._descriptions[name] = description_of(weights)
        return weights.shape

    def _held(self, name: str) -> PackedWeights:
        return described(self.get_buffer(name), info_in(self._descriptions[name]))

    def _product(self, name: str, x: Tensor, bias: Tensor | None, offsets: Tensor | None = None) -> Tensor:
        return packed_matmul(x, getattr(self, name), self._descriptions[name], _like(bias, x), offsets)

    def _row(self, name: str, bias: Tensor | None) -> Row:
        weights = self._held(name)
        row = {"n": weights.shape[-2], "k": weights.shape[-1], **flags_of(weights.T)}
        return row | ({} if bias is None else {"bias": "per_column"})

    def _rows(self) -> Iterator[tuple[Row, int]]:
        """The problems of one call, without their m and their dtype, each with its number of rows for a token."""
        raise NotImplementedError

    def _count_weights(self) -> int:
        """How many weights the bytes stand for."""
        return sum(math.prod(info_in(each).shape) for each in self._descriptions.values())

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        """Bytes of the right number may still be weights of another shape or format."""
        descriptions = {}
        for name in self._descriptions:
            data = state_dict.get(prefix + name)
            if not isinstance(data, Tensor) or data.is_meta or data.shape != self.get_buffer(name).shape:
                continue
            weights, shape = PackedWeights(data.contiguous()), self._held(name).shape
            if weights.shape != shape:
                raise ValueError(f"{prefix}{name} holds weights of shape {weights.shape}, but must have {shape}")
            descriptions[name] = description_of(weights)
        super()._load_from_state_dict(state_dict, prefix, *others)
        self._descriptions.update(descriptions)

    def _format(self, name: str) -> str:
        info = info_in(self._descriptions[name])
        return f"weights={PACKED_TYPES[info.type]}, group_size={info.group_size}"


class QuantizedLinear(QuantizedModule):
    """`nn.Linear` on packed weights, for float16 or bfloat16 inputs. It follows autocast, and has no derivatives.

    >>> layer = gemmtune.torch.QuantizedLinear(gemmtune.pack_weights(tensors, config), bias).cuda()

    Args:
        weights: Of shape (out_features, in_features). The layer shares their data.
        bias: Of shape (out_features,). It is added in the input's dtype.
        input_scale: Of shape (in_features,). It multiplies the input first, as ModelOpt's `pre_quant_scale` does.
        dtype: The dtype of the inputs that `prepare` should expect. By default it is the bias's, or else bfloat16.
    """

    def __init__(
        self,
        weights: PackedWeights,
        bias: Tensor | None = None,
        *,
        input_scale: Tensor | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(dtype or (torch.bfloat16 if bias is None else bias.dtype))
        self.out_features, self.in_features = self._hold("packed_weight", "weights", weights, "nk")
        self.register_parameter("bias", _frozen("bias", bias, (self.out_features,)))
        self.register_parameter("input_scale", _frozen("input_scale", input_scale, (self.in_features,)))

    bias: nn.Parameter | None
    input_scale: nn.Parameter | None

    @property
    def weights(self) -> PackedWeights:
        """The weights, on the layer's own buffer."""
        return self._held("packed_weight")

    def forward(self, input: Tensor) -> Tensor:
        x = _autocast(input)
        if self.input_scale is not None:
            x = x * self.input_scale.to(x.dtype)
        return self._product("packed_weight", x, self.bias)

    def _rows(self) -> Iterator[tuple[Row, int]]:
        yield self._row("packed_weight", self.bias), 1

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}, {self._format('packed_weight')}"


class QuantizedExperts(QuantizedModule):
    """`gemmtune.experts` on packed weights, called as transformers calls its layers of experts. It has no derivatives.

    >>> y = layer(x, topk_ids, topk_weights)

    Args:
        up: Of shape (E, 2I, H). Where the gate's two sides cannot be packed together, a pair of shape (E, I, H).
        down: Of shape (E, H, I).
        topk: How many experts a token picks, for `prepare`.
        gate: As for `gemmtune.experts`, or a function from up's results to down's inputs, which PyTorch then runs.
        gate_order: As for `gemmtune.experts`.
        up_bias: Of shape (E, 2I).
        down_bias: Of shape (E, H).
        dtype: The dtype of the inputs that `prepare` should expect.
    """

    up_bias: nn.Parameter | None
    down_bias: nn.Parameter | None

    def __init__(
        self,
        up: PackedWeights | tuple[PackedWeights, PackedWeights],
        down: PackedWeights,
        *,
        topk: int,
        gate: Gate | Gating = "swiglu",
        gate_order: GateOrder = "halves",
        up_bias: Tensor | None = None,
        down_bias: Tensor | None = None,
        dtype: torch.dtype = torch.bfloat16,
    ) -> None:
        super().__init__(dtype)
        self.topk, self.gate, self.gate_order = topk, gate, gate_order
        if topk < 1:
            raise ValueError(f"topk is {topk}, but must be at least 1")
        self._ups = ("packed_gate", "packed_up") if isinstance(up, (tuple, list)) else ("packed_up",)
        parts = up if isinstance(up, (tuple, list)) else (up,)
        if len(parts) != len(self._ups) or (len(parts) == 2 and gate_order != "halves"):
            raise ValueError("up must be PackedWeights, or a pair of them with a gate_order of 'halves'")
        shapes = {self._hold(name, "up", each, ("E", "2I", "H")) for name, each in zip(self._ups, parts, strict=True)}
        self.num_experts, hidden, width = self._hold("packed_down", "down", down, "EHI")
        count, lines, depth = shapes.pop()
        if shapes or (count, depth) != (self.num_experts, hidden):
            raise ValueError(f"up is {up} and down is {down}, but they must have the same experts and hidden size")
        lines *= len(parts)
        if isinstance(gate, str):
            gating(gate, gate_order)  # refuses a name that it does not know
            one_token = {"x": (1, hidden), "topk_ids": (1, topk)}
            check_layer_shapes(one_token | {"up": (count, lines, depth), "down": (count, hidden, width)})
        self.register_parameter("up_bias", _frozen("up_bias", up_bias, (count, lines)))
        self.register_parameter("down_bias", _frozen("down_bias", down_bias, (count, hidden)))

    def _is_fused(self) -> bool:
        return isinstance(self.gate, str) and len(self._ups) == 1

    def _expert_rows(self, rows: Tensor, offsets: Tensor) -> Tensor:
        count = len(self._ups)
        biases = (None,) * count if self.up_bias is None else self.up_bias.chunk(count, dim=1)
        parts = [self._product(self._ups[index], rows, biases[index], offsets) for index in range(count)]
        gate = gating(self.gate, self.gate_order) if isinstance(self.gate, str) else self.gate
        gated = gate(parts[0] if count == 1 else torch.cat(parts, dim=1)).to(rows.dtype)
        return self._product("packed_down", gated, self.down_bias, offsets)

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        """The tokens have shape (T, H), and their picks and the picks' weights have shape (T, topk)."""
        x = _autocast(hidden_states)
        if not self._is_fused():
            return in_groups(x, top_k_index, top_k_weights, self.num_experts, self._expert_rows).to(hidden_states.dtype)
        weights = top_k_weights if top_k_weights.dtype is x.dtype else top_k_weights.float()
        arrays = x, self.packed_up, self.packed_down, top_k_index, weights
        biases = _like(self.up_bias, x), _like(self.down_bias, x)
        descriptions = self._descriptions["packed_up"], self._descriptions["packed_down"]
        return packed_experts(*arrays, *biases, *descriptions, self.gate, self.gate_order).to(hidden_states.dtype)

    def _rows(self) -> Iterator[tuple[Row, int]]:
        fused = {"gate": self.gate, "gate_order": self.gate_order, "gather": True} if self._is_fused() else {}
        for name in self._ups:
            yield self._row(name, self.up_bias) | fused, self.topk
        yield self._row("packed_down", self.down_bias), self.topk

    def extra_repr(self) -> str:
        return f"num_experts={self.num_experts}, topk={self.topk}, {self._format('packed_down')}"
