"""One of transformers' layers of experts, from a checkpoint that stores its experts stacked or one by one."""

import copy
import functools
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._errors import Error
from .._weights import PackedWeights
from . import expert_layers
from .checkpoint import Checkpoint
from .quantised import QuantizedExperts
from .stored_layers import StoredLayer, packed_layer, packed_stack, stacked_layers

# The layers of one expert that make up each of transformers' stacks, under each family's names.
_PARTS = {
    "gate_up_proj": (("gate_proj", "up_proj"), ("w1", "w3"), ("gate_up_proj",)),
    "up_proj": (("up_proj",),),
    "down_proj": (("down_proj",), ("w2",)),
}


class Stack(NamedTuple):
    """Where one projection of every expert is stored."""

    experts: list[list[StoredLayer]]  # the parts of each, or the one layer that holds them all
    is_whole: bool

    def layers(self) -> list[StoredLayer]:
        """All of them."""
        return [layer for parts in self.experts for layer in parts]

    def joined(self, checkpoint: Checkpoint, leaf: str) -> Tensor | None:
        """The layers' plain weights or biases as one tensor, with the experts first. None unless all have them."""
        if not all(leaf in layer.tensors for layer in self.layers()):
            return None
        each = [torch.cat([checkpoint.read(layer.tensors[leaf]) for layer in parts]) for parts in self.experts]
        return each[0] if self.is_whole else torch.stack(each)

    def packed(self, checkpoint: Checkpoint) -> PackedWeights | tuple[PackedWeights, PackedWeights]:
        """Two parts stay apart if they differ in their format or their order of k."""
        if self.is_whole:
            return packed_layer(checkpoint, self.experts[0][0])
        try:
            return packed_stack(checkpoint, self.experts)
        except (ValueError, Error):
            if len(self.experts[0]) != 2:
                raise
        gate, up = (packed_stack(checkpoint, [[parts[side]] for parts in self.experts]) for side in (0, 1))
        return gate, up


def is_layer_of_experts(module: nn.Module) -> bool:
    """Whether it is one of the classes that transformers marks so, with or without a gate."""
    return "is_transposed" in vars(module) and isinstance(getattr(module, "down_proj", None), Tensor)


def take_stacks(name: str, module: Any, layers: dict[str, StoredLayer]) -> dict[str, Stack]:
    """Removes the module's tensors from `layers`, unless they are stored just as the module holds them. Up is first."""
    projections = "gate_up_proj" if hasattr(module, "gate_up_proj") else "up_proj", "down_proj"
    whole = stacked_layers(layers[name]) if name in layers else {}
    if any(each.is_quantised() for each in whole.values()):
        if missing := [each for each in projections if each not in whole]:
            raise ValueError(f"the checkpoint has no tensors for {name}.{missing[0]}")
        del layers[name]
        return {each: Stack([[whole[each]]], True) for each in projections}
    stacks = {}
    for projection in projections:
        parts = next((each for each in _PARTS[projection] if f"{name}.0.{each[0]}" in layers), None)
        if parts is None:
            continue
        if len(parts) > 1 and not module.is_concatenated:
            raise ValueError(f"{name} interleaves its gate, but the checkpoint stores the two sides apart")
        names = [[f"{name}.{expert}.{part}" for part in parts] for expert in range(len(module.down_proj))]
        if missing := [each for of_one in names for each in of_one if each not in layers]:
            raise ValueError(f"the checkpoint has no tensors for {missing[0]}")
        stacks[projection] = Stack([[layers.pop(each) for each in of_one] for of_one in names], False)
    return stacks


def is_quantised(name: str, module: Any, stacks: dict[str, Stack]) -> bool:
    """Raises for a layer that is quantised in a way that QuantizedExperts cannot run."""
    kinds = {layer.is_quantised() for stack in stacks.values() for layer in stack.layers()}
    if True not in kinds:
        return False
    if False in kinds or len(stacks) < 2:
        raise ValueError(f"only some of the weights of {name} are quantised, but it must be all of them or none")
    own = {f"{projection}{ending}" for projection in stacks for ending in ("", "_bias")}
    if others := sorted(module.state_dict().keys() - own):
        raise ValueError(f"{name} also has {others[0]}, for which QuantizedExperts has no place")
    if getattr(module, "has_post_expert_norm", False):
        raise ValueError(f"{name} normalises each expert's result, which QuantizedExperts cannot do")
    expert_layers.topk_of(name, module)
    return True


def _gate(module: Any) -> dict[str, Any]:
    if not hasattr(module, "gate_up_proj"):
        return {"gate": module.act_fn}
    if named := expert_layers.gate_of(module):
        return {"gate": named[0], "gate_order": named[1]}
    # The layer's own gate may read any of its settings, but none of its weights.
    shell = copy.copy(module)
    shell._parameters = {}
    return {"gate": functools.partial(type(module)._apply_gate, shell)}


def quantised_experts(name: str, module: Any, stacks: dict[str, Stack], checkpoint: Checkpoint) -> QuantizedExperts:
    """What takes the module's place."""
    packed, biases, dtype = [], [], module.down_proj.dtype
    for projection, stack in stacks.items():
        weights = stack.packed(checkpoint)
        parts = weights if isinstance(weights, tuple) else (weights,)
        shape = (*parts[0].shape[:-2], sum(each.shape[-2] for each in parts), parts[0].shape[-1])
        plain = getattr(module, projection)
        if shape != (wanted := tuple((plain.mT if module.is_transposed else plain).shape)):
            raise ValueError(f"{name}.{projection} has shape {shape} in the checkpoint, but {wanted} in the model")
        bias = stack.joined(checkpoint, "bias")
        if bias is None and module.has_bias:
            raise ValueError(f"the checkpoint has no bias for {name}.{projection}")
        packed.append(weights)
        biases.append(bias.to(dtype) if bias is not None and (module.has_bias or bias.any()) else None)
    up, down = packed
    assert isinstance(down, PackedWeights)
    topk = expert_layers.topk_of(name, module)
    return QuantizedExperts(up, down, topk=topk, up_bias=biases[0], down_bias=biases[1], dtype=dtype, **_gate(module))
