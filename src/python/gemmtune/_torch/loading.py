"""Filling a model from a quantised checkpoint, one layer at a time."""

import functools
import re
import warnings
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._context import PathLike
from . import stored_experts
from .checkpoint import Checkpoint
from .layers import kind_of, modules
from .quantised import QuantizedLinear, QuantizedModule
from .stored_layers import StoredLayer, packed_layer, stored_layers

_INPUT_SCALE = "pre_quant_scale"
# What other engines need to quantise activations and caches, and what old checkpoints kept of a rotary embedding.
_UNUSED = r"\.([qkv]_scale|kv_scale|prob_scale|(input|output)_\w*(scale|zero_point)|\w+_quantizer\.\w+|inv_freq)$"


class _Source(NamedTuple):
    """Of a tensor that the model holds as plain values."""

    read: Callable[[], Any]
    shape: tuple[int, ...] | None = None  # if it is known without reading


def _check_shape(name: str, stored: Any, wanted: Any) -> None:
    if tuple(stored) != tuple(wanted):
        raise ValueError(f"{name} has shape {tuple(stored)} in the checkpoint, but {tuple(wanted)} in the model")


def _plain_weight(module: nn.Module) -> Tensor | None:
    """The (n, k) weight of a module that is only a linear layer."""
    kind = kind_of(module)
    weights = kind.weights(module) if kind else []
    return weights[0][0] if len(weights) == 1 else None


def _quantised_linear(name: str, module: nn.Module, layer: StoredLayer, checkpoint: Checkpoint) -> QuantizedLinear:
    plain = _plain_weight(module)
    assert plain is not None
    weights = packed_layer(checkpoint, layer, leaving=_INPUT_SCALE)
    _check_shape(name, weights.shape, plain.shape)
    bias, scale = (
        checkpoint.read(layer.tensors[leaf]).to(plain.dtype, copy=True) if leaf in layer.tensors else None
        for leaf in ("bias", _INPUT_SCALE)
    )
    # AutoGPTQ writes a bias of zeros for a layer that has none.
    if bias is not None and module.bias is None and not bias.any():
        bias = None
    return QuantizedLinear(weights, bias, input_scale=scale, dtype=plain.dtype)


class _Plan:
    """What goes where. Making it checks all that can be checked without reading values, and changes nothing."""

    def __init__(self, model: nn.Module, checkpoint: Checkpoint) -> None:
        self.model, self.checkpoint = model, checkpoint
        self.replacements: dict[str, Callable[[nn.Module], nn.Module]] = {}
        self.sources: dict[str, _Source] = {}
        self.decoded: list[str] = []
        layers = stored_layers(model, checkpoint)
        for name, module in modules(model):
            if isinstance(module, QuantizedModule):
                raise ValueError(f"{name or 'the model'} is quantised already, but the model must be a plain one")
            if stored_experts.is_layer_of_experts(module):
                self._take_experts(name, module, layers)
            elif name in layers and layers[name].is_quantised():
                self._take_layer(name, module, layers.pop(name))
        for prefix, layer in layers.items():
            for leaf, stored in layer.tensors.items():
                self._take_tensor(f"{prefix}.{leaf}".removeprefix("."), stored)
        self._check()

    def _take_tensor(self, name: str, stored: str) -> None:
        self.sources[name] = _Source(functools.partial(self.checkpoint.read, stored), self.checkpoint.shape(stored))

    def _take_experts(self, name: str, module: Any, layers: dict[str, StoredLayer]) -> None:
        checkpoint, stacks = self.checkpoint, stored_experts.take_stacks(name, module, layers)
        if stored_experts.is_quantised(name, module, stacks):
            self.replacements[name] = lambda old: stored_experts.quantised_experts(name, old, stacks, checkpoint)
            return

        def read(stack: stored_experts.Stack, leaf: str) -> Tensor:
            if (tensor := stack.joined(checkpoint, leaf)) is None:
                raise ValueError(f"the checkpoint lacks the {leaf} of some of the experts of {name}")
            return tensor.mT if leaf == "weight" and module.is_transposed else tensor

        for projection, stack in stacks.items():
            self.sources[f"{name}.{projection}"] = _Source(functools.partial(read, stack, "weight"))
            if module.has_bias:
                self.sources[f"{name}.{projection}_bias"] = _Source(functools.partial(read, stack, "bias"))

    def _take_layer(self, name: str, module: nn.Module, layer: StoredLayer) -> None:
        checkpoint = self.checkpoint
        if name and _plain_weight(module) is not None:
            if module.bias is not None and "bias" not in layer.tensors:
                raise ValueError(f"the checkpoint has no bias for {name}")
            self.replacements[name] = lambda old: _quantised_linear(name, old, layer, checkpoint)
            return
        # A router, say, multiplies by its weight in code of its own.
        self.decoded.append(name)
        self.sources[f"{name}.weight"] = _Source(lambda: packed_layer(checkpoint, layer).unpack(torch.float32))
        for leaf in layer.tensors.keys() & module.state_dict().keys() - {"weight"}:
            self._take_tensor(f"{name}.{leaf}", layer.tensors[leaf])

    def plain_tensors(self) -> list[list[str]]:
        """The names of each tensor that is to be filled. Tied weights have several."""
        names = defaultdict(list)
        for name, tensor in self.model.state_dict(keep_vars=True).items():
            if isinstance(tensor, Tensor) and name.rpartition(".")[0] not in self.replacements:
                names[id(tensor)].append(name)
        return list(names.values())

    def _check(self) -> None:
        tied, state = self.plain_tensors(), self.model.state_dict(keep_vars=True)
        if missing := [names[0] for names in tied if self.sources.keys().isdisjoint(names)]:
            raise ValueError(
                f"{self.checkpoint.folder} lacks {len(missing)} of the model's tensors, such as {missing[0]}"
            )
        for name in state.keys() & self.sources.keys():
            if (shape := self.sources[name].shape) is not None:
                _check_shape(name, shape, state[name].shape)
        patterns = _UNUSED, *(getattr(self.model, "_keys_to_ignore_on_load_unexpected", None) or ())
        extra = [name for name in self.sources if name not in state]
        if extra := [name for name in extra if not any(re.search(each, name) for each in patterns)]:
            message = f"the model has no place for {len(extra)} of the checkpoint's tensors, such as {extra[0]}"
            warnings.warn(message, stacklevel=5)
        if self.decoded:
            warnings.warn(
                f"gemmtune decodes the weights of {len(self.decoded)} modules that are not plain linear layers, such "
                f"as {self.decoded[0]}",
                stacklevel=5,
            )


