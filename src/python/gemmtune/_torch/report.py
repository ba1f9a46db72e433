"""Which of a model's weights gemmtune multiplies by, and why PyTorch keeps the others."""

import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import nn

from .layers import is_patched, kind_of, modules, obstacle
from .quantised import QuantizedModule

_NOT_PATCHED = "it was not patched, or the filter passed it over"


class Layer(NamedTuple):
    """A module that holds weights: its name in the model, its class's name, and the number of values in them."""

    name: str
    kind: str
    weights: int
    reason: str | None  # why it stays with PyTorch, if it does


@dataclass(frozen=True)
class Report:
    """The layers of a model, in its order. `print` shows them with the numbered ones folded together."""

    rerouted: tuple[Layer, ...]
    left: tuple[Layer, ...]

    @property
    def share(self) -> float:
        """The rerouted part of the weights, from 0 to 1. Embeddings and vectors do not count as weights."""
        return self._share_of(self.rerouted)

    def _share_of(self, layers: Sequence[Layer]) -> float:
        total = sum(layer.weights for layer in (*self.rerouted, *self.left))
        return sum(layer.weights for layer in layers) / (total or 1)

    def _lines(self, layers: tuple[Layer, ...]) -> list[str]:
        groups = defaultdict(list)
        for layer in layers:
            groups[re.sub(r"\b\d+\b", "*", layer.name), layer.kind, layer.reason].append(layer)
        lines = []
        for (pattern, kind, reason), group in groups.items():
            what = f"{len(group)} x {kind}  {pattern if len(group) > 1 else group[0].name}".rstrip()
            lines.append(f"{self._share_of(group):8.1%}  {what}" + (f": {reason}" if reason else ""))
        return lines

    def __str__(self) -> str:
        lines = [f"Rerouted to gemmtune: {self.share:.1%} of the weights", *self._lines(self.rerouted)]
        if self.left:
            lines += [f"Left to PyTorch: {self._share_of(self.left):.1%}", *self._lines(self.left)]
        return "\n".join(lines)


def _weights(module: nn.Module) -> int:
    # Quantised layers often keep their weights in buffers, but so do masks and tables of positions.
    buffers = [buffer for name, buffer in module.named_buffers(recurse=False) if "weight" in name]
    tensors = [*module.parameters(recurse=False), *buffers]
    return sum(tensor.numel() for tensor in tensors if not nn.parameter.is_lazy(tensor) and tensor.ndim > 1)


def survey(model: nn.Module) -> Report:
    """The report on the model as it is now."""
    layers, counted = [], set()
    for name, module in modules(model):
        if module in counted or isinstance(module, (nn.Embedding, nn.EmbeddingBag)):
            continue
        if isinstance(module, QuantizedModule):
            layers.append(Layer(name, type(module).__name__, module._count_weights(), None))
            continue
        # Attention multiplies by the weight of its `out_proj` itself, and a parametrised weight lives in a child.
        is_whole = isinstance(module, nn.MultiheadAttention) or nn.utils.parametrize.is_parametrized(module)
        parts = list(module.modules()) if is_whole else [module]
        counted.update(parts)
        if (weights := sum(map(_weights, parts))) or kind_of(module):
            reason = obstacle(module) or (None if is_patched(module) else _NOT_PATCHED)
            layers.append(Layer(name, type(module).__name__, weights, reason))
    return Report(tuple(each for each in layers if not each.reason), tuple(each for each in layers if each.reason))


def warn_if_most_is_left(model: nn.Module, reaches_any: bool) -> None:
    """Warns the caller of a public function. What a filter left out was meant to be left."""
    report = survey(model)
    out_of_reach = [layer for layer in report.left if layer.reason != _NOT_PATCHED]
    if (share := report._share_of(out_of_reach)) > 0.5:
        largest = max(out_of_reach, key=lambda layer: layer.weights)
        what = (
            f"{share:.0%} of this model's weights to PyTorch, such as {largest.name or largest.kind}: {largest.reason}"
        )
    elif not reaches_any and not report.rerouted:
        what = "all of this model to PyTorch"
    else:
        return
    warnings.warn(f"gemmtune leaves {what}. See gemmtune.torch.report(model)", stacklevel=3)
