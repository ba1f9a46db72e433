"""A checkpoint's tensors under the names of a model's modules, and each layer packed from them."""

import importlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from torch import Tensor, nn

from .._checkpoints import pack_experts, pack_weights
from .._errors import Error
from .._weights import PackedWeights
from .checkpoint import Checkpoint

# A layer is quantised if it has one of these tensors.
_MARKS = frozenset(("qweight", "weight_packed", "weight_scale", "weight_scale_inv", "blocks"))


class StoredLayer(NamedTuple):
    """The tensors that share a prefix."""

    name: str  # that prefix in the checkpoint, by which its settings know it
    tensors: dict[str, str]  # from the rest of each name to the whole of it

    def is_quantised(self) -> bool:
        """Whether its weights need packing."""
        return not _MARKS.isdisjoint(self.tensors)


def _renaming(model: nn.Module) -> Callable[[str], str]:
    """transformers has renamed modules since many checkpoints were written, and lists the changes from release 5 on."""
    transforms: Sequence[Any] = ()
    if hasattr(model, "base_model_prefix"):
        try:
            mapping = importlib.import_module("transformers.conversion_mapping")
        except ImportError:
            pass
        else:
            transforms = mapping.get_model_conversion_mapping(model)
    # The others also change a tensor's values. Those for experts are done here, under the checkpoint's own names.
    conversions = [each for each in transforms if hasattr(each, "operations")]
    renamings = [each for each in transforms if not hasattr(each, "operations")]

    def rename(name: str) -> str:
        for renaming in renamings:
            name = renaming.rename_source_key(name)[0]
        is_of_one_expert = name.partition("experts.")[2][:1].isdecimal()
        if not is_of_one_expert and any(each.rename_source_key(name)[1] for each in conversions):
            raise ValueError(f"transformers rearranges {name} when it loads it, which load_quantized cannot do")
        return name

    return rename


def stored_layers(model: nn.Module, checkpoint: Checkpoint) -> dict[str, StoredLayer]:
    """By the name that each has in the model."""
    rename, base = _renaming(model), f"{getattr(model, 'base_model_prefix', '')}."
    tops = {name.partition(".")[0] for name in model.state_dict()}
    layers: dict[str, StoredLayer] = {}
    for stored in checkpoint.names():
        name = rename(stored)
        # A model with a head may be filled from a checkpoint without one, and the other way round.
        if name.partition(".")[0] not in tops:
            name = base + name if base[:-1] in tops else name.removeprefix(base)
        prefix, _, leaf = name.rpartition(".")
        layers.setdefault(prefix, StoredLayer(stored.rpartition(".")[0], {})).tensors[leaf] = stored
    return layers


def stacked_layers(layer: StoredLayer) -> dict[str, StoredLayer]:
    """The projections of a layer whose tensors each hold all its experts, as `gate_up_proj_blocks` does."""
    tensors: dict[str, dict[str, str]] = defaultdict(dict)
    for leaf, stored in layer.tensors.items():
        projection, _, rest = leaf.partition("_proj")
        rest = rest.removeprefix("_")
        tensors[f"{projection}_proj"][{"": "weight", "scale_inv": "weight_scale_inv"}.get(rest, rest)] = stored
    return {name: StoredLayer(f"{layer.name}.{name}", each) for name, each in tensors.items()}


def _under_any_settings(checkpoint: Checkpoint, pack: Callable[[Mapping[str, Any]], PackedWeights]) -> PackedWeights:
    first, *others = checkpoint.settings
    try:
        return pack(first)
    except (ValueError, Error):
        if not others:
            raise
    return pack(others[0])


def _read(checkpoint: Checkpoint, layer: StoredLayer, leaving: str = "") -> dict[str, Tensor]:
    return {leaf: checkpoint.read(name) for leaf, name in layer.tensors.items() if leaf != leaving}


def packed_layer(checkpoint: Checkpoint, layer: StoredLayer, leaving: str = "") -> PackedWeights:
    """`leaving` names a tensor that the caller applies itself."""
    tensors = _read(checkpoint, layer, leaving)
    return _under_any_settings(checkpoint, lambda settings: pack_weights(tensors, settings, name=layer.name))


def packed_stack(checkpoint: Checkpoint, experts: Sequence[Sequence[StoredLayer]]) -> PackedWeights:
    """Each expert's layers are fused along n."""
    tensors = [[_read(checkpoint, layer) for layer in parts] for parts in experts]
    names = [[layer.name for layer in parts] for parts in experts]
    return _under_any_settings(checkpoint, lambda settings: pack_experts(tensors, settings, name=names))