def _place(tensor: Tensor, device: Any) -> Any:
    return device if device is not None else "cpu" if tensor.is_meta else tensor.device


def _set(model: nn.Module, name: str, value: Any) -> None:
    parent, _, leaf = name.rpartition(".")
    setattr(model.get_submodule(parent), leaf, value)


def _compute_buffers(model: nn.Module, device: Any) -> None:
    """Those that no checkpoint holds, such as a rotary embedding's frequencies, have no values on the meta device."""
    for name, module in modules(model):
        lost = []
        for leaf in module._non_persistent_buffers_set:
            buffer = module._buffers.get(leaf)
            if buffer is not None and buffer.is_meta:
                lost.append(leaf)
                module._buffers[leaf] = torch.full_like(
                    buffer, torch.nan if buffer.is_floating_point() else 0, device="cpu"
                )
        if lost:
            steps = name.split(".")
            owners: list[Any] = [model.get_submodule(".".join(steps[:depth])) for depth in range(len(steps), -1, -1)]
            owner = next((each for each in owners if hasattr(each, "_init_weights")), None)
            if owner is not None:
                with torch.no_grad():
                    owner._init_weights(module)
            if owner is None or any(module.get_buffer(leaf).isnan().any() for leaf in lost):
                raise ValueError(
                    f"{name}.{lost[0]} is on the meta device, and no checkpoint holds it. Build the model under "
                    "accelerate.init_empty_weights(), which leaves buffers alone"
                )
        for leaf in module._non_persistent_buffers_set:
            if (buffer := module._buffers.get(leaf)) is not None:
                module._buffers[leaf] = buffer.to(_place(buffer, device))


def load(model: nn.Module, folder: PathLike, device: Any) -> None:
    """Each plain layer is let go as soon as its packed one exists."""
    modules(model)  # refuses what is no model
    plan = _Plan(model, Checkpoint(folder))
    tied = plan.plain_tensors()
    _compute_buffers(model, device)
    for name, replacement in plan.replacements.items():
        old = model.get_submodule(name)
        _set(model, name, replacement(old).to(_place(next(old.parameters()), device)).train(old.training))
    exact = getattr(model, "_keep_in_fp32_modules_strict", None) or ()
    for names in tied:
        name = next(each for each in names if each in plan.sources)
        parent, _, leaf = name.rpartition(".")
        old_tensor, values = getattr(model.get_submodule(parent), leaf), plan.sources[name].read()
        _check_shape(name, values.shape, old_tensor.shape)
        if old_tensor.is_floating_point() and (values.element_size() == 1 or not values.is_floating_point()):
            raise ValueError(f"{name} has dtype {values.dtype} in the checkpoint, but no scales that gemmtune knows")
        dtype = torch.float32 if any(re.search(each.replace("*", ".*"), name) for each in exact) else old_tensor.dtype
        values = values.to(_place(old_tensor, device), dtype, copy=True, memory_format=torch.contiguous_format)
        if isinstance(old_tensor, nn.Parameter):
            values = nn.Parameter(values, old_tensor.requires_grad)
        for each in names:
            _set(model, each, values)
