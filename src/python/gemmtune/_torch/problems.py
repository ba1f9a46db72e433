"""The problems that a patched model will run, found by running each of its distinct layers on the meta device."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .. import _abi
from .._describe import describe
from .._flags import WorkloadOptions
from .._kinds import torch_geometry
from .._tuning import workload
from .._types import name_of
from . import expert_problems
from .expert_problems import ExpertsShape
from .functional import layer_product
from .layers import Filter, chosen_layers, modules, obstacle
from .packed import DTYPES
from .product import autocast, operands, options, product, tf32_is_allowed
from .quantised import QuantizedModule
from .rows import Recorder, Row

Span = tuple[int, int]  # the first and last of the token counts that one record serves


class _Shape(NamedTuple):
    """All that the problems of one call of `linear` depend on, besides the tokens."""

    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    has_bias: bool
    is_trained: bool
    compute: str | None
    is_head: bool


def _of_product(a: Tensor, b: Tensor, bias: Tensor | None = None, *_: Any) -> list[_abi.Problem]:
    geometries = tuple(None if each is None else torch_geometry("", each) for each in operands(a, b, bias))
    return [describe(geometries, options(False, None)).problem]


def _rows_at(shape: _Shape, tokens: int, backward: bool) -> list[Row]:
    with torch.inference_mode(False), torch.enable_grad():
        like = torch.empty((), dtype=shape.dtype, device="meta")
        weight = like.new_empty_strided(shape.sizes, shape.strides).requires_grad_(shape.is_trained)
        bias = like.new_empty(shape.sizes[0]) if shape.has_bias else None
        with Recorder({product: _of_product}) as recorder:
            result = layer_product(like.new_empty(tokens, shape.sizes[1]).requires_grad_(), weight, bias)
            if backward:
                result.backward(torch.empty_like(result))
    return list(recorder.rows)


def _rows_over(shape: _Shape | ExpertsShape, span: Span, backward: bool) -> Iterator[Row]:
    """The tokens are m in some products and k in others, so the range goes to whichever size follows them."""
    ends = (
        _rows_at(shape, tokens, backward)
        if isinstance(shape, _Shape)
        else expert_problems.rows_at(shape, tokens, backward)
        for tokens in span
    )
    for first, last in zip(*ends, strict=True):
        ranges = {size: f"{first[size]}..{last[size]}" for size in "mnk" if first[size] != last[size]}
        yield last | ranges | ({"compute": shape.compute} if shape.compute else {})


def _as_cast(weight: Tensor) -> Tensor:
    """A tensor on the meta device that is like the weight under the present autocast."""
    # A model that is not on a GPU yet may be on its way to one. With no GPU, only the CPU's autocast can be turned on.
    device = "cuda" if weight.is_cuda or torch.is_autocast_enabled("cuda") else "cpu"
    return autocast(torch.empty_strided(weight.shape, weight.stride(), dtype=weight.dtype, device="meta"), device)


def _quantised_rows(name: str, layer: QuantizedModule, spans: list[Span]) -> Iterator[Row]:
    if (dtype := _as_cast(layer._typed).dtype) not in DTYPES:
        raise TypeError(f"{name or 'the layer'} has dtype {dtype}, but quantised weights need float16 or bfloat16")
    for row, each in layer._rows():
        for first, last in spans:
            yield row | {"m": f"{first * each}..{last * each}", "dtype": name_of(dtype), "name": name}


def _shapes(weight: Tensor, bias: Tensor | None, is_head: bool) -> Iterator[_Shape]:
    cast = _as_cast(weight)
    computes: list[str | None] = [None]
    if cast.dtype is torch.float32 and tf32_is_allowed():
        computes = ["tf32"] if weight.is_cuda else ["tf32", None]
    for compute in computes if weight.numel() else ():
        is_trained = weight.requires_grad
        yield _Shape(tuple(cast.shape), cast.stride(), cast.dtype, bias is not None, is_trained, compute, is_head)


def _heads(model: nn.Module) -> set[nn.Module]:
    """The layers that may see a row for each sequence, not each token, as the poolers and classifiers of transformers.

    Those lie outside the lists of blocks, and are not the layer that gives each token its logits.
    """
    networks = [module for module in model.modules() if hasattr(module, "get_output_embeddings")]
    lists = [module for module in model.modules() if isinstance(module, nn.ModuleList)]
    others = {network.get_output_embeddings() for network in networks}.union(*(each.modules() for each in lists))
    return set(model.modules()) - others if networks else set()


@contextmanager
def as_file(rows: list[Row]) -> Iterator[Path]:
    """A list that `gemmtune tune` reads."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "layers.json")
        path.write_text(json.dumps(rows))
        yield path


def _spans(tokens: Any) -> list[Span]:
    """The library reads `tokens`, so that they mean what they mean to `tune`."""
    if tokens is None:
        raise TypeError("tokens is None, but must be a number, a list, a range or text such as '1..8192'")
    with as_file([{"n": 16, "k": 16}]) as path:
        return [(each.get("first_m", each["m"]), each["m"]) for each in workload(path, tokens=tokens)["problems"]]


def refuse_problem_flags(keywords: dict[str, Any]) -> None:
    """The model states its problems in full, so a keyword such as `dtype` would be ignored or would make them wrong."""
    if given := sorted(keywords.keys() & WorkloadOptions.__annotations__.keys()):
        raise TypeError(f"{given[0]} is not a keyword of prepare, which takes the problems from the model")


def problems(model: nn.Module, tokens: Any, backward: bool, filter: Filter | None) -> list[Row]:
    """The rows for the layers that `filter` accepts, in the model's order, and then for all the quantised ones."""
    layers = [each for each in chosen_layers(model, filter) if not obstacle(each[1])]
    names: dict[_Shape | ExpertsShape, list[str]] = {}
    heads = _heads(model)
    for name, layer, kind in layers:
        with torch.inference_mode(False), torch.enable_grad():
            weights = kind.weights(layer)
            if kind.is_routed:
                for each in _shapes(*weights[0], False):
                    names.setdefault(expert_problems.shape_of(name, layer, each.dtype, each.compute), []).append(name)
                continue
        for weight, bias in weights:
            for shape in _shapes(weight, bias, layer in heads):
                names.setdefault(shape, []).append(name)
    spans = _spans(tokens)
    from_one = _spans(range(1, max(last for _, last in spans) + 1))
    plain = [
        row | {"name": each[0], "count": len(each)}
        for shape, each in names.items()
        for span in (from_one if shape.is_head else spans)
        for row in _rows_over(shape, span, backward)
    ]
    return plain + [
        row
        for name, layer in modules(model)
        if isinstance(layer, QuantizedModule)
        for row in _quantised_rows(name, layer, from_one if layer in heads else spans)
    ]
